"""Unity Catalog's tables without a cluster: described by the REST API, read and written through a SQL warehouse."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from databricks.sdk.service import catalog
from sqlglot import exp

from contractforge.backends.databricks.sql_warehouse import SqlWarehouse
from contractforge.backends.databricks.types import type_of
from contractforge.contracts.names import TableName
from contractforge.errors import StorageError
from contractforge.sql import build
from contractforge.sql.dialect import spark_sql
from contractforge.sql.types import Column, Schema
from contractforge.storage import features
from contractforge.storage.base import Deferred, TableInfo, Transaction
from contractforge.storage.capabilities import Capabilities
from contractforge.storage.named import NamedTable

_ROWS_IN_A_STATEMENT = 500


class UnityTable(NamedTable):
    def __init__(self, warehouse: SqlWarehouse, name: TableName) -> None:
        super().__init__(name, name)
        self._warehouse = warehouse

    def _query(self, sql: str) -> list[dict[str, Any]]:
        return self._warehouse.run(sql, ("SELECT", f"TABLE {self._name.quoted}")).rows

    def _change(self, sql: str) -> list[dict[str, Any]]:
        return self._warehouse.run(sql, ("MODIFY", f"TABLE {self._name.quoted}")).rows

    def exists(self) -> bool:
        if found := self._warehouse.api.find(lambda client: client.tables.get(str(self._name))):
            self.described = found
        return found is not None

    @cached_property
    def described(self) -> catalog.TableInfo:
        if not self.exists():
            raise StorageError(f"{self._name} was dropped while it was in use")
        return self.described

    @property
    def _columns(self) -> list[catalog.ColumnInfo]:
        return sorted(self.described.columns or (), key=lambda column: column.position or 0)

    @cached_property
    def schema(self) -> Schema:
        return Schema.of(Column(column.name or "", type_of(column)) for column in self._columns)

    @cached_property
    def info(self) -> TableInfo:
        partitions = sorted((c.partition_index, c.name or "") for c in self._columns if c.partition_index is not None)
        properties = self.described.properties or {}
        return TableInfo(
            name=self._name,
            delta_id=self.described.table_id or "",
            schema=self.schema,
            description=self.described.comment,
            comments={column.name or "": column.comment for column in self._columns if column.comment is not None},
            properties=properties,
            partition_columns=tuple(name for _, name in partitions),
            cluster_columns=tuple(path[0] for path in json.loads(properties.get("clusteringColumns", "[]"))),
            features=features.in_properties(properties),
        )

    def _values(self, rows: Sequence[Mapping[str, Any]]) -> str:
        tuples = (
            exp.Tuple(expressions=[build.cast(build.literal(row.get(c.name)), c.type) for c in self.schema])
            for row in rows
        )
        return f"VALUES {', '.join(map(spark_sql, tuples))}"

    def append_rows(self, rows: Sequence[Mapping[str, Any]], once: Transaction | None = None) -> None:
        assert once is None, "a SQL warehouse can't attach a transaction; loads run as jobs"
        for start in range(0, len(rows), _ROWS_IN_A_STATEMENT):
            self._change(f"INSERT INTO {self._name.quoted} {self._values(rows[start : start + _ROWS_IN_A_STATEMENT])}")


class UnityStore:
    def __init__(self, warehouse: SqlWarehouse, capabilities: Capabilities) -> None:
        self._warehouse = warehouse
        self.capabilities = capabilities
        self.deferred: dict[TableName, Deferred] = {}

    def open(self, name: TableName) -> UnityTable | None:
        table = UnityTable(self._warehouse, self.deferred[name].name if name in self.deferred else name)
        return table if table.exists() else None

    def create(
        self, name: TableName, schema: Schema, properties: Mapping[str, str], partition_columns: Sequence[str] = ()
    ) -> UnityTable:
        # IF NOT EXISTS is not enough: it needs the right to create a schema, even one that exists.
        if self._warehouse.api.find(lambda client: client.schemas.get(f"{name.catalog}.{name.schema}")) is None:
            statement = f"CREATE SCHEMA IF NOT EXISTS {name.quoted.rpartition('.')[0]}"
            self._warehouse.run(statement, ("CREATE SCHEMA", f"CATALOG `{name.catalog}`"))
        return UnityTable(self._warehouse, name).create(schema, properties, partition_columns)

    def drop(self, name: TableName) -> None:
        UnityTable(self._warehouse, name).drop()
