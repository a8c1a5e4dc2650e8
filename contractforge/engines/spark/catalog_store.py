"""Delta tables known by name to a Spark catalog."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from contractforge.contracts.names import TableName
from contractforge.engines.spark.failures import spark_errors
from contractforge.engines.spark.hadoop import hadoop_path
from contractforge.engines.spark.session import WRITE_LOCK, Spark, delta_writer, schema_of, spark_schema
from contractforge.errors import ContractForgeError
from contractforge.sql import statements
from contractforge.sql.types import Schema
from contractforge.storage.base import Deferred, Table, TableInfo, Transaction
from contractforge.storage.capabilities import Capabilities
from contractforge.storage.compaction import CROWD, SMALL_FILE
from contractforge.storage.locations import Location
from contractforge.storage.named import NamedTable

log = logging.getLogger(__name__)


class CatalogTable(NamedTable):
    def __init__(self, spark: Spark, name: TableName) -> None:
        super().__init__(name, spark.catalog_name(name))
        self._spark = spark

    def _query(self, sql: str) -> list[dict[str, Any]]:
        return self._spark.rows(self._spark.sql(sql))

    def _change(self, sql: str) -> list[dict[str, Any]]:
        with WRITE_LOCK:
            return self._query(sql)

    def exists(self) -> bool:
        with spark_errors():
            return self._spark.session.catalog.tableExists(self.in_catalog.quoted)

    @cached_property
    def described(self) -> DataFrame:
        return self._spark.sql(f"SELECT * FROM {self.in_catalog.quoted}")

    @cached_property
    def schema(self) -> Schema:
        with spark_errors():
            return schema_of(self.described)

    @cached_property
    def properties(self) -> Mapping[str, str]:
        """Avoids `DESCRIBE DETAIL`, which counts the table's files in three Spark jobs after each commit."""
        if "detail" in self.__dict__:
            return self.info.properties
        with spark_errors():
            listed = self._spark.sql(f"SHOW TBLPROPERTIES {self.in_catalog.quoted}").collect()
        return {row["key"]: row["value"] for row in listed}

    @cached_property
    def detail(self) -> dict[str, Any]:
        return self._query(f"DESCRIBE DETAIL {self.in_catalog.quoted}")[0]

    @cached_property
    def info(self) -> TableInfo:
        detail = self.detail
        return TableInfo(
            name=self._name,
            delta_id=detail["id"],
            schema=self.schema,
            description=detail["description"],
            comments={f.name: f.metadata["comment"] for f in self.described.schema if "comment" in f.metadata},
            properties=dict(detail["properties"]),
            partition_columns=tuple(detail["partitionColumns"]),
            cluster_columns=tuple(detail.get("clusteringColumns") or ()),
            features=frozenset(detail.get("tableFeatures") or ()),
        )

    def compact_if_crowded(self) -> None:
        """Spark gives only the files' count and total size, so the number of small files is an estimate."""
        if self.detail["numFiles"] - self.detail["sizeInBytes"] // SMALL_FILE >= CROWD:
            try:
                with WRITE_LOCK:  # not through `_change`: Arrow can't hold OPTIMIZE's result
                    self._spark.sql(statements.optimize(self.in_catalog.quoted, ()))
            except ContractForgeError as error:
                log.info("%s was not compacted this time: %s", self._name, error)

    def append_rows(self, rows: Sequence[Mapping[str, Any]], once: Transaction | None = None) -> None:
        values = pa.table({name: [row.get(name) for row in rows] for name in self.schema.names})
        with spark_errors(), WRITE_LOCK:
            frame = self._spark.session.createDataFrame(values, spark_schema(self.schema)).coalesce(1)
            delta_writer(frame, once).insertInto(self.in_catalog.quoted)


class TableAtPath(CatalogTable):
    """A Delta table that SQL names as delta.`path`. It is only read."""

    def __init__(self, spark: Spark, path: Location) -> None:
        NamedTable.__init__(self, TableName("source", "delta", path.name), _PathName("", "delta", hadoop_path(path)))
        self._spark = spark

    @cached_property
    def properties(self) -> Mapping[str, str]:
        return self.info.properties


class _PathName(TableName):
    @property
    def quoted(self) -> str:
        return f"delta.{statements.name(self.table)}"


class CatalogStore:
    def __init__(self, spark: Spark, capabilities: Capabilities) -> None:
        self._spark = spark
        self.capabilities = capabilities
        self.deferred: dict[TableName, Deferred] = {}

    def open(self, name: TableName) -> Table | None:
        table = CatalogTable(self._spark, self.deferred[name].name if name in self.deferred else name)
        return table if table.exists() else None

    def create(
        self, name: TableName, schema: Schema, properties: Mapping[str, str], partition_columns: Sequence[str] = ()
    ) -> Table:
        table = CatalogTable(self._spark, name)
        ensure_schema(self._spark, table.in_catalog)
        return table.create(schema, properties, partition_columns)

    def create_from_view(self, name: TableName, view: str, properties: Mapping[str, str]) -> None:
        table, listed = self._spark.catalog_name(name), statements.pairs(properties)
        ensure_schema(self._spark, table)
        with WRITE_LOCK:
            self._spark.sql(f"CREATE TABLE {table.quoted} USING DELTA TBLPROPERTIES ({listed}) AS SELECT * FROM {view}")

    def schemas(self, catalog: str, holding: Collection[str]) -> list[str]:
        real = statements.name(self._spark.catalog_name(TableName(catalog, "any", "any")).catalog)
        query = f"SHOW SCHEMAS IN {real}"
        if self.capabilities.has_information_schema:
            names = ", ".join(map(statements.text, sorted(holding)))
            query = f"SELECT DISTINCT table_schema FROM {real}.information_schema.tables WHERE table_name IN ({names})"
        return sorted(name for row in self._spark.rows(self._spark.sql(query)) for name in row.values())

    def tables(self, catalog: str, schema: str) -> list[str]:
        real = self._spark.catalog_name(TableName(catalog, schema, "any")).quoted_schema
        with spark_errors():
            if not self._spark.session.catalog.databaseExists(real):
                return []
        return [row["tableName"] for row in self._spark.rows(self._spark.sql(f"SHOW TABLES IN {real}"))]

    def drop(self, name: TableName) -> None:
        if (table := CatalogTable(self._spark, name)).exists():
            table.drop()


def ensure_schema(spark: Spark, table: TableName) -> None:
    """Checks first, because IF NOT EXISTS needs the right to create a schema even if the schema exists."""
    schema = table.quoted_schema
    with spark_errors():
        if not spark.session.catalog.databaseExists(schema):
            spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")
