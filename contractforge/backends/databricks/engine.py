"""Queries on a SQL warehouse, for checks and comparisons. It stores nothing: a relation is a subquery."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from contractforge.backends.databricks.sql_warehouse import SqlWarehouse
from contractforge.context import new_id
from contractforge.engines.base import Relation
from contractforge.sql import build, statements
from contractforge.sql.dialect import parse_query, spark_sql
from contractforge.storage.base import Table
from contractforge.storage.named import by_name


class WarehouseEngine:
    def __init__(self, warehouse: SqlWarehouse) -> None:
        self._warehouse = warehouse
        self._queries: dict[str, exp.Query] = {}

    def _expanded(self, query: exp.Query) -> exp.Query:
        query = query.copy()
        for table in list(query.find_all(exp.Table)):
            if not table.db and (inner := self._queries.get(table.name)):
                alias = table.args.get("alias") or exp.TableAlias(this=build.identifier(table.name))
                table.replace(exp.Subquery(this=inner.copy(), alias=alias))
        return query

    def define(self, query: exp.Query) -> Relation:
        self._queries[name := f"cf_{new_id()}"] = expanded = self._expanded(query)
        return Relation(name, self._warehouse.run(f"SELECT * FROM ({spark_sql(expanded)}) AS q LIMIT 0").schema)

    materialize = define

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        return self._warehouse.run(spark_sql(self._expanded(query))).rows

    def stream(self, query: exp.Query) -> Any:
        """The SQL warehouse returns the whole result, or refuses one that is too large."""
        import pyarrow as pa

        from contractforge.engines.embedded.arrow_types import arrow_type

        answer = self._warehouse.run(spark_sql(self._expanded(query)))
        schema = pa.schema([(column.name, arrow_type(column.type)) for column in answer.schema])
        return pa.Table.from_pylist(answer.rows, schema).to_reader()

    def scan(self, table: Table) -> Relation:
        named = by_name(table)
        pin = "" if named.earlier_version is None else f" VERSION AS OF {named.earlier_version}"
        query = parse_query(f"SELECT * FROM {named.in_catalog.quoted}{pin}")
        if pin:  # an earlier version may have other columns
            return self.define(query)
        self._queries[name := f"cf_{new_id()}"] = query
        return Relation(name, table.schema)

    def optimize(self, table: Table, zorder: Sequence[str]) -> None:
        name = table.info.name.quoted
        self._warehouse.run(statements.optimize(name, zorder), ("MODIFY", f"TABLE {name}"))

    def release(self) -> None:
        self._queries.clear()
