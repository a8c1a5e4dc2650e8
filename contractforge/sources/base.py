"""What a kind of source implements. Built-in kinds and plug-ins subclass `SourceKind` alike.

A kind's module is imported whenever a contract names it, also while Airflow parses a DAG file. So it imports what
only a read needs inside its methods.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.sources import Source
from contractforge.sources.request import Probing, Reading, SourceRows, SourceVersion
from contractforge.sql.types import Schema, parse_schema
from contractforge.storage.locations import is_url

if TYPE_CHECKING:
    from contractforge.engines.base import Engine
    from contractforge.storage.base import Store, Table


@dataclass(frozen=True)
class Shape:
    """A source's column names, and their types if known. If the names are unknown, `unknown_because` says why."""

    names: Sequence[str] | None = None
    typed: Schema | None = None
    unknown_because: str = ""
    as_last_loaded: tuple[str, ...] = ()
    """The bundles whose columns were taken from their last load. Their sources may have gained columns since."""
    unchecked: tuple[str, ...] = ()
    """The parts of the source that only a read can check."""

    @classmethod
    def of(cls, schema: Schema | str) -> Shape:
        """From a schema, or its text, such as `id bigint, name string`."""
        typed = parse_schema(schema) if isinstance(schema, str) else schema
        return cls(typed.names, typed)


UNKNOWN_UNTIL_READ = Shape(unknown_because="the source's columns are known only when it is read")


class SourceKind(Source):
    """Its fields are the kind's keys.

    `Source` has the hooks that contracts use, and this class adds those for reading.
    """

    @abstractmethod
    def read_rows(self, reading: Reading) -> SourceRows:
        """Called on a copy that has its secrets and parameters filled in, except in `query`."""

    def delta_table(self, bundle: Bundle, engine: Engine, store: Store) -> Table | None:
        """For `read.changes`. None if the source is no Delta table, or the engine can't reach its log."""
        return None

    def content_version(self, root: Path) -> SourceVersion | None:
        """Lets a load skip an unchanged source. Called with secrets and parameters filled in. None means unknown."""
        return None

    def shape_before_read(self, bundle: Bundle, context: RunContext) -> Shape:
        """The columns, for `validate`. It must reach no other machine."""
        return UNKNOWN_UNTIL_READ

    def probe(self, probing: Probing) -> str | None:
        """For `doctor`: reach the source as cheaply as possible, change nothing, and say what answered.

        Called with secrets and parameters filled in. Raises what `read_rows` would. None means that it could not check.
        """
        return None

    def dataset(self, root: Path) -> tuple[str, str] | None:
        """OpenLineage's namespace and name for what is read. Relative paths start at `root`."""
        return None


def dataset_at(address: str) -> tuple[str, str]:
    """OpenLineage's namespace and name for a path or a URL, without its login and query."""
    if not is_url(address):
        return "file", address.removeprefix("file://")
    parts = urlsplit(address)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", parts.path.strip("/") or "/"
