"""Spark's data types and table schemas, as every engine and the Delta log understand them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from contractforge.errors import SqlError
from contractforge.sql.dialect import VerbatimSpark

MAX_PRECISION = 38


class Kind(StrEnum):
    VOID = "void"
    BOOLEAN = "boolean"
    TINYINT = "tinyint"
    SMALLINT = "smallint"
    INT = "int"
    BIGINT = "bigint"
    FLOAT = "float"
    DOUBLE = "double"
    DECIMAL = "decimal"
    STRING = "string"
    BINARY = "binary"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMP_NTZ = "timestamp_ntz"
    ARRAY = "array"
    MAP = "map"
    STRUCT = "struct"
    UNSUPPORTED = "unsupported"
    """Such as variant or interval: a source's column may have it, and a loaded one can't. `names` holds its name."""


INTEGER_BITS = {Kind.TINYINT: 8, Kind.SMALLINT: 16, Kind.INT: 32, Kind.BIGINT: 64}
INTEGER_DIGITS = {Kind.TINYINT: 3, Kind.SMALLINT: 5, Kind.INT: 10, Kind.BIGINT: 19}
INTEGER_KINDS = tuple(INTEGER_BITS)
FLOAT_KINDS = (Kind.FLOAT, Kind.DOUBLE)
NUMBER_KINDS = (*INTEGER_KINDS, Kind.DECIMAL, *FLOAT_KINDS)
TIMESTAMP_KINDS = (Kind.TIMESTAMP, Kind.TIMESTAMP_NTZ)
DATETIME_KINDS = (Kind.DATE, *TIMESTAMP_KINDS)


@dataclass(frozen=True)
class SqlType:
    """`items` holds an array's element type, a map's key and value types, or a struct's field types."""

    kind: Kind
    precision: int = 0
    scale: int = 0
    items: tuple[SqlType, ...] = ()
    names: tuple[str, ...] = ()

    @property
    def fields(self) -> tuple[Column, ...]:
        return tuple(Column(name, item) for name, item in zip(self.names, self.items, strict=False))

    @property
    def is_nested(self) -> bool:
        return self.kind in (Kind.ARRAY, Kind.MAP, Kind.STRUCT)

    @property
    def is_supported(self) -> bool:
        return not self.contains(Kind.UNSUPPORTED)

    def contains(self, kind: Kind) -> bool:
        return self.kind is kind or any(item.contains(kind) for item in self.items)

    def __str__(self) -> str:
        """The type as Spark SQL, which `parse_type` reads back if it is supported."""
        if self.kind is Kind.UNSUPPORTED:
            return self.names[0]
        if self.kind is Kind.DECIMAL:
            return f"decimal({self.precision},{self.scale})"
        if self.kind is Kind.STRUCT:
            return f"struct<{','.join(f'{quoted_field_name(field.name)}:{field.type}' for field in self.fields)}>"
        return f"{self.kind}<{','.join(map(str, self.items))}>" if self.items else str(self.kind)


def quoted_field_name(name: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and name.lower() not in ("not", "select")
    return name if is_plain else "`" + name.replace("`", "``") + "`"


@dataclass(frozen=True)
class Column:
    name: str
    type: SqlType


@dataclass(frozen=True)
class Schema:
    """Columns in order, found by name without regard to case."""

    columns: tuple[Column, ...]

    @classmethod
    def of(cls, columns: Iterable[Column]) -> Schema:
        return cls(tuple(columns))

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name.lower(): column for column in self.columns}

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def find(self, name: str) -> Column | None:
        return self._by_name.get(name.lower())

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name.lower()]

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._by_name

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)


VOID = SqlType(Kind.VOID)
BOOLEAN = SqlType(Kind.BOOLEAN)
TINYINT = SqlType(Kind.TINYINT)
SMALLINT = SqlType(Kind.SMALLINT)
INT = SqlType(Kind.INT)
BIGINT = SqlType(Kind.BIGINT)
FLOAT = SqlType(Kind.FLOAT)
DOUBLE = SqlType(Kind.DOUBLE)
STRING = SqlType(Kind.STRING)
BINARY = SqlType(Kind.BINARY)
DATE = SqlType(Kind.DATE)
TIMESTAMP = SqlType(Kind.TIMESTAMP)
TIMESTAMP_NTZ = SqlType(Kind.TIMESTAMP_NTZ)


def decimal(precision: int, scale: int) -> SqlType:
    return SqlType(Kind.DECIMAL, precision, scale)


def unsupported(name: str) -> SqlType:
    return SqlType(Kind.UNSUPPORTED, names=(name,))


def array(element: SqlType) -> SqlType:
    return SqlType(Kind.ARRAY, items=(element,))


def map_of(key: SqlType, value: SqlType) -> SqlType:
    return SqlType(Kind.MAP, items=(key, value))


def struct(fields: Iterable[Column]) -> SqlType:
    listed = tuple(fields)
    return SqlType(Kind.STRUCT, items=tuple(f.type for f in listed), names=tuple(f.name for f in listed))


_PLAIN_NODES = {
    exp.DType.NULL: VOID,
    exp.DType.BOOLEAN: BOOLEAN,
    exp.DType.TINYINT: TINYINT,
    exp.DType.SMALLINT: SMALLINT,
    exp.DType.INT: INT,
    exp.DType.BIGINT: BIGINT,
    exp.DType.FLOAT: FLOAT,
    exp.DType.DOUBLE: DOUBLE,
    exp.DType.TEXT: STRING,
    exp.DType.VARCHAR: STRING,
    exp.DType.CHAR: STRING,
    exp.DType.BINARY: BINARY,
    exp.DType.DATE: DATE,
    exp.DType.TIMESTAMP: TIMESTAMP,
    exp.DType.TIMESTAMPTZ: TIMESTAMP,
    exp.DType.TIMESTAMPLTZ: TIMESTAMP,
    exp.DType.TIMESTAMPNTZ: TIMESTAMP_NTZ,
}


def type_from_node(node: exp.Expr) -> SqlType:
    parts = node.expressions
    if node.this in _PLAIN_NODES:
        return _PLAIN_NODES[node.this]
    if node.this is exp.DType.DECIMAL and len(parts) <= 2 and all(part.name.isdigit() for part in parts):
        precision, scale = [*([int(part.name) for part in parts] or [10]), 0][:2]
        if not (0 < precision <= MAX_PRECISION and scale <= precision):
            raise SqlError(f"decimal({precision},{scale}) is out of range: at most 38 digits, the scale among them")
        return decimal(precision, scale)
    if node.this is exp.DType.ARRAY and len(parts) == 1:
        return array(type_from_node(parts[0]))
    if node.this is exp.DType.MAP and len(parts) == 2:
        return map_of(type_from_node(parts[0]), type_from_node(parts[1]))
    if node.this is exp.DType.STRUCT and parts and all(part.args.get("kind") for part in parts):
        return struct(Column(part.name, type_from_node(part.args["kind"])) for part in parts)
    raise SqlError(f"'{node.sql(dialect=VerbatimSpark)}' is not a supported type")


@lru_cache(maxsize=1024)
def parse_type(text: str) -> SqlType:
    try:
        node = exp.DataType.build(text, dialect=VerbatimSpark)
    except (SqlglotError, ValueError):
        raise SqlError(f"'{text}' is not a Spark SQL type, such as string, bigint or decimal(12,2)") from None
    return type_from_node(node)


def parse_schema(ddl: str) -> Schema:
    """Read `id BIGINT, name STRING`, or the same as a struct type."""
    text = ddl.strip()
    try:
        return Schema(parse_type(text if text.lower().startswith("struct<") else f"struct<{text}>").fields)
    except SqlError:
        raise SqlError(f"'{text}' is not a schema such as 'id bigint, name string'") from None


_JSON_NAMES = {Kind.TINYINT: "byte", Kind.SMALLINT: "short", Kind.INT: "integer", Kind.BIGINT: "long"}


def type_to_json(sql_type: SqlType) -> Any:
    """The JSON form that Spark and the Delta log share."""
    items = [type_to_json(item) for item in sql_type.items]
    if sql_type.kind is Kind.ARRAY:
        return {"type": "array", "elementType": items[0], "containsNull": True}
    if sql_type.kind is Kind.MAP:
        return {"type": "map", "keyType": items[0], "valueType": items[1], "valueContainsNull": True}
    if sql_type.kind is Kind.STRUCT:
        pairs = zip(sql_type.names, items, strict=True)
        return {
            "type": "struct",
            "fields": [{"name": n, "type": t, "nullable": True, "metadata": {}} for n, t in pairs],
        }
    return _JSON_NAMES.get(sql_type.kind, str(sql_type))


def type_from_json(node: Any) -> SqlType:
    if isinstance(node, str):
        try:
            return VOID if node == "void" else parse_type(node)
        except SqlError:
            return unsupported(node)
    if node["type"] == "udt":
        return unsupported("a user-defined type")
    if node["type"] == "array":
        return array(type_from_json(node["elementType"]))
    if node["type"] == "map":
        return map_of(type_from_json(node["keyType"]), type_from_json(node["valueType"]))
    return struct(Column(field["name"], type_from_json(field["type"])) for field in node["fields"])
