"""Where the Spark engine materializes rows. Never in a cache, which can be recomputed from a changed source."""

from __future__ import annotations

import shutil
import tempfile
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pyspark.sql import DataFrame

from contractforge.contracts.names import INTERNAL_CATALOG, TableName
from contractforge.engines.spark.catalog_store import ensure_schema
from contractforge.engines.spark.hadoop import hadoop_path, literal_path
from contractforge.engines.spark.session import WRITE_LOCK, Spark
from contractforge.storage.locations import Location, Remote, remove_tree

_ABANDONED_AFTER_SECONDS = 3 * 24 * 3600
Folder = TypeVar("Folder", Path, Remote)


def new_name() -> str:
    return f"cf_{uuid.uuid4().hex}"


class Scratch:
    """Temporary rows and files of one step.

    A local session keeps rows in local checkpoints. A cluster can lose a checkpoint with an executor, so it keeps rows
    as Parquet under the shared `folder` or, without a folder, as tables in the session's catalog.

    Files made on this machine reach the executors through `staging`. Without `staging`, the session must be local.
    """

    def __init__(
        self, spark: Spark, folder: Location | None, staging: Location | None, *, may_checkpoint: bool
    ) -> None:
        self._spark = spark
        self._folder = folder
        self._staging = staging
        self._may_checkpoint = may_checkpoint
        self._checkpoints: list[DataFrame] = []
        self._tables: list[TableName] = []
        self._folders: list[Location] = []

    def _new_folder(self, under: Folder) -> Folder:
        self._folders.append(folder := under / new_name())
        return folder

    def keep(self, frame: DataFrame) -> DataFrame:
        if self._may_checkpoint and self._spark.has_local_executors:
            self._checkpoints.append(kept := frame.localCheckpoint())
            return kept
        if self._folder:
            self._folders.append(path := self._folder / new_name())
            frame.write.parquet(hadoop_path(path))
            return self._spark.session.read.schema(frame.schema).parquet(literal_path(path))
        dated = TableName(INTERNAL_CATALOG, "scratch", f"{new_name()}_{int(time.time())}")
        self._tables.append(table := self._spark.catalog_name(dated))
        ensure_schema(self._spark, table)
        with WRITE_LOCK:
            # Delta's log costs several Spark jobs, but only Spark's built-in catalog is sure to accept Parquet.
            frame.write.format("parquet" if table.catalog == "spark_catalog" else "delta").saveAsTable(table.quoted)
        return self._spark.session.table(table.quoted)

    def temporary_file(self, name: str) -> Path:
        folder = self._new_folder(self._staging if isinstance(self._staging, Path) else Path(tempfile.gettempdir()))
        folder.mkdir(parents=True, mode=0o777 if self._staging else 0o700)
        return folder / name

    def shared(self, file: Location) -> Location:
        """Upload a temporary file to remote staging, for the executors. Any other file is returned as it is."""
        if not isinstance(file, Path) or file.parent not in self._folders or not isinstance(self._staging, Remote):
            return file
        copy = self._new_folder(self._staging) / file.name
        copy.upload(file)
        return replace(copy, size=file.stat().st_size)

    def clear(self) -> None:
        while self._checkpoints:  # Spark frees a checkpoint only on garbage collection, and has no public call
            self._checkpoints.pop()._jdf.queryExecution().analyzed().rdd().unpersist(False)
        while self._folders:
            remove_tree(self._folders.pop())
        while self._tables:
            self._spark.sql(f"DROP TABLE IF EXISTS {self._tables.pop().quoted}")
        for folder in {self._folder, self._staging}:
            if folder:
                _remove_abandoned(folder)


def _remove_abandoned(folder: Location) -> None:
    """Remove the scratch folders that killed runs left behind."""
    cutoff = time.time() - _ABANDONED_AFTER_SECONDS
    if isinstance(folder, Path):
        for left in folder.glob(f"cf_{'[0-9a-f]' * 32}"):
            with suppress(OSError):
                if left.stat().st_mtime < cutoff:
                    shutil.rmtree(left)
    else:
        ours = [each for each in folder.objects() if each.key.startswith((folder / "cf_").key)]
        folder.delete([each for each in ours if each.modified and each.modified.timestamp() < cutoff])
