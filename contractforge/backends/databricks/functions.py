"""Comparing the project's functions with Unity Catalog's copies of them."""

from __future__ import annotations

import re

from databricks.sdk.service.catalog import FunctionInfo
from sqlglot import exp

from contractforge.backends.databricks.api import Api
from contractforge.backends.databricks.types import type_of
from contractforge.contracts.bundle import digest_of
from contractforge.contracts.functions import Function, Functions
from contractforge.contracts.names import TableName, split_name
from contractforge.errors import PrivilegeError, SqlError
from contractforge.governance.access_items import FUNCTION, Item, Setting
from contractforge.governance.access_plan import Action, Entry, Standing
from contractforge.sql import build, statements
from contractforge.sql.dialect import parse_query, spark_sql
from contractforge.sql.tables import table_references
from contractforge.sql.types import Column, Schema

_COMMENT_PREFIX = "Made by ContractForge from the project's functions. Digest: "


def _text(parameters: Schema, body: exp.Expr) -> tuple[str, str]:
    listed = (f"{statements.name(p.name.lower())} {spark_sql(build.type_node(p.type))}" for p in parameters)
    return ", ".join(listed), spark_sql(body)


def _wanted(function: Function, table: TableName, functions: Functions) -> tuple[str, str]:
    """The parameters and body, with tables fully qualified, since the catalog's copy knows no environment."""
    body = function.body.copy()
    for node, parts in table_references(body):
        real = functions.real_name(split_name(".".join(parts)), table)
        for key, part in zip(("catalog", "db", "this"), real.parts, strict=True):
            node.set(key, build.identifier(part))
    return _text(function.parameters, body)


def body_of(found: FunctionInfo) -> exp.Expr | None:
    """None for a function that isn't SQL. A body that is a query may be stored without its brackets."""
    text = (found.routine_definition or "").strip()
    is_query = re.match(r"(SELECT|WITH)\b", text, re.I)
    try:
        return parse_query(f"SELECT ({text}\n)" if is_query else f"SELECT {text}").selects[0] if text else None
    except SqlError:
        return None


def _actual(found: FunctionInfo) -> tuple[str, str] | None:
    listed = sorted((found.input_params and found.input_params.parameters) or (), key=lambda each: each.position)
    if (body := body_of(found)) is None:
        return None
    return _text(Schema.of(Column(each.name, type_of(each)) for each in listed), body)


def function_entry(api: Api, name: TableName, function: Function, table: TableName, functions: Functions) -> Entry:
    """The function's comment holds a digest of the last applied definition, to tell drift from a pending change."""
    item, setting, wanted = Item(FUNCTION), Setting(name), _wanted(function, table, functions)
    try:
        found = api.find(lambda client: client.functions.get(str(name)))
    except PrivilegeError:
        return Entry(item, Standing.UNKNOWN, Action.NONE, None, setting)
    if found and _actual(found) == wanted:
        return Entry(item, Standing.IN_SYNC, Action.NONE, setting, setting)
    comment = statements.text(_COMMENT_PREFIX + digest_of(wanted))
    definition = f"CREATE OR REPLACE FUNCTION {name.quoted}({wanted[0]}) COMMENT {comment} RETURN {wanted[1]}"
    if found is None:
        return Entry(item, Standing.MISSING, Action.SET, None, setting, definition=definition)
    has_drifted = found.comment != _COMMENT_PREFIX + digest_of(_actual(found))
    return Entry(item, Standing.CHANGED, Action.SET, setting, setting, has_drifted, definition)
