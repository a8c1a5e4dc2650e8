"""A column's values as an Arrow array of its type. A value that the type can't hold exactly is refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from contractforge.engines.embedded.arrow_types import arrow_type
from contractforge.errors import DataError
from contractforge.sql.types import DATETIME_KINDS, FLOAT_KINDS, INTEGER_DIGITS, Column, Kind, SqlType

_ISO_TIME = re.compile(
    r"(\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?)(?:(?<=\.\d{6})0*)? ?(Z|[+-]\d\d(?::?\d\d)?)?"
)
_BYTES = (bytes, bytearray, memoryview)


@contextmanager
def refusing(column: Column, dates_remedy: str = "") -> Iterator[None]:
    """Name the column whose conversion fails, and never the value."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, ValueError, ArithmeticError):
        kind = column.type.kind
        if kind is Kind.STRING:
            fault, remedy = "bytes that are not UTF-8 text", "give it the type binary in read.schema"
        else:
            fault = f"a value that {column.type} can't hold exactly"
            remedy = "give it another type in read.schema, where string always works"
        is_time = kind in DATETIME_KINDS
        raise DataError(f"the column '{column.name}' holds {fault}; {remedy}{dates_remedy * is_time}") from None


def _require(holds: object) -> None:
    if not holds:
        raise ValueError


def from_text(texts: pa.Array, to: SqlType, is_known_to_fit: bool = False) -> pa.Array:
    """Parse numbers and times. Only a float or double may have an exponent. Times are ISO, in UTC, without a zone."""
    if to.kind is Kind.BOOLEAN:
        numbers = texts.cast(pa.int8())
        _require(pc.all(pc.is_in(numbers.drop_null(), pa.array([0, 1], pa.int8())), min_count=0).as_py())
        return numbers.cast(pa.bool_())
    if (to.kind is Kind.DECIMAL or to.kind in INTEGER_DIGITS) and not is_known_to_fit:
        # Arrow's parser doesn't notice every overflow, so the digits are counted here.
        whole = INTEGER_DIGITS.get(to.kind, to.precision - to.scale)
        form = rf"^-?0*\d{{0,{whole}}}(\.\d{{0,{to.scale}}}0*)?$"
        _require(pc.all(pc.match_substring_regex(texts, form), min_count=0).as_py())
        texts = pc.replace_substring_regex(texts, r"^(-?)0*(\d+)(?:(\.\d*[1-9])0*|\.0*)?$", r"\1\2\3")
    if to.kind in DATETIME_KINDS:
        times = texts.cast(pa.date32() if to.kind is Kind.DATE else pa.timestamp("us"))
        _require(not pc.any(pc.starts_with(texts, "0000")).as_py())
        return times.cast(arrow_type(to))
    if to.kind is Kind.FLOAT:
        return _as_floats(texts.cast(pa.float64()))
    return texts.cast(arrow_type(to))


def _as_floats(doubles: pa.Array) -> pa.Array:
    floats = doubles.cast(pa.float32(), safe=False)
    _require(pc.all(pc.or_(pc.equal(floats.cast(pa.float64()), doubles), pc.is_nan(doubles)), min_count=0).as_py())
    return floats


def from_values(values: Sequence[Any], to: SqlType, bytes_as_text: bool = True) -> pa.Array:
    """Convert a Python driver's values strictly. Arrow alone would take 1.5 for 1, or a number for a date."""
    classes = set(map(type, values)) - {type(None)}

    def each(convert: Callable[[Any], Any], type_: pa.DataType) -> pa.Array:
        return pa.array([None if value is None else convert(value) for value in values], type_)

    if to.kind is Kind.STRING:
        _require(bytes_as_text or classes.isdisjoint(_BYTES))
        return pa.array(values, pa.string()) if classes <= {str} else each(_as_text, pa.string())
    if to.kind is Kind.BINARY:
        _require(classes <= {*_BYTES, str})
        return each(lambda value: value.encode() if isinstance(value, str) else bytes(value), pa.binary())
    if to.kind in DATETIME_KINDS:
        return each(lambda value: _as_time(value, to.kind), arrow_type(to))
    _require(classes <= {bool, int, float, Decimal})
    if to.kind in FLOAT_KINDS:
        doubles = pa.array(values, pa.float64()) if classes <= {float} else each(_as_double, pa.float64())
        return _as_floats(doubles) if to.kind is Kind.FLOAT else doubles
    if to.kind in INTEGER_DIGITS and classes <= {int}:
        return pa.array(values, arrow_type(to))
    return from_text(each(_as_digits, pa.string()), to)


def _as_text(value: Any) -> str:
    if isinstance(value, _BYTES):
        return value.hex().upper()
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _as_digits(number: float | Decimal) -> str:
    """A float becomes the shortest decimal that round-trips, which is most likely what was entered."""
    return format(Decimal(repr(number) if isinstance(number, float) else number), "f")


def _as_double(number: float | Decimal) -> float:
    _require(isinstance(number, float) or float(number) == number)
    return float(number)


def _as_time(value: Any, kind: Kind) -> date:
    if isinstance(value, str):
        if not (parts := _ISO_TIME.fullmatch(value)) or (parts[2] and len(parts[1]) == 10):
            raise ValueError
        value = datetime.fromisoformat(parts[1] + (parts[2] or ""))
    elif type(value) is date:
        value = datetime.combine(value, datetime.min.time())
    if not isinstance(value, datetime):
        raise ValueError
    if kind is Kind.TIMESTAMP:
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    _require(not value.utcoffset() and (kind is not Kind.DATE or value.time() == datetime.min.time()))
    return value.date() if kind is Kind.DATE else value.replace(tzinfo=None)
