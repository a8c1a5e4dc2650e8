"""Delta holds microseconds. A finer time fails the load, unless the contract says to truncate it."""

from __future__ import annotations

from collections.abc import Mapping

from sqlglot import exp

from contractforge.engines.base import Engine, Relation
from contractforge.errors import DataError
from contractforge.sources.request import SourceRows
from contractforge.sql import build
from contractforge.sql.types import INT

HAS_NANOSECONDS = "holds a time with nanoseconds, and Delta holds microseconds"
REMEDY = "to drop the extra digits, set truncateNanoseconds: true in source.options"


def failing_where(fault: exp.Expr, value: exp.Expr) -> exp.Expr:
    """`value`, or an error where `fault` is true. A failing cast is the only way to raise in both engines."""
    trap = build.cast(build.case((fault, "?"), otherwise="0"), INT)
    return build.case((build.equals(trap, 0), value))


def refusing_nanoseconds(
    engine: Engine, rows: Relation, truncated: Mapping[str, str], remedy: str = REMEDY
) -> SourceRows:
    """`truncated` maps each column that lost digits to its file. The load fails only if it uses that column."""
    places = {rows.schema[name].name: place for name, place in truncated.items() if name in rows.schema}
    if not places:
        return SourceRows(rows)
    outputs = build.columns(rows.schema.names)
    outputs |= {name: failing_where(build.negate(build.is_null(outputs[name])), outputs[name]) for name in places}

    def find_fault() -> None:
        name, place = next(iter(places.items()))
        raise DataError(f"{place}: the column '{name}' {HAS_NANOSECONDS}; {remedy}")

    return SourceRows(engine.define(build.select(outputs, rows.name)), find_fault)
