"""A warehouse for one test, in a temporary folder. No setting or variable can point it anywhere else."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlglot import exp

from contractforge.backends.folder import EmbeddedFolder, SparkFolder
from contractforge.contracts.names import TableName
from contractforge.delta.store import FolderStore
from contractforge.delta.table import FolderTable
from contractforge.settings import Settings
from contractforge.sql.types import Schema
from contractforge.storage.base import Store, Transaction
from contractforge.testing.scratch_engine import ScratchEngine, SharedDatabase
from contractforge.workspace import Workspace

_CONTROL_TABLE = "contractforge.ctrl_schema_version"


class _DeferredTable(FolderTable):
    """A control table that is created, and given its rows, only when something reads them.

    A load creates a dozen control tables and appends to half of them, and reads next to none of that afterwards.
    """

    def __init__(self, store: FolderStore, name: TableName, schema: Schema, properties: Mapping[str, str]) -> None:
        super().__init__(name, store.path(name))
        self._store, self._schema, self._properties = store, schema, properties
        self._appends: list[tuple[Sequence[Mapping[str, Any]], Transaction | None]] = []
        self.is_deferred = True

    def pinned(self) -> FolderTable:
        """Create the table and flush its appends. Every operation that needs the Delta log calls this first."""
        was_deferred, self.is_deferred = self.is_deferred, False
        if was_deferred:
            FolderStore.create(self._store, self._name, self._schema, self._properties)
        super().pinned()
        while self._appends:
            self.append_rows(*self._appends.pop(0))
        return self

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def properties(self) -> Mapping[str, str]:
        return self._properties

    def append_rows(self, rows: Sequence[Mapping[str, Any]], once: Transaction | None = None) -> None:
        if self.is_deferred:
            self._appends.append((rows, once))
        else:
            super().append_rows(rows, once)

    def read_rows(
        self, where: exp.Expr, newest_by: Sequence[str] = (), limit: int | None = None
    ) -> list[dict[str, Any]]:
        return [] if self.is_deferred and not self._appends else super().read_rows(where, newest_by, limit)


class _ScratchStore(FolderStore):
    @cached_property
    def _control_tables(self) -> dict[TableName, _DeferredTable]:
        return {}

    def open(self, name: TableName) -> FolderTable | None:
        table = self._control_tables.get(name)
        return table if table and table.is_deferred else super().open(name)

    def create(
        self, name: TableName, schema: Schema, properties: Mapping[str, str], partition_columns: Sequence[str] = ()
    ) -> FolderTable:
        if _CONTROL_TABLE not in properties:
            return super().create(name, schema, properties, partition_columns)
        return self._control_tables.setdefault(name, _DeferredTable(self, name, schema, properties))


class _Embedded(EmbeddedFolder):
    @cached_property
    def store(self) -> Store:
        return _ScratchStore(self.folder, self.capabilities)


@dataclass(eq=False)
class _Spark(SparkFolder):
    def __post_init__(self) -> None:
        """Use a local session, since a cluster could not reach the temporary folder."""
        self.settings = replace(self.settings, spark_master=None, spark_remote=None, spark_staging=None)

    @cached_property
    def store(self) -> Store:
        return _ScratchStore(self.folder, self.capabilities)


@contextmanager
def shared_database() -> Iterator[SharedDatabase]:
    with TemporaryDirectory(prefix="contractforge-") as folder, closing(SharedDatabase(Path(folder))) as shared:
        yield shared


@contextmanager
def scratch_workspace(engine: str, shared: SharedDatabase) -> Iterator[Workspace]:
    with TemporaryDirectory(prefix="contractforge-") as folder:
        settings = Settings(engine, Path(folder, "warehouse"), storage_options="{}")
        workspace = Workspace(Path(folder), settings, backend=_Spark if engine == "spark" else _Embedded)
        vars(workspace.backend)["quick_engine"] = ScratchEngine(shared)
        try:
            yield workspace
        finally:
            workspace.release()
