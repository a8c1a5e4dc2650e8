"""The kinds of source that read the files at a path."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from contractforge.airflow_connections import Connection
from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import Finding, Name, under
from contractforge.contracts.path_checks import path_column_errors
from contractforge.contracts.source_kinds import FILE_FORMATS
from contractforge.contracts.sources import DELTA_IS_NO_FILE
from contractforge.contracts.store_options import AUTH_KEYS
from contractforge.sources.base import UNKNOWN_UNTIL_READ, Shape, SourceKind, dataset_at
from contractforge.sources.connected import ConnectionKeys, TakesConnection
from contractforge.sources.files.conn_id import connection_errors, path_keys
from contractforge.sources.reading import filled_source
from contractforge.sources.request import Probing, Reading, SourceRows, SourceVersion
from contractforge.sources.sftp.address import Address, is_sftp, on_the_server
from contractforge.sources.sftp.checks import HONOURED_KEYS, sftp_errors
from contractforge.sql.types import parse_schema
from contractforge.storage.locations import is_url

if TYPE_CHECKING:
    from contractforge.engines.base import Engine
    from contractforge.storage.base import Store, Table


class PathSource(TakesConnection, SourceKind):
    """Files in the format that the key `format` names."""

    path: Name | None = None

    @property
    def file_format(self) -> str | None:
        return self.format

    def errors(self) -> Iterator[Finding]:
        yield from self.missing({"path": self.path, "format": self.file_format})
        yield from under(["read"], path_column_errors(self.read))
        yield from sftp_errors(self) if is_sftp(self.path) else ()
        yield from connection_errors(self) if self.conn_id else ()

    def connection_keys(self, connection: Connection) -> ConnectionKeys:
        return path_keys(self, connection)

    @property
    def extras(self) -> tuple[str, ...]:
        return (*super().extras, *["sftp"] * is_sftp(self.path))

    def honoured_keys(self) -> dict[str, set[str]]:
        in_store = "://" in (self.path or "") or "{{" in (self.path or "")
        read = set() if self.file_format in (None, "delta") else {"ddl", "file_regex", "file_column", "folder_columns"}
        read |= {"on_changed_file"} if self.tracks_files else set()
        if is_sftp(self.path):
            return {"read": read, **HONOURED_KEYS}
        if (self.path or "").startswith("{{"):  # the placeholder may give a store's URL or an SFTP address
            return {"read": read, **HONOURED_KEYS, "auth": {*AUTH_KEYS, *HONOURED_KEYS["auth"]}}
        return {"read": read, "auth": set(AUTH_KEYS) if in_store else set()}

    def dataset(self, root: Path) -> tuple[str, str] | None:
        if not self.path:
            return None
        if is_sftp(self.path):
            with suppress(ValueError):  # as Airflow's SFTP provider names a file
                address = Address.parse(self.path)
                return f"file://{address.server}", on_the_server(address.key)
            return None
        return dataset_at(self.path if is_url(self.path) else str(root / self.path.removeprefix("file://")))

    def shape_before_read(self, bundle: Bundle, context: RunContext) -> Shape:
        if self.read.ddl and self.file_format not in (None, "delta"):
            return Shape.of(self.read.with_path_columns(parse_schema(self.read.ddl)))
        # With incremental files, only the load knows which files are new.
        is_elsewhere = self.conn_id or not self.path
        if is_elsewhere or self.tracks_files or is_url((filled := filled_source(bundle, context)).path or ""):
            return UNKNOWN_UNTIL_READ
        from contractforge.sources.files.shapes import shape_of_local_files

        return shape_of_local_files(filled, bundle, context.placeholder)

    def content_version(self, root: Path) -> SourceVersion | None:
        from contractforge.sources.files.contents import version_of_files

        # a plug-in's own read may depend on more than the files
        is_plain = type(self).read_rows is PathSource.read_rows
        reads_all_files = is_plain and not self.tracks_files and self.file_format != "delta"
        # An SFTP server gives only a size and a modification time, which an upload can set.
        return version_of_files(self, root) if reads_all_files and not is_sftp(self.path) else None

    def delta_table(self, bundle: Bundle, engine: Engine, store: Store) -> Table | None:
        from contractforge.sources.files.listing import location_of

        return engine.table_at(location_of(self, bundle.root)) if self.is_delta_table else None

    def probe(self, probing: Probing) -> str:
        from contractforge.sources.files.listing import probe_files

        return probe_files(self, probing.bundle.root, probing.warnings)

    def read_rows(self, reading: Reading) -> SourceRows:
        from contractforge.sources.files.reading import read_path

        return read_path(self, reading.bundle, reading.context.placeholder, reading.engine, reading.wanted)


class FileSource(PathSource):
    """The kind's name is the format."""

    @property
    def file_format(self) -> str:
        return self.kind

    def errors(self) -> Iterator[Finding]:
        yield from super().errors()
        readers = {"json" if "json" in name else name for name in (self.kind, self.format or self.kind)}
        if self.format in FILE_FORMATS and len(readers) > 1:
            yield ["format"], f"disagrees with the source's kind, {self.kind}"


class IncrementalFiles(PathSource):
    """Only the files that no earlier load has read. Its own keys are those of other platforms' file streams."""

    tracks_files = True

    progress_location: Any = None
    checkpoint_location: Any = None
    schema_tracking_location: Any = None
    schema_hints: Any = None
    trigger: Any = None
    discovery: Any = None
    state: Any = None

    def errors(self) -> Iterator[Finding]:
        yield from super().errors()
        if self.file_format == "delta":
            yield ["format"], DELTA_IS_NO_FILE

    def warnings(self) -> Iterator[Finding]:
        reason = "has no effect: the control tables keep which files are loaded, and read.schema gives types"
        return (([key], reason) for key in IncrementalFiles.__annotations__ if getattr(self, key) is not None)
