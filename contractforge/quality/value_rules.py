"""The rules on one column's values: ranges and patterns."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from sqlglot import exp

from contractforge.contracts.bounds import as_number, as_time, why_not_text
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.quality import Bounds, Severity
from contractforge.contracts.rule_names import name_for_column
from contractforge.contracts.whole_value import whole_value_pattern
from contractforge.quality.rule import Condition, Rule, UnfitRuleError
from contractforge.sql import build
from contractforge.sql.types import (
    DATETIME_KINDS,
    DOUBLE,
    INTEGER_BITS,
    INTEGER_DIGITS,
    NUMBER_KINDS,
    STRING,
    TIMESTAMP,
    Column,
    Kind,
    Schema,
    SqlType,
)

_EXACT = Context(prec=80)
_LARGEST_FLOAT = 3.4e38


class Ranges(Rule[dict[str, Bounds]]):
    """Each listed column is null, or from its `min` to its `max`."""

    key = "ranges"
    severity = Severity.QUARANTINE

    def conditions(self, schema: Schema) -> Iterator[Condition]:
        for written, bounds in self.setting.items():
            column, path = schema[written], [*self.path, written]
            given = {key: text for key, text in bounds if text is not None}
            if column.type == STRING:
                _require_clear_bounds(given, path)
            within = [_within(column, [*path, key], text, is_max=key == "max") for key, text in given.items()]
            passes = build.any_of([build.is_null(build.column(column.name)), build.all_of(within)])
            reason = f"{column.name} is not {'from ' * (len(given) == 2)}{bounds.in_words}"
            yield self.condition(name_for_column(self.key, column.name), path, passes, reason, shown=(column.name,))


def _require_clear_bounds(given: dict[str, str], path: KeyPath) -> None:
    """Text can be compared with any bound, so a mistaken one would pass or fail every row."""
    for key, text in given.items():
        is_text = as_number(text) is None and as_time(text) is None
        if is_text and (reason := why_not_text(text, given.get("min" if key == "max" else "max"))):
            raise UnfitRuleError([*path, key], reason)


def _within(column: Column, path: KeyPath, text: str, *, is_max: bool) -> exp.Expr:
    """Text is converted to the bound's type, a number or a time, and fails if it doesn't convert."""
    value: exp.Expr = build.column(column.name)
    kind, compare = column.type.kind, exp.LTE if is_max else exp.GTE
    number, moment = as_number(text), as_time(text, is_max=is_max)
    if number is not None and (kind in INTEGER_DIGITS or kind is Kind.DECIMAL):
        return _within_exactly(value, column.type, number, is_max=is_max)
    if number is not None and kind in (Kind.FLOAT, Kind.DOUBLE, Kind.STRING):
        bound, value = float(number), build.try_cast(value, DOUBLE)
        if kind is Kind.FLOAT and abs(bound) < _LARGEST_FLOAT:  # the float 0.1 is above the double 0.1
            [bound] = struct.unpack("f", struct.pack("f", bound))
        return build.all_of([build.negate(build.call("isnan", value)), build.operator(compare, value, bound)])
    if moment and (kind in DATETIME_KINDS or kind is Kind.STRING):
        return build.operator(
            compare, build.try_cast(value, TIMESTAMP), build.cast(build.literal(moment.isoformat(" ")), TIMESTAMP)
        )
    if kind is Kind.STRING:
        return build.operator(compare, value, text)
    if kind in DATETIME_KINDS:
        raise UnfitRuleError(path, f"{column.name} is {column.type}, and '{text}' is not a time such as 2026-01-31")
    if kind in NUMBER_KINDS:
        raise UnfitRuleError(path, f"{column.name} is {column.type}, and '{text}' is not a number such as 1234.5")
    raise UnfitRuleError(path[:-1], f"a range is for numbers, times and text, and {column.name} is {column.type}")


def _within_exactly(value: exp.Expr, own: SqlType, bound: Decimal, *, is_max: bool) -> exp.Expr:
    """The bound becomes a value of the column's own type, since a wider one could round or overflow."""
    step = Decimal(1).scaleb(-own.scale)
    if own.kind is Kind.DECIMAL:
        greatest = _EXACT.subtract(Decimal(10 ** (own.precision - own.scale)), step)
        least = greatest.copy_negate()
    else:
        least, greatest = Decimal(-(2 ** (INTEGER_BITS[own.kind] - 1))), Decimal(2 ** (INTEGER_BITS[own.kind] - 1) - 1)
    if not least <= bound <= greatest:
        return build.literal((bound > greatest) == is_max)
    nearest = bound.quantize(step, ROUND_FLOOR if is_max else ROUND_CEILING, _EXACT)
    return build.operator(exp.LTE if is_max else exp.GTE, value, build.cast(build.literal(f"{nearest:f}"), own))


class Patterns(Rule[dict[str, str]]):
    """Each listed column is null, or its whole value matches a regular expression."""

    key = "patterns"
    severity = Severity.QUARANTINE

    def conditions(self, schema: Schema) -> Iterator[Condition]:
        for written, pattern in self.setting.items():
            column, path = schema[written], [*self.path, written]
            if column.type.kind not in (Kind.STRING, Kind.DATE, *INTEGER_DIGITS):  # other types have several spellings
                message = f"a pattern is for text, whole numbers and dates, and {column.name} is {column.type}"
                raise UnfitRuleError(path, message)
            value = build.column(column.name)
            matches = build.matches(build.cast(value, STRING), whole_value_pattern(pattern))
            passes, reason = build.any_of([build.is_null(value), matches]), f"{column.name} does not match {pattern}"
            yield self.condition(name_for_column(self.key, column.name), path, passes, reason, shown=(column.name,))
