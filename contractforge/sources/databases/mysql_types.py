"""How each of MySQL's types is sent and parsed without loss."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pymysql.constants import FIELD_TYPE, FLAG

from contractforge.sources.databases.client import Output, SourceColumn
from contractforge.sources.databases.conversion import from_text, from_values, refusing
from contractforge.sources.databases.mysql_settings import MysqlSettings
from contractforge.sql import types
from contractforge.sql.fitting import fits
from contractforge.sql.types import MAX_PRECISION, Kind, SqlType

_UNSIGNED_BIGINT = types.decimal(20, 0)
_INTEGERS = {
    FIELD_TYPE.TINY: (types.TINYINT, types.SMALLINT),
    FIELD_TYPE.SHORT: (types.SMALLINT, types.INT),
    FIELD_TYPE.INT24: (types.INT, types.INT),
    FIELD_TYPE.LONG: (types.INT, types.BIGINT),
    FIELD_TYPE.LONGLONG: (types.BIGINT, _UNSIGNED_BIGINT),
}
"""The signed type and the unsigned type."""
_PLAIN = {
    FIELD_TYPE.FLOAT: (types.FLOAT, "float"),
    FIELD_TYPE.DOUBLE: (types.DOUBLE, "double"),
    FIELD_TYPE.DATE: (types.DATE, "date"),
    FIELD_TYPE.NEWDATE: (types.DATE, "date"),
    FIELD_TYPE.DATETIME: (types.TIMESTAMP_NTZ, "date"),
    FIELD_TYPE.TIMESTAMP: (types.TIMESTAMP, "date"),
    FIELD_TYPE.TIME: (types.STRING, "time"),
    FIELD_TYPE.JSON: (types.STRING, "json"),
    FIELD_TYPE.NULL: (types.STRING, "null"),
}
_BINARY_CHARSET = 63
_PLACES_KEPT = 18
_ZERO_DATES = ". To load 0000-00-00 as null, set the option zeroDateTimeBehavior: CONVERT_TO_NULL"


def column_of(field: Any, settings: MysqlSettings) -> SourceColumn:
    """From the server's description of a result's column. The alternatives are the types that Spark's JDBC gives."""
    name, code, is_unsigned = field.name, field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if code == FIELD_TYPE.TINY and field.length == 1 and settings.tinyint_is_boolean:
        return SourceColumn(name, types.BOOLEAN, "number")
    if code in _INTEGERS:
        return SourceColumn(name, _INTEGERS[code][is_unsigned], "number", (types.BOOLEAN,) * (code == FIELD_TYPE.TINY))
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        precision = max(field.length - bool(field.scale) - (not is_unsigned), field.scale, 1)
        if precision <= MAX_PRECISION:
            return SourceColumn(name, types.decimal(precision, field.scale), "number")
        scale = min(field.scale, max(_PLACES_KEPT, MAX_PRECISION - precision + field.scale))
        wide = tuple(types.decimal(MAX_PRECISION, places) for places in range(MAX_PRECISION + 1))
        return SourceColumn(name, types.decimal(MAX_PRECISION, scale), "long decimal", wide)
    if code == FIELD_TYPE.YEAR:
        return SourceColumn(name, types.DATE if settings.year_is_date else types.SMALLINT, "year", (types.DATE,))
    if code == FIELD_TYPE.BIT:
        type_ = {1: types.BOOLEAN, 64: _UNSIGNED_BIGINT}.get(field.length, types.BIGINT)
        return SourceColumn(name, type_, "bit", (types.BINARY,))
    if code in _PLAIN:
        return SourceColumn(name, *_PLAIN[code], (types.TIMESTAMP,) * (code == FIELD_TYPE.DATETIME))
    if field.charsetnr == _BINARY_CHARSET:
        return SourceColumn(name, types.BINARY, "binary")
    return SourceColumn(name, types.STRING, "text")


def sent_as(value: str, output: Output) -> str:
    native = output.source.native
    if native in ("float", "double"):  # the server writes a FLOAT with six digits, and rounds a DOUBLE(m,d)
        return f"{value} * 1e0"
    if native == "bit" and output.type != types.BINARY:
        return f"CAST({value} AS UNSIGNED)"
    return value


def parsed(cells: pa.Array, output: Output, settings: MysqlSettings) -> pa.Array:
    source, to = output.source, output.type
    with refusing(output.column, _ZERO_DATES * (not settings.zero_dates_are_null)):
        if to == types.BINARY:
            return cells
        if source.native == "binary":
            return from_values(cells.to_pylist(), to)
        texts = cells.cast(pa.string())
        if source.native == "year" and to.kind is Kind.DATE:
            texts = pc.binary_join_element_wise(texts, "-01-01", "")
        if source.native == "date" and settings.zero_dates_are_null:
            is_zero = pc.match_substring_regex(texts, r"^[-0:. ]*$")
            texts = pc.if_else(is_zero, pa.scalar(None, pa.string()), texts)
        if source.native == "float" and to == types.STRING:
            return from_text(texts, types.FLOAT).cast(pa.string())
        return from_text(texts, to, _always_fits(source, to))


def _always_fits(source: SourceColumn, to: SqlType) -> bool:
    return source.native == "number" and fits(source.type, to)
