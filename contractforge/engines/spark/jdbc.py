"""Reading databases through Spark's JDBC reader."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyspark.sql import DataFrame

from contractforge.engines.base import Database, Relation
from contractforge.engines.spark.failures import spark_errors
from contractforge.engines.spark.scratch import Scratch
from contractforge.engines.spark.session import Spark, union_by_name


class SparkJdbc:
    def __init__(self, spark: Spark, scratch: Scratch, view: Callable[[DataFrame], Relation]) -> None:
        self._spark = spark
        self._scratch = scratch
        self._view = view

    def _load(self, database: Database, table: str) -> DataFrame:
        options = {"fetchsize": "10000", **database.options, "url": database.url, "dbtable": table}
        return self._spark.session.read.format("jdbc").options(**options).load()

    def scan(self, database: Database, table: str) -> Relation:
        with spark_errors(database):
            return self._view(self._load(database, table))

    def copy(self, database: Database, tables: Sequence[str]) -> Relation:
        with spark_errors(database):
            frames = [self._load(database, table) for table in tables]
            return self._view(self._scratch.keep(union_by_name(frames)))

    def first_row(self, database: Database, table: str) -> list[Any]:
        with spark_errors(database):
            return list(self._load(database, table).collect()[0])
