"""The table on a sheet: its rows inside the range, with merged cells resolved and without the footer."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from contractforge.contracts.cell_ranges import CellRange
from contractforge.contracts.file_options import FileOptions
from contractforge.errors import DataError
from contractforge.file_formats import footers
from contractforge.file_formats.file_faults import FileFaultError
from contractforge.sources.workbooks.cells import MOST_CELLS, Cell, Row
from contractforge.sources.workbooks.sheet import Sheet
from contractforge.storage.locations import Location


class CellFaultError(DataError):
    def __init__(self, row: int, column: int, text: str) -> None:
        super().__init__(text)
        self.row, self.column, self.text = row, column, text


def plain_text(cell: Cell) -> str:
    return str(cell) if isinstance(cell, str | int | float) else cell.text


def _is_blank(row: dict[int, Cell]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in row.values())


class SheetTable:
    """`header` and `columns` are known at once, and `rows` reads the sheet again."""

    def __init__(self, file: Location, sheet: Sheet, options: FileOptions) -> None:
        self._sheet, self._options = sheet, options
        self.warnings: list[tuple[int, str]] = []
        self.header: Row | None = None
        self.columns: set[int] = set()
        """The columns that have a header or a value."""
        self._first = self._last = 0
        self._merged_values: dict[CellRange, Cell] = {}
        self._survey(file)

    def _inside(self, row: dict[int, Cell]) -> dict[int, Cell]:
        area = self._sheet.area
        if area.left <= min(row) and max(row) <= area.right:
            return row
        return {at: cell for at, cell in row.items() if area.left <= at <= area.right}

    def _survey(self, file: Location) -> None:
        options, area, last = self._options, self._sheet.area, 0
        starting: dict[int, list[CellRange]] = {}
        for each in self._sheet.merged:
            starting.setdefault(each.top, []).append(each)
        footer, above = deque[Row](), deque[Row](maxlen=footers.ROWS_COMPARED)
        for number, whole in self._sheet.rows():
            self._merged_values |= {m: whole[m.left] for m in starting.get(number, ()) if m.left in whole}
            if number < area.top or _is_blank(row := self._inside(whole)):
                continue
            if number > area.bottom:
                if last == area.bottom == number - 1:
                    self.warnings.append((number, "the table goes on below options.range, and the rest is not read"))
                break
            last = number
            if options.header and not self.header:
                self.header = number, self._with_headings_from_above(number, row)
                self.columns.update(at for at, cell in self.header[1].items() if plain_text(cell).strip())
                continue
            footer.append((number, row))
            if len(footer) > options.skipFooter:
                above.append(kept := footer.popleft())
                self._first, self._last = self._first or kept[0], kept[0]
                self.columns.update(kept[1])
        if options.skipFooter and last:
            self._check_footer(file, footer, above)

    def _with_headings_from_above(self, number: int, row: dict[int, Cell]) -> dict[int, Cell]:
        """In a header of two rows, a heading without subheadings is merged across both."""
        tall = {m.left: cell for m, cell in self._merged_values.items() if m.top < number <= m.bottom}
        return self._inside(tall | row)

    def _check_footer(self, file: Location, footer: deque[Row], above: deque[Row]) -> None:
        if len(footer) < self._options.skipFooter:
            raise footers.no_room_for_footer(file, self._options)
        number, first = footer[0]
        columns = sorted(self.columns | first.keys())
        texts = [[plain_text(row.get(at, "")) for at in columns] for _, row in (*above, footer[0])]
        try:
            doubts = footers.check_footer(file, number, texts[-1], texts[:-1], self._options)
        except FileFaultError as fault:
            raise CellFaultError(number, 0, fault.text) from None
        self.warnings += [(number, doubt) for doubt in doubts]

    def merged_in_rows(self) -> dict[CellRange, Cell]:
        """The merged ranges that have a value, and cover a data cell other than their first."""
        area, found = self._sheet.area, {}
        for each in sorted(self._merged_values):
            rows = range(max(each.top, self._first), min(each.bottom, self._last) + 1)
            columns = range(max(each.left, area.left), min(each.right, area.right) + 1)
            is_a_heading = self.header is not None and each.top <= self.header[0]
            covers = rows and any(at in self.columns and (rows[-1], at) != each[:2] for at in columns)
            if self._first and covers and not is_a_heading:
                found[each] = self._merged_values[each]
        return found

    def rows(self) -> Iterator[Row]:
        merged = [] if self._options.mergedCells == "first" else list(self.merged_in_rows())
        if merged and self._options.mergedCells == "fail":
            choices = "fill to repeat the value in each, or first to keep it in the first and leave the others null"
            fault = f"the cells {merged[0]} are merged; set options.mergedCells to {choices}"
            raise CellFaultError(merged[0].top, merged[0].left, fault)
        waiting, covering, filled = deque(merged), list[CellRange](), 0
        for number, whole in self._sheet.rows():
            if number > self._last:
                return
            if number < self._first or _is_blank(row := self._inside(whole)):
                continue
            if waiting or covering:
                while waiting and waiting[0].top <= number:
                    covering.append(waiting.popleft())
                covering = [each for each in covering if each.bottom >= number]
                for each in covering:
                    filled += each.right - each.left + 1
                    if filled > MOST_CELLS:
                        raise CellFaultError(each.top, each.left, f"more than {MOST_CELLS:,} cells are merged")
                    covered = self.columns.intersection(range(each.left, each.right + 1))
                    row = row | dict.fromkeys(covered, self._merged_values[each])
            yield number, row
