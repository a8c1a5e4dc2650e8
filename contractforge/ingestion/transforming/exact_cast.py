"""`transform.exact_cast`: a value that the cast would round or cut doesn't convert."""

from __future__ import annotations

from sqlglot import exp

from contractforge.sources.text_values import (
    has_nanoseconds,
    is_infinite,
    would_drop_time,
    would_misread,
    would_round,
)
from contractforge.sql import build
from contractforge.sql.fitting import fits
from contractforge.sql.types import FLOAT_KINDS, NUMBER_KINDS, STRING, TIMESTAMP_KINDS, Kind, SqlType


def would_alter(value: exp.Expr, source: SqlType, to: SqlType) -> exp.Expr | None:
    """Whether the cast would give another value. None if it can't, or if the types are nested."""
    if fits(source, to):
        return None
    if source == STRING:
        if to.kind is Kind.DECIMAL:
            return would_round(value, to)
        faults = [would_drop_time(value)] if to.kind is Kind.DATE else []
        faults += [has_nanoseconds(value)] if to.kind in TIMESTAMP_KINDS else []
        faults += filter(None, [would_misread(value, to)])
        return build.any_of(faults) if faults else None
    if to.kind in FLOAT_KINDS and (source.kind in FLOAT_KINDS or source.scale):
        # A fraction has no exact binary form, so the nearest one counts as the same. An overflow doesn't.
        overflows = build.all_of([is_infinite(build.cast(value, to)), build.negate(is_infinite(value))])
        return overflows if (source.kind, to.kind) == (Kind.DOUBLE, Kind.FLOAT) else None
    if (source.kind in NUMBER_KINDS and to.kind in (*NUMBER_KINDS, Kind.BOOLEAN)) or (
        source.kind in TIMESTAMP_KINDS and to.kind is Kind.DATE
    ):
        back = build.try_cast(build.try_cast(value, to), source)
        return build.all_of([build.is_not_null(value), build.negate(build.is_true(build.equals(back, value)))])
    return None


def failing(value: exp.Expr, to: SqlType) -> exp.Expr:
    """An expression that raises a cast error. It uses the value, so that no engine evaluates it ahead of its branch."""
    return build.cast(build.call("concat", "?", build.cast(value, STRING)), to)
