"""A Spark session as the engine and the catalog store use it: in UTC and ANSI mode until it is restored."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, reduce
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql.types import StructType

from contractforge.contracts.names import INTERNAL_CATALOG, TableName
from contractforge.contracts.sources import Source
from contractforge.engines.spark.failures import spark_errors
from contractforge.engines.spark.hadoop import hadoop_options
from contractforge.engines.spark.launch import packages_for, start_session
from contractforge.errors import UsageError
from contractforge.settings import Settings
from contractforge.sql.types import Schema, struct, type_from_json, type_to_json
from contractforge.storage.base import Transaction
from contractforge.storage.locations import Location

_REQUIRED = {"spark.sql.session.timeZone": "UTC", "spark.sql.ansi.enabled": "true"}
_OPTIONAL = {
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.caseSensitive": "false",
    # A MERGE of a few changed rows then hashes them, and doesn't sort all the rows that it rewrites.
    "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": "64MB",
}
# A MERGE takes its transaction from the session, where another thread's write would pick it up too.
WRITE_LOCK = threading.RLock()

for _name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):  # they log the value that a query failed on
    PySparkLogger.getLogger(_name).addFilter(lambda record: False)


def schema_of(frame: DataFrame) -> Schema:
    return Schema(type_from_json(frame.schema.jsonValue()).fields)


def spark_schema(schema: Schema) -> StructType:
    return StructType.fromJson(type_to_json(struct(schema)))


def union_by_name(frames: Sequence[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)


def delta_writer(frame: DataFrame, transaction: Transaction | None) -> DataFrameWriter:
    # Never dynamic: under that session setting, an overwrite would leave the partitions that it has no rows for.
    writer = frame.write.format("delta").option("partitionOverwriteMode", "static")
    if transaction:
        writer = writer.option("txnAppId", transaction.app_id).option("txnVersion", transaction.version)
    return writer.option("userMetadata", transaction.note) if transaction and transaction.note else writer


class Spark:
    def __init__(
        self, settings: Settings, given: SparkSession | None, warehouse: Location | None, sources: Sequence[Source]
    ) -> None:
        self._settings = settings
        self._session = given
        self._warehouse = warehouse
        self._sources = sources
        self._previous: dict[str, str | None] = {}
        self.takes_names_as_given = False

    @property
    def session(self) -> SparkSession:
        if self._session is None:
            self._session = start_session(self._settings, packages_for(self._warehouse, self._sources))
        if not self._previous:
            with spark_errors():
                for key, value in _REQUIRED.items():
                    self._set(self._session, key, value)
            for key, value in (_OPTIONAL | hadoop_options(self._warehouse)).items():
                with suppress(PySparkException, Py4JError):
                    self._set(self._session, key, value)
        return self._session

    @property
    def has_local_driver(self) -> bool:
        """Whether the driver runs beside this process, and not behind Spark Connect."""
        return not type(self.session).__module__.startswith("pyspark.sql.connect")

    @property
    def has_local_executors(self) -> bool:
        """Whether the driver does all the work, so that no executor can be lost without it."""
        return self.has_local_driver and str(self.session.sparkContext.master).partition("[")[0] == "local"

    def _set(self, session: SparkSession, key: str, value: str) -> None:
        previous = session.conf.get(key, None)
        session.conf.set(key, value)
        self._previous[key] = previous

    def restore(self) -> None:
        while self._session and self._previous:
            key, value = self._previous.popitem()
            with suppress(PySparkException, Py4JError):  # the session may be gone
                self._session.conf.unset(key) if value is None else self._session.conf.set(key, value)

    @contextmanager
    def configured(self, options: Mapping[str, str]) -> Iterator[bool]:
        """Set options for the block. Yields whether all were accepted; Databricks serverless refuses most."""
        done = []
        try:
            with suppress(PySparkException, Py4JError):
                for key, value in options.items():
                    self.session.conf.set(key, value)
                    done.append(key)
            yield len(done) == len(options)
        finally:
            for key in done:
                self.session.conf.unset(key)

    def sql(self, text: str) -> DataFrame:
        # Spark replaces `${...}` with settings and environment variables, even inside a string literal.
        with spark_errors():
            return self.session.sql(text.replace("${", "$\\u007b"))

    def rows(self, frame: DataFrame) -> list[dict[str, Any]]:
        """Through Arrow, because `collect` gives times in the machine's own zone."""
        with spark_errors():
            found: list[dict[str, Any]] = frame.toArrow().to_pylist()
        return found

    @cached_property
    def _catalogs(self) -> tuple[str, set[str]]:
        with spark_errors():
            return self.session.catalog.currentCatalog(), {each.name for each in self.session.catalog.listCatalogs()}

    def catalog_name(self, name: TableName) -> TableName:
        """The table's name in Spark. If Spark has no catalog `main`, that default means the current catalog."""
        if self.takes_names_as_given and name.catalog != INTERNAL_CATALOG:
            return name
        current, known = self._catalogs
        if name.catalog == INTERNAL_CATALOG:
            return TableName(current, f"contractforge_{name.schema}", name.table)
        with suppress(PySparkException, Py4JError):
            if name.catalog not in known and self.session.conf.get(f"spark.sql.catalog.{name.catalog}", None):
                known.add(name.catalog)
        if name.catalog not in (*known, "main"):
            raise UsageError(
                f"Spark has no catalog '{name.catalog}'; map it to {current} in the environment's catalogs"
            )
        return name if name.catalog in known else TableName(current, name.schema, name.table)
