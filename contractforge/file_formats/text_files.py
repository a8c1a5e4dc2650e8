"""Opening CSV and JSON files as text."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from contractforge.contracts.file_options import FileOptions
from contractforge.file_formats.file_faults import FileFaultError
from contractforge.storage.locations import Location, open_bytes

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ARCHIVES = {".zip", *_DECOMPRESSORS}
_ZIP_ENCRYPTED = 0x1
_DAMAGE = (gzip.BadGzipFile, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError)
_WORKBOOK = "is a workbook or another office document, not text; read a workbook with type: excel, or format: excel"
_NOT_TEXT = {
    rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0": _WORKBOOK,
    rb"PK\x03\x04": "is a zip archive or a workbook, not text; an archive's name has to end in .zip",
    rb"\x1f\x8b": "is a gzip archive, not text; its name has to end in .gz",
    rb"BZh\d1AY&SY": "is a bzip2 archive, not text; its name has to end in .bz2",
    rb"\xfd7zXZ\x00": "is an xz archive, not text; its name has to end in .xz",
    rb"PAR1\x15": "is a Parquet file, not text; read it as parquet",
    rb"ORC[\n\x11]?.?[\x00-\x08]": "is an ORC file, not text; read it as orc",
    rb"Obj\x01": "is an Avro file, not text; read it as avro",
    rb"%PDF-\d": "is a PDF document, not text",
    rb"SQLite format 3\x00": "is an SQLite database, not text",
    rb"\x89PNG|\xff\xd8\xff": "is a picture, not text",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "is an archive of a kind that is not read; unpack it first",
}
_UTF16 = re.compile(rb"\xff\xfe|\xfe\xff|\x00?([^\x00]\x00){4}")


def _require_text(file: Location, start: bytes, encoding: str) -> None:
    """Refuse binary files by signature. Otherwise they would decode as garbage, or fail as an encoding error."""
    for signature, fault in _NOT_TEXT.items():
        if re.match(signature, start, re.S):
            raise FileFaultError(file, None, fault)
    if _UTF16.match(start) and not encoding.startswith(("utf-16", "utf-32")):
        actual = "utf-16" if start[0] >= 0xFE else "utf-16-le" if start[0] else "utf-16-be"
        raise FileFaultError(file, None, f"is not {encoding} text; set options.encoding, as in {actual}")


def _unpacked(file: Location, content: IO[bytes]) -> IO[bytes]:
    suffix = file.suffix.lower()
    if suffix in _DECOMPRESSORS:
        unpacked: IO[bytes] = _DECOMPRESSORS[suffix](content)
        return unpacked
    return _only_member(file, content) if suffix == ".zip" else content


def _only_member(file: Location, content: IO[bytes]) -> IO[bytes]:
    zipped = zipfile.ZipFile(content)
    members = [m for m in zipped.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX")]
    if {"[Content_Types].xml", "mimetype"} & {member.filename for member in members}:
        raise FileFaultError(file, None, _WORKBOOK)
    if len(members) != 1:
        raise FileFaultError(file, None, f"holds {len(members)} files; a zipped source must hold one")
    if members[0].flag_bits & _ZIP_ENCRYPTED:
        raise FileFaultError(file, None, "is protected by a password; unpack it first")
    try:
        return zipped.open(members[0])
    except NotImplementedError:
        fault = "is packed by a method that is not read, such as Deflate64; unpack it first, or pack it as .gz"
        raise FileFaultError(file, None, fault) from None


def is_plain_utf8(file: Location, options: FileOptions) -> bool:
    if options.encoding != "utf-8" or options.skipRows or file.suffix.lower() in _ARCHIVES:
        return False
    with open_bytes(file) as start:
        return start.read(3) != codecs.BOM_UTF8


@contextmanager
def open_text(file: Location, options: FileOptions, newline: str | None = "") -> Iterator[TextIO]:
    """The file's text, unpacked and decoded, from the line after `skipRows`."""
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    try:
        with open_bytes(file) as content:
            unpacked = _unpacked(file, content)
            _require_text(file, unpacked.read(64), options.encoding)
            unpacked.seek(0)
            with io.TextIOWrapper(unpacked, encoding, newline=newline) as text:
                for _ in range(options.skipRows):
                    text.readline()
                yield text
    except UnicodeError:
        fault = f"is not {options.encoding} text; set options.encoding, as in windows-1252"
        raise FileFaultError(file, None, fault) from None
    except (*_DAMAGE, OSError) as error:
        if not (isinstance(error, _DAMAGE) or str(error) == "Invalid data stream"):  # bz2 has no error class
            raise
        raise FileFaultError(file, None, f"is not a complete {file.suffix} archive") from None


def recode(file: Location, options: FileOptions, to: Path, newline: str | None = "") -> Path:
    """Copy the file's text as plain UTF-8."""
    with open_text(file, options, newline) as text, to.open("w", encoding="utf-8", newline="") as copy:
        shutil.copyfileobj(text, copy)
    return to


def mixes_line_ends(file: Location, options: FileOptions) -> bool:
    with open_text(file, options) as text:
        while text.read(1 << 16):
            if isinstance(text.newlines, tuple):
                return True
    return False
