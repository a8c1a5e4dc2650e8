"""The cells of an .xlsx or .xlsm file, streamed.

calamine and openpyxl both give a formula without a stored result as an empty cell. calamine also hides a cell's format
and holds the whole rectangle in memory, and openpyxl's streaming mode hides merged cells. So the XML is read here.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import IO
from zipfile import ZipFile

from contractforge.contracts.cell_ranges import LAST_COLUMN, LAST_ROW, CellRange, column_number
from contractforge.sources.workbooks import cells, number_formats
from contractforge.sources.workbooks.cells import Cell, Row
from contractforge.sources.workbooks.xml_parts import iso_moment, local_names, parse, parsing, stored_number
from contractforge.storage.locations import Location

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_MOST_ELEMENTS = 1 << 20
_TRUE = ("1", "true")


def _unescaped(text: str) -> str:
    """A character that XML can't hold is written as `_x000D_`."""
    if "_x" not in text:
        return text
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text).encode("utf-16", "surrogatepass").decode("utf-16")


class Xlsx:
    def __init__(self, file: Location, archive: ZipFile) -> None:
        self._file, self._archive = file, archive
        self._members = {member.filename.replace("\\", "/").lower(): member for member in archive.infolist()}
        self._merged: dict[str, list[CellRange]] = {}
        main = next((path for kind, path in self._links("").values() if kind == "officeDocument"), "xl/workbook.xml")
        links, found = self._links(main), self._elements(main, "sheet", "workbookPr", "calcPr")
        self._parts = dict(links.values())
        settings = {key: value for name, each in found if name != "sheet" for key, value in each.items()}
        self._from_1904 = settings.get("date1904") in _TRUE
        # A library that writes formulas can't compute them. It stores 0, and asks for a calculation on opening.
        self._placeholder = "0" if settings.get("fullCalcOnLoad") in _TRUE else None
        self.sheets: dict[str, bool] = {}
        self._paths: dict[str, str] = {}
        for sheet in (each for name, each in found if name == "sheet"):
            kind, path = links.get(next((v for key, v in sheet.items() if key.endswith(":id")), ""), ("", ""))
            if kind == "worksheet":
                name = _unescaped(sheet["name"])
                self.sheets[name], self._paths[name] = sheet.get("state", "visible") == "visible", path

    def _open(self, path: str, most: int = cells.MOST_HELD_BYTES) -> IO[bytes]:
        if (member := self._members[path.lower()]).file_size > most:
            raise cells.too_large(self._file, most, " of texts or styles")
        return self._archive.open(member)

    def _elements(self, path: str, *names: str) -> list[tuple[str, dict[str, str]]]:
        found, local = list[tuple[str, dict[str, str]]](), local_names()

        def start(name: str, attributes: dict[str, str]) -> None:
            if local[name] in names:
                found.append((local[name], attributes))
                if len(found) > _MOST_ELEMENTS:
                    raise cells.damaged(self._file)

        parse(self._open(path), start)
        return found

    def _links(self, path: str) -> dict[str, tuple[str, str]]:
        """The kind and path of each part that the part at `path` refers to. Nothing outside the archive is opened."""
        folder, name = posixpath.split(path)
        if (listing := posixpath.join(folder, "_rels", f"{name}.rels")).lower() not in self._members:
            return {}
        return {
            link["Id"]: (
                link["Type"].rpartition("/")[2],
                posixpath.normpath(posixpath.join(folder, link["Target"].replace("\\", "/"))).lstrip("/"),
            )
            for _, link in self._elements(listing, "Relationship")
        }

    @cached_property
    def _readings(self) -> dict[str, number_formats.Reading]:
        """The conversion for each style that doesn't show a plain number, by the style's index."""
        codes = {str(number): code for number, code in number_formats.BUILT_IN.items()}
        used, section = list[str](), ""
        names = ("numFmts", "numFmt", "cellStyleXfs", "cellXfs", "xf", "dxfs")
        for name, each in self._elements(self._parts["styles"], *names) if "styles" in self._parts else ():
            if name == "numFmt" and section == "numFmts":
                codes[each["numFmtId"]] = each["formatCode"]
            elif name == "xf" and section == "cellXfs":
                used.append(each.get("numFmtId", "0"))
            elif name not in ("numFmt", "xf"):
                section = name
        by_id = {key: number_formats.reading_of(code, from_1904=self._from_1904) for key, code in codes.items()}
        return {str(at): reading for at, key in enumerate(used) if (reading := by_id.get(key))}

    @cached_property
    def _shared_texts(self) -> list[str]:
        texts, pieces, local = list[str](), list[str](), local_names()
        is_text = is_phonetic = False

        def start(name: str, _: dict[str, str]) -> None:
            nonlocal is_text, is_phonetic
            is_phonetic = is_phonetic or local[name] == "rPh"
            is_text = local[name] == "t" and not is_phonetic

        def end(name: str) -> None:
            nonlocal is_text, is_phonetic
            is_text, is_phonetic = False, is_phonetic and local[name] != "rPh"
            if local[name] == "si":
                texts.append(_unescaped("".join(pieces)))
                pieces.clear()

        if self._parts.get("sharedStrings", "").lower() in self._members:
            parse(self._open(self._parts["sharedStrings"]), start, end, lambda t: pieces.append(t) if is_text else None)
        return texts

    def _cell(self, attributes: dict[str, str], text: str, has_formula: bool) -> Cell:
        kind = attributes.get("t", "n")
        if has_formula and kind not in ("str", "inlineStr") and (not text or (kind, text) == ("n", self._placeholder)):
            return cells.NO_RESULT
        if kind == "e":
            return cells.error_cell(text)
        if not text:
            return ""
        if kind == "n":
            reading = self._readings.get(attributes.get("s", "0"))
            return reading(stored_number(text)) if reading else stored_number(text)
        if kind == "s":
            return self._shared_texts[int(text)]
        if kind == "b":
            return cells.TRUE if text in _TRUE else cells.FALSE
        return iso_moment(text) if kind == "d" else _unescaped(text)

    def rows(self, sheet: str) -> Iterator[Row]:
        ready, row, pieces, local = list[Row](), dict[int, Cell](), list[str](), local_names()
        merged = self._merged[sheet] = []
        cell: dict[str, str] = {}
        number = column = 0
        is_text = is_phonetic = has_formula = has_value = False

        def start(name: str, attributes: dict[str, str]) -> None:
            nonlocal cell, number, column, is_text, is_phonetic, has_formula, has_value
            if (name := local[name]) == "c":
                cell, has_formula, has_value = attributes, False, False
                column = column_number(cell["r"].rstrip("0123456789")) if "r" in cell else column + 1
                pieces.clear()
            elif name in ("v", "t"):
                is_text, has_value = not is_phonetic, True
            elif name == "row":
                before, number, column = number, int(attributes.get("r", number + 1)), 0
                if not before < number <= LAST_ROW:
                    raise ValueError("the rows are out of order")
            elif name == "f":
                has_formula = True
            elif name == "is":
                pieces.clear()
            elif name == "rPh":
                is_phonetic = True
            elif name == "mergeCell" and ":" in attributes["ref"]:
                merged.append(CellRange.parse(attributes["ref"]))

        def end(name: str) -> None:
            nonlocal row, is_text, is_phonetic
            is_text = False
            if (name := local[name]) == "c":
                value = self._cell(cell, "".join(pieces), has_formula) if has_value else has_formula and cells.NO_RESULT
                if value is not False and value != "":
                    if column in row or column > LAST_COLUMN:
                        raise ValueError("a cell is repeated, or lies outside the sheet")
                    row[column] = value
            elif name == "row" and row:
                ready.append((number, row))
                row = {}
            elif name == "rPh":
                is_phonetic = False

        def text(piece: str) -> None:
            if is_text:
                pieces.append(piece)

        for _ in parsing(self._open(self._paths[sheet], cells.MOST_UNPACKED_BYTES), start, end, text):
            yield from ready
            ready.clear()
            if len(merged) > _MOST_ELEMENTS:
                raise cells.damaged(self._file)

    def merged(self, sheet: str) -> Sequence[CellRange]:
        return self._merged[sheet]
