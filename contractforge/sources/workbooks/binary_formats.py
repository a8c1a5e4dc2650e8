"""The cells of an .xls or .xlsb file, through calamine."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from contractforge.contracts.cell_ranges import CellRange
from contractforge.errors import SourceUnavailableError
from contractforge.extras import require_extras
from contractforge.sources.workbooks import cells
from contractforge.sources.workbooks.cells import Cell, Row, Shown
from contractforge.sources.workbooks.number_formats import clock
from contractforge.storage.locations import Location

MOST_MEMORY = 2 << 30


def _answer(file: Location, request: dict[str, object]) -> Any:
    request |= {"most_cells": cells.MOST_CELLS, "most_memory": MOST_MEMORY, "path": [*map(str, sys.path)]}
    script = Path(__file__).with_name("calamine_process.py")
    done = subprocess.run(
        [sys.executable, "-P", script], input=json.dumps(request).encode(), capture_output=True, check=False
    )
    if done.returncode not in (0, -signal.SIGABRT):
        raise SourceUnavailableError(f"the process that reads {file.name} ended with status {done.returncode}")
    answer: Any = {"fault": "size"} if done.returncode else json.loads(done.stdout)
    if (fault := answer.get("fault")) == "size":
        raise cells.too_many_cells(file, f" or {MOST_MEMORY >> 30} GiB of memory")
    if fault == "system" and answer["errno"]:
        raise OSError(answer["errno"], os.strerror(answer["errno"]))
    if fault:
        raise cells.protected(file) if fault == "password" else cells.damaged(file)
    return answer


def _named_for_calamine(file: Location, suffixes: Sequence[str], link: Path) -> list[str]:
    """Links with the given suffixes. calamine picks its reader by suffix, and reports no password when it guesses."""
    if isinstance(file, Path):
        link.symlink_to(file.absolute())
    else:
        file.download(link)
    for suffix in suffixes:
        link.with_suffix(suffix).symlink_to(link)
    return [str(link.with_suffix(suffix)) for suffix in suffixes]


def _cell(value: Any) -> Cell:
    if isinstance(value, bool):
        return cells.TRUE if value else cells.FALSE
    if isinstance(value, str | int | float):
        return value
    kind, content = value
    if kind == "duration":
        return clock(content)
    return Shown(content) if kind == "shown" else cells.error_cell(content)


class BinaryWorkbook:
    def __init__(
        self, file: Location, sheet: str | None, temporary_file: Callable[[str], Path], *, is_zipped: bool
    ) -> None:
        """Only `sheet` can be read afterwards, or without one the visible sheets."""
        require_extras("excel")
        # An .xlsx or .xlsb file with a password has the same container as an .xls file.
        files = _named_for_calamine(file, [".xlsb"] if is_zipped else [".xls", ".xlsx"], temporary_file("workbook"))
        self._rows = temporary_file("cells")
        answer = _answer(file, {"files": files, "sheet": sheet, "rows": str(self._rows)})
        self.sheets: dict[str, bool] = answer["sheets"]
        self._merged = answer["merged"]

    def rows(self, sheet: str) -> Iterator[Row]:
        with self._rows.open(encoding="utf-8") as lines:
            for name, number, found in map(json.loads, lines):
                if name == sheet:
                    yield number, {at: _cell(value) for at, value in found}

    def merged(self, sheet: str) -> Sequence[CellRange]:
        return [CellRange(*(at + 1 for at in (*first, *last))) for first, last in self._merged[sheet]]
