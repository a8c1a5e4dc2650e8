"""The `shape` block, which turns nested records into columns."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from contractforge.contracts.fields import Listed, Model, Name, Positive, RowExpression, Text, TypeName, Word, parsed_by
from contractforge.sql.types import SqlType, parse_schema, parse_type, struct

_STEP = r"`((?:[^`]|``)+)`|([^.`]+)"


def steps_of(path: str) -> list[str]:
    """`a.b` is the field b of a. A name that holds a dot stands in backticks."""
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


def alias_alone(value: Any) -> Any:
    return value if isinstance(value, Mapping | Model) else {"alias": value}


def switch_alone(value: Any) -> Any:
    return value if isinstance(value, Mapping | Model) else {"enabled": value}


class Shape(Model):
    parse_json: Listed[ParseJson] = ()
    zip_arrays: Listed[ZipArrays] = ()
    arrays: Listed[ArrayStep] = ()
    columns: dict[FieldPath, Annotated[ShapedColumn, BeforeValidator(alias_alone)]] = {}
    flatten: Annotated[Flatten, BeforeValidator(switch_alone)] | None = None
    allow_cardinality_change_on_bronze: bool = False

    @property
    def flattens(self) -> bool:
        return self.flatten is not None and self.flatten.enabled

    @property
    def listed(self) -> dict[str, str]:
        """For each path under `columns`, the name that it gets."""
        return {path: column.alias or default_alias(path) for path, column in self.columns.items()}

    @property
    def made(self) -> list[str]:
        """The columns whose values it computes, as far as it names them."""
        names = [step.name for step in self.parse_json] + [step.name for step in self.arrays]
        names += [step.alias for step in self.zip_arrays]
        kept = {path for path, column in self.columns.items() if not (column.cast or column.expression)}
        return names + [name for path, name in self.listed.items() if path not in kept or name.lower() != path.lower()]
