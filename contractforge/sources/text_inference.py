"""The types of text columns. A sample only chooses the cheapest check for a column: every row counts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from sqlglot import exp

from contractforge.contracts.file_options import FileOptions
from contractforge.engines.base import Engine, Relation
from contractforge.sources.text_formats import (
    MAX_FRACTION_DIGITS,
    NO_FORMAT,
    Format,
    compatible,
    implied,
    is_spelled,
    narrowest,
    plain_spellings,
    spelling_of_any,
)
from contractforge.sources.text_values import ISO_DAY, has_nanoseconds, matches_whole, ungrouped
from contractforge.sql import build, types
from contractforge.sql.types import TIMESTAMP_KINDS, Column, Kind, Schema, SqlType

SAMPLE_ROWS = 1024
_LONGEST_PLAIN = 64
"""Longer than any plain number or time, so that a value truncated to this length can only be classed as text."""
_COLUMNS_IN_A_PATTERN = 8
_IN_PLACE_OF_NULL = ("0", "true", "2000-01-01")
_NOT_PLAIN = 2 * max(Format).value
"""An extra bit beside the formats', for a value that matches no plain spelling."""
_TIME = r"[T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?(Z|[-+][0-9]{2}(:?[0-9]{2})?)?"

_Branch = tuple[exp.Expr, exp.Expr | int]


@dataclass(frozen=True)
class Inferred:
    schema: Schema
    plain: frozenset[str] = frozenset()
    """Columns in which every value has a plain spelling, so that the conversion needn't check it again."""


def infer_schema(engine: Engine, text: Relation, options: FileOptions, stored: Schema | None = None) -> Inferred:
    """The narrowest type that holds every value of each column."""

    def settled(name: str, found: Format) -> Format:
        """Times with nanoseconds stay text, to keep every digit, unless the options or the table make them times."""
        is_stored_time = stored is not None and name in stored and stored[name].type.kind in TIMESTAMP_KINDS
        if Format.NANOSECONDS in found and (options.truncateNanoseconds or options.timestampFormat or is_stored_time):
            return found ^ Format.NANOSECONDS | Format.TIMESTAMP
        return found

    def add(found: Mapping[str, Format]) -> None:
        seen.update({name: settled(name, seen[name] | formats) for name, formats in found.items()})

    if options.thousandsSeparator:
        bare = {name: ungrouped(build.column(name), options) for name in text.schema.names}
        text = engine.define(build.select(bare, text.name))
    seen, plain = dict.fromkeys(text.schema.names, NO_FORMAT), frozenset[str]()
    sampled, count = _sample(engine, text, options)
    add(sampled)
    if count == SAMPLE_ROWS:
        checked, not_plain = _check_plain(engine, text, {n: f for n, f in seen.items() if compatible(f)}, options)
        add(checked)
        if rest := {name: _if_unusual(name, seen[name], options) for name in not_plain if compatible(seen[name])}:
            add(_classify(engine, rest, text.name, options))
        formatted = _custom_formats(options)
        plain = frozenset(name for name in checked if name not in not_plain and not seen[name] & formatted)
    return Inferred(Schema.of(Column(name, narrowest(found)) for name, found in seen.items()), plain)


def _sample(engine: Engine, text: Relation, options: FileOptions) -> tuple[dict[str, Format], int]:
    """The formats in the first rows, and the row count. The general rules run only if a value needs them."""
    cells = build.columns(text.schema.names)
    starts = {name: build.call("substring", cell, 1, _LONGEST_PLAIN) for name, cell in cells.items()}
    rows = engine.fetch(build.select(starts, text.name).limit(SAMPLE_ROWS))
    spellings = (
        {} if _custom_formats(options) else {each: re.compile(found) for each, found in _spellings(options).items()}
    )
    found, undecided = dict.fromkeys(cells, NO_FORMAT), set()
    for name in cells:
        for value in {row[name] for row in rows} - {None}:
            plain = next((each for each, spelling in spellings.items() if spelling.fullmatch(value)), NO_FORMAT)
            found[name] |= plain
            undecided |= set() if plain else {name}
    if rest := {name: cell for name, cell in cells.items() if name in undecided and compatible(found[name])}:
        found |= _classify(engine, rest, build.select(rest, text.name).limit(SAMPLE_ROWS), options)
    return found, len(rows)


def _classify(
    engine: Engine, cells: Mapping[str, exp.Expr], origin: str | exp.Query, options: FileOptions
) -> dict[str, Format]:
    """Each column's formats by the general rules.

    The columns are stacked into one, because the rules take far longer to plan than a sample takes to read.
    """
    pairs = (build.call("named_struct", "at", at, "text", cell) for at, cell in enumerate(cells.values()))
    stacked = build.select({"cell": build.call("explode", build.call("array", *pairs))}, origin)
    at, text = (build.field(build.column("cell"), name) for name in ("at", "text"))
    trimmed = build.select({"at": at, "text": build.call("trim", text)}, stacked)
    formats = build.select({"at": build.column("at"), "format": format_of(build.column("text"), options)}, trimmed)
    groups = build.columns(["at", "format"])
    names, found = list(cells), dict.fromkeys(cells, NO_FORMAT)
    for group in engine.fetch(build.select(groups, formats, group_by=groups.values())):
        found[names[group["at"]]] |= Format(group["format"])
    return found


def _check_plain(
    engine: Engine, text: Relation, sampled: Mapping[str, Format], options: FileOptions
) -> tuple[dict[str, Format], list[str]]:
    """Check all rows. Returns the formats of plain values beyond the sample's, and the columns with other values.

    The rows are counted even if no column needs a check, so that a malformed file fails here.
    """
    checks = {f"c{at}": _plain_format(build.column(n), seen, options) for at, (n, seen) in enumerate(sampled.items())}
    totals = {key: build.call("bit_or", check) for key, check in checks.items()}
    unusual = build.negate(_is_usual_row(sampled, options)) if sampled and not _custom_formats(options) else None
    [row] = engine.fetch(build.select(totals | {"rows": build.count_rows()}, text.name, where=unusual))
    found = {name: int(row[key] or 0) for name, key in zip(sampled, checks, strict=True)}
    not_plain = [name for name, bits in found.items() if bits & _NOT_PLAIN]
    return {name: Format(bits & ~_NOT_PLAIN) for name, bits in found.items()}, not_plain


def _is_usual_row(sampled: Mapping[str, Format], options: FileOptions) -> exp.Expr:
    """Whether each value is null or has a sampled format. Values are joined, since one match is faster than several."""
    usual = {name: spelling_of_any(implied(seen), _spellings(options)) for name, seen in sampled.items()}
    conditions = [build.is_null(build.column(name)) for name, spelling in usual.items() if not spelling]
    spelled = [(name, spelling) for name, spelling in usual.items() if spelling]
    for start in range(0, len(spelled), _COLUMNS_IN_A_PATTERN):
        group = spelled[start : start + _COLUMNS_IN_A_PATTERN]
        values = [
            build.call("coalesce", build.column(name), next(filter(partial(re.fullmatch, spelling), _IN_PLACE_OF_NULL)))
            for name, spelling in group
        ]
        pattern = r"\|".join(f"(?:{spelling})" for _, spelling in group)
        conditions.append(is_spelled(build.call("concat_ws", "|", *values), pattern))
    return build.all_of(conditions)


def _custom_formats(options: FileOptions) -> Format:
    """The formats for which the options give a pattern, in place of the ISO spelling."""
    date = Format.DATE if options.dateFormat else NO_FORMAT
    return date | Format.TIMESTAMP if options.timestampFormat else date


def _spellings(options: FileOptions) -> dict[Format, str]:
    formatted = _custom_formats(options)
    return {each: found for each, found in plain_spellings(options.decimalSeparator).items() if each not in formatted}


def _plain_format(text: exp.Expr, seen: Format, options: FileOptions) -> exp.Expr:
    """A value's plain format, or `_NOT_PLAIN`. Zero for a value in an implied format, which takes only one match."""
    spellings, wider = _spellings(options), compatible(seen) ^ implied(seen) | Format.TEXT
    usual = spelling_of_any(implied(seen), spellings)
    return build.case(
        *_by_given_formats(build.call("trim", text), options),
        *([(is_spelled(text, usual), 0)] if usual else []),
        (build.is_null(text), 0),
        *((is_spelled(text, pattern), each.value) for each, pattern in spellings.items() if each in wider),
        otherwise=_NOT_PLAIN,
    )


def _if_unusual(name: str, seen: Format, options: FileOptions) -> exp.Expr:
    """Null in place of a value that can't change the column's type."""
    text, usual = build.column(name), spelling_of_any(implied(seen), _spellings(options))
    return build.case((build.negate(is_spelled(text, f" *(?:{usual}) *")), text)) if usual else text


def _converts(text: exp.Expr, to: SqlType, pattern: str, time_format: str | None = None) -> exp.Expr:
    if time_format:
        return build.is_not_null(build.call("try_to_timestamp", text, time_format))
    return build.case((matches_whole(text, pattern), build.is_not_null(build.try_cast(text, to))), otherwise=False)


def _as_date(text: exp.Expr, options: FileOptions) -> _Branch:
    return _converts(text, types.DATE, ISO_DAY, options.dateFormat), Format.DATE.value


def _as_time(text: exp.Expr, options: FileOptions) -> _Branch:
    too_fine = has_nanoseconds(text, options.timestampFormat)
    time = build.case((too_fine, Format.NANOSECONDS.value), otherwise=Format.TIMESTAMP.value)
    return _converts(text, types.TIMESTAMP, ISO_DAY + _TIME, options.timestampFormat), time


def _by_given_formats(text: exp.Expr, options: FileOptions) -> list[_Branch]:
    """The branches for `dateFormat` and `timestampFormat`.

    They come first, since `yyyyMMdd` also looks like a number.
    """
    times = [_as_time(text, options)] if options.timestampFormat else []
    given = [*times, _as_date(text, options)] if options.dateFormat else times
    if given and options.has_iso_times:
        return [_as_time(text, FileOptions()), _as_date(text, FileOptions()), *given]
    return given


def format_of(text: exp.Expr, options: FileOptions) -> exp.Expr:
    """The general rules, for trimmed text.

    A number with a leading zero or a plus sign is a code, and one with more digits than a double holds is text.
    """
    point = re.escape(options.decimalSeparator)
    fraction = rf"-?((0|[1-9][0-9]*)?{point}[0-9]+([eE][-+]?[0-9]{{1,2}})?|[1-9][eE][-+][0-9]{{1,2}})"
    digits = build.call("regexp_replace", text, rf"^[-0{point}]+|0*([eE].*)?$|{point}", "")
    whole = build.case(
        (_converts(text, types.INT, ".{1,11}"), Format.INT.value),
        (matches_whole(text, "-?[0-9]{1,15}"), Format.EXACT_AS_DOUBLE.value),
        (_converts(text, types.BIGINT, ".{1,20}"), Format.BIGINT.value),
        otherwise=Format.LONG_INTEGER.value,
    )
    exact = build.case(
        (build.operator(exp.LTE, build.call("length", digits), MAX_FRACTION_DIGITS), Format.FRACTION.value),
        otherwise=Format.TEXT.value,
    )
    return build.case(
        (build.is_null(text), 0),
        *_by_given_formats(text, options),
        (matches_whole(text, "0|-?[1-9][0-9]{0,37}"), whole),
        (matches_whole(text, fraction), exact),
        (matches_whole(build.call("lower", text), "true|false"), Format.BOOLEAN.value),
        *([] if options.dateFormat else [_as_date(text, options)]),
        *([] if options.timestampFormat else [_as_time(text, options)]),
        otherwise=Format.TEXT.value,
    )


def with_stored_types(inferred: Schema, stored: Schema | None) -> Schema:
    """Prefer the table's type where the values fit it too: `12345` in a column of postcodes stays text."""
    if stored is None:
        return inferred
    return Schema.of(
        Column(c.name, _with_stored_type(c.type, stored[c.name].type) if c.name in stored else c.type) for c in inferred
    )


def _with_stored_type(inferred: SqlType, stored: SqlType, *, nested: bool = False) -> SqlType:
    if inferred.kind is stored.kind is Kind.STRUCT:
        known = Schema(stored.fields)
        return types.struct(
            Column(f.name, _with_stored_type(f.type, known[f.name].type, nested=True) if f.name in known else f.type)
            for f in inferred.fields
        )
    if inferred.kind is stored.kind is Kind.ARRAY:
        return types.array(_with_stored_type(inferred.items[0], stored.items[0], nested=True))
    may_be_all_null = nested and inferred == types.STRING
    is_whole_number = inferred == types.BIGINT and stored == types.DOUBLE
    return (
        stored
        if may_be_all_null or is_whole_number or (stored == types.STRING and not inferred.is_nested)
        else inferred
    )
