"""Read-only SQL over the warehouse."""

from __future__ import annotations

from functools import cache
from typing import Any

from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.engines.base import Relation
from contractforge.errors import UsageError
from contractforge.sql.dialect import parse_query
from contractforge.sql.tables import bind_tables
from contractforge.workspace import Workspace


def run_query(sql: str, workspace: Workspace) -> tuple[list[str], list[dict[str, Any]]]:
    """The names of the result's columns, and its rows."""

    @cache
    def relation(parts: tuple[str, ...]) -> Relation:
        try:
            name = TableName.parse(".".join(parts))
        except ValueError as error:
            raise UsageError(str(error)) from None
        if (table := workspace.store.open(name)) is None:
            raise UsageError(f"there is no table {name} in {workspace.describe()}")
        return workspace.engine.scan(table)

    query = bind_tables(parse_query(sql), lambda parts: relation(parts).name)
    assert isinstance(query, exp.Query)
    rows = workspace.engine.fetch(query)
    return list(rows[0]) if rows else workspace.engine.define(query).schema.names, rows
