"""Converting plain values to a column's type, exactly or not at all."""

from __future__ import annotations

import base64
import json
import math
import re
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal, Inexact, InvalidOperation
from functools import partial
from typing import Any

import pyarrow as pa

from contractforge.engines.embedded.arrow_types import arrow_type
from contractforge.sources.python.inference import MisfitError
from contractforge.sources.python.values import Unloadable
from contractforge.sql.types import FLOAT_KINDS, INTEGER_BITS, TIMESTAMP_KINDS, Kind, SqlType

Convert = Callable[[Any], Any]
_NATIVE: dict[Kind, type] = {Kind.BOOLEAN: bool, Kind.DOUBLE: float, Kind.STRING: str, Kind.BINARY: bytes}
_NATIVE |= {Kind.DATE: date, Kind.TIMESTAMP: datetime, Kind.TIMESTAMP_NTZ: datetime, **dict.fromkeys(INTEGER_BITS, int)}
"""The Python type for each kind that Arrow converts by itself, either exactly or with an error."""
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.A)
_FAULTS = (ValueError, TypeError, ArithmeticError, LookupError, pa.ArrowException)


class Conversion:
    def __init__(self, to: SqlType, *, is_declared: bool) -> None:
        """Text is parsed, and other values are written as text, only if the type `is_declared`."""
        self.to, self.arrow = to, arrow_type(to)
        self._convert = _converter(to, is_declared)

    def array(self, values: Sequence[Any]) -> pa.Array:
        if set(map(type, values)) <= {_NATIVE.get(self.to.kind), type(None)} and self._zones_agree(values):
            with suppress(*_FAULTS):
                return pa.array(values, self.arrow)
        return pa.array(list(map(self._value, values)), self.arrow)

    def _zones_agree(self, values: Sequence[Any]) -> bool:
        if _NATIVE.get(self.to.kind) is not datetime:
            return True
        return {value.tzinfo for value in values if value} <= {UTC if self.to.kind is Kind.TIMESTAMP else None}

    def _value(self, value: Any) -> Any:
        try:
            return self._convert(value)
        except MisfitError:
            raise
        except _FAULTS:
            why = f"holds a value of type {type(value).__name__} that {self.to} can't hold exactly"
            raise MisfitError(why) from None

    def array_with_nulls(self, values: Sequence[Any]) -> pa.Array:
        """With null for each value that doesn't convert."""

        def tried(value: Any) -> Any:
            with suppress(*_FAULTS):
                return self._convert(value)
            return None

        return pa.array(list(map(tried, values)), self.arrow)


def _converter(to: SqlType, is_declared: bool) -> Convert:
    convert = _nested(to, is_declared) if to.is_nested else partial(_SCALARS[to.kind], to=to, is_declared=is_declared)

    def or_null(value: Any) -> Any:
        if type(value) is Unloadable:
            raise MisfitError(value.why)
        return None if value is None else convert(value)

    return or_null


def _nested(to: SqlType, is_declared: bool) -> Convert:
    items = [_converter(item, is_declared) for item in to.items]

    def as_struct(value: Any) -> dict[str, Any]:
        folded = {str(name).lower(): item for name, item in _only(value, dict).items()}
        _require(len(folded) == len(value))
        return {name: convert(folded.get(name.lower())) for name, convert in zip(to.names, items, strict=True)}

    def as_map(value: Any) -> list[tuple[Any, Any]]:
        pairs = [(items[0](key), items[1](item)) for key, item in _only(value, dict).items()]
        _require(len({key for key, _ in pairs} - {None}) == len(pairs))
        return pairs

    if to.kind is Kind.ARRAY:
        return lambda value: list(map(items[0], _only(value, list)))
    return as_struct if to.kind is Kind.STRUCT else as_map


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _only(value: Any, kind: type) -> Any:
    _require(type(value) is kind)
    return value


def _number(value: Any, is_declared: bool) -> Decimal:
    """A float is taken as the decimal that Python prints for it. Above 2**53 that is ambiguous, and refused."""
    if type(value) is float:
        _require(abs(value) <= 2**53)
        return Decimal(repr(value))
    _require(type(value) in (int, Decimal) or (is_declared and type(value) is str and _NUMBER.fullmatch(value)))
    return Decimal(value)


def _integer(value: Any, to: SqlType, is_declared: bool) -> int:
    number = value if type(value) is int else _number(value, is_declared)
    bound = 2 ** (INTEGER_BITS[to.kind] - 1)
    _require(-bound <= number < bound and number == int(number))
    return int(number)


def _fraction(value: Any, to: SqlType, is_declared: bool) -> float:
    if type(value) is not float:
        number = _number(value, is_declared)
        _require(number in (Decimal(repr(value := float(number))), Decimal(value)))
    if to.kind is Kind.FLOAT and math.isfinite(value):
        [narrow] = struct.unpack("f", struct.pack("f", value))
        _require(narrow == value or float(f"{narrow:.7g}") == value)
    return float(value)


def _decimal(value: Any, to: SqlType, is_declared: bool) -> Decimal:
    number = _number(value, is_declared)
    _require(number.is_finite())
    exactly = _EXACTLY[to.precision]
    return exactly.quantize(number, _UNITS[to.scale])


_EXACTLY = {digits: Context(prec=digits, traps=[Inexact, InvalidOperation]) for digits in range(1, 39)}
_UNITS = [Decimal(f"1e-{scale}") for scale in range(39)]


def _boolean(value: Any, to: SqlType, is_declared: bool) -> bool:
    if is_declared and type(value) in (str, int):
        return {"true": True, "false": False, "1": True, "0": False}[str(value).lower()]
    return bool(_only(value, bool))


def _moment(value: Any, is_declared: bool) -> datetime:
    if is_declared and type(value) is str and _ISO_TIME.fullmatch(value):
        return datetime.fromisoformat(value)
    moment: datetime = (
        datetime.combine(value, time()) if is_declared and type(value) is date else _only(value, datetime)
    )
    return moment


def _timestamp(value: Any, to: SqlType, is_declared: bool) -> datetime:
    """Where the type is declared, a time without a zone is in UTC, as it is in a file."""
    moment = _moment(value, is_declared)
    if to.kind is Kind.TIMESTAMP_NTZ:
        _require(moment.tzinfo is None)
        return moment
    _require(moment.tzinfo or is_declared)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _date(value: Any, to: SqlType, is_declared: bool) -> date:
    if type(value) is date:
        return value
    moment = _moment(value, is_declared)
    _require(is_declared and moment.tzinfo is None and moment.time() == time())
    return moment.date()


def _string(value: Any, to: SqlType, is_declared: bool) -> str:
    _require(type(value) is str or (is_declared and type(value) is not bytes))
    text = value if type(value) is str else _json(value) if type(value) in (dict, list) else _text(value)
    text.encode()  # refuses half of a surrogate pair
    return text


def _text(value: Any) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return json.dumps(value) if isinstance(value, bool | float) else str(value)


def _json(value: Any) -> str:
    """Like `json.dumps`, but a decimal is written as a number with all of its digits."""
    if type(value) is Unloadable:
        raise MisfitError(value.why)
    if type(value) is dict:
        return "{" + ",".join(f"{_json(_text(key))}:{_json(item)}" for key, item in value.items()) + "}"
    if type(value) is list:
        return "[" + ",".join(map(_json, value)) + "]"
    if type(value) in (bool, int) or (type(value) in (float, Decimal) and Decimal(value).is_finite()):
        return _text(value)
    return "null" if value is None else json.dumps(_text(value), ensure_ascii=False)


def as_read(value: Any) -> str | None:
    """For the quarantine: any value as text."""
    if value is None:
        return None
    text = (
        value.text if type(value) is Unloadable else repr(value) if type(value) in (bytes, dict, list) else _text(value)
    )
    return text.encode(errors="backslashreplace").decode()


_SCALARS: dict[Kind, Callable[..., Any]] = {
    **dict.fromkeys(INTEGER_BITS, _integer),
    **dict.fromkeys(FLOAT_KINDS, _fraction),
    **dict.fromkeys(TIMESTAMP_KINDS, _timestamp),
    Kind.DECIMAL: _decimal,
    Kind.BOOLEAN: _boolean,
    Kind.DATE: _date,
    Kind.STRING: _string,
    Kind.VOID: _string,
    Kind.BINARY: lambda value, to, is_declared: _only(value, bytes),
}
