"""A warehouse folder or object-store prefix of plain Delta tables at `<catalog>/<schema>/<table>`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import TableNotFoundError

from contractforge.contracts.names import TableName
from contractforge.delta.errors import delta_errors
from contractforge.delta.store_client import own_client, storage_options
from contractforge.delta.table import FolderTable, address, delta_schema
from contractforge.errors import (
    ConflictError,
    StorageError,
)
from contractforge.sql.types import Schema
from contractforge.storage.base import Deferred
from contractforge.storage.capabilities import Capabilities
from contractforge.storage.locations import Location, Remote, remove_tree
from contractforge.storage.mirror import Mirrors


class FolderStore:
    def __init__(
        self, root: Location, capabilities: Capabilities | None = None, mirrors: Mirrors | None = None
    ) -> None:
        self.root = root
        self._mirrors = mirrors
        self.capabilities = capabilities or Capabilities()
        self.deferred: dict[TableName, Deferred] = {}

    def path(self, name: TableName) -> Location:
        return self.root / "/".join(name.parts)

    def open(self, name: TableName) -> FolderTable | None:
        if (other := self.deferred.get(name)) and other.folder:
            return open_at(other.folder / "/".join(other.name.parts), name)
        return open_at(self.path(name), name, self._mirrors)

    def create(
        self, name: TableName, schema: Schema, properties: Mapping[str, str], partition_columns: Sequence[str] = ()
    ) -> FolderTable:
        path = self.path(name)
        try:
            with delta_errors(name):
                if isinstance(path, Path):
                    path.mkdir(parents=True, exist_ok=True)
                DeltaTable.create(
                    address(path),
                    delta_schema(schema.columns),
                    mode="error",
                    partition_by=list(partition_columns),
                    configuration=properties,
                    storage_options=storage_options(path),
                    raise_if_key_not_exists=False,
                    # A retry would land on top of the winner's commit and replace its table.
                    commit_properties=CommitProperties(max_commit_retries=0),
                )
        except (ConflictError, StorageError):
            if self.open(name) is None:
                raise
        return (isinstance(path, Remote) and self.open(name)) or FolderTable(name, path)

    def schemas(self, catalog: str, holding: Collection[str]) -> list[str]:
        return self._folders(self.root / catalog)

    def tables(self, catalog: str, schema: str) -> list[str]:
        return [name.removesuffix(".dropped").lstrip(".") for name in self._folders(self.root / catalog / schema)]

    def _folders(self, parent: Location) -> list[str]:
        if isinstance(parent, Path):
            return sorted(each.name for each in parent.iterdir() if each.is_dir()) if parent.is_dir() else []
        if client := own_client(parent):
            return sorted({name.split("/")[0] for name in client.names() if "/" in name})
        return parent.folders()

    def drop(self, name: TableName) -> None:
        if isinstance(path := self.path(name), Path):  # moved aside first, so that nobody opens half a table
            aside = path.with_name(f".{path.name}.dropped")
            remove_tree(aside)
            with suppress(OSError):
                path.rename(aside)
            remove_tree(aside)
        if client := own_client(path):
            with delta_errors(name):
                client.delete(client.names())
        else:
            remove_tree(path)


def open_at(path: Location, name: TableName, mirrors: Mirrors | None = None) -> FolderTable | None:
    def is_gone() -> bool:
        return isinstance(path, Path) and not Path(address(path)).exists()

    try:
        with delta_errors(name), suppress(TableNotFoundError):
            mirror = mirrors.current(path) if mirrors and isinstance(path, Remote) else None
            if not (mirror.is_empty if mirror else is_gone()):
                return FolderTable(name, path, mirror=mirror if mirror and mirror.is_usable else None).pinned()
    except StorageError:
        if not is_gone():  # otherwise it was dropped while its log was read
            raise
    return None
