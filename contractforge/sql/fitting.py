"""Which types hold each other's values without loss, and converting between them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from contractforge.sql import build, types
from contractforge.sql.types import DATETIME_KINDS, INTEGER_DIGITS, TIMESTAMP_KINDS, Column, Kind, Schema, SqlType

_EXACT_DIGITS = {Kind.FLOAT: 6, Kind.DOUBLE: 15}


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
    if target.kind in TIMESTAMP_KINDS:
        return source.kind in DATETIME_KINDS  # every session runs in UTC
    return (source.kind, target.kind) == (Kind.FLOAT, Kind.DOUBLE)


def new_fields(
    given: SqlType, known: SqlType, path: tuple[str, ...] = (), into_arrays: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], SqlType]]:
    """The path and type of each struct field that only `given` has. `into_arrays` is the step to an array's element."""
    if given.kind is known.kind is Kind.STRUCT:
        fields = Schema(known.fields)
        for field in given.fields:
            if found := fields.find(field.name):
                yield from new_fields(field.type, found.type, (*path, found.name), into_arrays)
            else:
                yield (*path, field.name), field.type
    elif given.kind is known.kind is Kind.ARRAY:
        yield from new_fields(given.items[0], known.items[0], (*path, *into_arrays), into_arrays)


def with_new_fields(known: SqlType, given: SqlType) -> SqlType:
    """`known`, with `given`'s new struct fields appended. Not inside a map: delta-rs couldn't read older files."""
    if given.kind is known.kind is Kind.STRUCT:
        old, new = Schema(known.fields), Schema(given.fields)
        kept = (Column(f.name, with_new_fields(f.type, (new.find(f.name) or f).type)) for f in old)
        return types.struct([*kept, *(field for field in new if field.name not in old)])
    if given.kind is known.kind is Kind.ARRAY:
        return replace(known, items=(with_new_fields(known.items[0], given.items[0]),))
    return known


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
    if source.kind is target.kind is Kind.MAP and target.items[1].contains(Kind.STRUCT):
        names = [f"key{depth}", f"item{depth}"]
        body = conformed(build.column(names[1]), source.items[1], target.items[1], depth + 1)
        value = build.call("transform_values", value, build.function_of(names, body))
    return build.cast(value, target)
