"""Views over the control tables. A warehouse folder can't store a view, so `contractforge query` supplies them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.engines.base import Relation
from contractforge.ledger.rows import AccessRow, schema_of
from contractforge.sql import build


def view_for(name: TableName, scan: Callable[[TableName], Relation]) -> exp.Query | None:
    if name.table != "ctrl_ingestion_access_current":
        return None
    kind = build.column("access_type")
    # A revoke is the latest word on its grant, and a table has one row filter whatever its columns.
    item = [
        build.case((build.equals(kind, "revoke"), "grant"), otherwise=kind),
        build.case((build.equals(kind, "column_mask"), build.column("column_name"))),
        build.case((build.equals(kind, "function"), build.column("function_name"))),
        *build.columns(["target_table", "principal", "privilege"]).values(),
    ]
    age = build.over(build.call("row_number"), item, [build.ordered(build.column("access_ts_utc"), descending=True)])
    columns = build.columns(schema_of(AccessRow).names)
    stored = scan(replace(name, table="ctrl_ingestion_access"))
    # An adopted table gains this product's columns only with its first row.
    nulls = build.nulls(c for c in schema_of(AccessRow) if c.name not in stored.schema)
    numbered = build.select(columns | {"age": age}, build.select(columns | nulls, stored.name))
    return build.select(columns, numbered, where=build.equals(build.column("age"), 1))
