"""A sheet's table as a CSV copy with a header, in which each cell is spelled so that its column's type holds it."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from contractforge.contracts.cell_ranges import LAST_COLUMN, column_letters
from contractforge.contracts.file_options import FileOptions
from contractforge.errors import DataError, suggestion
from contractforge.file_formats.file_faults import OR_QUARANTINE
from contractforge.file_formats.malformed_lines import Malformed
from contractforge.sources.request import Wanted
from contractforge.sources.trial_conversion import expected_types
from contractforge.sources.workbooks.cells import Cell, Padded, Unreadable
from contractforge.sources.workbooks.sheet import Sheet, read_sheet
from contractforge.sources.workbooks.table import CellFaultError, SheetTable, plain_text
from contractforge.sql.types import NUMBER_KINDS, Kind, Schema
from contractforge.storage.locations import Location

_MOST_EMPTY_COLUMNS = 256
_MOST_QUARANTINED = 100_000


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if text else ""


def _speller(kind: Kind | None, options: FileOptions) -> Callable[[Cell], str]:
    """Formats a column's cells. A double keeps every bit, and other types get the 15 digits that a spreadsheet shows.

    A `kind` of None means that the type will be inferred.
    """
    digits = "" if kind in (None, Kind.DOUBLE, Kind.FLOAT) else ".15g"
    leading, trailing, point = (
        options.ignoreLeadingWhiteSpace,
        options.ignoreTrailingWhiteSpace,
        options.decimalSeparator,
    )

    is_number = kind in NUMBER_KINDS

    def spell(cell: Cell) -> str:
        if isinstance(cell, str):
            cell = cell.lstrip(" ") if leading else cell
            return _quoted(cell.rstrip(" ") if trailing else cell)
        if isinstance(cell, int):
            return str(cell)
        if isinstance(cell, float):
            if cell.is_integer() and abs(cell) <= 2**53:
                return str(int(cell))
            text = format(cell, digits)
            # A fourth decimal place keeps a replay with other separators from reading 1.234 as a thousand.
            text += "0" * (is_number and text[-4:-3] == "." and "e" not in text)
            return text if point == "." else _quoted(text.replace(".", point))
        return str(cell.number) if isinstance(cell, Padded) and is_number else _quoted(cell.text)

    return spell


@dataclass(frozen=True)
class _Field:
    column: int
    name: str
    spell: Callable[[Cell], str]
    is_used: bool


class SheetCopy:
    def __init__(self, sheet: Sheet, options: FileOptions, declared: Schema | None, wanted: Wanted, path: Path) -> None:
        self._sheet, self._options, self._declared, self._wanted = sheet, options, declared, wanted
        self.path = path
        self.left_out: list[Malformed] = []
        """Under `on_bad_value: quarantine`, the rows with a cell that can't be read."""
        self.warnings: list[str] = []
        self._columns: dict[str, int] = {}
        self._lines, self._rows = array("q"), array("q")
        """Pairs of a line in the copy and a row in the sheet, wherever the offset between the two changes."""

    def place(self, line: int, column: str | None) -> str:
        if not (after := bisect_right(self._lines, line)):
            return self._sheet.place()
        row = self._rows[after - 1] + line - self._lines[after - 1]
        return self._sheet.place(row, self._columns.get((column or "").lower(), 0))

    def _named_by_header(self, table: SheetTable, number: int, header: dict[int, Cell]) -> dict[int, str]:
        area, names, seen = self._sheet.area, dict[int, str](), dict[str, int]()
        given = {at: text for at, cell in header.items() if (text := plain_text(cell).strip())}
        is_placed = "skipRows" in self._options.model_fields_set or self._options.range
        width = len(table.columns)
        if len(given) == 1 and not is_placed and (width > 2 or (width == 2 and min(table.columns) in given)):
            raise CellFaultError(number, 0, "this is a title, not a header; set options.skipRows or options.range")
        for at in sorted(table.columns):
            names[at] = name = given.get(at) or f"_c{at - area.left}"
            if isinstance(cell := header.get(at), Unreadable) and self._is_used(name):
                raise CellFaultError(number, at, f"the header's cell {cell.cause.partition('; to load')[0]}")
            if (first := seen.setdefault(name.lower(), at)) != at and (not self._declared or name in self._declared):
                columns = f"{column_letters(first)} and {column_letters(at)}"
                raise CellFaultError(number, at, f"columns {columns} of the header have the same name")
        for name in self._declared.names if self._declared else ():
            if name.lower() not in seen:
                hint = suggestion(name, list(given.values()))
                raise CellFaultError(number, 0, f"the header lacks '{name}', which read.schema lists.{hint}")
        return names

    def _named_by_position(self, table: SheetTable) -> dict[int, str]:
        """Names count from the range's first column, so that a column that is empty one day shifts no other."""
        area, last = self._sheet.area, max(table.columns)
        if self._declared:
            if last - area.left >= (width := len(self._declared.names)):
                fault = f"has {last - area.left + 1} columns from {column_letters(area.left)} on"
                raise CellFaultError(0, 0, f"{fault}, and read.schema lists {width}; set options.range")
            return dict(enumerate(self._declared.names, area.left))
        columns = range(area.left, (area.right if area.right < LAST_COLUMN else last) + 1)
        if len(columns) - len(table.columns) > _MOST_EMPTY_COLUMNS:
            fault = f"most columns up to {column_letters(columns[-1])} are empty; set options.range to the table's"
            raise CellFaultError(0, 0, fault)
        return {at: f"_c{at - area.left}" for at in columns}

    def _is_used(self, name: str) -> bool:
        used = self._declared.names if self._declared else self._wanted.columns
        return not used or name.lower() in map(str.lower, used)

    def _fields(self, table: SheetTable) -> list[_Field]:
        names = self._named_by_header(table, *table.header) if table.header else self._named_by_position(table)
        types = self._declared or expected_types(self._wanted.stored, self._wanted.published)

        def kind(name: str) -> Kind | None:
            if not (self._declared or self._options.inferSchema):
                return Kind.STRING
            return types[name].type.kind if name in types else None

        return [_Field(at, n, _speller(kind(n), self._options), self._is_used(n)) for at, n in names.items()]

    def _quarantine_if_unreadable(self, number: int, row: dict[int, Cell], fields: list[_Field], text: str) -> bool:
        for field in fields:
            cell = row.get(field.column)
            if isinstance(cell, Unreadable) and field.is_used and cell.text not in self._options.null_words:
                if not self._wanted.keeps_bad_rows:
                    raise CellFaultError(number, field.column, f"the cell {cell.cause}. {OR_QUARANTINE}")
                if len(self.left_out) == _MOST_QUARANTINED:
                    many = f"Over {_MOST_QUARANTINED:,} rows have such a cell, so none was quarantined"
                    raise CellFaultError(number, field.column, f"the cell {cell.cause}. {many}")
                place = self._sheet.place(number, field.column)[1:]
                self.left_out.append(Malformed(number, f"the cell {place} {cell.cause.partition(';')[0]}", text))
                return True
        return False

    def write(self, table: SheetTable) -> None:
        with self.path.open("w", encoding="utf-8", newline="") as copy:
            if not table.columns:
                return
            fields = self._fields(table)
            self._columns = {field.name.lower(): field.column for field in fields}
            line, shift = 1, None

            def add(number: int, text: str) -> None:
                nonlocal line, shift
                if shift != (shift := number - line):
                    self._lines.append(line)
                    self._rows.append(number)
                copy.write(f"{text}\n")
                line += 1 + text.count("\n") + text.count("\r") - text.count("\r\n")

            add(table.header[0] if table.header else 0, ",".join(_quoted(field.name) for field in fields))
            for number, row in table.rows():
                text = ",".join([f.spell(row[f.column]) if f.column in row else "" for f in fields])
                if not (
                    Unreadable in map(type, row.values()) and self._quarantine_if_unreadable(number, row, fields, text)
                ):
                    add(number, text)


def copy_sheet(
    file: Location,
    shown: str,
    options: FileOptions,
    declared: Schema | None,
    wanted: Wanted,
    temporary_file: Callable[[str], Path],
) -> SheetCopy:
    """`shown` is the file's name in messages."""
    sheet = read_sheet(file, options, temporary_file)
    copy = SheetCopy(sheet, options, declared, wanted, temporary_file("sheet.csv"))
    try:
        copy.write(table := SheetTable(file, sheet, options))
    except CellFaultError as fault:
        raise DataError(f"{shown}{sheet.place(fault.row, fault.column)}: {fault.text}") from None
    finally:
        sheet.spool.unlink()
    copy.warnings += [f"{shown}: {warning}" for warning in sheet.warnings]
    copy.warnings += [f"{shown}{sheet.place(row)}: {warning}" for row, warning in table.warnings]
    return copy
