"""`skipFooter`: dropping a file's last lines, and checking that they aren't data when the footer is missing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import islice
from pathlib import Path

from contractforge.contracts.file_options import FileOptions
from contractforge.file_formats import csv_text
from contractforge.file_formats.file_faults import FileFaultError
from contractforge.file_formats.text_files import open_text
from contractforge.storage.locations import Location

ROWS_COMPARED = 50
LABEL = re.compile(
    r"(?i)\W*((grand |sub-?)?total(s|e|es|t)?( (général|general|rows|records|count|amount))?|totaal|sum|summa|soma|"
    r"(gesamt|end)?summe|gesamt|insgesamt|razem|celkem|yhteensä|i alt|итого|合计|合計|"
    r"trailer|footer|eof|end of \w+|(row|record) count)(?=\W*$|\s*[:=(]|\s+\d+$)"
)
"""The start of a cell that labels a footer. `Total Energies` doesn't match."""
_VALUE = re.compile(r"[-+]?\d[\d.,/:T' \u00a0\u202f\u2019-]*")
_WORDS = re.compile(r"\D+|.*[^\W\d] .*")

Cells = Sequence[str]


class Likeness(Enum):
    FOOTER = auto()
    UNSURE = auto()
    ROW = auto()


def start_with_values(rows: Sequence[Cells]) -> bool:
    """Whether the first column holds only numbers or dates."""
    return bool(rows) and all(_VALUE.fullmatch(row[0]) for row in rows)


def likeness(line: Cells, above: Sequence[Cells]) -> Likeness:
    """Whether a line looks like a footer or like the rows above it. A truncated row still starts like a row."""
    cells, rows = [cell.strip() for cell in line], [[cell.strip() for cell in row] for row in above]
    filled, firsts = [cell for cell in cells if cell], [row[0] for row in rows]
    if filled and LABEL.match(filled[0]):
        return Likeness.FOOTER
    if _VALUE.fullmatch(cells[0]):
        return Likeness.ROW
    is_alone = len(filled) == 1 and all(sum(map(bool, row)) > 1 for row in rows)
    has_another_shape = is_alone or all(len(row) != len(cells) for row in rows)
    if start_with_values(rows):
        return Likeness.FOOTER if has_another_shape and _WORDS.fullmatch(cells[0]) else Likeness.UNSURE
    return Likeness.UNSURE if has_another_shape or (not cells[0] and all(firsts)) else Likeness.ROW


def check_footer(file: Location, line: int, first: Cells, above: Sequence[Cells], options: FileOptions) -> list[str]:
    """Raise unless `first`, the first line that is dropped, may be a footer. Returns the warnings for that line."""
    missing = "so the footer may be missing or the file cut short, and nothing was loaded"
    remedy = "set options.footerPattern to how the footer starts"
    if options.footerPattern:
        text = options.sep.join(first)
        if not any(re.match(options.footerPattern, each) for each in (text, text.lstrip(f" {options.sep}"))):
            raise FileFaultError(file, line, f"the footer should start here and doesn't match footerPattern, {missing}")
        return []
    if (found := likeness(first, above)) is Likeness.ROW:
        fault = f"skipFooter would drop this line, which looks like a row, {missing}. If it is the footer, {remedy}"
        raise FileFaultError(file, line, fault)
    return [f"skipFooter dropped this line, which may be a row; to have it checked, {remedy}"] * (
        found is Likeness.UNSURE
    )


def no_room_for_footer(file: Location, options: FileOptions) -> FileFaultError:
    return FileFaultError(file, None, f"is too short to have the footer that skipFooter: {options.skipFooter} drops")


def footer_blanks(options: FileOptions, *, has_fields: bool = True) -> str:
    """`skipFooter` doesn't count a line that has only these characters. Old programs end a file with Ctrl-Z."""
    return " \t\r\n\x1a" + (options.sep + options.quote) * has_fields


def write_without_footer(
    file: Location, options: FileOptions, to: Path, *, has_fields: bool = True
) -> list[tuple[int, str]]:
    """Copy the file without its footer, keeping its options and line numbers. Returns warnings with their lines."""
    blanks = footer_blanks(options, has_fields=has_fields)

    def last_filled(count: int) -> list[int]:
        found = (at for at in reversed(range(len(tail))) if tail[at].strip(blanks))
        return list(islice(found, count))[::-1]

    def cells(at: int) -> Cells:
        return next(csv_text.reader([tail[at]], options, strict=False)) if has_fields else [tail[at].rstrip("\r\n")]

    held, line, tail = options.skipFooter + ROWS_COMPARED + 1, 1 + options.skipRows, list[str]()
    with open_text(file, options) as text, to.open("w", encoding=options.encoding, newline="") as copy:
        copy.write("\n" * options.skipRows)
        while lines := text.readlines(max(1 << 18, len(tail))):
            tail += lines
            if len(filled := last_filled(held)) == held:
                copy.write("".join(tail[: filled[0]]))
                line, tail = line + filled[0], tail[filled[0] :]
        if not (filled := last_filled(held)):
            return []
        if len(filled) < options.skipFooter + options.header:
            raise no_room_for_footer(file, options)
        start, above = filled[-options.skipFooter], filled[options.header : -options.skipFooter]
        copy.write("".join(tail[:start]))
    return [
        (line + start, each) for each in check_footer(file, line + start, cells(start), [*map(cells, above)], options)
    ]
