"""Proposing a CSV file's reader options. Only `init` guesses: a load takes the options as they are written."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

from contractforge.contracts.file_options import FileOptions
from contractforge.errors import UsageError
from contractforge.sources.csv_files import SEPARATORS
from contractforge.sources.text_files import open_text

_SAMPLE_LINES = 5_000
_DATE_FORMATS = {
    f"{first}{sign}{second}{sign}yyyy": f"%{first.lower()}{sign}%{second.lower()}{sign}%Y"
    for sign in "/.-"
    for first, second in ("dM", "Md")
}
_VALUE = re.compile(r"-?[\d.,/:T -]*\d|\S+@\S+\.\w+")
_NULL_WORDS = ("NA", "N/A", "NULL", "null", r"\N", "#N/A")

Records = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Layout:
    options: dict[str, object]
    notes: list[str]
    """What the file leaves open."""


def propose_layout(file: Path, encoding: str, header: bool | None) -> Layout:
    with open_text(file, FileOptions(encoding=encoding)) as text:
        lines = list(islice(text, _SAMPLE_LINES))
    readings = {sep: _records(lines, sep) for sep in SEPARATORS}
    sep = max(readings, key=lambda each: _regularity(readings[each]))
    width = _usual_width(readings[sep])
    starts = (at for at, (_, cells) in enumerate(readings[sep]) if _fills_a_table(cells, width))
    if (start := next(starts, None)) is None:
        raise UsageError(f"{file.name} holds no rows to learn its columns from")
    (skipped, first), *rest = readings[sep][start:]
    above = readings[sep][start - 1] if start else (0, [])
    if len(above[1]) == width - 1 > 1 and all(above[1]) and not any(cells[-1] for _, cells in readings[sep][start:]):
        raise UsageError(
            f"{file.name}:{above[0] + 1}: the rows end in a separator and the header doesn't; add one to it"
        )
    if header is None and any(_VALUE.fullmatch(cell) for cell in first):
        raise UsageError(f"{file.name}:{skipped + 1}: this may be a header or a row; pass --header or --no-header")

    options: dict[str, object] = {"header": header is not False, "inferSchema": True}
    options |= ({"sep": sep} if sep != "," else {}) | ({"skipRows": skipped} if skipped else {})
    cells, notes = {cell for _, record in rest for cell in record}, []
    if _has_decimal_commas(cells):
        options["decimalSeparator"] = ","
    if len(formats := _date_formats(cells)) == 1:
        options["dateFormat"] = formats[0]
    elif formats:
        notes.append(f"Dates stay text, since they may be {' or '.join(formats)}. Choose one as dateFormat.")
    notes += [f"If {word} stands for a missing value, set it as nullValue." for word in _NULL_WORDS if word in cells]
    return Layout(options, notes)


def _records(lines: Sequence[str], sep: str) -> Records:
    """Each with the number of lines above it."""
    csv.field_size_limit(2**31 - 1)
    reader, found, above = csv.reader(lines, delimiter=sep), [], 0
    for record in reader:
        found += [(above, [cell.strip() for cell in record])] if any(map(str.strip, record)) else []
        above = reader.line_num
    return found


def _usual_width(records: Records) -> int:
    widths = Counter(len(cells) for _, cells in records)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _regularity(records: Records) -> tuple[int, int]:
    """How many records have the usual width. With the wrong separator, a header's width differs from its rows'."""
    width = _usual_width(records)
    return sum(len(cells) == width > 1 for _, cells in records), width


def _fills_a_table(cells: Sequence[str], width: int) -> bool:
    """A spreadsheet pads a title to the table's width."""
    return len(cells) == width and sum(map(bool, cells)) >= min(width, 2)


def _has_decimal_commas(cells: set[str]) -> bool:
    """`1,234` alone may be a thousand."""
    has_comma = any(re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", cell) for cell in cells)
    return has_comma and not any(re.fullmatch(r"-?\d+\.\d+", cell) for cell in cells)


def _date_formats(cells: set[str]) -> list[str]:
    """Those that every date in the sample fits."""
    dates = [cell for cell in cells if re.fullmatch(r"\d\d?[/.-]\d\d?[/.-]\d{4}|\d{4}-\d\d-\d\d", cell)]

    def fits(pattern: str) -> bool:
        try:
            return all(datetime.strptime(text, pattern) for text in dates)  # noqa: DTZ007
        except ValueError:
            return False

    return [name for name, pattern in _DATE_FORMATS.items() if dates and fits(pattern)]
