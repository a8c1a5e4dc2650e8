"""The `transform` and `shape` blocks of an ingestion contract."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from sqlglot import exp

from contractforge.contracts.fields import (
    ByColumn,
    Expression,
    Listed,
    Model,
    Name,
    Names,
    Positive,
    Text,
    TypeName,
    Word,
    refused,
)
from contractforge.errors import SqlError
from contractforge.sql import build
from contractforge.sql.dialect import parse_query, spark_sql


def _flags_as_block(value: Any) -> Any:
    flags = [value] if isinstance(value, str) else value
    return dict.fromkeys(map(str, flags), True) if isinstance(flags, list | tuple) else value


class Standardize(Model):
    normalize_whitespace: bool = False
    trim: bool = False
    lower: bool = False
    upper: bool = False
    empty_as_null: bool = False

    @model_validator(mode="after")
    def _one_case(self) -> Self:
        if self.lower and self.upper:
            raise ValueError("choose lower or upper, not both")
        return self


class Ordering(Model):
    column: Name | None = None
    expression: Expression | None = None
    direction: Word[Literal["asc", "desc"]] = "desc"
    nulls: Word[Literal["first", "last"]] | None = None

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if (self.column is None) == (self.expression is None):
            raise ValueError("give the column to sort by")
        return self

    def term(self) -> exp.Ordered:
        descending = self.direction == "desc"
        subject = build.column(self.column) if self.column else parse_query(f"SELECT {self.expression}").selects[0]
        nulls_first = self.nulls == "first" if self.nulls else not descending
        return build.ordered(subject, descending=descending, nulls_first=nulls_first)


def _orderings_in(text: str) -> list[dict[str, str]]:
    try:
        query = parse_query(f"SELECT 1 ORDER BY {text}")
    except SqlError as error:
        raise ValueError(str(error)) from None
    if query.args.get("limit") or query.args.get("offset") or not isinstance(query, exp.Select):
        raise ValueError("expected columns to sort by, such as 'updated_at DESC, id'")
    found = []
    for term in query.args["order"].expressions:
        plain = isinstance(term.this, exp.Column) and not term.this.table
        ordering = {"column": term.this.name} if plain else {"expression": spark_sql(term.this)}
        bare = term.args.get("desc") is None
        ordering["direction"] = "desc" if bare or term.args["desc"] else "asc"
        # The parser fills in Spark's default for an ascending sort, which a bare column here is not.
        if not bare or "nulls" in text.lower():
            written_first = term.args["nulls_first"] and (not bare or "nulls first" in " ".join(text.lower().split()))
            ordering["nulls"] = "first" if written_first else "last"
        found.append(ordering)
    return found


def _as_orderings(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    return [each for item in items for each in (_orderings_in(item) if isinstance(item, str) else [item])]


class Deduplicate(Model):
    keys: Annotated[Names, Field(min_length=1)]
    order_by: Annotated[tuple[Ordering, ...], BeforeValidator(_as_orderings), Field(min_length=1)]


class ParseJson(Model):
    column: Name
    ddl: Name | None = Field(None, alias="schema")
    schema_ref: Name | None = None
    alias: Name | None = None
    drop_source: bool = False
    cast_input: Text | None = None


class ZipArrays(Model):
    alias: Name
    columns: dict[Name, Name]


class ArrayStep(Model):
    path: Name
    mode: Word[Literal["keep", "to_json", "size", "first", "explode", "explode_outer"]] = "keep"
    alias: Name | None = None
    allow_cartesian: bool = False


class ShapedColumn(Model):
    alias: Name | None = None
    cast: TypeName | None = None
    expression: Expression | None = None


class Flatten(Model):
    enabled: bool = True
    separator: Name = "_"
    include: Names = ()
    exclude: Names = ()
    max_depth: Positive = 10


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, Mapping | Model) else {key: value})


class Shape(Model):
    parse_json: Listed[ParseJson] = ()
    zip_arrays: Listed[ZipArrays] = ()
    arrays: Listed[ArrayStep] = ()
    columns: dict[Name, Annotated[ShapedColumn, _short_for("alias")]] = {}
    flatten: Annotated[Flatten, _short_for("enabled")] | None = None
    allow_cardinality_change_on_bronze: bool = False


class Transform(Model):
    shape: Shape | None = None
    cast: ByColumn[TypeName] = {}
    standardize: ByColumn[Annotated[Standardize, BeforeValidator(_flags_as_block)]] = {}
    derive: ByColumn[Expression] = {}
    composite_keys: ByColumn[Annotated[Names, Field(min_length=1)]] = {}
    deduplicate: Deduplicate | None = None
    custom: Annotated[Any, refused("custom transforms are")] = None
