"""The `shape` block, which turns nested records into columns, and its checks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from contractforge.contracts.fields import (
    Finding,
    Listed,
    Model,
    Name,
    Positive,
    RowExpression,
    Text,
    TypeName,
    Word,
    parsed_by,
)
from contractforge.errors import suggestion
from contractforge.sql.types import SqlType, parse_schema, parse_type, struct

_STEP = r"`((?:[^`]|``)+)`|([^.`]+)"


def steps_of(path: str) -> list[str]:
    """Split a field path: `a.b` is the field b of a. A name that holds a dot is written in backticks."""
    return [quoted.replace("``", "`") or plain for quoted, plain in re.findall(_STEP, path)]


def default_alias(path: str) -> str:
    return "_".join(steps_of(path))


def json_type(text: str) -> SqlType:
    return parse_type(text) if re.match(r"\s*(array|map)\s*<", text, re.I) else struct(parse_schema(text))


def _path(text: str) -> str:
    if not re.fullmatch(rf"(?:{_STEP})(?:\.(?:{_STEP}))*", text):
        raise ValueError("expected a column, or a path into one such as customer.address.city")
    return text


FieldPath = Annotated[Name, AfterValidator(_path)]
JsonType = Annotated[Name, parsed_by(json_type)]


class ParseJson(Model):
    column: FieldPath
    ddl: JsonType | None = Field(None, alias="schema")
    schema_ref: Name | None = None
    alias: Name | None = None
    drop_source: bool = False
    cast_input: Word[Literal["string"]] | None = None

    @property
    def name(self) -> str:
        return self.alias or default_alias(self.column)


class ZipArrays(Model):
    alias: Name
    columns: Annotated[dict[FieldPath, Name], Field(min_length=1)]


class ArrayStep(Model):
    path: FieldPath
    mode: Word[Literal["keep", "to_json", "size", "first", "explode", "explode_outer"]] = "keep"
    alias: Name | None = None
    allow_cartesian: bool = False

    @property
    def name(self) -> str:
        return self.alias or default_alias(self.path)

    @property
    def explodes(self) -> bool:
        return self.mode.startswith("explode")


class ShapedColumn(Model):
    alias: Name | None = None
    cast: TypeName | None = None
    expression: RowExpression | None = None


class Flatten(Model):
    enabled: bool = True
    separator: Annotated[Text, Field(min_length=1)] = "_"
    include: Listed[FieldPath] = ()
    exclude: Listed[FieldPath] = ()
    max_depth: Positive = 10


def _alias_shorthand(value: Any) -> Any:
    return value if isinstance(value, Mapping | Model) else {"alias": value}


def _enabled_shorthand(value: Any) -> Any:
    return value if isinstance(value, Mapping | Model) else {"enabled": value}


class Shape(Model):
    parse_json: Listed[ParseJson] = ()
    zip_arrays: Listed[ZipArrays] = ()
    arrays: Listed[ArrayStep] = ()
    columns: dict[FieldPath, Annotated[ShapedColumn, BeforeValidator(_alias_shorthand)]] = {}
    flatten: Annotated[Flatten, BeforeValidator(_enabled_shorthand)] | None = None
    allow_cardinality_change_on_bronze: bool = False

    @property
    def flattens(self) -> bool:
        return self.flatten is not None and self.flatten.enabled

    @property
    def listed(self) -> dict[str, str]:
        """Each path under `columns` to its output column's name."""
        return {path: column.alias or default_alias(path) for path, column in self.columns.items()}

    @property
    def made(self) -> list[str]:
        """The columns that the shape computes. Flattened columns are left out: their names depend on the source."""
        names = [step.name for step in self.parse_json] + [step.name for step in self.arrays]
        names += [step.alias for step in self.zip_arrays]
        kept = {path for path, column in self.columns.items() if not (column.cast or column.expression)}
        return names + [name for path, name in self.listed.items() if path not in kept or name.lower() != path.lower()]


def shape_errors(shape: Shape, schemas: Sequence[str], layer: str) -> list[Finding]:
    """The errors that can be found without reading the source. `schemas` are the names under the key `schemas`."""
    return [*_json_errors(shape, schemas), *_explode_errors(shape, layer), *_name_errors(shape)]


def _json_errors(shape: Shape, known: Sequence[str]) -> Iterator[Finding]:
    for index, step in enumerate(shape.parse_json):
        if (step.ddl is None) == (step.schema_ref is None):
            yield ["parse_json", index], "give either schema or schema_ref"
        elif step.schema_ref and step.schema_ref not in known:
            yield ["parse_json", index, "schema_ref"], f"schemas has no such entry.{suggestion(step.schema_ref, known)}"
        if step.drop_source and len(steps_of(step.column)) > 1:
            yield ["parse_json", index, "drop_source"], "can drop a column, and this is a field of one"


def _explode_errors(shape: Shape, layer: str) -> Iterator[Finding]:
    last: str | None = None
    inside: set[str] = set()
    for index, step in enumerate(shape.arrays):
        is_inside = steps_of(step.path)[0].lower() in inside
        if not step.explodes:
            inside |= {step.name.lower()} if is_inside else set()
            continue
        if layer == "bronze" and not shape.allow_cardinality_change_on_bronze:
            yield ["arrays", index, "mode"], "in the bronze layer this needs allow_cardinality_change_on_bronze: true"
        if last and not is_inside and not step.allow_cartesian:
            advice = "use zip_arrays to pair them by position, or set allow_cartesian"
            yield ["arrays", index], f"this would pair every element with every element of {last}; {advice}"
        last, inside = step.path, {step.name.lower()}


def _name_errors(shape: Shape) -> Iterator[Finding]:
    taken: dict[str, str] = {}
    for path, name in shape.listed.items():
        if taken.setdefault(name.lower(), path) != path:
            yield ["columns", path], f"{taken[name.lower()]} is also named '{name}'"
    for index, step in enumerate(shape.zip_arrays):
        if len({name.lower() for name in step.columns.values()}) < len(step.columns):
            yield ["zip_arrays", index, "columns"], "two arrays have the same field name"
