"""From an Avro schema to the types that Spark's reader gives it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from typing import Any

import pyarrow as pa

from contractforge.file_formats.nesting import MAX_DEPTH, TOO_DEEP

_PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
_TIMES = {
    ("int", "date"): pa.date32(),
    ("long", "timestamp-millis"): pa.timestamp("ms", "UTC"),
    ("long", "timestamp-micros"): pa.timestamp("us", "UTC"),
    ("long", "local-timestamp-millis"): pa.timestamp("ms"),
    ("long", "local-timestamp-micros"): pa.timestamp("us"),
}
"""Any other logical type keeps its plain value: a time of day and a time in nanoseconds are numbers."""
_WIDENED = {frozenset({"int", "long"}): pa.int64(), frozenset({"float", "double"}): pa.float64()}
_MOST_DIGITS = 38


class UnsupportedSchemaError(Exception):
    """The message completes a sentence that starts with the file's name."""


@dataclass(frozen=True)
class Decoding:
    """How to read the values of one Avro type."""

    avro: Any
    """An equivalent Avro schema, under which fastavro gives values that Arrow can convert to `arrow`."""
    arrow: pa.DataType
    plain: str
    """The Avro type, without a logical type."""


def _decimal(schema: dict[str, Any], column: str) -> pa.DataType | None:
    precision, scale = schema.get("precision"), schema.get("scale", 0)
    if not (isinstance(precision, int) and isinstance(scale, int) and 0 <= scale <= precision and precision):
        return None  # the standard says to ignore an invalid logical type
    if schema["type"] == "fixed" and 10**precision > 2 ** (8 * schema["size"] - 1):
        return None
    if precision > _MOST_DIGITS:
        raise _refusal(column, f"is a decimal of {precision} digits, and Delta holds {_MOST_DIGITS}")
    return pa.decimal128(precision, scale)


def _refusal(column: str, fact: str) -> UnsupportedSchemaError:
    return UnsupportedSchemaError(f"can't be loaded: its column '{column}' {fact}")


class _Translation:
    def __init__(self) -> None:
        self._named: dict[str, tuple[dict[str, Any], str]] = {}
        """By full name, a type's definition and the namespace around it."""
        self._numbers = count()

    def _new_name(self) -> str:
        """Each use of a named type gets a definition of its own."""
        return f"t{next(self._numbers)}"

    def of(self, schema: Any, space: str, column: str, around: tuple[str, ...]) -> Decoding:
        """`around` has an item for each enclosing type: a record's full name, or an empty string."""
        if len(around) > MAX_DEPTH + 1:
            raise _refusal(column, TOO_DEEP)
        if isinstance(schema, list):
            return self._union([self.of(each, space, column, around) for each in schema], column)
        schema = {"type": schema} if isinstance(schema, str) else schema
        if (kind := schema["type"]) in _PRIMITIVES:
            return self._simple(schema, {"type": kind}, _PRIMITIVES[kind], column)
        if kind in ("array", "map"):
            key = "items" if kind == "array" else "values"
            item = self.of(schema[key], space, column, (*around, ""))
            arrow = pa.list_(item.arrow) if kind == "array" else pa.map_(pa.string(), item.arrow)
            return Decoding({"type": kind, key: item.avro}, arrow, kind)
        if kind not in ("record", "error", "enum", "fixed"):
            return self.of(*(self._named.get(f"{space}.{kind}") or self._named[kind]), column, around)
        return self._definition(schema, space, column, around)

    def _definition(self, schema: dict[str, Any], space: str, column: str, around: tuple[str, ...]) -> Decoding:
        name, kind = schema["name"], schema["type"]
        full_name = name if "." in name else f"{schema.get('namespace', space) or ''}.{name}".lstrip(".")
        if full_name in around:
            raise _refusal(column, f"holds the record {name} inside itself, and a table's types have a fixed depth")
        self._named[full_name] = schema, space
        own = {"type": kind, "name": self._new_name()}
        if kind == "enum":
            return Decoding(own | {"symbols": schema["symbols"]}, pa.string(), kind)
        if kind == "fixed":
            return self._simple(schema, own | {"size": schema["size"]}, pa.binary(), column)
        inner_space, inside = full_name.rpartition(".")[0], (*around, full_name)
        fields = {f["name"]: self.of(f["type"], inner_space, column or f["name"], inside) for f in schema["fields"]}
        if not fields:
            raise _refusal(column or name, "has a record without fields, which Delta can't hold")
        if len(set(map(str.lower, fields))) < len(schema["fields"]):
            raise _refusal(column or name, "has two fields of one name, letter case aside")
        arrow = pa.struct({name: each.arrow for name, each in fields.items()})
        return Decoding(self._record(fields), arrow, "record")

    def _record(self, fields: dict[str, Decoding]) -> dict[str, Any]:
        listed = [{"name": name, "type": each.avro} for name, each in fields.items()]
        return {"type": "record", "name": self._new_name(), "fields": listed}

    def _simple(self, schema: dict[str, Any], avro: dict[str, Any], arrow: pa.DataType, column: str) -> Decoding:
        kind, logical = schema["type"], str(schema.get("logicalType"))
        # fastavro rounds an overlong value. The result still has too many digits, so Arrow refuses it.
        if logical == "decimal" and kind in ("bytes", "fixed") and (decimal := _decimal(schema, column)):
            return Decoding(
                avro | {"logicalType": logical, "precision": decimal.precision, "scale": decimal.scale}, decimal, kind
            )
        if logical == "custom-decimal":
            raise _refusal(column, "is a custom-decimal, which needs the spark engine")
        return Decoding(avro if kind == "fixed" else kind, _TIMES.get((kind, logical), arrow), kind)

    def _union(self, branches: list[Decoding], column: str) -> Decoding:
        values, avro = [each for each in branches if each.plain != "null"], [each.avro for each in branches]
        if not values:
            raise _refusal(column, "is a union with no type but null")
        if len(values) == 1:
            return Decoding(avro, values[0].arrow, "union")
        if widened := _WIDENED.get(frozenset(each.plain for each in values)):
            return Decoding(avro, widened, "union")
        # A one-field record is encoded as its field alone, so wrapping a branch shows which branch a value has.
        names = (f"member{at}" for at in count())
        avro = [each.avro if each.plain == "null" else self._record({next(names): each}) for each in branches]
        return Decoding(avro, pa.struct({f"member{at}": each.arrow for at, each in enumerate(values)}), "union")


def decoding_of(schema: Any) -> Decoding:
    """The decoding of a file's schema. A malformed schema may raise any exception."""
    if (found := _Translation().of(schema, "", "", ())).plain != "record":
        raise UnsupportedSchemaError("holds plain values and not records, so it has no columns")
    return found


def in_microseconds(arrow: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(arrow):
        return pa.struct({field.name: in_microseconds(field.type) for field in arrow})
    if pa.types.is_map(arrow):
        return pa.map_(arrow.key_type, in_microseconds(arrow.item_type))
    if pa.types.is_list(arrow):
        return pa.list_(in_microseconds(arrow.value_type))
    return pa.timestamp("us", arrow.tz) if pa.types.is_timestamp(arrow) else arrow
