"""From the text in a file to typed values. A value that the type would alter fails the conversion."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import reduce

from sqlglot import exp

from contractforge.contracts.file_options import FileOptions
from contractforge.sources.text_formats import is_spelled, spelling_of_type
from contractforge.sql import build, types
from contractforge.sql.types import DATETIME_KINDS, FLOAT_KINDS, NUMBER_KINDS, TIMESTAMP_KINDS, Kind, SqlType

_FRACTIONS = (Kind.DECIMAL, Kind.DOUBLE, Kind.FLOAT)
ISO_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_SHEET_TIME = ISO_DAY + r"( [0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?)?"


def matches_whole(text: exp.Expr, pattern: str) -> exp.Expr:
    return build.operator(exp.RegexpLike, text, f"^({pattern})$")


def without_null_words(text: exp.Expr, words: Sequence[str]) -> exp.Expr:
    if len(words) == 1:
        return build.call("nullif", text, words[0])
    return build.case((build.negate(exp.In(this=text.copy(), expressions=[*map(build.literal, words)])), text))


def ungrouped(text: exp.Expr, options: FileOptions) -> exp.Expr:
    """A number without its thousands separators. A wrongly grouped number keeps them, and so fails to convert."""
    if not options.thousandsSeparator:
        return text
    sign, point = f"[{options.grouping_signs}]", re.escape(options.decimalSeparator)
    is_grouped = is_spelled(text, f" *[-+]?[1-9][0-9]{{0,2}}(?:{sign}[0-9]{{3}})+(?:{point}[0-9]+)? *")
    bare = reduce(lambda value, each: build.call("replace", value, each, ""), options.grouping_signs, text)
    return build.case((is_grouped, bare), otherwise=text)


def is_sheet_time(text: exp.Expr) -> exp.Expr:
    """Whether the text has the spelling that a workbook's date cells are converted to."""
    return is_spelled(text, _SHEET_TIME)


def would_round(text: exp.Expr, to: SqlType) -> exp.Expr:
    has_exponent = build.operator(exp.RegexpLike, text, "[1-9][0-9.]*[eE]")
    is_too_long = matches_whole(text, rf"[^.]*\.[0-9]{{{to.scale}}}0*[1-9][^eE]*")
    return build.case((has_exponent, build.operator(exp.GT, _places_needed(text), to.scale)), otherwise=is_too_long)


def _places_needed(text: exp.Expr) -> exp.Expr:
    """The decimal places of a number with an exponent: 6 for `1.20E-05`."""
    written = build.call("length", build.call("regexp_extract", text, r"\.([0-9]*)[eE]", 1))
    zeros = build.call("length", build.call("regexp_extract", build.call("replace", text, ".", ""), "(0*)[eE]", 1))
    exponent = build.try_cast(build.call("regexp_extract", text, "[eE]([-+]?[0-9]{1,15})", 1), types.BIGINT)
    return build.operator(exp.Sub, build.operator(exp.Sub, written, zeros), exponent)


def would_drop_time(text: exp.Expr) -> exp.Expr:
    """Whether a cast of the text to a date would lose a time of day."""
    return build.negate(matches_whole(text, r" *[-0-9]+([T ]00:00(:00(\.0*)?)?Z?)? *"))


def would_misread(text: exp.Expr, to: SqlType) -> exp.Expr | None:
    """A cast takes a spreadsheet's day number, such as 45321, for a year, and too large a number for infinity."""
    if to.kind in DATETIME_KINDS:
        return matches_whole(text, " *[0-9]{5,} *")
    if to.kind in FLOAT_KINDS:
        has_digits = build.operator(exp.RegexpLike, text, "[0-9]")
        return build.all_of([has_digits, is_infinite(build.try_cast(text, to))])
    return None


def is_infinite(number: exp.Expr) -> exp.Expr:
    return build.equals(build.call("abs", number), build.cast(build.literal("Infinity"), types.DOUBLE))


def has_nanoseconds(text: exp.Expr, time_format: str | None = None) -> exp.Expr:
    if time_format and "S" * 7 not in time_format:
        return build.literal(False)
    start = "(:[0-9]{2}[.,:]|[0-9]{6}[.,])" if time_format else r":[0-9]{1,2}\."
    return build.operator(exp.RegexpLike, text, start + "[0-9]{6}0*[1-9]")


def _failing_if_lossy(text: exp.Expr, to: SqlType, options: FileOptions, depth: int = 0) -> exp.Expr:
    """Replace a value that the cast would round or truncate with `?`, so that the cast fails."""
    if not any(map(to.contains, (Kind.DECIMAL, Kind.DATE, *(() if options.truncateNanoseconds else TIMESTAMP_KINDS)))):
        return text
    if to.kind is Kind.STRUCT:
        fields = ((f.name, _failing_if_lossy(build.field(text, f.name), f.type, options, depth)) for f in to.fields)
        whole = build.call("named_struct", *(part for field in fields for part in field))
        return build.case((build.negate(build.is_null(text)), whole))
    if to.is_nested:
        item = f"item{depth}"
        body = _failing_if_lossy(build.column(item), to.items[-1], options, depth + 1)
        if to.kind is Kind.ARRAY:
            return build.call("transform", text, build.function_of([item], body))
        values = build.call("transform", build.call("map_values", text), build.function_of([item], body))
        return build.call("map_from_arrays", build.call("map_keys", text), values)
    if to.kind is Kind.DECIMAL:
        return build.case((would_round(text, to), "?"), otherwise=text)
    return build.case((would_drop_time(text) if to.kind is Kind.DATE else has_nanoseconds(text), "?"), otherwise=text)


def converted(
    text: exp.Expr, to: SqlType, options: FileOptions, *, is_plain: bool = False, or_null: bool = False
) -> exp.Expr:
    """`is_plain` says that every value is known to have a plain spelling that the type holds.

    With `or_null`, a value that doesn't convert gives null and no error.
    """
    if to == types.STRING:
        return text
    text = ungrouped(text, options) if to.kind in NUMBER_KINDS else text
    if _time_format(to, options) or not (spelling := spelling_of_type(to, options.decimalSeparator)):
        return converted_by_general_rules(text, to, options, or_null=or_null)
    has_comma = to.kind in _FRACTIONS and options.decimalSeparator != "."
    plain = build.plain_cast(build.call("replace", text, options.decimalSeparator, ".") if has_comma else text, to)
    if is_plain:
        return plain
    return build.case(
        (is_spelled(text, spelling), plain), otherwise=converted_by_general_rules(text, to, options, or_null=or_null)
    )


def _time_format(to: SqlType, options: FileOptions) -> str | None:
    if to.kind is Kind.DATE:
        return options.dateFormat
    return options.timestampFormat if to.kind in TIMESTAMP_KINDS else None


def converted_by_general_rules(text: exp.Expr, to: SqlType, options: FileOptions, *, or_null: bool = False) -> exp.Expr:
    """The formats apply to a column's own values, and not to those inside a struct or an array."""
    if time_format := _time_format(to, options):
        given = text
        if not options.truncateNanoseconds:
            text = build.case((has_nanoseconds(text, time_format), "?"), otherwise=text)
        parse = "try_to_timestamp" if or_null else "to_timestamp"
        parsed = build.cast(build.call(parse, build.call("trim", text), time_format), to)
        if not options.has_iso_times:
            return parsed
        iso = options.model_copy(update={"dateFormat": None, "timestampFormat": None})
        as_iso = converted_by_general_rules(given, to, iso, or_null=or_null)
        return build.case((is_sheet_time(given), as_iso), otherwise=parsed)
    if to.kind in _FRACTIONS and options.decimalSeparator != ".":
        # The two signs swap, so that a point, which here can only group thousands, fails the cast.
        text = build.call("translate", text, f"{options.decimalSeparator}.", f".{options.decimalSeparator}")
    checked = _failing_if_lossy(text, to, options)
    if (is_misread := would_misread(text, to)) is not None:
        checked = build.case((is_misread, "?"), otherwise=checked)
    return (build.try_cast if or_null else build.cast)(checked, to)
