"""Opening a workbook by its content, whatever its extension, and choosing its sheet."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from contractforge.errors import ContractForgeError, suggestion
from contractforge.file_formats.file_faults import FileFaultError
from contractforge.sources.workbooks import cells
from contractforge.sources.workbooks.binary_formats import BinaryWorkbook
from contractforge.sources.workbooks.cells import Workbook
from contractforge.sources.workbooks.ods import Ods
from contractforge.sources.workbooks.xlsx import Xlsx
from contractforge.storage.locations import Location, open_bytes, size_of

_SAVE = "open it in a spreadsheet and save it as .xlsx"
_NO_WORKBOOK = {
    rb"\Z": "is empty, not a workbook",
    rb"(?is).*urn:schemas-microsoft-com:office:spreadsheet": f"is an XML Spreadsheet 2003, which is not read; {_SAVE}",
    rb"(?i)(\xef\xbb\xbf)?\s*(<|MIME-Version)": f"is a web page or XML, not a workbook; {_SAVE}",
    rb"\x1f\x8b|BZh\d|\xfd7zXZ": "is an archive, not a workbook; unpack it first",
    rb"%PDF-\d": "is a PDF document, not a workbook",
    rb"\xff\xfe|\xfe\xff|[^\x00-\x08]*\Z": "is text, not a workbook; read it as csv, whatever its name ends in",
    rb"": "is not a workbook, or is one from before Excel 5",
}
_DAMAGE = (BadZipFile, zlib.error, EOFError, ExpatError, ValueError, LookupError, NotImplementedError)


@contextmanager
def open_workbook(file: Location, sheet: str | None, temporary_file: Callable[[str], Path]) -> Iterator[Workbook]:
    """A library's error is never passed on, since it may quote a cell."""
    if file.name.startswith("~$"):
        raise FileFaultError(file, None, "is the lock file of a workbook that is open, not the workbook")
    try:
        with open_bytes(file) as content:
            start = content.read(1024)
            if start.startswith(b"\xd0\xcf\x11\xe0"):
                if size_of(file) > cells.MOST_UNPACKED_BYTES:
                    raise cells.too_large(file, cells.MOST_UNPACKED_BYTES)
                yield BinaryWorkbook(file, sheet, temporary_file, is_zipped=False)
            elif start.startswith(b"PK"):
                with ZipFile(content) as archive:
                    yield _zipped(file, archive, sheet, temporary_file)
            else:
                raise FileFaultError(file, None, next(f for sign, f in _NO_WORKBOOK.items() if re.match(sign, start)))
    except ContractForgeError:
        raise
    except _DAMAGE:
        raise cells.damaged(file) from None


def _zipped(file: Location, archive: ZipFile, sheet: str | None, temporary_file: Callable[[str], Path]) -> Workbook:
    members = archive.infolist()
    if sum(member.file_size for member in members) > cells.MOST_UNPACKED_BYTES:
        raise cells.too_large(file, cells.MOST_UNPACKED_BYTES)
    if any(member.flag_bits & 1 for member in members):
        raise cells.protected(file)
    names = {member.filename.replace("\\", "/").lower() for member in members}
    if "xl/workbook.bin" in names:
        return BinaryWorkbook(file, sheet, temporary_file, is_zipped=True)
    if any(name.startswith("xl/") for name in names):
        return Xlsx(file, archive)
    if "mimetype" in names and b"spreadsheet" in archive.open("mimetype").read(100):
        if b"encryption-data" in archive.open("META-INF/manifest.xml").read(1 << 20):
            raise cells.protected(file)
        return Ods(file, archive)
    raise FileFaultError(file, None, "is a zip archive or another kind of document, not a workbook")


def _listed(book: Workbook, names: list[str]) -> str:
    return ", ".join(repr(name) + " (hidden)" * (not book.sheets[name]) for name in names[:20])


def chosen_sheet(file: Location, book: Workbook, wanted: str | None, warnings: list[str]) -> str:
    """The sheet of that name, in any letter case. Without a name, the only visible sheet that has cells."""
    names = list(book.sheets)
    if wanted:
        alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
        if wanted in alike or len(alike) == 1:
            return wanted if wanted in alike else alike[0]
        fault = f"has no sheet {wanted!r}; its sheets are {_listed(book, names)}.{suggestion(wanted, names)}"
        raise FileFaultError(file, None, fault)
    visible, hidden = ([name for name in names if book.sheets[name] is shown] for shown in (True, False))
    filled = [name for name in visible if next(book.rows(name), None)] if len(names) > 1 else visible
    if len(filled) > 1 or (hidden and not filled):
        raise FileFaultError(
            file, None, f"has the sheets {_listed(book, [*filled, *hidden])}; set options.sheet to one"
        )
    if not visible:
        raise FileFaultError(file, None, "has no worksheet")
    chosen = (filled or visible)[0]
    if hidden:
        warnings.append(f"only its sheet {chosen!r} is read, not {_listed(book, hidden)}; to say so, set options.sheet")
    return chosen
