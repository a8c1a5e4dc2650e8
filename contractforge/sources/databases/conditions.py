"""Conditions that are pushed down to a database. Each may keep more rows than the load does, never fewer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

from contractforge.sources.request import Wanted
from contractforge.sql.types import INTEGER_DIGITS, TIMESTAMP_KINDS, Column, Kind, Schema, SqlType

Value = bool | int | Decimal | str | date | datetime
"""A `datetime` has no zone, and is in UTC."""
IS_NULL, IS_NOT_NULL = "IS NULL", "IS NOT NULL"
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?)?)?", re.ASCII)


@dataclass(frozen=True)
class Comparison:
    """The `operator` is as SQL writes it. IN has several values, and the tests for null have none."""

    column: str
    operator: str
    values: tuple[Value, ...] = ()

    def sql(self, operand: str, bind: Callable[[Value], str]) -> str:
        listed = ", ".join(map(bind, self.values))
        return f"{operand} {self.operator} {f'({listed})' if self.operator.endswith('IN') else listed}".rstrip()


@dataclass(frozen=True)
class Joined:
    operator: str
    """AND or OR. There is no NOT: negating a condition that keeps too many rows would keep too few."""
    parts: tuple[Condition, ...]


Condition = Comparison | Joined
EVERY_ROW = Joined("AND", ())


def condition_sql(condition: Condition, compared: Callable[[Comparison], str | None]) -> str | None:
    """None means no filter. `compared` returns None for a comparison that the database would evaluate differently."""
    if isinstance(condition, Comparison):
        return compared(condition)
    parts = [condition_sql(part, compared) for part in condition.parts]
    known = [part for part in parts if part]
    if not known or (condition.operator == "OR" and len(known) < len(parts)):
        return None
    return "(" + f" {condition.operator} ".join(known) + ")"


def is_exact_number(type_: SqlType) -> bool:
    return type_.kind in INTEGER_DIGITS or type_.kind is Kind.DECIMAL


def compares_alike(native: SqlType, loaded: SqlType) -> bool:
    """Whether values keep their order and their equality when they are read as another type."""
    are_numbers = is_exact_number(native) and is_exact_number(loaded)
    return native == loaded or are_numbers or (native.kind in TIMESTAMP_KINDS and loaded.kind in TIMESTAMP_KINDS)


def value_of(text: str, type_: SqlType) -> Value | None:
    """The text as a value of the type. None unless it is plainly such a value."""
    try:
        if type_.kind is Kind.DATE:
            return date.fromisoformat(text) if len(text) == 10 and _MOMENT.fullmatch(text) else None
        if type_.kind in TIMESTAMP_KINDS and _MOMENT.fullmatch(text):
            if (moment := datetime.fromisoformat(text)).tzinfo is None:
                return moment
            return moment.astimezone(UTC).replace(tzinfo=None) if type_.kind is Kind.TIMESTAMP else None
    except (ValueError, OverflowError):
        return None
    if is_exact_number(type_) and re.fullmatch(r"-?[0-9]{1,38}(\.[0-9]{1,30})?", text):
        return Decimal(text) if "." in text or abs(int(text)) >= 2**63 else int(text)
    return None


def progress_conditions(wanted: Wanted, columns: Schema) -> Iterator[Condition]:
    """The watermark and the window. Both let a null through, so that the load can report it."""
    if least := wanted.least(columns):
        yield _within(least[0], {">=": least[1]})
    if window := wanted.window(columns):
        yield _within(window.column, {">=": window.start, "<": window.end})


def _within(column: Column, bounds: dict[str, str]) -> Condition:
    values = {operator: value_of(text, column.type) for operator, text in bounds.items()}
    inside = tuple(Comparison(column.name, op, (value,)) for op, value in values.items() if value is not None)
    return Joined("OR", (Joined("AND", inside), Comparison(column.name, IS_NULL)))
