"""Builders for expression trees. Names and values enter SQL only through these, so they are never parsed as SQL."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cache

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.dialect import VerbatimSpark
from contractforge.sql.types import (
    BIGINT,
    DATE,
    DOUBLE,
    FLOAT_KINDS,
    STRING,
    TIMESTAMP,
    TIMESTAMP_KINDS,
    Column,
    Kind,
    SqlType,
)

Scalar = str | int | float | bool | date | datetime | None


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def column(name: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=identifier(name), table=identifier(table) if table else None)


def table(name: str, alias: str | None = None) -> exp.Table:
    return exp.Table(this=identifier(name), alias=exp.TableAlias(this=identifier(alias)) if alias else None)


def literal(value: Scalar) -> exp.Expr:
    if value is None:
        return exp.Null()
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    if isinstance(value, int):
        return exp.Literal.number(value) if value >= 0 else cast(literal(str(value)), BIGINT)
    if isinstance(value, float):
        return cast(literal(repr(value)), DOUBLE)
    if isinstance(value, datetime):  # with its zone, since a SQL warehouse's own need not be UTC
        return cast(literal(value.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%fZ")), TIMESTAMP)
    if isinstance(value, date):
        return cast(literal(value.isoformat()), DATE)
    return exp.Literal.string(value)


def type_node(sql_type: SqlType) -> exp.DataType:
    if sql_type.kind is Kind.STRUCT:
        fields = [exp.ColumnDef(this=identifier(f.name), kind=type_node(f.type)) for f in sql_type.fields]
        return exp.DataType(this=exp.DType.STRUCT, expressions=fields, nested=True)
    if sql_type.is_nested:
        items = [type_node(item) for item in sql_type.items]
        return exp.DataType(this=exp.DType[sql_type.kind.name], expressions=items, nested=True)
    if sql_type.kind is Kind.UNSUPPORTED:
        raise SqlError(f"'{sql_type}' is not a supported type")
    return _parsed_type(str(sql_type)).copy()


@cache
def _parsed_type(name: str) -> exp.DataType:
    return exp.DataType.build(name, dialect=VerbatimSpark)


def cast(value: exp.Expr, to: SqlType) -> exp.Expr:
    return exp.Cast(this=value.copy(), to=type_node(to))


def null(sql_type: SqlType) -> exp.Expr:
    return cast(exp.Null(), sql_type)


def nulls(of: Iterable[Column]) -> dict[str, exp.Expr]:
    return {each.name: null(each.type) for each in of}


def plain_cast(text: exp.Expr, to: SqlType) -> exp.Expr:
    """A cast of text that is known to be valid and spelled in the standard way, which an engine needn't check."""
    return exp.Cast(this=text.copy(), to=type_node(to), plain=True)


def try_cast(value: exp.Expr, to: SqlType) -> exp.Expr:
    return exp.TryCast(this=value.copy(), to=type_node(to), safe=True)


def node(value: exp.Expr | Scalar) -> exp.Expr:
    return value.copy() if isinstance(value, exp.Expr) else literal(value)


def call(function: str, *arguments: exp.Expr | Scalar) -> exp.Expr:
    return exp.Anonymous(this=function, expressions=[node(argument) for argument in arguments])


def field(value: exp.Expr, name: str) -> exp.Expr:
    return exp.Dot(this=value.copy(), expression=identifier(name))


def function_of(parameters: Sequence[str], body: exp.Expr) -> exp.Expr:
    return exp.Lambda(this=body.copy(), expressions=[identifier(name) for name in parameters])


def operator(kind: type[exp.Binary], left: exp.Expr | Scalar, right: exp.Expr | Scalar) -> exp.Expr:
    return exp.Paren(this=kind(this=node(left), expression=node(right)))


def equals(left: exp.Expr, right: exp.Expr | Scalar) -> exp.Expr:
    return operator(exp.EQ, left, right)


def is_null(value: exp.Expr) -> exp.Expr:
    return operator(exp.Is, value, None)


def is_not_null(value: exp.Expr) -> exp.Expr:
    return negate(is_null(value))


def matches(text: exp.Expr, pattern: str) -> exp.Expr:
    return operator(exp.RegexpLike, text, pattern)


def negate(condition: exp.Expr) -> exp.Expr:
    return exp.Paren(this=exp.Not(this=exp.Paren(this=condition.copy())))


def is_true(condition: exp.Expr) -> exp.Expr:
    """The condition with null counted as false."""
    return call("coalesce", condition, False)


def _balanced(kind: type[exp.Binary], terms: Sequence[exp.Expr]) -> exp.Expr:
    # A table may have a thousand columns, and a chain that long overflows recursive parsers.
    if len(terms) == 1:
        return terms[0].copy()
    half = len(terms) // 2
    return exp.Paren(this=kind(this=_balanced(kind, terms[:half]), expression=_balanced(kind, terms[half:])))


def all_of(conditions: Iterable[exp.Expr]) -> exp.Expr:
    return _balanced(exp.And, list(conditions) or [literal(True)])


def any_of(conditions: Iterable[exp.Expr]) -> exp.Expr:
    return _balanced(exp.Or, list(conditions) or [literal(False)])


def lexicographic(kind: type[exp.Binary], pairs: Iterable[tuple[exp.Expr, exp.Expr]]) -> exp.Expr:
    """`<` or `>` over several columns: the first pair that is not equal decides."""
    listed = list(pairs)
    equal = [equals(*pair) for pair in listed]
    return any_of(all_of([*equal[:at], operator(kind, *pair)]) for at, pair in enumerate(listed))


def case(*branches: tuple[exp.Expr, exp.Expr | Scalar], otherwise: exp.Expr | Scalar = None) -> exp.Expr:
    ifs = [exp.If(this=condition.copy(), true=node(value)) for condition, value in branches]
    return exp.Case(ifs=ifs, default=node(otherwise)) if ifs else node(otherwise)


def count_rows() -> exp.Expr:
    return call("count", 1)


def count_where(condition: exp.Expr) -> exp.Expr:
    return call("count", case((condition, 1)))


def ordered(value: exp.Expr, *, descending: bool = False, nulls_first: bool = False) -> exp.Ordered:
    return exp.Ordered(this=value.copy(), desc=descending, nulls_first=nulls_first)


def over(function: exp.Expr, partition: Iterable[exp.Expr], order: Iterable[exp.Ordered] = ()) -> exp.Expr:
    terms = [term.copy() for term in order]
    return exp.Window(
        this=function,
        partition_by=[term.copy() for term in partition],
        order=exp.Order(expressions=terms) if terms else None,
        over="OVER",
    )


def columns(names: Iterable[str], table: str | None = None) -> dict[str, exp.Expr]:
    return {name: column(name, table) for name in names}


def source(origin: str | exp.Query, alias: str | None = None) -> exp.Expr:
    """A relation's name, or a query, for use after FROM or JOIN."""
    if isinstance(origin, str):
        return table(origin, alias)
    return exp.Subquery(this=origin.copy(), alias=exp.TableAlias(this=identifier(alias or "q")))


def select(
    outputs: Mapping[str, exp.Expr],
    origin: str | exp.Query,
    *,
    alias: str | None = None,
    where: exp.Expr | None = None,
    group_by: Iterable[exp.Expr] = (),
) -> exp.Select:
    groups = [term.copy() for term in group_by]
    return exp.Select(
        expressions=[exp.Alias(this=value.copy(), alias=identifier(name)) for name, value in outputs.items()],
        from_=exp.From(this=source(origin, alias)),
        where=exp.Where(this=where.copy()) if where else None,
        group=exp.Group(expressions=groups) if groups else None,
    )


def distinct(values: Mapping[str, exp.Expr], origin: str | exp.Query, *, where: exp.Expr | None = None) -> exp.Select:
    return select(values, origin, where=where, group_by=values.values())


def no_rows(outputs: Mapping[str, exp.Expr]) -> exp.Select:
    return select(
        outputs, exp.Select(expressions=[exp.Alias(this=literal(1), alias=identifier("one"))]), where=literal(False)
    )


def join(query: exp.Select, other: str | exp.Query, alias: str, on: exp.Expr, *, side: str = "") -> exp.Select:
    joined = query.copy()
    joined.append("joins", exp.Join(this=source(other, alias), on=on.copy(), side=side or None))
    return joined


def union_all(first: exp.Query, *others: exp.Query) -> exp.Query:
    for other in others:
        first = exp.Union(this=first.copy(), expression=other.copy(), distinct=False)
    return first


def as_json(value: exp.Expr) -> exp.Expr:
    """JSON text that keeps nulls and microseconds, which Spark's defaults drop."""
    moment = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
    options = ("ignoreNullFields", "false", "timestampFormat", f"{moment}XXX", "timestampNTZFormat", moment)
    return call("to_json", value, call("map", *options))


def as_text(value: exp.Expr, sql_type: SqlType) -> exp.Expr:
    if sql_type.is_nested:
        return as_json(value)
    return call("hex", value) if sql_type.kind is Kind.BINARY else cast(value, STRING)


def shortest_text(value: exp.Expr, sql_type: SqlType) -> exp.Expr:
    """The value as text, without the zeros that a wider type adds: 7 for 7.00, and a date for its midnight."""
    text = as_text(value, sql_type)
    if sql_type.kind in TIMESTAMP_KINDS:
        return call("replace", text, " 00:00:00", "")
    if sql_type.kind in FLOAT_KINDS:
        whole = try_cast(value, BIGINT)
        return case((equals(whole, value), cast(whole, STRING)), otherwise=text)
    if sql_type.kind is Kind.DECIMAL and sql_type.scale:
        return call("regexp_replace", text, "[.]?0+$", "")
    return text


def comparable(value: exp.Expr, sql_type: SqlType) -> exp.Expr:
    """The value in a form that Spark can compare and sort, which a map is not."""
    if not sql_type.contains(Kind.MAP):
        return value.copy()
    if sql_type.kind is Kind.MAP and not sql_type.items[1].contains(Kind.MAP):
        return call("sort_array", call("map_entries", value))
    return as_json(value)


def differs(left: exp.Expr, right: exp.Expr, sql_type: SqlType) -> exp.Expr:
    return negate(operator(exp.NullSafeEQ, comparable(left, sql_type), comparable(right, sql_type)))
