"""Values as people type them in YAML: inferring their type, and converting them to a given type."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal, Inexact, InvalidOperation
from functools import reduce
from typing import Any

from contractforge.contracts.documents import plain_value
from contractforge.sql import types
from contractforge.sql.types import INTEGER_BITS, Column, Kind, Schema, SqlType

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(
    rf"{_DATE.pattern}[T ][0-9]{{2}}:[0-9]{{2}}(:[0-9]{{2}}(\.[0-9]{{1,6}}0*)?)? ?(Z|[-+][0-9:]{{2,5}})?"
)
_BOOLEANS = {"true": True, "false": False}
_DOUBLES_DIGITS = 15
_WHOLE = types.decimal(types.MAX_PRECISION, 0)
_WIDENING = ((Kind.BIGINT, Kind.DOUBLE, Kind.DECIMAL), (Kind.DATE, Kind.TIMESTAMP))


class Unquoted(str):
    """Text that was written without quotes, so that `1.50` may be a number and `2026-01-31` a date."""

    __slots__ = ()


def keeping_unquoted(text: str) -> Any:
    value = plain_value(text)
    return Unquoted(value) if isinstance(value, str) else value


def is_number(value: Any) -> bool:
    if isinstance(value, Unquoted):
        return bool(_NUMBER.fullmatch(value))
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def is_moment(value: Any) -> bool:
    return type_of(value) in (types.DATE, types.TIMESTAMP)


def cell(row: Mapping[str, Any], name: str) -> Any:
    """The row's value for a column, in any letter case. None if the row omits it."""
    return row[name] if name in row else next((row[key] for key in row if key.lower() == name.lower()), None)


def distinct(names: Iterable[str]) -> list[str]:
    """Each name once, as it is first spelled."""
    spelled: dict[str, str] = {}
    for name in names:
        spelled.setdefault(name.lower(), name)
    return list(spelled.values())


def names_in(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    return distinct(name for row in rows for name in row)


def as_text(value: Any) -> str:
    if isinstance(value, bool | Mapping | list):
        return as_json(value)
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def as_json(value: Any) -> str:
    """A number keeps its digits as they were written."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{as_json(str(key))}: {as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_json, value)) + "]"
    if type_of(value) == types.BOOLEAN:
        return str(value).lower()
    return as_text(value) if is_number(value) else json.dumps(value, ensure_ascii=False, default=str)


def type_of(value: Any) -> SqlType:
    if isinstance(value, Mapping):
        return types.struct(Column(name, type_of(item)) for name, item in value.items()) if value else types.VOID
    if isinstance(value, list):
        return types.array(reduce(_common, map(type_of, value), types.VOID))
    if is_number(value):
        return _number_type(value)
    if isinstance(value, bool) or (isinstance(value, Unquoted) and value.lower() in _BOOLEANS):
        return types.BOOLEAN
    if isinstance(value, Unquoted):
        with suppress(ValueError):
            _moment(value)
            return types.DATE if _DATE.fullmatch(value) else types.TIMESTAMP
    return types.VOID if value is None else types.STRING


def _number_type(value: Any) -> SqlType:
    _, digits, exponent = Decimal(str(value)).as_tuple()
    if isinstance(exponent, int) and -types.MAX_PRECISION <= exponent <= 0 and len(digits) <= types.MAX_PRECISION:
        if exponent == 0:
            return types.BIGINT if abs(Decimal(str(value))) < 1 << 63 else _WHOLE
        if len(digits) > _DOUBLES_DIGITS and not isinstance(value, float):
            return types.decimal(types.MAX_PRECISION, -exponent)
    return types.DOUBLE


def _common(left: SqlType, right: SqlType) -> SqlType:
    if types.VOID in (left, right) or left == right:
        return right if left == types.VOID else left
    if left.kind is right.kind is Kind.ARRAY:
        return types.array(_common(left.items[0], right.items[0]))
    if left.kind is right.kind is Kind.STRUCT:
        fields = (*left.fields, *right.fields)
        return types.struct(
            Column(name, reduce(_common, (f.type for f in fields if f.name.lower() == name.lower())))
            for name in distinct(field.name for field in fields)
        )
    for kinds in _WIDENING:
        if left.kind in kinds and right.kind in kinds:
            return max(left, right, key=lambda each: (kinds.index(each.kind), each.scale))
    return types.STRING


def inferred(values: Iterable[Any]) -> SqlType:
    """The narrowest type that holds all the values. An all-null column is a string."""
    return _without_void(reduce(_common, map(type_of, values), types.VOID))


def _without_void(found: SqlType) -> SqlType:
    if found == types.VOID:
        return types.STRING
    return SqlType(found.kind, found.precision, found.scale, tuple(map(_without_void, found.items)), found.names)


def typed(value: Any, to: SqlType) -> Any:
    """The value converted to the SQL type. Raises ValueError if the conversion would lose anything."""
    if value is None:
        return None
    try:
        return _nested(value, to) if to.is_nested else _scalar(value, to)
    except (ValueError, ArithmeticError, KeyError):
        raise ValueError(f"{as_json(value)} is not a valid {to}") from None


def _nested(value: Any, to: SqlType) -> Any:
    if to.kind is Kind.ARRAY and isinstance(value, list):
        return [typed(item, to.items[0]) for item in value]
    if to.kind is Kind.MAP and isinstance(value, Mapping | list):
        pairs: Sequence[Any] = list(value.items()) if isinstance(value, Mapping) else value
        if all(isinstance(pair, tuple) for pair in pairs):  # as engines give a map
            return {typed(key, to.items[0]): typed(item, to.items[1]) for key, item in pairs}
    if to.kind is Kind.STRUCT and isinstance(value, Mapping) and all(name in Schema(to.fields) for name in value):
        return {field.name: typed(cell(value, field.name), field.type) for field in to.fields}
    raise ValueError


def _scalar(value: Any, to: SqlType) -> Any:
    if to.kind is Kind.BINARY:
        return bytes(value) if isinstance(value, bytes | bytearray) else as_text(value).encode()
    text = as_text(value)
    if to.kind is Kind.STRING:
        return text
    if to.kind is Kind.BOOLEAN:
        return _BOOLEANS[text.lower()]
    if to.kind in (Kind.FLOAT, Kind.DOUBLE):
        return float(re.sub(r"(?i)\.(inf|nan)", r"\1", text))
    if to.kind is Kind.DECIMAL:
        return _exact(text, to)
    if to.kind in INTEGER_BITS:
        if not -(limit := 1 << INTEGER_BITS[to.kind] - 1) <= (number := int(_exact(text, _WHOLE))) < limit:
            raise ValueError
        return number
    return _time(_moment(text), to)


def _exact(text: str, to: SqlType) -> Decimal:
    if not (number := Decimal(text)).is_finite():
        raise ValueError
    return number.quantize(
        Decimal(1).scaleb(-to.scale), context=Context(to.precision, traps=[Inexact, InvalidOperation])
    )


def _moment(text: str) -> datetime:
    if not (_DATE.fullmatch(text) or _TIME.fullmatch(text)):
        raise ValueError
    moment = datetime.fromisoformat(re.sub(r" (?=[-+Z])", "", text))
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _time(moment: datetime, to: SqlType) -> date:
    if to.kind is not Kind.DATE:
        return moment if to.kind is Kind.TIMESTAMP else moment.replace(tzinfo=None)
    if moment.time() != time():
        raise ValueError
    return moment.date()
