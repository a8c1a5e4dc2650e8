"""Which types hold each other's values without loss, and converting between them."""

from __future__ import annotations

from sqlglot import exp

from contractforge.sql import build, types
from contractforge.sql.types import INTEGER_DIGITS, Kind, Schema, SqlType

_EXACT_DIGITS = {Kind.FLOAT: 6, Kind.DOUBLE: 15}
_TIMES = (Kind.TIMESTAMP, Kind.TIMESTAMP_NTZ)


def fits(source: SqlType, target: SqlType) -> bool:
    """Whether every value of one type can be held by the other, unchanged."""
    if source == target or source.kind is Kind.VOID:
        return True
    if source.kind is target.kind is Kind.STRUCT:
        wanted = Schema(target.fields)
        return all(field.name in wanted and fits(field.type, wanted[field.name].type) for field in source.fields)
    if source.is_nested or target.is_nested:
        return source.kind is target.kind and all(map(fits, source.items, target.items))
    if source.kind in INTEGER_DIGITS or source.kind is Kind.DECIMAL:
        digits = INTEGER_DIGITS.get(source.kind, source.precision - source.scale)
        if target.kind is Kind.DECIMAL:
            return digits <= target.precision - target.scale and source.scale <= target.scale
        if target.kind in INTEGER_DIGITS:
            return source.scale == 0 and digits < INTEGER_DIGITS[target.kind]
        return source.kind is not Kind.DECIMAL and digits <= _EXACT_DIGITS.get(target.kind, 0)
    if target.kind in _TIMES:
        return source.kind in (Kind.DATE, *_TIMES)  # every session runs in UTC
    return (source.kind, target.kind) == (Kind.FLOAT, Kind.DOUBLE)


def conformed(value: exp.Expr, source: SqlType, target: SqlType, depth: int = 0) -> exp.Expr:
    """The value as the target's type. A cast would match a struct's fields by position, so they go by name here."""
    if source == target:
        return value
    if source.kind is target.kind is Kind.STRUCT:
        given, fields = Schema(source.fields), []
        for field in target.fields:
            found = given.find(field.name)
            inner = build.field(value, found.name) if found else exp.Null()
            fields += [
                build.literal(field.name),
                conformed(inner, found.type if found else types.VOID, field.type, depth),
            ]
        return build.cast(
            build.case((build.is_null(value), None), otherwise=build.call("named_struct", *fields)), target
        )
    if source.kind is target.kind is Kind.ARRAY and target.contains(Kind.STRUCT):
        item = f"item{depth}"
        body = conformed(build.column(item), source.items[0], target.items[0], depth + 1)
        return build.call("transform", value, build.function_of([item], body))
    return build.cast(value, target)
