"""Equality and order as Spark has them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from contractforge.errors import SqlError
from contractforge.sql.types import BOOLEAN, Kind, SqlType

from .casts import cast, unified
from .values import Value, each, field_of, listed, unless_null


def require_comparable(sql_type: SqlType, what: str) -> None:
    if sql_type.contains(Kind.MAP):
        raise SqlError(f"{what} can't compare values of type {sql_type}")


def sort_key(value: Value, what: str) -> str:
    """SQL that sorts as the value does in Spark, where a null inside an array or struct comes first."""
    require_comparable(value.type, what)

    def member(item: Value) -> str:
        return f"{item} IS NOT NULL, {sort_key(item, what)}"

    if value.type.kind is Kind.ARRAY:
        return each(value, lambda element: f"row({member(Value(element, value.type.items[0]))})")
    if value.type.kind is Kind.STRUCT:
        return unless_null(lambda x: f"row({listed(member(field_of(x, f)) for f in value.type.fields)})", value)
    return value.sql


def ordering(value: Value, *, descending: bool, nulls_first: bool) -> str:
    return f"{sort_key(value, 'ORDER BY')} {'DESC' if descending else 'ASC'} NULLS {'FIRST' if nulls_first else 'LAST'}"


def _without_field_names(sql_type: SqlType) -> SqlType:
    return replace(sql_type, names=(), items=tuple(map(_without_field_names, sql_type.items)))


def comparable(values: Sequence[Value], what: str) -> list[Value]:
    """The values cast to a common type. Structs that differ only in their field names compare by position."""
    first = values[0].type
    same_shape = all(
        value.type == first or _without_field_names(value.type) == _without_field_names(first) for value in values
    )
    alike = [cast(value, first) for value in values] if same_shape else unified(values, what)
    require_comparable(alike[0].type, what)
    return alike


def compare(operator: str, left: Value, right: Value) -> Value:
    left, right = comparable([left, right], f"'{operator}'")
    if operator in ("=", "<>", "<=>"):
        return Value(f"({left} {'IS NOT DISTINCT FROM' if operator == '<=>' else operator} {right})", BOOLEAN)
    return Value(f"({sort_key(left, operator)} {operator} {sort_key(right, operator)})", BOOLEAN)
