"""One sheet, read once and kept on disk, since its width and its merged cells are known only at its end."""

from __future__ import annotations

import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from contractforge.contracts.cell_ranges import LAST_COLUMN, CellRange, cell_name
from contractforge.contracts.file_options import FileOptions
from contractforge.file_formats.file_faults import FileFaultError
from contractforge.sources.workbooks import cells
from contractforge.sources.workbooks.cells import Row
from contractforge.sources.workbooks.opening import chosen_sheet, open_workbook
from contractforge.storage.locations import Location

_BATCH = 1 << 16
"""A batch's size, counting one for each cell that isn't text and one for each character."""


@dataclass(frozen=True)
class Sheet:
    name: str
    area: CellRange
    """The part of the sheet that `range` and `skipRows` select."""
    merged: Sequence[CellRange]
    warnings: Sequence[str]
    spool: Path

    def rows(self) -> Iterator[Row]:
        """All rows, including those outside `area`."""
        with self.spool.open("rb") as batches:
            while batch := pickle.load(batches):
                yield from batch

    def place(self, row: int = 0, column: int = 0) -> str:
        """What follows the file's name in a message: `:Sales!C5`, `:Sales row 5` or `:Sales`."""
        name = self.name if re.fullmatch(r"\w+", self.name) else repr(self.name)
        return f":{name}!{cell_name(row, column)}" if row and column else f":{name} row {row}" if row else f":{name}"


def read_sheet(file: Location, options: FileOptions, temporary_file: Callable[[str], Path]) -> Sheet:
    area = CellRange.parse(options.range) if options.range else CellRange()
    area, spool, warnings = area._replace(top=area.top + options.skipRows), temporary_file("sheet"), list[str]()
    with open_workbook(file, options.sheet, temporary_file) as book, spool.open("wb") as batches:
        name = chosen_sheet(file, book, options.sheet, warnings)
        batch, size, written = list[Row](), 0, 0
        for row in _within_limit(file, name, book.rows(name), area):
            batch.append(row)
            size += sum(len(cell) if isinstance(cell, str) else 1 for cell in row[1].values())
            if size > cells.MOST_UNPACKED_BYTES:  # any number of cells may use one shared string
                raise cells.too_large(file, cells.MOST_UNPACKED_BYTES)
            if size > written + _BATCH:
                pickle.dump(batch, batches)
                batch, written = [], size
        pickle.dump(batch, batches)
        pickle.dump([], batches)
        return Sheet(name, area, book.merged(name), warnings, spool)


def _within_limit(file: Location, name: str, rows: Iterator[Row], area: CellRange) -> Iterator[Row]:
    top, left, right = 0, LAST_COLUMN, 0
    for number, row in rows:
        if area.top <= number <= area.bottom and (inside := [at for at in row if area.left <= at <= area.right]):
            top, left, right = top or number, min(left, *inside), max(right, *inside)
            if (number - top + 1) * (right - left + 1) > cells.MOST_CELLS:
                span = f"{CellRange(top, left, number, right)}, more than {cells.MOST_CELLS:,} cells"
                remedy = "if a stray cell lies far from the table, clear it or set options.range"
                raise FileFaultError(
                    file, None, f"has a sheet {name!r} that spans {span}, a workbook's limit; {remedy}"
                )
        yield number, row
