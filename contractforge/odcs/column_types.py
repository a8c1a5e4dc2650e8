"""The standard's logical and physical types, to Spark's and back."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from open_data_contract_standard.model import SchemaProperty

from contractforge.errors import SqlError
from contractforge.sql import types
from contractforge.sql.types import DATETIME_KINDS, INTEGER_KINDS, NUMBER_KINDS, Column, Kind, SqlType, parse_type

_SPELLINGS = {
    "string": "string, text, varchar, char, character, character varying, nvarchar, nchar, varchar2, nvarchar2, "
    "bpchar, ntext, clob, longtext, mediumtext, uuid, uniqueidentifier",
    "boolean": "boolean, bool",
    "tinyint": "tinyint",
    "smallint": "smallint, int2, int16, short, smallserial",
    "int": "int, integer, int4, int32, mediumint, serial",
    "bigint": "bigint, long, int8, int64, bigserial, int unsigned, integer unsigned",
    "decimal(20,0)": "bigint unsigned",
    "float": "real, float4, float32",
    # Most databases' `float` has 64 bits.
    "double": "double, double precision, float, float8, float64, binary_double",
    "decimal(19,4)": "money",
    "binary": "binary, varbinary, bytea, bytes, blob",
    "date": "date",
    "timestamp": "timestamp, timestamptz, timestamp_tz, timestamp_ltz, timestamp with time zone, datetimeoffset",
    "timestamp_ntz": "timestamp_ntz, timestamp without time zone, datetime, datetime2",
}
_PHYSICAL = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split(", ")}
_LOGICAL = {"integer": "bigint", "number": "double"} | {
    name: name for name in ("string", "boolean", "date", "timestamp")
}
_BY_FORMAT = {
    "i8": "tinyint", "i16": "smallint", "i32": "int", "i64": "bigint", "i128": "decimal(38,0)", "u8": "smallint",
    "u16": "int", "u32": "bigint", "u64": "decimal(20,0)", "u128": "decimal(38,0)", "f32": "float", "f64": "double",
}  # fmt: skip
_DECIMALS = ("decimal", "numeric", "number", "bignumeric", "dec")


def field_name(column: SchemaProperty) -> str:
    return column.physicalName or column.name or ""


def declared_length(column: SchemaProperty) -> int | None:
    """The n of `varchar(n)`."""
    found = re.fullmatch(
        r"(?i)n?(?:var)?char(?:acter)?2?(?: varying)?\s*[(\[]\s*(\d+)\s*[)\]]", column.physicalType or ""
    )
    return int(found[1]) if found else None


def _physical(column: SchemaProperty) -> SqlType | None:
    written = (column.physicalType or "").strip()
    # PostgreSQL writes an array as `int4[]`, and its catalog as `_int4`.
    if found := re.fullmatch(r"(.+)\[\]|_(\w+)", written):
        item = _physical(SchemaProperty(physicalType=found[1] or found[2]))
        return types.array(item) if item else None
    name = " ".join(re.sub(r"\(.*?\)|\[\d+\]", " ", written.lower()).split())
    with suppress(SqlError):
        if "<" in written:
            return parse_type(written)
        if name in _DECIMALS and (size := re.search(r"\(.*\)", written)):
            return parse_type(f"decimal{size[0].replace('*', '38')}")
    if name == "float" and (column.logicalTypeOptions or {}).get("format") == "f32":
        return types.FLOAT
    return parse_type(_PHYSICAL[name]) if name in _PHYSICAL else None


def parts_of(column: SchemaProperty) -> list[SchemaProperty]:
    """An object's fields, an array's items, or a map's key and value."""
    others = [column.items, *([column.map.key, column.map.value] if column.map else ())]
    return column.properties or [each for each in others if each]


def _has_parts_of(physical: SqlType, column: SchemaProperty) -> bool:
    """Whether the property's fields or items agree with a nested physical type, so that it can be used as it is."""
    if column.physicalType and _physical(column) != physical:
        return False
    given = parts_of(column)
    if column.properties and list(physical.names) != [field_name(each) for each in given]:
        return False
    if given and (len(given) != len(physical.items) or bool(column.properties) != (physical.kind is Kind.STRUCT)):
        return False
    return all(_has_parts_of(item, part) for item, part in zip(physical.items, given, strict=False))


def _is_unusable(name: str) -> bool:
    return not name or "{{" in name


def type_of(column: SchemaProperty, place: str, tell: Callable[[str], None]) -> SqlType:
    """The property's Spark type. `tell` is called with a note wherever that differs from the contract's type."""

    def inner(part: SchemaProperty | None, name: str) -> SqlType:
        return type_of(part or SchemaProperty(), f"{place}{name}", tell)

    physical, options = _physical(column), column.logicalTypeOptions or {}
    if physical and physical.is_nested and _has_parts_of(physical, column):
        return physical
    if column.properties and any(_is_unusable(field_name(each)) for each in column.properties):
        tell(f"{place}: is stored as string, since a field's name is empty or would be read as a placeholder")
        return types.STRING
    if column.properties:
        fields = {field_name(each).lower(): each for each in column.properties}
        return types.struct(Column(field_name(each), inner(each, f".{each.name}")) for each in fields.values())
    if column.map:
        return types.map_of(inner(column.map.key, " (keys)"), inner(column.map.value, " (values)"))
    if column.items or (column.logicalType == "array" and not physical):
        return types.array(inner(column.items, "[]"))
    if physical:
        return physical
    if column.logicalType == "vector":
        return types.array(types.DOUBLE if options.get("elementType") == "float64" else types.FLOAT)
    name = _LOGICAL.get(column.logicalType or "")
    if column.logicalType in ("integer", "number"):
        is_exact = column.logicalType == "number" and (column.physicalType or "").lower() in _DECIMALS
        name = "decimal(38,18)" if is_exact else _BY_FORMAT.get(str(options.get("format")), name)
    elif (column.physicalType or "").lower().partition("(")[0] in ("time", "timetz", "interval"):
        name = "string"
    elif column.logicalType == "date" and re.search("[Hh]", str(options.get("format", ""))):
        name = "timestamp"  # 3.0 has no logical type for it
    elif column.logicalType == "timestamp" and options.get("timezone") is False:
        name = "timestamp_ntz"
    if column.physicalType or not name:
        written = column.physicalType or column.logicalType
        tell(f"{place}: {f'the type {written}' if written else 'has no type, and'} is stored as {name or 'string'}")
    return parse_type(name or "string")


def type_fields(sql_type: SqlType) -> dict[str, Any]:
    """A property's fields for the type."""
    kind, items = sql_type.kind, sql_type.items
    physical = {"physicalType": str(sql_type)}
    if kind is Kind.STRUCT:
        fields = [{"name": each.name, **type_fields(each.type)} for each in sql_type.fields]
        return {"logicalType": "object", **physical, "properties": fields}
    if kind is Kind.ARRAY:
        return {"logicalType": "array", **physical, "items": type_fields(items[0])}
    if kind is Kind.MAP:
        return {"logicalType": "map", **physical, "map": {"key": type_fields(items[0]), "value": type_fields(items[1])}}
    if kind is Kind.FLOAT:
        return {"logicalType": "number", **physical, "logicalTypeOptions": {"format": "f32"}}
    if kind in NUMBER_KINDS:
        return {"logicalType": "integer" if kind in INTEGER_KINDS else "number", **physical}
    logical = {Kind.BOOLEAN: "boolean", Kind.DATE: "date"}.get(
        kind, "timestamp" if kind in DATETIME_KINDS else "string"
    )
    return {"logicalType": logical, **physical}
