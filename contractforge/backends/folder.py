"""A warehouse folder, local or in an object store. delta-rs keeps its tables, so only a load on Spark needs a JVM."""

from __future__ import annotations

import re
from functools import cached_property
from typing import TYPE_CHECKING

from contractforge.backends.base import Backend, SparkBackend, in_databricks_runtime
from contractforge.contracts.names import INTERNAL_CATALOG
from contractforge.storage.capabilities import Capabilities
from contractforge.storage.locations import Location, Remote

if TYPE_CHECKING:
    from contractforge.engines.base import Engine
    from contractforge.storage.base import Store

_CREDENTIALS = re.compile(r"(?<=://)[^/@]*:.*@|\?.*")


class _Folder(Backend):
    folder: Location

    @property
    def place(self) -> str:
        """The folder, without any login or signature in its URL."""
        return _CREDENTIALS.sub("", str(self.folder)) if isinstance(self.folder, Remote) else str(self.folder)

    @cached_property
    def store(self) -> Store:
        from contractforge.delta.store import FolderStore

        return FolderStore(self.folder, self.capabilities, self.mirrors)

    @cached_property
    def quick_engine(self) -> Engine:
        from contractforge.engines.embedded.engine import EmbeddedEngine

        return EmbeddedEngine(self.settings.memory_limit)


class EmbeddedFolder(_Folder):
    capabilities = Capabilities()

    @property
    def load_engine(self) -> Engine:
        return self.quick_engine


class SparkFolder(_Folder, SparkBackend):
    capabilities = Capabilities(runs_spark=True)

    @property
    def scratch_folder(self) -> Location:
        return (in_databricks_runtime() and self.staging_folder) or self.folder / INTERNAL_CATALOG / "scratch"

    @property
    def cautions(self) -> list[str]:
        if not (isinstance(self.folder, Remote) and self.folder.cloud == "s3"):
            return []
        return [
            "Delta on Spark can write over another process's commit in S3. Run one load at a time on this warehouse, "
            "as with an Airflow pool of one slot"
        ]
