"""A sheet's cells and ranges, as spreadsheets write them. Rows and columns count from 1."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

LAST_ROW, LAST_COLUMN = 1 << 24, 1 << 14
_RANGE = re.compile(r"([A-Z]{1,3})([1-9][0-9]{0,6})?(?::([A-Z]{1,3})([1-9][0-9]{0,6})?)?")


@cache
def column_number(letters: str) -> int:
    number = sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(letters)))
    if not (re.fullmatch("[A-Z]+", letters) and number <= LAST_COLUMN):
        raise ValueError("a sheet's columns are A to XFD")
    return number


def column_letters(number: int) -> str:
    return column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


def cell_name(row: int, column: int) -> str:
    return f"{column_letters(column)}{row}"


class CellRange(NamedTuple):
    top: int = 1
    left: int = 1
    bottom: int = LAST_ROW
    right: int = LAST_COLUMN

    @classmethod
    def parse(cls, text: str) -> CellRange:
        """An omitted edge is unbounded: `B3` is everything from that cell on. Raises ValueError."""
        found = _RANGE.fullmatch(re.sub(r"[$ ]", "", text.upper()))
        if not (found and (found[2] or found[3])):
            raise ValueError("expected a range such as B3:F200, B3:F, B:F or B3; the sheet's name goes in sheet")
        right = column_number(found[3]) if found[3] else LAST_COLUMN
        area = cls(int(found[2] or 1), column_number(found[1]), int(found[4] or LAST_ROW), right)
        if area.top > area.bottom or area.left > area.right:
            raise ValueError("a range goes from its top left cell to its bottom right one")
        return area

    def __str__(self) -> str:
        return f"{cell_name(self.top, self.left)}:{cell_name(self.bottom, self.right)}"
