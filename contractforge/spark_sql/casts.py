"""CAST and TRY_CAST in ANSI mode, and the implicit casts that Spark adds."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import datetime

from contractforge.errors import SqlError
from contractforge.sql.types import (
    BIGINT,
    DATETIME_KINDS,
    DOUBLE,
    FLOAT_KINDS,
    INTEGER_BITS,
    INTEGER_KINDS,
    NUMBER_KINDS,
    STRING,
    VOID,
    Kind,
    SqlType,
)

from .coercion import common_type, converts_implicitly, whole_digits
from .from_text import decimal_from_number, from_text
from .refusal import refuse
from .syntax import duckdb_type
from .to_text import to_text
from .values import Value, checked, each, field_of, instant, let, null, struct_of, typed, unless_null, wall_clock

_ISO_DATE_OR_TIMESTAMP = re.compile(r"[1-9]\d{3}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?Z?)?", re.ASCII)
EXACT_DIGITS_OF_DOUBLE = 15


def _literal(content: str, target: SqlType) -> Value | None:
    """A constant that DuckDB can fold and push into a scan, for text that both engines read alike."""
    if target.kind in DATETIME_KINDS and re.match(r"(?i)\s*(epoch|now|today|tomorrow|yesterday)\b", content):
        raise refuse(f"the word '{content}' as a date or timestamp")
    if target.kind in INTEGER_KINDS and re.fullmatch(r"-?[0-9]{1,19}", content):
        if abs(int(content)) < 2 ** (INTEGER_BITS[target.kind] - 1):
            return typed(f"'{content}'", target)
    elif target.kind in DATETIME_KINDS and _ISO_DATE_OR_TIMESTAMP.fullmatch(content):
        try:
            datetime.fromisoformat(content)
        except ValueError:
            return None
        return typed(f"'{content.removesuffix('Z')}'", target)  # the session is in UTC
    return None


def _always_fits(source: SqlType, target: SqlType) -> bool:
    if target.kind in INTEGER_KINDS:
        return source.kind in INTEGER_KINDS and INTEGER_BITS[source.kind] <= INTEGER_BITS[target.kind]
    if target.kind is not Kind.DECIMAL or source.kind in FLOAT_KINDS:
        return False
    return whole_digits(source) + (source.scale > target.scale) <= whole_digits(target)


def _infallible_cast(value: Value, target: SqlType) -> str | None:
    """The cast's SQL, if no value can make it fail."""
    source, kind = value.type, target.kind
    if kind is Kind.STRING:
        return to_text(value)
    if source.kind is Kind.STRING:
        return f"encode({value})" if kind is Kind.BINARY else None
    if source.kind in DATETIME_KINDS and kind in DATETIME_KINDS:
        clock = wall_clock(value) if source.kind is Kind.TIMESTAMP else value.sql
        return instant(clock) if kind is Kind.TIMESTAMP else typed(clock, target).sql
    if source.kind not in NUMBER_KINDS:
        return None
    if kind is Kind.BOOLEAN:
        return f"({value} <> 0)"
    if kind in FLOAT_KINDS:
        if source.kind is Kind.DECIMAL and (kind is Kind.FLOAT or source.precision > EXACT_DIGITS_OF_DOUBLE):
            # DuckDB's own conversion divides two rounded numbers, which can miss the nearest double.
            return typed(f"CAST({value} AS VARCHAR)", target).sql
        if source.kind is Kind.DOUBLE:
            return let(lambda x: f"coalesce(TRY_CAST({x} AS FLOAT), CAST({x} * 'inf'::DOUBLE AS FLOAT))", value)
        return typed(value, target).sql
    return typed(value, target).sql if _always_fits(source, target) else None


def _fallible_cast(source: SqlType, target: SqlType) -> Callable[[str], str]:
    """Builds the SQL of a cast that can fail, giving null when it does."""
    name = duckdb_type(target)
    if source.kind is Kind.STRING and not target.is_nested:
        return lambda x: from_text(x, target)
    if source.kind in NUMBER_KINDS and target.kind is Kind.TIMESTAMP:
        if source.kind in FLOAT_KINDS:
            return lambda x: f"TRY(make_timestamptz(CAST(trunc(CAST({x} AS DOUBLE) * 1e6) AS BIGINT)))"
        return lambda x: f"TRY(make_timestamptz(CAST(trunc({x} * CAST(1000000 AS DECIMAL(38,0))) AS BIGINT)))"
    if source.kind in FLOAT_KINDS and target.kind is Kind.DECIMAL:
        return lambda x: decimal_from_number(f"(CAST(CAST({x} AS DOUBLE) AS VARCHAR))", target)
    if source.kind in FLOAT_KINDS and target.kind is Kind.BIGINT:
        # Spark's range check compares doubles, and 2^63 passes it.
        return lambda x: f"if({x} = 9223372036854775808e0, 9223372036854775807, TRY_CAST(trunc({x}) AS BIGINT))"
    if source.kind in NUMBER_KINDS and target.kind in NUMBER_KINDS:
        cut = source.kind not in INTEGER_KINDS and target.kind in INTEGER_KINDS
        return lambda x: f"TRY_CAST({f'trunc({x})' if cut else x} AS {name})"
    raise SqlError(f"can't cast {source} to {target}")


def _nested(value: Value, target: SqlType, *, lenient: bool) -> Value:
    source = value.type
    if source.kind is not target.kind or len(source.items) != len(target.items):
        raise SqlError(f"can't cast {source} to {target}")

    def member(sql: str, position: int) -> Value:
        return cast(Value(sql, source.items[position]), target.items[position], lenient=lenient)

    if target.kind is Kind.ARRAY:
        return typed(each(value, lambda element: member(element, 0)), target)
    if target.kind is Kind.MAP:
        if lenient and source.items[0] not in (target.items[0], VOID):
            raise refuse("a try_cast that changes the type of a map's keys")
        entries = each(
            f"map_entries({value})", lambda e: f"{{'key': {member(f'{e}.key', 0)}, 'value': {member(f'{e}.value', 1)}}}"
        )
        return typed(f"map_from_entries({entries})", target)

    def fields(parent: str) -> str:
        members = (member(field_of(parent, field).sql, position) for position, field in enumerate(source.fields))
        return struct_of(zip(target.names, members, strict=True)).sql

    return typed(unless_null(fields, value), target)


def cast(value: Value, target: SqlType, *, lenient: bool = False) -> Value:
    source = value.type
    if source == target:
        return value
    if source == VOID:
        return null(target)
    if source.is_nested and target != STRING:
        return _nested(value, target, lenient=lenient)
    if isinstance(value.literal, str) and (constant := _literal(value.literal, target)):
        return constant
    if source.kind is Kind.BOOLEAN and target.kind in NUMBER_KINDS:
        return cast(typed(value, SqlType(Kind.TINYINT)), target, lenient=lenient)
    if source.kind is Kind.TIMESTAMP and target.kind in NUMBER_KINDS:
        seconds = Value(f"(CAST(epoch_us({value}) AS DOUBLE) / 1e6)", DOUBLE)
        return cast(epoch_seconds(value) if target.kind in INTEGER_KINDS else seconds, target, lenient=lenient)
    if sql := _infallible_cast(value, target):
        return Value(sql, target)
    attempt = _fallible_cast(source, target)
    if lenient:
        return Value(let(attempt, value), target)
    if source.kind in FLOAT_KINDS and target.kind is Kind.DECIMAL:
        # Even in ANSI mode, NaN and infinity become null here.
        value = Value(let(lambda x: f"CASE WHEN isfinite({x}) THEN {x} END", value), source)
    message = f"a value can't be cast from {source} to {target}; try_cast gives null instead"
    return Value(checked(attempt, message, value), target)


def from_plain_text(text: Value, target: SqlType) -> Value:
    """DuckDB's own cast, for text that is known to be valid and to be read alike by both engines."""
    if text.type != STRING:
        return cast(text, target)
    if target.kind is not Kind.TIMESTAMP:
        return typed(text, target)

    def moment(x: str) -> str:
        # For a time without a zone, the cast to TIMESTAMPTZ consults the calendar library, which is slow.
        in_utc = instant(f"CAST({x} AS TIMESTAMP)")
        return f"CASE WHEN strlen({x}) <= {len('2000-01-01 00:00:00')} THEN {in_utc} ELSE {typed(x, target)} END"

    return Value(let(moment, text), target)


def epoch_seconds(moment: Value) -> Value:
    return Value(let(lambda us: f"{us} // 1000000 - CAST({us} % 1000000 < 0 AS BIGINT)", f"epoch_us({moment})"), BIGINT)


def implicit(value: Value, target: SqlType, what: str) -> Value:
    if not converts_implicitly(value.type, target):
        raise SqlError(f"{what} needs {target}, not {value.type}")
    return cast(value, target)


def unified(values: Sequence[Value], what: str) -> list[Value]:
    target = common_type((value.type for value in values), what)
    return [cast(value, target) for value in values]
