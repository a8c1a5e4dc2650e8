"""JSON text as a typed value, failing where Spark's `from_json` would give null or round in silence."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from contractforge.sources.json_files import text_leaves
from contractforge.sources.text_values import would_round
from contractforge.sql import build
from contractforge.sql.types import INT, Kind, SqlType


def from_json(text: exp.Expr, to: SqlType) -> exp.Expr:
    """Blank text and `null` are null."""
    is_given = build.negate(build.operator(exp.RegexpLike, text, r"\A\s*(null)?\s*\z"))
    return build.case((is_given, build.call("from_json", text, str(to))))


def with_text_values(text: exp.Expr, to: SqlType) -> exp.Expr:
    return from_json(text, text_leaves(to, ""))


def checked(text: exp.Expr, typed: exp.Expr, texts: exp.Expr, to: SqlType) -> exp.Expr:
    """`typed`, or an error if it lacks anything that the text gives for its fields. `texts` is `with_text_values`."""
    opens = build.operator(exp.RegexpLike, text, r"\A\s*[\[{]" if to.kind is Kind.ARRAY else r"\A\s*\{")
    is_parsed = build.all_of([opens, _is_set(build.call("get_json_object", text, "$")), _is_set(typed)])
    is_given = build.negate(build.operator(exp.RegexpLike, text, r"\A\s*(null)?\s*\z"))
    faults = [
        build.all_of([is_given, build.negate(is_parsed)]),
        _loses(typed, texts, to),
        *_misfits(text, typed, to, "$"),
    ]
    # Text that no cast takes is the one way to raise an error that both engines share.
    trap = build.cast(build.case((build.any_of(faults), "?"), otherwise="0"), INT)
    return build.case((build.equals(trap, 0), typed))


def _is_set(value: exp.Expr) -> exp.Expr:
    return build.negate(build.is_null(value))


def _loses(typed: exp.Expr, texts: exp.Expr, to: SqlType, depth: int = 0) -> exp.Expr:
    faults = [build.all_of([_is_set(texts), build.is_null(typed)])]
    if to.kind is Kind.DECIMAL:
        faults.append(would_round(texts, to))
    for field in to.fields:
        faults.append(_loses(build.field(typed, field.name), build.field(texts, field.name), field.type, depth))
    if to.kind is Kind.ARRAY:
        names = (f"typed{depth}", f"text{depth}")
        lost = build.function_of(names, _loses(build.column(names[0]), build.column(names[1]), to.items[0], depth + 1))
        faults.append(build.call("array_contains", build.call("zip_with", typed, texts, lost), True))
    return build.any_of(faults)


def _misfits(text: exp.Expr, typed: exp.Expr, to: SqlType, path: str) -> Iterator[exp.Expr]:
    """A plain value where an object or an array is declared, which is null with text values too.

    So is a key in another letter case than its field's.
    """
    if to.fields:
        key, names = build.column("key"), [field.name for field in to.fields]
        is_field = exp.In(this=build.call("lower", key), expressions=[build.literal(name.lower()) for name in names])
        is_exact = exp.In(this=key.copy(), expressions=[build.literal(name) for name in names])
        keys = build.call("json_object_keys", build.call("get_json_object", text, path))
        yield build.call("exists", keys, build.function_of(["key"], build.all_of([is_field, build.negate(is_exact)])))
    for field in to.fields:
        if field.type.is_nested and field.name.isidentifier():
            inner, value = f"{path}.{field.name}", build.field(typed, field.name)
            yield build.all_of([_is_set(build.call("get_json_object", text, inner)), build.is_null(value)])
            yield from _misfits(text, value, field.type, inner)
