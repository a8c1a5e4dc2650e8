"""Date and timestamp arithmetic. An interval is only ever added or subtracted, and is never a value of its own."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.types import DATE, DATETIME_KINDS, INT, INTEGER_KINDS, STRING, TIMESTAMP, Kind

from .casts import cast, implicit
from .refusal import refuse
from .values import Value, instant, typed, wall_clock

MONTHS = {"year": 12, "month": 1}
MICROSECONDS = {
    "week": 604_800_000_000,
    "day": 86_400_000_000,
    "hour": 3_600_000_000,
    "minute": 60_000_000,
    "second": 1_000_000,
    "millisecond": 1_000,
    "microsecond": 1,
}
_PART = r"\s*([+-]?[0-9]+(?:\.[0-9]{1,6})?)\s+([a-z]+?)s?\b\s*"
_SPANS = {
    "year to month": (r"(\d+)-(0?\d|1[01])", ("year", "month")),
    "day to second": (
        r"(\d+) ([01]?\d|2[0-3]):([0-5]?\d):([0-5]?\d(?:\.\d{1,6})?)",
        ("day", "hour", "minute", "second"),
    ),
    "hour to minute": (r"(\d+):([0-5]?\d)", ("hour", "minute")),
    "hour to second": (r"(\d+):([0-5]?\d):([0-5]?\d(?:\.\d{1,6})?)", ("hour", "minute", "second")),
}


@dataclass(frozen=True)
class Interval:
    """`amount` counts months or microseconds. `whole_days` is needed because a date plus days is still a date."""

    amount: str
    in_months: bool
    whole_days: bool = False

    @property
    def sql(self) -> str:
        return f"to_months(CAST({self.amount} AS INTEGER))" if self.in_months else f"to_microseconds({self.amount})"


def _parts(node: exp.Interval) -> list[tuple[str, str]]:
    unit = node.args.get("unit")
    if isinstance(node.this, exp.Literal):
        content = node.this.name.lower()
        if isinstance(unit, exp.IntervalSpan):
            pattern, units = _SPANS.get(f"{unit.this.name} to {unit.expression.name}".lower(), ("", ()))
            if units and (found := re.fullmatch(f"([+-]?){pattern}", content)):
                return [(found[1] + amount, name) for amount, name in zip(found.groups()[1:], units, strict=True)]
        elif re.fullmatch(f"(?:{_PART})+", content := f"{content} {unit.name.lower() if unit else ''}"):
            return re.findall(_PART, content)
    raise refuse("this form of INTERVAL")


def _literal(node: exp.Interval) -> Interval:
    parts = _parts(node)
    units = {unit for _, unit in parts}
    sizes = MONTHS if units <= MONTHS.keys() else MICROSECONDS
    if not units <= sizes.keys() or any("." in amount and unit != "second" for amount, unit in parts):
        raise SqlError("an INTERVAL holds whole years and months, or weeks down to microseconds, but not both")
    total = int(sum(Decimal(amount) * sizes[unit] for amount, unit in parts))
    return Interval(f"CAST({total} AS BIGINT)", sizes is MONTHS, units <= {"day", "week"})


def read_interval(node: exp.Expr, translate: Callable[[exp.Expr], Value]) -> Interval | None:
    """None unless `node` is an interval."""
    if isinstance(node, exp.Interval):
        return _literal(node)
    if isinstance(node, exp.Paren | exp.Neg):
        inner = read_interval(node.this, translate)
        return replace(inner, amount=f"(-{inner.amount})") if inner and isinstance(node, exp.Neg) else inner
    if not isinstance(node, exp.Add | exp.Sub | exp.Mul):
        return None
    right = read_interval(node.expression, translate)
    if right is None and not isinstance(node, exp.Mul):
        return None
    left = read_interval(node.this, translate)
    if isinstance(node, exp.Mul) and (interval := left or right):
        factor = translate(node.expression if left else node.this)
        if factor.type.kind not in INTEGER_KINDS:
            raise refuse(f"an INTERVAL multiplied by {factor.type}")
        return Interval(f"({interval.amount} * {factor})", interval.in_months)
    if not (left and right):
        return None
    if left.in_months != right.in_months:
        raise SqlError("an INTERVAL of years or months can't be combined with one of days or less")
    amount = f"({left.amount} {'+' if isinstance(node, exp.Add) else '-'} {right.amount})"
    return Interval(amount, left.in_months, left.whole_days and right.whole_days)


def shifted(moment: Value, interval: Interval, sign: str) -> Value:
    if moment.type.kind not in DATETIME_KINDS:
        raise refuse(f"an INTERVAL added to {moment.type} (cast it to a date or timestamp first)")
    if moment.type == DATE and not (interval.in_months or interval.whole_days):
        moment = cast(moment, TIMESTAMP)
    if moment.type == TIMESTAMP:
        return Value(instant(f"{wall_clock(moment)} {sign} {interval.sql}"), TIMESTAMP)
    return typed(f"{moment} {sign} {interval.sql}", moment.type)


def days_later(day: Value, days: Value, sign: str, what: str) -> Value:
    if days.type.kind not in (Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.VOID) and days.type != STRING:
        raise SqlError(f"{what} needs an int of days, not {days.type}")
    return Value(f"({implicit(day, DATE, what)} {sign} {cast(days, INT)})", DATE)


def date_arithmetic(sign: str, left: Value, right: Value) -> Value:
    if left.type == DATE and right.type.kind in INTEGER_KINDS:
        return days_later(left, right, sign, f"'{sign}' on a date")
    if sign == "+" and right.type == DATE and left.type.kind in INTEGER_KINDS:
        return days_later(right, left, sign, "'+' on a date")
    raise refuse(f"{left.type} {sign} {right.type} (datediff and timestampdiff give a difference as a number)")
