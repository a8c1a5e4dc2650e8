"""Types and values as Databricks's REST APIs write them. A type that this product lacks, such as variant, is text."""

from __future__ import annotations

import json
import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Protocol

from contractforge.errors import SqlError
from contractforge.sql.types import (
    FLOAT_KINDS,
    INTEGER_DIGITS,
    STRING,
    TIMESTAMP_KINDS,
    Column,
    Kind,
    SqlType,
    array,
    map_of,
    parse_type,
    struct,
)

_OPENING = re.compile(r"\s*(array|map|struct)<", re.I)
_SCALAR = re.compile(r"\s*([a-z_]+(?:\([\w, ]+\))?)(?: (?!NOT NULL|COMMENT ')[\w.`]+)*", re.I)
_SEPARATOR = re.compile(r"(?: NOT NULL)?(?: COMMENT '(?:[^'\\]|\\.)*')?([,>])", re.I | re.S)
_QUOTED_NAME = re.compile(r" ?`((?:[^`]|``)*)`:")
_DECODERS: dict[Kind, Callable[[str], Any]] = {
    **dict.fromkeys(INTEGER_DIGITS, int),
    **dict.fromkeys(FLOAT_KINDS, float),
    **dict.fromkeys(TIMESTAMP_KINDS, datetime.fromisoformat),
    Kind.BOOLEAN: lambda text: text == "true",
    Kind.DECIMAL: Decimal,
    Kind.DATE: date.fromisoformat,
    Kind.BINARY: b64decode,
}


class Typed(Protocol):
    """A table's column, or a function's parameter."""

    @property
    def type_json(self) -> str | None: ...

    @property
    def type_text(self) -> str | None: ...


def type_of(described: Typed) -> SqlType:
    """`type_json` is exact, and `type_text` doesn't quote field names. Other clients may write only the text."""
    with suppress(ValueError, KeyError, TypeError):
        node = json.loads(described.type_json or "")
        return _from_json(node["type"] if isinstance(node, dict) and "name" in node else node)
    return type_from_text(described.type_text)


def _scalar(name: str) -> SqlType:
    with suppress(SqlError):
        return parse_type(re.sub(r" collate .*", "", name, flags=re.I))
    return STRING


def _from_json(node: Any) -> SqlType:
    if isinstance(node, str):
        return _scalar(node)
    if node["type"] == "array":
        return array(_from_json(node["elementType"]))
    if node["type"] == "map":
        return map_of(_from_json(node["keyType"]), _from_json(node["valueType"]))
    if node["type"] == "udt":
        return _from_json(node["sqlType"])
    return struct(Column(field["name"], _from_json(field["type"])) for field in node["fields"])


def type_from_text(text: str | None) -> SqlType:
    """Parse a type's text, which is all that a statement's result gives.

    Accepts both ``STRUCT<`a-b`: INT NOT NULL>`` and `struct<a-b:int>`.
    """
    with suppress(ValueError):
        return _read_type(text or "", 0)[0]
    return STRING


def _match(pattern: re.Pattern[str], text: str, at: int) -> tuple[str, int]:
    if (found := pattern.match(text, at)) is None:
        raise ValueError(text)
    return found[1], found.end()


def _read_type(text: str, at: int) -> tuple[SqlType, int]:
    """The type that starts at this position, and where it ends."""
    if (opening := _OPENING.match(text, at)) is None:
        name, at = _match(_SCALAR, text, at)
        return _scalar(name), at
    kind, at, separator = Kind(opening[1].lower()), opening.end(), ","
    names, items = [], []
    while separator == ",":
        if kind is Kind.STRUCT:
            name, at = _read_field_name(text, at)
            names.append(name)
        item, at = _read_type(text, at)
        items.append(item)
        separator, at = _match(_SEPARATOR, text, at)
    return SqlType(kind, items=tuple(items), names=tuple(names)), at


def _read_field_name(text: str, start: int) -> tuple[str, int]:
    """An unquoted name may contain colons, so it ends at the first colon that is followed by a complete type."""
    if quoted := _QUOTED_NAME.match(text, start):
        return quoted[1].replace("``", "`"), quoted.end()
    at = start
    while True:
        at = text.index(":", at) + 1
        scalar = _SCALAR.match(text, at)
        if _OPENING.match(text, at) or (scalar and _SEPARATOR.match(text, scalar.end())):
            name = text[start : at - 1]
            return name.lstrip() if text[at] == " " else name, at


def value_of(written: Any, sql_type: SqlType) -> Any:
    """A value of a statement's result. A nested one is JSON, in which numbers and times are text too."""
    if written is None:
        return None
    if not sql_type.is_nested:
        return _DECODERS.get(sql_type.kind, str)(written if isinstance(written, str) else json.dumps(written))
    nested = json.loads(written, parse_float=str) if isinstance(written, str) else written
    if sql_type.kind is Kind.ARRAY:
        return [value_of(item, sql_type.items[0]) for item in nested]
    if sql_type.kind is Kind.STRUCT:
        return {field.name: value_of(nested.get(field.name), field.type) for field in sql_type.fields}
    key_type, value_type = sql_type.items
    pairs = nested.items() if isinstance(nested, dict) else nested
    # Pairs, as Arrow gives a map on the other engines. A nested key is not written as JSON, so it stays text.
    return [(key if key_type.is_nested else value_of(key, key_type), value_of(item, value_type)) for key, item in pairs]
