"""Where the Spark engine fixes a set of rows. Serverless has no cache or checkpoint, and a cache can be recomputed."""

from __future__ import annotations

import shutil
import time
from contextlib import suppress
from pathlib import Path

from pyspark.sql import DataFrame

from contractforge.contracts.names import INTERNAL_CATALOG, TableName
from contractforge.engines.spark.catalog_store import ensure_schema
from contractforge.engines.spark.session import WRITE_LOCK, Spark

_ABANDONED_AFTER_SECONDS = 3 * 24 * 3600


class Scratch:
    """Parquet under `folder`, which the executors share, or without one, tables in the session's catalog."""

    def __init__(self, spark: Spark, folder: Path | None) -> None:
        self._spark = spark
        self._folder = folder
        self._names: list[str] = []

    def _table(self, name: str) -> TableName:
        return self._spark.catalog_name(TableName(INTERNAL_CATALOG, "scratch", name))

    def keep(self, name: str, frame: DataFrame) -> DataFrame:
        self._names.append(name)
        if self._folder:
            frame.write.parquet(str(self._folder / name))
            return self._spark.session.read.schema(frame.schema).parquet(literal_path(self._folder / name))
        ensure_schema(self._spark, self._table(name))
        with WRITE_LOCK:
            frame.write.format("delta").saveAsTable(self._table(name).quoted)
        return self._spark.session.table(self._table(name).quoted)

    def clear(self) -> None:
        while self._names:
            name = self._names.pop()
            if self._folder:
                shutil.rmtree(self._folder / name, ignore_errors=True)
            else:
                self._spark.sql(f"DROP TABLE IF EXISTS {self._table(name).quoted}")
        for left in self._folder.glob("*") if self._folder else ():  # by runs that were killed
            with suppress(OSError):
                if time.time() - left.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    shutil.rmtree(left)


def literal_path(path: Path) -> str:
    """Spark's readers take a path as a pattern."""
    return "".join(f"\\{char}" if char in "\\*?[]{}" else char for char in str(path))
