"""Parses JSON text into a typed value, and fails where Spark's `from_json` would silently give null or round."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from contractforge.file_formats.json_files import text_leaves
from contractforge.sources.text_values import has_nanoseconds, would_drop_time, would_round
from contractforge.sql import build
from contractforge.sql.types import STRING, Kind, SqlType, struct


def _is_given(text: exp.Expr) -> exp.Expr:
    """False for blank text and for `null`."""
    return build.negate(build.matches(text, r"\A\s*(null)?\s*\z"))


def from_json(text: exp.Expr, to: SqlType) -> exp.Expr:
    return build.case((_is_given(text), build.call("from_json", text, str(to))))


def with_text_values(text: exp.Expr, to: SqlType) -> exp.Expr:
    """The JSON parsed with every leaf as text. Top-level string fields can't fail, and are skipped to save time."""
    as_text = text_leaves(to, "")
    if to.kind is Kind.STRUCT:
        as_text = struct(each for each, typed in zip(as_text.fields, to.fields, strict=True) if typed.type != STRING)
    return from_json(text, as_text) if as_text.items else build.null(STRING)


def is_faulty(text: exp.Expr, typed: exp.Expr, texts: exp.Expr, to: SqlType) -> exp.Expr:
    """Whether parsing lost a value. `texts` is the same JSON from `with_text_values`."""
    opens = build.matches(text, r"\A\s*[\[{]" if to.kind is Kind.ARRAY else r"\A\s*\{")
    outlines = ["json_object_keys", *["json_array_length"] * (to.kind is Kind.ARRAY)]
    is_json = build.any_of(build.is_not_null(build.call(outline, text)) for outline in outlines)
    if to.fields:  # text that is no object has no keys
        is_json = build.is_true(build.negate(_has_misspelt_key(text, to)))
    is_parsed = build.all_of([opens, is_json, build.is_not_null(typed)])
    is_invalid = build.all_of([_is_given(text), build.negate(is_parsed)])
    faults = [is_invalid, _loses_a_value(typed, texts, to), *_structure_faults(text, typed, to, "$")]
    return build.any_of(faults)


def holds_times(to: SqlType) -> bool:
    return to.contains(Kind.TIMESTAMP) or to.contains(Kind.TIMESTAMP_NTZ)


def loses_digits(texts: exp.Expr, to: SqlType, depth: int = 0) -> exp.Expr:
    """Whether any timestamp in the value has nanoseconds."""
    if not holds_times(to):
        return build.literal(False)
    if to.kind is Kind.STRUCT:
        return build.any_of(loses_digits(build.field(texts, f.name), f.type, depth) for f in to.fields)
    if to.is_nested:
        found = loses_digits(build.column(f"text{depth}"), to.items[-1], depth + 1)
        return build.call("exists", _items(texts, to), build.function_of([f"text{depth}"], found))
    return has_nanoseconds(texts)


def _items(value: exp.Expr, to: SqlType) -> exp.Expr:
    return build.call("map_values", value) if to.kind is Kind.MAP else value


def _loses_a_value(typed: exp.Expr, texts: exp.Expr, to: SqlType, depth: int = 0) -> exp.Expr:
    faults = [build.all_of([build.is_not_null(texts), build.is_null(typed)])]
    if to.kind is Kind.DECIMAL:
        faults.append(would_round(texts, to))
    if to.kind is Kind.DATE:
        faults.append(would_drop_time(texts))
    for field in (each for each in to.fields if each.type != STRING):
        faults.append(_loses_a_value(build.field(typed, field.name), build.field(texts, field.name), field.type, depth))
    if to.kind in (Kind.ARRAY, Kind.MAP):
        names = (f"typed{depth}", f"text{depth}")
        lost = _loses_a_value(build.column(names[0]), build.column(names[1]), to.items[-1], depth + 1)
        each_item = build.call("zip_with", _items(typed, to), _items(texts, to), build.function_of(names, lost))
        faults.append(build.call("array_contains", each_item, True))
    return build.any_of(faults)


def _has_misspelt_key(text: exp.Expr, to: SqlType) -> exp.Expr:
    """Whether a key of the object differs from a field's name only in letter case."""
    key, names = build.column("key"), [field.name for field in to.fields]
    is_field = exp.In(this=build.call("lower", key), expressions=[build.literal(name.lower()) for name in names])
    is_exact = exp.In(this=key.copy(), expressions=[build.literal(name) for name in names])
    is_misspelt = build.function_of(["key"], build.all_of([build.negate(is_exact), is_field]))
    return build.call("exists", build.call("json_object_keys", text), is_misspelt)


def _structure_faults(text: exp.Expr, typed: exp.Expr, to: SqlType, path: str) -> Iterator[exp.Expr]:
    """Faults that `with_text_values` can't show: a scalar in place of an object or array, a key in the wrong case."""
    for field in to.fields:
        if field.type.is_nested and field.name.isidentifier():
            inner, value = f"{path}.{field.name}", build.field(typed, field.name)
            yield build.all_of([build.is_not_null(build.call("get_json_object", text, inner)), build.is_null(value)])
            if field.type.fields:
                yield _has_misspelt_key(build.call("get_json_object", text, inner), field.type)
            yield from _structure_faults(text, value, field.type, inner)
