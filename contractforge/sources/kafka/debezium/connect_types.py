"""Kafka Connect's types as column types, and its encoded values as text that casts to those types."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from functools import partial
from typing import Any

from contractforge.sql import types
from contractforge.sql.types import MAX_PRECISION, STRING, Column, Schema, SqlType

Decode = Callable[[Any], Any]
_EPOCH = datetime.fromisoformat("1970-01-01")
_EXACT = Context(prec=MAX_PREC)
_PLAIN = {
    "int8": types.TINYINT,
    "int16": types.SMALLINT,
    "int32": types.INT,
    "int64": types.BIGINT,
    "float": types.FLOAT,
    "double": types.DOUBLE,
    "boolean": types.BOOLEAN,
    "string": STRING,
    "bytes": STRING,  # inside an array or a struct, bytes stay base64
}


def _whole(value: Any) -> int:
    if type(value) is not int:
        raise TypeError
    return value


def as_date(days: Any) -> str:
    return (date(1970, 1, 1) + timedelta(days=_whole(days))).isoformat()


def _as_timestamp(digits: int, count: Any) -> str:
    seconds, fraction = divmod(_whole(count), 10**digits)
    return f"{(_EPOCH + timedelta(seconds=seconds)).isoformat()}.{fraction:0{digits}}"


def _as_time(digits: int, count: Any) -> str:
    """MySQL's times may be negative, or over 24 hours."""
    seconds, fraction = divmod(abs(_whole(count)), 10**digits)
    clock = f"{'-' * (count < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return clock + f".{fraction:0{digits}}".rstrip("0").rstrip(".")


def _as_decimal(scale: int, value: Any) -> str:
    """The converter writes the unscaled number's bytes or, with `decimal.format=NUMERIC`, a number."""
    if not isinstance(value, str):
        return str(value)
    if abs(scale) > 20_000:
        raise ValueError
    unscaled = int.from_bytes(b64decode(value, validate=True), signed=True)
    return f"{Decimal(unscaled).scaleb(-scale, _EXACT):f}"


def as_base64(value: Any) -> Any:
    b64decode(value, validate=True)
    return value


_LOGICAL: dict[str, tuple[SqlType, Decode | None]] = {
    "io.debezium.time.Date": (types.DATE, as_date),
    "io.debezium.time.Timestamp": (types.TIMESTAMP_NTZ, partial(_as_timestamp, 3)),
    "io.debezium.time.MicroTimestamp": (types.TIMESTAMP_NTZ, partial(_as_timestamp, 6)),
    "io.debezium.time.NanoTimestamp": (types.TIMESTAMP_NTZ, partial(_as_timestamp, 9)),
    "io.debezium.time.ZonedTimestamp": (types.TIMESTAMP, None),
    "io.debezium.time.Time": (STRING, partial(_as_time, 3)),
    "io.debezium.time.MicroTime": (STRING, partial(_as_time, 6)),
    "io.debezium.time.NanoTime": (STRING, partial(_as_time, 9)),
    "io.debezium.data.VariableScaleDecimal": (
        STRING,
        lambda value: _as_decimal(_whole(value["scale"]), value["value"]),
    ),
    "org.apache.kafka.connect.data.Date": (types.DATE, as_date),
    "org.apache.kafka.connect.data.Timestamp": (types.TIMESTAMP_NTZ, partial(_as_timestamp, 3)),
    "org.apache.kafka.connect.data.Time": (STRING, partial(_as_time, 3)),
}
_WITH_PLACEHOLDER = {
    *("string", "bytes", "int32", "int64"),
    *("io.debezium.time.Date", "io.debezium.data.Json", "io.debezium.data.Uuid"),
}
"""The item types of the arrays for which Debezium sends its placeholder."""


@dataclass(frozen=True)
class Layout:
    """A row's columns, and a decoder for each column whose JSON value is encoded."""

    columns: Schema
    decoders: Mapping[str, Decode]
    defaults: Mapping[str, Any]
    without_placeholder: frozenset[str] = frozenset()
    """The array columns that arrive as null, and not as a placeholder, if the database did not log them."""


def layout_of(struct: Mapping[str, Any]) -> Layout:
    """Raises one of `FAULTS` if `struct` is not a Connect schema."""
    found = {
        field["field"]: (types.BINARY, as_base64) if _is_binary(field) else _typed(field) for field in struct["fields"]
    }
    fields = struct["fields"]
    return replace(
        _layout(found),
        defaults={field["field"]: field["default"] for field in fields if "default" in field},
        without_placeholder=frozenset(
            field["field"]
            for field in fields
            if field["type"] == "array" and field["items"].get("name", field["items"]["type"]) not in _WITH_PLACEHOLDER
        ),
    )


FAULTS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def _layout(found: Mapping[str, tuple[SqlType, Decode | None]]) -> Layout:
    columns = Schema.of(Column(name, to) for name, (to, _) in found.items() if name.lower())
    return Layout(columns, {name: decode for name, (_, decode) in found.items() if decode}, {})


def _is_binary(field: Mapping[str, Any]) -> bool:
    return field["type"] == "bytes" and field.get("name") != "org.apache.kafka.connect.data.Decimal"


def _typed(field: Mapping[str, Any]) -> tuple[SqlType, Decode | None]:
    kind, name = field["type"], field.get("name")
    if name in _LOGICAL:
        return _LOGICAL[name]
    if name == "org.apache.kafka.connect.data.Decimal":
        scale = int(field["parameters"]["scale"])
        precision = int(field["parameters"].get("connect.decimal.precision", MAX_PRECISION))
        fits = 0 <= scale <= precision <= MAX_PRECISION and precision
        return types.decimal(precision, scale) if fits else STRING, partial(_as_decimal, scale)
    if kind == "array":
        item, decode = _typed(field["items"])
        return types.array(item), decode and (lambda values: [_unless_null(decode, each) for each in values])
    if kind == "map":
        item, decode = _typed(field["values"])
        return types.map_of(STRING, item), lambda pairs: {
            str(k): _unless_null(decode, v) for k, v in dict(pairs).items()
        }
    if kind == "struct":
        inner = _layout({each["field"]: _typed(each) for each in field["fields"]})
        return types.struct(inner.columns), lambda row: {
            k: _unless_null(inner.decoders.get(k), v) for k, v in row.items()
        }
    return _PLAIN[kind], None


def _unless_null(decode: Decode | None, value: Any) -> Any:
    return value if decode is None or value is None else decode(value)


def declared_layout(declared: Schema) -> Layout:
    """For events without a schema. A numeric date counts days, but a numeric timestamp may be in any of three units."""

    def refuse_numbers(value: Any) -> Any:
        if not isinstance(value, str):
            raise UnknownUnitError
        return value

    decoders: dict[SqlType, Decode] = {
        types.DATE: lambda value: value if isinstance(value, str) else as_date(value),
        types.TIMESTAMP: refuse_numbers,
        types.TIMESTAMP_NTZ: refuse_numbers,
        types.BINARY: as_base64,
    }
    return Layout(declared, {column.name: decoders[column.type] for column in declared if column.type in decoders}, {})


class UnknownUnitError(Exception):
    """A timestamp came as a number, with no schema to give its unit."""
