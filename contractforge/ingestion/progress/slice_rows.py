"""Reading only the rows of a table that are in some slices, and only the files that can hold them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from sqlglot import exp

from contractforge.engines.base import Engine, Relation, select_all
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.sql import build
from contractforge.sql.slice_lineage import comparable_form
from contractforge.sql.types import DATE, DATETIME_KINDS, INTEGER_DIGITS, STRING, Column, Kind, Schema, type_from_node

_SLICES, _IS_LISTED = f"{INTERNAL_PREFIX}slices", f"{INTERNAL_PREFIX}is_listed"
_MOST_RANGES = 8
"""Each range is a scan of its own."""
_MOST_VALUES = 2_000
_DAYS_IN = {
    **dict.fromkeys(("second", "minute", "hour", "day", "dd"), 0),
    "week": 6,
    **dict.fromkeys(("month", "mon", "mm"), 30),
    "quarter": 91,
    **dict.fromkeys(("year", "yyyy", "yy"), 365),
}
_DAYS_WITH_ONE_TEXT = {"yyyy-MM-dd": 0, "yyyyMMdd": 0, "yyyy-MM": 30, "yyyyMM": 30, "yyyy": 365}


def _same_slice(values: Mapping[str, exp.Expr], alias: str) -> exp.Expr:
    """Null equals null here, so that the rules get to judge a row whose slice is null."""
    return build.all_of(
        build.operator(exp.NullSafeEQ, value, build.column(name, alias)) for name, value in values.items()
    )


def rows_in(rows: str | exp.Query, names: Sequence[str], by: Mapping[str, exp.Expr], slices: Relation) -> exp.Select:
    """The `rows` in `slices`, which has each slice once. Its columns are the keys of `by`, and not in `names`."""
    return build.join(build.select(build.columns(names), rows), slices.name, _SLICES, _same_slice(by, _SLICES))


def rows_outside(rows: Relation, by: Mapping[str, exp.Expr], slices: Relation) -> exp.Select:
    flagged = build.select(build.columns(by) | {_IS_LISTED: build.literal(True)}, slices.name)
    unlisted = select_all(rows, build.is_null(build.column(_IS_LISTED)))
    return build.join(unlisted, flagged, _SLICES, _same_slice(by, _SLICES), side="LEFT")


@dataclass(frozen=True)
class Closeness:
    """Rows of one slice have values of `column` that are at most `days` apart or, if it is not a time, equal."""

    column: Column
    days: int = 0


def closeness(value: exp.Expr, schema: Schema) -> Closeness | None:
    return _closeness(comparable_form(value), schema)


def _closeness(value: exp.Expr, schema: Schema) -> Closeness | None:
    if isinstance(value, exp.Column):
        return Closeness(schema[value.name])
    if isinstance(value, exp.Cast) and (inner := _closeness(value.this, schema)):
        kinds = {inner.column.type.kind, type_from_node(value.to).kind}
        is_direct = isinstance(value.this, exp.Column) and kinds <= INTEGER_DIGITS.keys() and type(value) is exp.Cast
        return inner if is_direct or (kinds <= set(DATETIME_KINDS) and _gives_a_time(value.this)) else None
    if not isinstance(value, exp.Anonymous) or (found := _period(value.name, value.expressions)) is None:
        return None
    time, days = found
    inner = _closeness(time, schema)
    is_time = inner and inner.column.type.kind in DATETIME_KINDS and _gives_a_time(time)
    return Closeness(inner.column, inner.days + days + bool(inner.days)) if inner and is_time else None


def _gives_a_time(value: exp.Expr) -> bool:
    """Whether an expression that `_closeness` accepts still gives a date or a time, and not text or a year."""
    if isinstance(value, exp.Anonymous):
        return value.name in ("from_utc_timestamp", "to_utc_timestamp", "date_trunc", "trunc")
    return True


def _period(function: str, arguments: Sequence[exp.Expr]) -> tuple[exp.Expr, int] | None:
    """The call's time argument, and how many days apart two times with the same result can be."""
    texts = [argument.name if argument.is_string else None for argument in arguments]
    match function, texts:
        case "date_trunc", [str(unit), None] if unit.lower() in _DAYS_IN:
            return arguments[1], _DAYS_IN[unit.lower()]
        case "trunc", [None, str(unit)] if _DAYS_IN.get(unit.lower()):
            return arguments[0], _DAYS_IN[unit.lower()]
        case "date_format", [None, str(pattern)] if pattern in _DAYS_WITH_ONE_TEXT:
            return arguments[0], _DAYS_WITH_ONE_TEXT[pattern]
        case "year", [None]:
            return arguments[0], _DAYS_IN["year"]
        case "from_utc_timestamp" | "to_utc_timestamp", [None, _]:
            return arguments[0], 3
    return None


def near_changes(
    engine: Engine, scan: Relation, changed: Relation, by: Sequence[exp.Expr], partitions: Sequence[str]
) -> str | exp.Query:
    """The rows of `scan` that may share a slice with a `changed` row, pruned by one column's file statistics."""
    kinds = [*DATETIME_KINDS, *INTEGER_DIGITS] + ([] if engine.logs_queries else [Kind.STRING])  # text may be PII
    usable = [near for value in by if (near := closeness(value, scan.schema)) and near.column.type.kind in kinds]
    if not usable:
        return scan.name
    near = min(
        usable, key=lambda each: (each.column.name not in partitions, each.column.type.kind not in DATETIME_KINDS)
    )
    column, everything = near.column, build.columns(scan.schema.names)
    value = (
        build.cast(build.column(column.name), DATE) if column.type.kind in DATETIME_KINDS else build.column(column.name)
    )
    texts, has_null, are_ends = _values(engine, changed, value)
    try:
        ranges = _ranges(near, texts, are_ends=are_ends)
    except ValueError:  # a year before 1 or past 9999
        return scan.name
    parts = [build.select(everything, engine.narrow(scan, column, *ends).name) for ends in ranges]
    if has_null:
        parts.append(build.select(everything, scan.name, where=build.is_null(build.column(column.name))))
    return build.union_all(*parts)


def _values(engine: Engine, rows: Relation, value: exp.Expr) -> tuple[list[str], bool, bool]:
    """The distinct values as text, whether any is null, and whether the list is just the minimum and maximum."""
    distinct = build.select({"v": value}, rows.name, group_by=[value])
    text = build.cast(build.column("v"), STRING)
    found = [row["v"] for row in engine.fetch(build.select({"v": text}, distinct).limit(_MOST_VALUES))]
    if len(found) < _MOST_VALUES:
        return [each for each in found if each is not None], None in found, False
    ends = {end: build.cast(build.call(end, value), STRING) for end in ("min", "max")}
    [row] = engine.fetch(build.select(ends | {"nulls": build.count_where(build.is_null(value))}, rows.name))
    return [row["min"], row["max"]], bool(row["nulls"]), True


def _ranges(near: Closeness, texts: Sequence[str], *, are_ends: bool) -> list[tuple[str, str]]:
    """Closed ranges that don't overlap."""
    kind = near.column.type.kind
    if kind is Kind.STRING:
        return [(min(texts), max(texts))] if are_ends or len(texts) > _MOST_RANGES else [(t, t) for t in texts]
    numbers = sorted(date.fromisoformat(text).toordinal() if kind in DATETIME_KINDS else int(text) for text in texts)
    gaps = [(later - earlier, at) for at, (earlier, later) in enumerate(pairwise(numbers), 1)]
    widest = sorted((gap for gap in gaps if gap[0] > 2 * near.days + 1), reverse=True)[
        : 0 if are_ends else _MOST_RANGES - 1
    ]
    cuts = [0, *sorted(at for _, at in widest), len(numbers)] if numbers else []
    ends = [(numbers[start] - near.days, numbers[stop - 1] + near.days) for start, stop in pairwise(cuts)]
    if kind not in DATETIME_KINDS:
        return [(str(least), str(greatest)) for least, greatest in ends]
    end_of_day = "" if kind is Kind.DATE else " 23:59:59.999999"
    return [(str(date.fromordinal(least)), f"{date.fromordinal(greatest)}{end_of_day}") for least, greatest in ends]
