"""Delta tables known by name to a Spark catalog."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.engines.spark.failures import spark_errors
from contractforge.engines.spark.session import WRITE_LOCK, Spark, delta_writer, schema_of
from contractforge.errors import ContractForgeError
from contractforge.sql import build, statements
from contractforge.sql.dialect import spark_sql
from contractforge.sql.types import Column, Schema
from contractforge.storage.base import Mark, TableInfo, Transaction, newest_mark


def _definitions(columns: Sequence[Column]) -> str:
    return ", ".join(f"{statements.name(column.name)} {spark_sql(build.type_node(column.type))}" for column in columns)


def _pairs(properties: Mapping[str, str]) -> str:
    return ", ".join(f"{statements.text(key)} = {statements.text(value)}" for key, value in properties.items())


class CatalogTable:
    location = None

    def __init__(self, spark: Spark, name: TableName) -> None:
        self._spark = spark
        self._name = name
        self.in_catalog = spark.catalog_name(name)

    def _history(self, limit: int) -> list[dict[str, Any]]:
        history = self._spark.sql(f"DESCRIBE HISTORY {self.in_catalog.quoted} LIMIT {limit}")
        return self._spark.rows(history.select("version", "userMetadata"))

    @cached_property
    def info(self) -> TableInfo:
        version = self._history(1)[0]["version"]
        [detail] = self._spark.rows(self._spark.sql(f"DESCRIBE DETAIL {self.in_catalog.quoted}"))
        frame = self._spark.sql(f"SELECT * FROM {self.in_catalog.quoted}")
        return TableInfo(
            name=self._name,
            version=version,
            delta_id=detail["id"],
            schema=schema_of(frame),
            description=detail["description"],
            comments={field.name: field.metadata["comment"] for field in frame.schema if "comment" in field.metadata},
            properties=dict(detail["properties"]),
            partition_columns=tuple(detail["partitionColumns"]),
        )

    def mark(self, at_most: int | None = None) -> Mark:
        version, oldest = self.info.version, 0

        def commits() -> Iterator[dict[str, Any]]:
            nonlocal oldest
            for limit in (32, 2**31 - 1):
                history = self._history(limit)
                oldest = history[-1]["version"]
                yield from (commit for commit in history if commit["version"] <= version)
                if len(history) < limit:
                    return

        # SQL can't read a transaction's number. A load's number never exceeds the version that it landed in,
        # so where the log has expired, the oldest version left is above every number that was taken.
        return newest_mark(commits(), at_most) or Mark(oldest)

    def as_of(self, version: int) -> CatalogTable:
        earlier = CatalogTable(self._spark, self._name)
        earlier.info = replace(self.info, version=version)
        return earlier

    def delete_rows(self, where: exp.Expr) -> int:
        with WRITE_LOCK:
            [done] = self._spark.rows(self._spark.sql(f"DELETE FROM {self.in_catalog.quoted} WHERE {spark_sql(where)}"))
        return int(done["num_affected_rows"])

    def vacuum(self, hours: int | None) -> None:
        self._spark.sql(f"VACUUM {self.in_catalog.quoted}" + ("" if hours is None else f" RETAIN {hours} HOURS"))

    def _alter(self, statement: str) -> None:
        with WRITE_LOCK:
            self._spark.sql(statement)
        self.__dict__.pop("info", None)

    def add_columns(self, columns: Sequence[Column]) -> None:
        self._alter(f"ALTER TABLE {self.in_catalog.quoted} ADD COLUMNS ({_definitions(columns)})")

    def set_description(self, column: str | None, text: str) -> None:
        self._alter(statements.comment(self.in_catalog, column, text))

    def set_properties(self, properties: Mapping[str, str]) -> None:
        self._alter(f"ALTER TABLE {self.in_catalog.quoted} SET TBLPROPERTIES ({_pairs(properties)})")

    def append_rows(self, rows: Sequence[Mapping[str, Any]], once: Transaction | None = None) -> None:
        schema = self.info.schema
        values = [
            exp.Tuple(expressions=[build.cast(build.literal(row.get(c.name)), c.type) for c in schema]) for row in rows
        ]
        frame = self._spark.sql(f"VALUES {', '.join(map(spark_sql, values))}").coalesce(1)
        with spark_errors(), WRITE_LOCK:
            delta_writer(frame, once).insertInto(self.in_catalog.quoted)

    def read_rows(self, where: exp.Expr, newest_by: Sequence[str] = ()) -> list[dict[str, Any]]:
        order = ", ".join(f"{statements.name(name)} DESC" for name in newest_by)
        query = f"SELECT * FROM {self.in_catalog.quoted} WHERE {spark_sql(where)}"
        return self._spark.rows(self._spark.sql(f"{query} ORDER BY {order} LIMIT 1" if order else query))


class CatalogStore:
    def __init__(self, spark: Spark) -> None:
        self._spark = spark

    def open(self, name: TableName) -> CatalogTable | None:
        table = CatalogTable(self._spark, name)
        with spark_errors():
            return table if self._spark.session.catalog.tableExists(table.in_catalog.quoted) else None

    def create(
        self, name: TableName, schema: Schema, properties: Mapping[str, str], partition_columns: Sequence[str] = ()
    ) -> CatalogTable:
        table = CatalogTable(self._spark, name)
        ensure_schema(self._spark, table.in_catalog)
        statement = f"CREATE TABLE {table.in_catalog.quoted} ({_definitions(schema.columns)}) USING DELTA"
        statement += (
            f" PARTITIONED BY ({', '.join(map(statements.name, partition_columns))})" if partition_columns else ""
        )
        try:
            with WRITE_LOCK:
                self._spark.sql(statement + (f" TBLPROPERTIES ({_pairs(properties)})" if properties else ""))
        except ContractForgeError:
            if self.open(name) is None:
                raise
        return table

    def drop(self, name: TableName) -> None:
        self._spark.sql(f"DROP TABLE IF EXISTS {self._spark.catalog_name(name).quoted}")


def ensure_schema(spark: Spark, table: TableName) -> None:
    """It asks first, because a writer may lack the right to create a schema that is already there."""
    schema = table.quoted.rpartition(".")[0]
    with spark_errors():
        if not spark.session.catalog.databaseExists(schema):
            spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")
