"""A script that writes a workbook's cells as JSON lines, with calamine. It imports nothing from this package.

calamine holds a sheet as one rectangle, and aborts the process if it runs out of memory. So it gets its own process.
"""

from __future__ import annotations

import json
import resource
import sys
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any


def _tagged(value: Any) -> tuple[str, Any]:
    if isinstance(value, timedelta):
        return "duration", round(value / timedelta(milliseconds=1))
    if isinstance(value, datetime):
        return "shown", value.isoformat(" ")
    return ("shown", value.isoformat()) if hasattr(value, "isoformat") else ("error", value.value)


def _opened(file: str, *other_names: str) -> Any:
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError

    try:
        return CalamineWorkbook.from_path(file)
    except CalamineError as error:
        if isinstance(error, PasswordError) or not other_names:
            raise
    return _opened(*other_names)


def _dump(request: dict[str, Any]) -> dict[str, Any]:
    from python_calamine import PasswordError, SheetTypeEnum, SheetVisibleEnum

    try:
        book = _opened(*request["files"])
    except PasswordError:
        return {"fault": "password"}
    worksheets = (each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet)
    sheets = {each.name: each.visible == SheetVisibleEnum.Visible for each in worksheets}
    wanted, merged = request["sheet"], {}
    with open(request["rows"], "w", encoding="utf-8") as rows:  # noqa: PTH123
        for name, is_visible in sheets.items():
            if not (name.strip().casefold() == wanted.strip().casefold() if wanted else is_visible):
                continue
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            if sheet.height * sheet.width > request["most_cells"]:
                return {"fault": "size"}
            merged[name] = sheet.merged_cell_ranges
            for number, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
                first = sheet.start[1] + 1 if sheet.start else 1
                if found := [(at, value) for at, value in enumerate(row, first) if value is not None and value != ""]:
                    rows.write(json.dumps([name, number, found], default=_tagged) + "\n")
    return {"sheets": sheets, "merged": merged}


def main() -> None:
    request = json.load(sys.stdin)
    sys.path[:] = request["path"]
    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, request["most_memory"])):
        with suppress(ValueError, OSError):  # a lower limit is in force, or the system has no such limit
            resource.setrlimit(limit, (most, most))
    try:
        answer = _dump(request)
    except (MemoryError, OSError) as error:
        answer = {"fault": "size"} if isinstance(error, MemoryError) else {"fault": "system", "errno": error.errno}
    except BaseException:  # a panic in Rust is no Exception, and an error's text may quote a cell
        answer = {"fault": "damaged"}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
