"""Running one statement: a query, SHOW TABLES, DESCRIBE or DESCRIBE HISTORY."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from contractforge.contracts.project import Project
from contractforge.errors import SqlError, UsageError
from contractforge.querying.listing import list_tables
from contractforge.querying.selecting import Tables, select
from contractforge.storage.base import Table, newest_marker
from contractforge.workspace import Workspace

_SHOW = re.compile(r"""SHOW\s+TABLES(?:\s+(?:IN|FROM)\s+(?P<place>\S+))?(?:\s+LIKE\s+(['"])(?P<like>.*)\2)?""", re.I)
_DESCRIBE = re.compile(r"DESC(?:RIBE)?\s+(?:(?P<history>HISTORY)\s+|TABLE\s+)?(?P<name>(?:`[^`]*`|[^\s`])+)", re.I)
_FORMS = "SHOW TABLES [IN catalog[.schema]] [LIKE 'pattern'], DESCRIBE table or DESCRIBE HISTORY table"
_COLUMNS = pa.schema(dict.fromkeys(("col_name", "data_type", "comment"), pa.string()))
_TABLES = pa.schema(dict.fromkeys(("table", "bundle"), pa.string()))
_HISTORY = pa.schema(
    {"version": pa.int64(), "timestamp": pa.timestamp("us", "UTC")}
    | dict.fromkeys(("operation", "bundle", "run_id"), pa.string())
)


def run_statement(sql: str, project: Project, workspace: Workspace, principal: str | None) -> pa.RecordBatchReader:
    """The rows must be read before the workspace is released."""
    text = sql.strip().rstrip(";").strip()
    if not re.match(r"(SHOW|DESC|DESCRIBE)\b", text, re.I):
        return select(sql, project, workspace, principal)
    if principal is not None:
        raise UsageError("--as rehearses a query, and not SHOW or DESCRIBE")
    if match := _SHOW.fullmatch(text):
        listed = list_tables(project, workspace, match["place"], match["like"])
        return _rows(_TABLES, [(str(name), ", ".join(stems) or None) for name, stems in listed.items()])
    if not (match := _DESCRIBE.fullmatch(text)):
        raise SqlError(f"expected a query, {_FORMS}")
    table = Tables.of_one(match["name"], project, workspace)
    return _rows(_HISTORY, _history(table)) if match["history"] else _rows(_COLUMNS, _columns(table))


def _rows(schema: pa.Schema, rows: list[tuple[Any, ...]]) -> pa.RecordBatchReader:
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema).to_reader()


def _columns(table: Table) -> list[tuple[Any, ...]]:
    comments = {name.lower(): text for name, text in table.info.comments.items()}
    return [(column.name, str(column.type), comments.get(column.name.lower())) for column in table.schema]


def _history(table: Table) -> list[tuple[Any, ...]]:
    if table.version is None:
        raise UsageError(f"the history of {table.info.name} can't be read: it is a view, or has a filter or mask")
    return [_commit(commit) for commit in table.history()]


def _commit(commit: Mapping[str, Any]) -> tuple[Any, ...]:
    at = commit.get("timestamp")
    at = datetime.fromtimestamp(at / 1000, UTC) if isinstance(at, int) else at
    note = json.loads(commit["userMetadata"]) if newest_marker([commit]).intent_id else {}
    return commit["version"], at, commit.get("operation"), note.get("bundle"), note.get("run_id")
