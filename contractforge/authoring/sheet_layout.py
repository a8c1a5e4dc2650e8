"""Guesses where the table is on a workbook's sheet, and how its text cells spell numbers and dates."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from contractforge.authoring.csv_layout import SAMPLE_LINES, TAIL_LINES, Layout, Row, propose_table
from contractforge.contracts.cell_ranges import cell_name
from contractforge.contracts.file_options import FileOptions
from contractforge.errors import UsageError
from contractforge.sources.workbooks import cells
from contractforge.sources.workbooks.sheet import Sheet, read_sheet
from contractforge.sources.workbooks.table import CellFaultError, SheetTable, plain_text


def propose_sheet_layout(file: Path, name: str | None, header: bool | None, skip_rows: int | None) -> Layout:
    with TemporaryDirectory() as folder:
        numbers = count()
        options = FileOptions(sheet=name, skipRows=skip_rows or 0)
        sheet = read_sheet(file, options, lambda _: Path(folder, str(next(numbers))))
        layout = _table_layout(file, sheet, header, skip_rows)
        named: dict[str, object] = {"sheet": sheet.name} if name or sheet.warnings else {}
        hidden = [f"The sheet {sheet.name!r} is read. The others are hidden or empty."] if sheet.warnings else []
        options = FileOptions.model_validate(layout.options)
        sheet = Sheet(sheet.name, sheet.area._replace(top=options.skipRows + 1), sheet.merged, (), sheet.spool)
        try:
            table = SheetTable(file, sheet, options.model_copy(update={"mergedCells": "first"}))
        except CellFaultError as fault:
            raise UsageError(f"{file.name}{sheet.place(fault.row, fault.column)}: {fault.text}") from None
        errors, merged = _error_cell_layout(table, options), _merged_cell_layout(table)
    chosen = named | layout.options | errors.options | merged.options
    return Layout(chosen, [*hidden, *layout.notes, *errors.notes, *merged.notes])


def _table_layout(file: Path, sheet: Sheet, header: bool | None, skip_rows: int | None) -> Layout:
    def as_rows(found: Iterable[cells.Row]) -> list[Row]:
        return [
            Row(
                number,
                [plain_text(row.get(at, "")).strip() for at in columns],
                [_for_formats(row.get(at, "")) for at in columns],
            )
            for number, row in found
        ]

    filled = (
        (number, row)
        for number, row in sheet.rows()
        if number >= sheet.area.top and any(plain_text(cell).strip() for cell in row.values())
    )
    first, last = list(islice(filled, SAMPLE_LINES)), deque(filled, TAIL_LINES)
    columns = sorted({at for _, row in (*first, *last) for at in row})
    return propose_table(file, as_rows(first), as_rows(last), None, header, skip_rows)


def _for_formats(cell: cells.Cell) -> str:
    """A cell as the guessing of formats sees it. A numeric cell has no format to guess, so "0" stands in."""
    return cell.strip() if isinstance(cell, str) else "0" if isinstance(cell, int | float) else ""


def _error_cell_layout(table: SheetTable, options: FileOptions) -> Layout:
    places: dict[str, str] = {}
    for number, row in table.rows():
        for at, cell in row.items():
            if isinstance(cell, cells.Unreadable) and cell not in (cells.NO_RESULT, cells.NO_SUCH_DATE):
                places.setdefault(cell.text, cell_name(number, at))
    if not places:
        return Layout({}, [])
    words = list(dict.fromkeys([*filter(None, options.null_words), *places]))
    notes = [
        f"Cells with the error {code}, such as {cell}, load as null. To stop at them, remove it from nullValue."
        for code, cell in places.items()
    ]
    return Layout({"nullValue": words}, notes)


def _merged_cell_layout(table: SheetTable) -> Layout:
    """Fill merged cells only if they are labels merged down a column: a repeated number would be counted twice."""
    if not (merged := table.merged_in_rows()):
        return Layout({}, [])
    if all(area.left == area.right and not isinstance(cell, int | float) for area, cell in merged.items()):
        choice, effect = "fill", "repeat their value in each row. To keep it in the first alone, set mergedCells: first"
    else:
        choice, effect = "first", "keep their value in the first cell alone. To repeat it, set mergedCells: fill"
    return Layout({"mergedCells": choice}, [f"Merged cells, such as {min(merged)}, {effect}."])
