"""The `transform` block of an ingestion contract."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from sqlglot import exp

from contractforge.contracts.fields import (
    ByColumn,
    Model,
    Name,
    Names,
    RowExpression,
    TypeName,
    Word,
    parse_unbound,
    refused,
)
from contractforge.contracts.shape import Shape
from contractforge.sql import build
from contractforge.sql.dialect import parse_expression, parse_query, spark_sql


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
    expression: RowExpression | None = None
    direction: Word[Literal["asc", "desc"]] = "desc"
    nulls: Word[Literal["first", "last"]] | None = None

    @model_validator(mode="after")
    def _column_or_expression(self) -> Self:
        if (self.column is None) == (self.expression is None):
            raise ValueError("give the column to sort by")
        return self

    def term(self) -> exp.Ordered:
        descending = self.direction == "desc"
        subject = build.column(self.column) if self.column else parse_expression(self.expression or "")
        nulls_first = self.nulls == "first" if self.nulls else not descending
        return build.ordered(subject, descending=descending, nulls_first=nulls_first)


def _orderings_in(text: str) -> list[dict[str, str]]:
    query = parse_unbound(f"SELECT 1 ORDER BY {text}", parse_query)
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


class Transform(Model):
    shape: Shape | None = None
    cast: ByColumn[TypeName] = {}
    exact_cast: bool = False
    """Whether a value that `cast` would round or cut counts as one that doesn't convert."""
    standardize: ByColumn[Annotated[Standardize, BeforeValidator(_flags_as_block)]] = {}
    derive: ByColumn[RowExpression] = {}
    composite_keys: ByColumn[Annotated[Names, Field(min_length=1)]] = {}
    deduplicate: Deduplicate | None = None
    custom: Annotated[Any, refused("custom transforms are")] = None
