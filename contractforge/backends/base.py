"""A backend puts one platform's store, engines and catalog together. Each part is imported when it is first used."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from contractforge.backends import leftovers
from contractforge.contracts.names import INTERNAL_CATALOG
from contractforge.errors import UsageError
from contractforge.settings import Settings
from contractforge.storage.capabilities import Capabilities
from contractforge.storage.locations import Location, locate
from contractforge.storage.mirror import Mirrors

if TYPE_CHECKING:
    from databricks.sdk import WorkspaceClient
    from pyspark.sql import SparkSession

    from contractforge.contracts.sources import Source
    from contractforge.engines.base import Engine, QueryEngine
    from contractforge.engines.spark.session import Spark
    from contractforge.governance.catalog import Catalog
    from contractforge.storage.base import Store


def in_databricks_runtime() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


@dataclass(eq=False)
class Backend(ABC):
    capabilities: ClassVar[Capabilities]

    settings: Settings
    folder: Location | None = None
    """The warehouse, unless a catalog knows the tables by name."""
    session: SparkSession | None = None
    connect: Callable[[], WorkspaceClient] | None = None
    sources: list[Source] = field(default_factory=list)
    """The sources to be read. A Spark session gets the jars that they need only when it starts."""
    mirrors: Mirrors = field(default_factory=Mirrors)

    @property
    @abstractmethod
    def place(self) -> str:
        """Where the tables are, for logs and evidence."""

    @property
    @abstractmethod
    def store(self) -> Store: ...

    @property
    @abstractmethod
    def load_engine(self) -> Engine:
        """Reads sources and writes tables."""

    @property
    def engine(self) -> QueryEngine:
        """Queries tables."""
        return self.load_engine

    @property
    def quick_engine(self) -> QueryEngine:
        """For the checks that follow a load: the engine that starts soonest."""
        return self.engine

    @cached_property
    def catalog(self) -> Catalog:
        from contractforge.governance.local_catalog import LocalCatalog

        return LocalCatalog(self.store)

    @property
    def cautions(self) -> list[str]:
        return []

    def remove_abandoned_rows(self, cutoff: datetime) -> bool:
        """Remove the scratch rows that Spark runs left in shared storage before `cutoff`.

        Returns whether any newer scratch rows remain.
        """
        return bool(self.folder and leftovers.remove_folders(self.folder / INTERNAL_CATALOG / "scratch", cutoff))

    def release(self) -> None:
        """Free what the engines hold. Every part stays usable."""
        self.release_engines()

    def release_engines(self) -> None:
        for name in ("load_engine", "engine", "quick_engine"):
            if name in self.__dict__:
                self.__dict__[name].release()


class SparkBackend(Backend):
    """A backend that loads through a Spark session in this process."""

    @cached_property
    def spark(self) -> Spark:
        if find_spec("pyspark") is None:
            raise UsageError("the spark engine needs the spark extra: install this package with [spark]")
        from contractforge.engines.spark.session import Spark

        return Spark(self.settings, self.session, self.folder, self.sources)

    @property
    def scratch_folder(self) -> Location | None:
        """Where materialized rows are kept. If None, they are kept in catalog tables."""
        return self.staging_folder

    @property
    def staging_folder(self) -> Location | None:
        """The folder that the user named as reachable from both this process and the executors."""
        staging = self.settings.spark_staging
        return locate(staging, Path.cwd(), self.settings.store_options) if staging else None

    @cached_property
    def load_engine(self) -> Engine:
        spark = self.spark
        from contractforge.engines.spark.engine import SparkEngine

        return SparkEngine(spark, self.capabilities, self.scratch_folder, self.staging_folder or self.scratch_folder)

    def remove_abandoned_rows(self, cutoff: datetime) -> bool:
        are_left = [super().remove_abandoned_rows(cutoff)]
        are_left += [leftovers.remove_folders(self.staging_folder, cutoff)] if self.staging_folder else []
        are_left += [] if self.folder else [leftovers.remove_tables(self.store, cutoff)]
        return any(are_left)

    def release(self) -> None:
        super().release()
        if "spark" in self.__dict__:
            self.spark.restore()
