"""A load's checkpoint: a log position, and the state of the server and the table at that time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from contractforge.errors import DataError
from contractforge.formats import require_readable
from contractforge.sources.postgres_log.publication import Publication
from contractforge.sources.postgres_log.table import SourceTable

FORMAT = 1


def lsn_number(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


@dataclass(frozen=True)
class KnownColumn:
    number: int
    name: str
    type_id: int
    version: int
    is_generated: bool = False


@dataclass(frozen=True)
class KnownTable:
    id: int
    columns: list[KnownColumn]
    dropped_columns: int
    files: dict[str, int]
    """The file node of the table, or of each partition, by its OID."""
    enum_labels: list[str]
    composite_types: dict[str, str]

    @classmethod
    def of(cls, table: SourceTable) -> KnownTable:
        columns = [KnownColumn(a.number, a.name, a.type_id, a.version, a.is_generated) for a in table.attributes]
        files = {str(part.id): part.file for part in table.parts}
        return cls(table.id, columns, table.dropped_columns, files, table.enum_labels, table.composite_types)


@dataclass(frozen=True)
class Position:
    slot: str
    publication: str
    lsn: str
    """Exactly the transactions whose commit record starts before this position are loaded."""
    server: str
    """The server's system identifier."""
    timeline: int
    """A promoted standby, or a server recovered to a point in time, has the same identifier and a new timeline."""
    publication_version: list[int]
    publication_entries: list[int]
    table: KnownTable
    snapshot_micros: int
    """The time of the last snapshot."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Position:
        try:
            require_readable("the source's saved position", stored["format"], FORMAT)
            return msgspec.convert(stored, cls)
        except (KeyError, msgspec.ValidationError):
            raise DataError("the saved position is not in a form that can be read; run a full refresh") from None

    def to_stored(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    def gap(self, table: SourceTable, publication: Publication) -> str | None:
        """Why the log may lack some of the table's changes since this position. None if it is complete."""
        if table.id != self.table.id:
            return f"{table.name} is not the table that the last load read"
        if publication.name != self.publication:
            return f"the last load read the publication {self.publication}, and not {publication.name}"
        if publication.version != self.publication_version:
            return f"the publication {publication.name} has been altered or made again since the last load"
        if not set(publication.entries) & set(self.publication_entries):
            return f"{table.name} has been put into the publication {publication.name} again since the last load"
        return None
