"""Guesses a CSV file's separator and where its table starts. Only `init` guesses: a load never does."""

from __future__ import annotations

import csv
import re
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from contractforge.authoring.csv_footer import propose_footer
from contractforge.authoring.csv_formats import propose_formats
from contractforge.contracts.file_options import FileOptions
from contractforge.errors import DataError, UsageError
from contractforge.file_formats.csv_files import SEPARATORS
from contractforge.file_formats.footers import footer_blanks
from contractforge.file_formats.text_files import open_text

SAMPLE_LINES, TAIL_LINES = 5_000, 200
_MAX_HEADING_ROWS = 20
_VALUE = re.compile(r"-?[\d.,/:T \u00a0\u202f'\u2019-]*\d|\S+@\S+\.\w+")


class Row(NamedTuple):
    line: int
    cells: list[str]
    texts: Sequence[str] = ()
    """For a workbook's row: the text of each cell as the guessing of formats should see it."""
    later_lines: Sequence[int] = ()
    """For a row with a line break inside quotes: the numbers of its further lines that aren't blank."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Layout:
    options: dict[str, object]
    notes: list[str]
    """For the user: the lines skipped, the options guessed, and what is ambiguous."""


def propose_layout(file: Path, encoding: str, header: bool | None, skip_rows: int | None = None) -> Layout:
    skipped = skip_rows or 0
    with open_text(file, FileOptions(encoding=encoding, skipRows=skipped)) as text:
        lines = list(islice(text, SAMPLE_LINES))
        last = deque(enumerate(text, skipped + len(lines)), TAIL_LINES)
    readings = {sep: _rows(lines, sep, skipped) for sep in SEPARATORS}
    sep = max(readings, key=lambda each: _regularity(readings[each]))
    tail = [row for above, line in last for row in _rows([line], sep, above)]
    layout = propose_table(file, readings[sep], tail, sep, header, skip_rows)
    chosen = FileOptions.model_validate(layout.options)
    own = [line for line in lines[chosen.skipRows - skipped :] if line.strip(f" \t\r\n{sep}")]
    own = own if tail else own[: len(own) - chosen.skipFooter]
    if _has_spaces_after_separators(own, sep):
        layout.options["ignoreLeadingWhiteSpace"] = True
        layout.notes.append(
            "A space follows each separator, so ignoreLeadingWhiteSpace drops the spaces that start a value."
        )
    if _is_padded(own, sep, has_header=chosen.header):
        layout.options["ignoreTrailingWhiteSpace"] = True
        layout.notes.append("Values are padded, so ignoreTrailingWhiteSpace drops the spaces that end a value.")
    return layout


def propose_table(
    file: Path, rows: Sequence[Row], tail: Sequence[Row], sep: str | None, header: bool | None, skip_rows: int | None
) -> Layout:
    """Propose read options. `rows` are the file's first rows, and `tail` its last others. A sheet has no `sep`."""
    if not rows:
        raise UsageError(f"{file.name} holds no rows to learn its columns from")
    start, has_header = _table_start(file, rows, header) if skip_rows is None else 0, header is not False
    first, *rest = rows[start:]
    if header is None and any(_VALUE.fullmatch(cell) for cell in first.cells):
        raise UsageError(f"{file.name}:{first.line}: this may be a header or a row; pass --header or --no-header")

    options: dict[str, object] = {"header": has_header, "inferSchema": True}
    options |= {"sep": sep} if sep not in (",", None) else {}
    options |= {"skipRows": first.line - 1} if first.line > 1 else {}
    notes = [_skipped(first.line, has_header)] if start else []
    if has_header and _is_header(rows, start + 1):
        notes.append(f"Line {rest[0].line} looks like a second header, and loads as a row. If so, remove it.")
    body = [*rows[start + has_header :], *tail]
    is_whole = len(tail) < TAIL_LINES // 2
    lines = [[row.line, *row.later_lines] for row in body]
    footer = propose_footer([row.cells for row in body], lines, sep or ",", is_whole=is_whole)
    data = [row.texts or row.cells for row in body[: len(body) - footer.rows] if len(row.cells) == len(first.cells)]
    names = [(has_header and name) or f"_c{at}" for at, name in enumerate(first.cells)]
    formats, open_questions = propose_formats({name: [row[at] for row in data] for at, name in enumerate(names)}, sep)
    return Layout(options | footer.options | formats, notes + footer.notes + open_questions)


def _skipped(line: int, has_header: bool) -> str:
    lines = "Line 1 is" if line == 2 else f"Lines 1 to {line - 1} are"
    first = "the header" if has_header else "the first row"
    return f"{lines} skipped as a title, and line {line} is {first}. If not, change skipRows."


def _rows(lines: Sequence[str], sep: str, skipped: int) -> list[Row]:
    """The rows that aren't empty, each with its line number."""
    csv.field_size_limit(2**31 - 1)
    reader, found, above = csv.reader(lines, delimiter=sep, skipinitialspace=True), [], 0
    blanks = footer_blanks(FileOptions(sep=sep))
    for record in reader:
        if any(map(str.strip, record)):
            later = [skipped + at + 1 for at in range(above + 1, reader.line_num) if lines[at].strip(blanks)]
            found.append(Row(skipped + above + 1, [cell.strip() for cell in record], later_lines=later))
        above = reader.line_num
    return found


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _regularity(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows have the usual width. With the wrong separator, a header's width differs from its rows'."""
    width = _usual_width(rows)
    return sum(len(row.cells) == width > 1 for row in rows), width


def _has_spaces_after_separators(lines: Sequence[str], sep: str) -> bool:
    """Whether a space follows a separator in the first line, and comes before every unquoted value."""
    bare, sep = re.sub(r'"[^"]*"', '"', "".join(lines)), re.escape(sep)
    return bool(re.match(rf"[^\r\n]*{sep} ", bare)) and not re.search(rf'{sep}[^ "\r\n{sep}]', bare)


def _is_padded(lines: Sequence[str], sep: str, *, has_header: bool) -> bool:
    """Whether spaces follow a closing quote, end a value on every line, or fill a column up to one width."""
    bare = [line.split(sep) for line in re.sub(r'"[^"]*"', '"', "".join(lines)).splitlines()]
    if any(re.fullmatch(r' *"+ +', cell) for row in bare for cell in row):
        return True
    padded = [[cell.endswith(" ") and bool(cell.strip()) for cell in row] for row in bare]
    columns = zip(zip(*bare[has_header:], strict=False), zip(*padded[has_header:], strict=False), strict=True)
    is_filled_up = any(sum(ends) > 1 and len(set(map(len, cells))) == 1 for cells, ends in columns)
    return is_filled_up or (len(bare) > 1 and all(map(any, padded)))


def _is_header(rows: Sequence[Row], at: int) -> bool:
    """Whether the row holds only words, one of them above a column of numbers, dates or addresses."""
    if at >= len(rows) or any(_VALUE.fullmatch(cell) for cell in rows[at].cells):
        return False
    below = [row.cells for row in rows[at + 1 :] if len(row.cells) == len(rows[at].cells)]
    columns = ([cell for cell in column if cell] for column in zip(*below, strict=True))
    return any(
        name and cells and all(map(_VALUE.fullmatch, cells))
        for name, cells in zip(rows[at].cells, columns, strict=False)
    )


def _table_start(file: Path, rows: Sequence[Row], header: bool | None) -> int:
    """The first row of the table. Rows above it are skipped only if they are clearly not data."""
    width = _usual_width(rows)
    # A spreadsheet pads a title to the table's width.
    starts = (at for at, row in enumerate(rows) if len(row.cells) == width and row.filled >= min(width, 2))
    if (start := next(starts, None)) is None:
        raise UsageError(f"{file.name} holds no rows to learn its columns from")
    if header is not False and (below := _header_below(rows, start)):
        return below
    above, first = rows[:start], rows[start]
    if (
        above
        and len(above[-1].cells) == above[-1].filled == width - 1 > 1
        and not any(row.cells[-1] for row in rows[start:])
    ):
        raise UsageError(
            f"{file.name}:{above[-1].line}: the rows end in a separator and the header doesn't; add one to it"
        )
    if above and not (header is not False and _is_header(rows, start)) and not _is_title(above, first):
        raise DataError(
            f"{file.name}:{first.line}: expected {len(above[-1].cells)} fields, found {width}; "
            f"if the lines above it are a title, pass --skip-rows {first.line - 1}"
        )
    return start


def _header_below(rows: Sequence[Row], start: int) -> int | None:
    """The header's position, if full-width rows come before it, such as an export's details or group headings."""
    for at in range(start + 1, min(len(rows), start + _MAX_HEADING_ROWS)):
        if rows[at].filled > max(row.filled for row in rows[start:at]):
            fullest = max(row.filled for row in rows[at:])
            return at if rows[at].filled == fullest and _is_header(rows, at) else None
    return None


def _is_title(above: Sequence[Row], first: Row) -> bool:
    """Whether the rows above are one cell, or are comments or a separate paragraph that isn't itself a table."""
    if len(above) == 1 and above[0].filled == 1:
        return True
    widths = Counter(row.filled for row in above if row.filled > 1 and not row.cells[0].endswith(":"))
    is_separate = first.line > above[-1].line + 1 or all(row.cells[0].startswith("#") for row in above)
    return is_separate and max(widths.values(), default=0) < 2
