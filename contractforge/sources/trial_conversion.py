"""Conversions that give null for a bad value and keep its text, so that its row can be quarantined."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.file_options import FileOptions
from contractforge.engines.base import Planner, Relation
from contractforge.sources.as_read import text_of
from contractforge.sources.text_formats import Format
from contractforge.sources.text_inference import format_of
from contractforge.sources.text_values import converted, ungrouped
from contractforge.sql import build
from contractforge.sql.fitting import fits
from contractforge.sql.types import INTEGER_DIGITS, STRING, TIMESTAMP_KINDS, Column, Kind, Schema, SqlType

_WHOLE = Format.INT | Format.EXACT_AS_DOUBLE | Format.BIGINT | Format.LONG_INTEGER
_FORMATS = {
    **dict.fromkeys(INTEGER_DIGITS, _WHOLE),
    **dict.fromkeys(TIMESTAMP_KINDS, Format.DATE | Format.TIMESTAMP | Format.NANOSECONDS),
    Kind.DOUBLE: Format.INT | Format.EXACT_AS_DOUBLE | Format.FRACTION,
    Kind.BOOLEAN: Format.BOOLEAN,
    Kind.DATE: Format.DATE,
}


def is_settable(to: SqlType) -> bool:
    """Whether text can be converted to this type without altering a value, when only the table declares the type."""
    return to.kind in _FORMATS or to.kind is Kind.DECIMAL


def expected_types(stored: Schema | None, published: Schema | None) -> Schema:
    """The types that inferred columns will have to fit."""
    listed = published or Schema(())
    return Schema.of([*listed, *(column for column in stored or () if column.name not in listed)])


def misfits(inferred: Schema, expected: Schema, *, may_widen: bool) -> Schema:
    """The columns whose inferred type doesn't fit the expected type, each with the expected type."""
    pairs = ((c, expected[c.name].type) for c in inferred if c.name in expected and not c.type.is_nested)
    return Schema.of(
        Column(column.name, to)
        for column, to in pairs
        if is_settable(to) and not fits(column.type, to) and not (may_widen and fits(to, column.type))
    )


def _as_inference_reads(text: exp.Expr, to: SqlType, options: FileOptions) -> exp.Expr:
    """Null for text that a cast accepts and inference doesn't, such as `007` for a number or `y` for a boolean."""
    if to.kind is Kind.DECIMAL:
        return build.case((build.negate(build.matches(text, r"^ *([+]|-?0[0-9])")), text))
    formats = [build.literal(each.value) for each in Format if each in _FORMATS[to.kind]]
    return build.case(
        (exp.In(this=format_of(build.call("trim", ungrouped(text, options)), options), expressions=formats), text)
    )


def tried(
    planner: Planner,
    text: Relation,
    schema: Schema,
    options: FileOptions,
    plain: Collection[str] = (),
    undeclared: Collection[str] = (),
) -> Relation:
    """The rows in the schema's types, plus their raw text. `undeclared` columns convert only as inference would."""
    outputs, texts = {}, {}
    for column in schema:
        value: exp.Expr = build.column(column.name)
        if (given := text.schema.find(column.name)) is None:
            value = build.cast(exp.Null(), column.type)
        elif given.type != column.type:
            texts[text_of(column.name)] = value
            is_guess = column.name in undeclared and given.type == STRING and is_settable(column.type)
            value = _as_inference_reads(value, column.type, options) if is_guess else value
            if column.name in plain and not is_guess:
                value = converted(value, column.type, options, is_plain=True)
            else:
                value = converted(value, column.type, options, or_null=True)
        outputs[column.name] = value
    return planner.define(build.select(outputs | texts, text.name))


def _with_text_leaves(of: SqlType) -> SqlType:
    return replace(of, items=tuple(map(_with_text_leaves, of.items))) if of.is_nested else STRING


def loses_a_value(given: exp.Expr, result: exp.Expr, to: SqlType) -> exp.Expr:
    """Whether `result`, of type `to`, has a null at any depth where `given` has a value."""
    return _loses(build.cast(given, _with_text_leaves(to)) if to.is_nested else given, result, to, 0)


def _loses(given: exp.Expr, result: exp.Expr, to: SqlType, depth: int) -> exp.Expr:
    faults = [build.all_of([build.is_not_null(given), build.is_null(result)])]
    faults += [_loses(build.field(given, f.name), build.field(result, f.name), f.type, depth) for f in to.fields]
    if to.kind in (Kind.ARRAY, Kind.MAP):
        names = (f"given{depth}", f"result{depth}")
        lost = _loses(build.column(names[0]), build.column(names[1]), to.items[-1], depth + 1)
        items = (build.call("map_values", each) if to.kind is Kind.MAP else each for each in (given, result))
        faults.append(
            build.call("array_contains", build.call("zip_with", *items, build.function_of(names, lost)), True)
        )
    return build.is_true(build.any_of(faults))
