"""The rows that differ between two versions of a table. It needs no change feed."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from contractforge.engines.base import Apart, Engine, Relation
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.sql import build
from contractforge.sql.types import STRING, Kind, SqlType
from contractforge.storage.base import Table

GAINED = f"{INTERNAL_PREFIX}gained"
"""How many more copies of the row the later version has. It is negative for a row that was removed, and never 0."""
_ALWAYS_COMPARED = 4_000_000
"""Above this many rows, comparing most of a table would take longer than reading all of it."""


def around_commits(engine: Engine, table: Table, commits: Sequence[int]) -> Apart:
    """The table before the first of these commits and after the last, from `storage.versions.changing_commits`.

    That leaves out an OPTIMIZE before or after them, which would make every file differ.
    """
    return engine.scan_apart(table.as_of(commits[0] - 1), table.as_of(commits[-1]))


def is_mostly_rewritten(versions: Apart) -> bool:
    return versions.rows_to_compare > max(_ALWAYS_COMPARED, versions.rows_in_table)


def changed_rows(engine: Engine, versions: Apart, names: Sequence[str]) -> Relation:
    """The differing rows, with these columns and `GAINED`. An updated row appears twice: old and new.

    Values are compared, never hashes. The rows are materialized, so a missing file raises here.
    """
    columns = [versions.after.schema[name] for name in names]
    values = build.columns(column.name for column in columns)
    signed = build.union_all(
        build.select(values | {GAINED: exp.Neg(this=build.literal(1))}, versions.before.name),
        build.select(values | {GAINED: build.literal(1)}, versions.after.name),
    )
    groups = [build.comparable(values[column.name], column.type) for column in columns]
    groups += [_negative_zeros(values[column.name], column.type) for column in columns if _has_floats(column.type)]
    values |= {column.name: _value_of_group(values[column.name], column.type) for column in columns}
    counted = build.select(values | {GAINED: build.call("sum", build.column(GAINED))}, signed, group_by=groups)
    differs = build.operator(exp.NEQ, build.column(GAINED), 0)
    return engine.materialize(build.select(build.columns([*values, GAINED]), counted, where=differs))


def _has_floats(sql_type: SqlType) -> bool:
    return sql_type.contains(Kind.FLOAT) or sql_type.contains(Kind.DOUBLE)


def _negative_zeros(value: exp.Expr, sql_type: SqlType) -> exp.Expr:
    """The value as text if it holds -0.0, and otherwise null. GROUP BY alone takes -0.0 for 0.0."""
    if not sql_type.is_nested:
        return build.case((build.equals(value, 0), build.call("nullif", build.cast(value, STRING), "0.0")))
    text = build.as_json(build.comparable(value, sql_type))
    return build.case((build.call("regexp_like", text, "-0[.]0[^0-9]"), text))


def _value_of_group(value: exp.Expr, sql_type: SqlType) -> exp.Expr:
    if not (sql_type.contains(Kind.MAP) or _has_floats(sql_type)):
        return value
    first = build.call("first", value)
    if not (sql_type.is_nested and _has_floats(sql_type)):
        return first
    # DuckDB's first() makes a nested -0.0 into 0.0. A list doesn't, but takes too much memory to use for every row.
    signed = build.call("collect_list", build.case((build.is_not_null(_negative_zeros(value, sql_type)), value)))
    return build.call("coalesce", build.call("get", signed, 0), first)
