"""Notes on suspicious values in a sample, such as stray spaces. The values still load as written."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from contractforge.sql.types import BIGINT, DOUBLE, INT, STRING, Schema

_FINE_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\.\d{6}0*[1-9]")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_SPREADSHEET_DAYS = range(36_526, 54_789)  # the years 2000 to 2049
_ODD_TEXT: dict[str, Callable[[str], object]] = {
    "has spaces around a value; transform.standardize can trim them": lambda text: text != text.strip(" "),
    "has no-break spaces; normalize_whitespace in transform.standardize replaces them": re.compile("\u00a0").search,
    "has typographic quotes or dashes, which don't equal the plain ones": re.compile("[\u2010-\u201f]").search,
    "has full-width letters, which don't equal the plain ones": re.compile("[\uff21-\uff3a\uff41-\uff5a]").search,
    "has accents as separate characters (Unicode NFD), which don't equal accented letters": lambda text: (
        not unicodedata.is_normalized("NFC", text)
    ),
    "has control characters": re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]").search,
    "has times with nanoseconds, so it stays text; truncateNanoseconds: true makes them timestamps": _FINE_TIME.match,
}


def value_notes(schema: Schema, rows: Sequence[Mapping[str, Any]], file_format: str) -> Iterator[str]:
    """Notes give row numbers and never values, because they are written into the contract."""
    for column in schema:
        values = {number: row[column.name] for number, row in enumerate(rows, 1) if row[column.name] is not None}
        if values and column.type == STRING:
            found = _text_notes(values, is_json="json" in file_format)
        elif values and column.type in (INT, BIGINT, DOUBLE):
            found = _number_notes(column.name, list(values.values()), is_double=column.type == DOUBLE)
        else:
            continue
        yield from (f"{column.name!r} {note}." for note in found)


def _text_notes(values: Mapping[int, str], *, is_json: bool) -> Iterator[str]:
    for note, is_odd in _ODD_TEXT.items():
        if row := next((number for number, text in values.items() if is_odd(text)), None):
            yield f"(row {row}) {note}"
    first: dict[str, int] = {}
    for number, text in values.items():
        if values[other := first.setdefault(text.strip().rstrip(".").casefold(), number)].strip() != text.strip():
            yield f"(rows {other} and {number}) has values that differ only in letter case or a final period"
            break
    others = [number for number, text in values.items() if not _NUMBER.fullmatch(text)]
    if others and len(values) > 3 * len(others):
        yield f"(row {others[0]}) has a value that is no number among numbers, so the column stays text"
    if is_json and all(_NUMBER.fullmatch(text) for text in values.values()):
        yield "holds numbers in quotes, so it stays text; transform.cast makes them numbers"


def _number_notes(name: str, values: Sequence[float], *, is_double: bool) -> Iterator[str]:
    if all(_SPREADSHEET_DAYS.start <= value < _SPREADSHEET_DAYS.stop for value in values):
        if not re.search(r"(?i)(^|[\W_])(id|zip|code|no|number)$", name):
            yield "loads as numbers; if they are a spreadsheet's serial dates, format them as dates and save again"
    elif is_double and all(value.is_integer() for value in values):
        yield "holds whole numbers written with a decimal point, so it is a double; transform.cast makes it a bigint"
