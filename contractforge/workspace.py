"""Where a run happens: its engine, its tables and its catalog. None of them is loaded until it is used."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from contractforge.backends.choice import choose_backend
from contractforge.backends.databricks.backend import DatabricksWorker
from contractforge.contracts.names import TableName
from contractforge.errors import UsageError
from contractforge.ledger.ledger import Ledger
from contractforge.settings import Settings
from contractforge.storage.base import Deferred
from contractforge.storage.locations import Location, Remote

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from contractforge.backends.base import Backend
    from contractforge.backends.databricks.api import Connect
    from contractforge.backends.databricks.jobs import Jobs
    from contractforge.contracts.project import Project
    from contractforge.contracts.sources import Source
    from contractforge.engines.base import Engine, QueryEngine
    from contractforge.governance.catalog import Catalog
    from contractforge.storage.base import Store


class Workspace:
    def __init__(
        self,
        project_root: Path,
        settings: Settings | None = None,
        spark: SparkSession | None = None,
        connect: Connect | None = None,
        *,
        backend: type[Backend] | None = None,
    ) -> None:
        """`connect` replaces the Databricks SDK's usual sign-in. `backend` replaces the one that the settings imply."""
        self.project_root = project_root
        self.settings = (settings or Settings()).with_environment()
        self.engine_name = (self.settings.engine or "embedded").lower()
        chosen, self.folder = choose_backend(self.engine_name, self.settings, project_root)
        self.backend = (backend or chosen)(self.settings, self.folder, spark, connect)
        self.capabilities = self.backend.capabilities
        self._ledgers: dict[tuple[str, str], Ledger] = {}
        self.deferred: Mapping[TableName, TableName] = {}

    @classmethod
    def of(cls, project: Project, settings: Settings) -> Self:
        return cls(project.root, settings.or_warehouse(project.default_warehouse))

    def defer(self, tables: Mapping[TableName, TableName], folder: Location | None = None) -> None:
        """From here on, opening one of these names opens the other table, in `folder` if the warehouse is one."""
        self.deferred = tables
        self.store.deferred.update({name: Deferred(there, folder) for name, there in tables.items()})

    @property
    def may_have_tables(self) -> bool:
        """Answered without loading an engine."""
        return not isinstance(self.folder, Path) or self.folder.is_dir() or bool(self.deferred)

    @property
    def cautions(self) -> list[str]:
        return self.backend.cautions

    @property
    def store(self) -> Store:
        return self.backend.store

    @property
    def engine(self) -> QueryEngine:
        return self.backend.engine

    @property
    def load_engine(self) -> Engine:
        return self.backend.load_engine

    @property
    def quick_engine(self) -> QueryEngine:
        return self.backend.quick_engine

    @property
    def catalog(self) -> Catalog:
        return self.backend.catalog

    @property
    def jobs(self) -> Jobs:
        if not isinstance(self.backend, DatabricksWorker):
            raise UsageError("only the databricks engine runs loads as jobs")
        return self.backend.jobs

    def expect(self, sources: Iterable[Source]) -> None:
        """Name the sources to be read, before the engine starts."""
        self.backend.sources += sources

    def prefetch(self, tables: Iterable[TableName]) -> None:
        """Name the tables that are about to be opened, so that the logs of remote ones are fetched side by side."""
        if isinstance(self.folder, Remote):
            for name in tables:
                self.backend.mirrors.prefetch(self.folder / "/".join(name.parts))

    def describe(self) -> str:
        return f"{self.backend.place} ({self.engine_name} engine)"

    def ledger(self, home: tuple[str, str]) -> Ledger:
        if home not in self._ledgers:
            self._ledgers[home] = Ledger(self.store, home, is_remote=isinstance(self.folder, Remote))
        return self._ledgers[home]

    def release(self) -> None:
        """Free what the engines hold. The store stays, with its open tables."""
        self.backend.release()

    def release_engines(self) -> None:
        """Between the loads of one step, which keeps its Spark session as it is."""
        self.backend.release_engines()

    def __enter__(self) -> Self:
        """Until the outermost block ends, the logs of remote tables are mirrored here."""
        self.backend.mirrors.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.release()
        finally:
            self.backend.mirrors.__exit__()
