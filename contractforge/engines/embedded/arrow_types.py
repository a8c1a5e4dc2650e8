"""The Spark type that holds the values of an Arrow type, and the reverse."""

from __future__ import annotations

import pyarrow as pa

from contractforge.sql import types
from contractforge.sql.types import Column, Kind, Schema, SqlType

_PLAIN = {
    pa.null(): types.STRING,
    pa.bool_(): types.BOOLEAN,
    pa.int8(): types.TINYINT,
    pa.int16(): types.SMALLINT,
    pa.int32(): types.INT,
    pa.int64(): types.BIGINT,
    pa.uint8(): types.SMALLINT,
    pa.uint16(): types.INT,
    pa.uint32(): types.BIGINT,
    pa.uint64(): types.decimal(20, 0),
    pa.float32(): types.FLOAT,
    pa.float64(): types.DOUBLE,
    pa.string(): types.STRING,
    pa.binary(): types.BINARY,
    pa.date32(): types.DATE,
}
_ARROW = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.TINYINT: pa.int8(),
    Kind.SMALLINT: pa.int16(),
    Kind.INT: pa.int32(),
    Kind.BIGINT: pa.int64(),
    Kind.FLOAT: pa.float32(),
    Kind.DOUBLE: pa.float64(),
    Kind.BINARY: pa.binary(),
    Kind.DATE: pa.date32(),
    Kind.TIMESTAMP: pa.timestamp("us", "UTC"),
    Kind.TIMESTAMP_NTZ: pa.timestamp("us"),
}


def arrow_type(of: SqlType) -> pa.DataType:
    if of.kind is Kind.STRUCT:
        return pa.struct([(field.name, arrow_type(field.type)) for field in of.fields])
    if of.is_nested:
        items = list(map(arrow_type, of.items))
        return pa.list_(items[0]) if of.kind is Kind.ARRAY else pa.map_(*items)
    return pa.decimal128(of.precision, of.scale) if of.kind is Kind.DECIMAL else _ARROW.get(of.kind, pa.string())


def _sql_type(arrow: pa.DataType) -> SqlType:
    if arrow in _PLAIN:
        return _PLAIN[arrow]
    if pa.types.is_decimal(arrow):
        return types.decimal(arrow.precision, arrow.scale)
    if pa.types.is_timestamp(arrow):
        return types.TIMESTAMP if arrow.tz else types.TIMESTAMP_NTZ
    if pa.types.is_map(arrow):
        return types.map_of(_sql_type(arrow.key_type), _sql_type(arrow.item_type))
    if pa.types.is_dictionary(arrow):
        return _sql_type(arrow.value_type)
    if pa.types.is_list(arrow) or pa.types.is_fixed_size_list(arrow):
        return types.array(_sql_type(arrow.value_type))
    if pa.types.is_struct(arrow):
        return types.struct(Column(field.name, _sql_type(field.type)) for field in arrow)
    if pa.types.is_time(arrow):
        return types.STRING
    return types.unsupported(str(arrow))


def schema_of(arrow: pa.Schema) -> Schema:
    """Expects a schema as DuckDB exports it: one Arrow type for all text, and one for all lists."""
    return Schema.of(Column(field.name, _sql_type(field.type)) for field in arrow)
