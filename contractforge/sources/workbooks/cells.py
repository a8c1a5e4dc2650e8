"""The cells that a workbook's reader gives, and the limits that all readers enforce."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from contractforge.contracts.cell_ranges import CellRange
from contractforge.file_formats.file_faults import FileFaultError
from contractforge.storage.locations import Location

MOST_UNPACKED_BYTES = 1 << 30
MOST_HELD_BYTES = 256 << 20
"""The limit on the parts that are kept in memory: an .xlsx file's shared strings and styles."""
MOST_CELLS = 50_000_000
"""The limit on the rectangle around a table's cells, including empty cells."""
_SPLIT_IT = "split it, or save the sheet as CSV"


class Shown(NamedTuple):
    """A boolean, date, time or duration in its standard spelling, which no option alters."""

    text: str


class Padded(NamedTuple):
    """A whole number whose format shows it with leading zeros."""

    number: int
    text: str


class Unreadable(NamedTuple):
    """A cell without a value that could be loaded."""

    text: str
    cause: str
    """Completes a sentence that starts with the cell's name, and never quotes data."""


Cell = str | int | float | Shown | Padded | Unreadable
Row = tuple[int, dict[int, Cell]]
"""A row's number, and its cells that aren't empty, by column."""

NO_RESULT = Unreadable(
    "#FORMULA", "holds a formula without a stored result; open the workbook in a spreadsheet, recalculate and save it"
)
NO_SUCH_DATE = Unreadable("#DATE", "is formatted as a date or time, and its number is none; correct the cell")
TRUE, FALSE = Shown("true"), Shown("false")


def error_cell(code: str) -> Unreadable:
    code = code if code.startswith("#") and len(code) < 16 else "#ERROR"
    return Unreadable(code, f'holds the error {code}; to load that as null, list "{code}" in options.nullValue')


def too_large(file: Location, most: int, part: str = "") -> FileFaultError:
    return FileFaultError(file, None, f"unpacks to more than {most >> 20:,} MiB{part}, a workbook's limit; {_SPLIT_IT}")


def too_many_cells(file: Location, other_limit: str = "") -> FileFaultError:
    fault = f"has a sheet that takes more than {MOST_CELLS:,} cells{other_limit}, a workbook's limit"
    return FileFaultError(file, None, f"{fault}; clear any stray cell far from its table, {_SPLIT_IT}")


def damaged(file: Location) -> FileFaultError:
    return FileFaultError(file, None, "is a damaged or incomplete workbook")


def protected(file: Location) -> FileFaultError:
    return FileFaultError(file, None, "is protected by a password; save a copy without one")


class Workbook(Protocol):
    @property
    def sheets(self) -> Mapping[str, bool]:
        """Each worksheet's name, and whether it is visible."""

    def rows(self, sheet: str) -> Iterator[Row]:
        """The rows that have a cell, from the top."""

    def merged(self, sheet: str) -> Sequence[CellRange]:
        """The merged ranges. Available once all of the sheet's rows have been read."""
