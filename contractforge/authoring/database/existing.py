"""The project's bundles that already read a connection's database, whatever they are called and wherever they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from contractforge.authoring.database import record
from contractforge.authoring.database.catalogs.base import Listing
from contractforge.authoring.database.connection_file import ConnectionFile
from contractforge.authoring.database.record import Record
from contractforge.authoring.database.tables import SourceName
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import Locator
from contractforge.contracts.fields import findings_of
from contractforge.contracts.loading import Entry, Loader
from contractforge.contracts.sources import Source
from contractforge.errors import ContractError, UsageError
from contractforge.sources.databases.native_sql import name_parts


@dataclass(frozen=True)
class Existing:
    bundle: Bundle
    file: Path
    table: SourceName | None
    """None for a query, unless the record names its table."""
    record: Record | None


def project_entries(connection: ConnectionFile) -> list[Entry]:
    project = connection.project
    if not project.bundle_files:
        return []
    loader = Loader(project.root, project.chosen_env)
    return [loader.entry(files) for files in project.bundle_files]


def existing_bundles(entries: list[Entry], connection: ConnectionFile, listing: Listing) -> list[Existing]:
    """An invalid bundle that may read this database is an error, since its table could get a second bundle."""
    if problems := [problem for entry in entries if _is_broken(entry, connection) for problem in entry.problems]:
        raise ContractError(list(dict.fromkeys(problems)))
    return list(_existing(entries, connection, listing))


def _is_broken(entry: Entry, connection: ConnectionFile) -> bool:
    if entry.bundle:
        return False
    if entry.intact and "source" not in entry.unreadable:
        return _same_database(entry.intact.ingestion.source, connection.source)
    try:
        return connection.path.name.encode() in entry.files.main_file.read_bytes()
    except OSError:
        return False


def _same_database(one: Source, other: Source) -> bool:
    """A bundle that follows a table's log loads that table too."""
    first, second = ((s.kind.removesuffix("_cdc"), s.address, s.path, s.conn_id) for s in (one, other))
    return first == second


def _existing(entries: list[Entry], connection: ConnectionFile, listing: Listing) -> Iterator[Existing]:
    for entry in entries:
        if entry.bundle and _same_database(source := entry.bundle.ingestion.source, connection.source):
            found = _record(entry.files.main_file, connection)
            written = source.table or source.option("dbtable") or (found and found.table)
            table = resolve(written, listing) if written else None
            if found and resolve(found.table, listing) != table:
                found = None  # the bundle was copied from another table's
            yield Existing(entry.bundle, entry.files.main_file, table, found)


def _record(file: Path, connection: ConnectionFile) -> Record | None:
    document = connection.project.read(file)
    if not isinstance(metadata := document.get("_metadata"), Mapping):
        return None
    if not isinstance(found := metadata.get(record.KEY), Mapping) or "columns" not in found:
        return None  # _metadata is free-form, so this key may be the user's own
    try:
        return Record.model_validate(found)
    except ValidationError as error:
        raise ContractError(Locator(document).problems(findings_of(error), "_metadata", record.KEY)) from None


def resolve(written: str, listing: Listing) -> SourceName | None:
    """The table that a `source.table` value refers to, even if it was dropped. None if the value is not a name."""
    try:
        parts = name_parts(written)[-2:]
    except UsageError:
        return None

    def matches(own: str, text: str, is_quoted: bool) -> bool:
        return own == text or (not is_quoted and own.lower() == text.lower())

    *schema, table = parts
    for wanted in schema or [(name, True) for name in (listing.default_schema, *listing.search_path)]:
        found = [n for n in listing.tables if matches(n.table, *table) and matches(listing.schema_of(n), *wanted)]
        if found:
            return min(found, key=lambda name: (name.table != table[0], listing.schema_of(name) != wanted[0]))
    return SourceName(schema[0][0] if schema else "", table[0])
