"""Opening CSV and JSON files as text."""

from __future__ import annotations

import codecs
import gzip
import io
import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from fsspec.compression import compr

from contractforge.contracts.file_options import FileOptions
from contractforge.errors import DataError
from contractforge.storage.locations import Location, open_bytes

_ARCHIVES = {".gz": "gzip", ".zip": "zip", ".bz2": "bz2", ".xz": "xz"}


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
            if (archive := _ARCHIVES.get(file.suffix.lower())) == "zip":
                zipped = zipfile.ZipFile(content)
                members = [m for m in zipped.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX")]
                if len(members) != 1:
                    raise DataError(f"{file.name} holds {len(members)} files; a zipped source must hold one")
                unpacked = zipped.open(members[0])
            else:
                unpacked = compr[archive](content, mode="rb")
            with io.TextIOWrapper(unpacked, encoding, newline=newline) as text:
                for _ in range(options.skipRows):
                    text.readline()
                yield text
    except UnicodeError:
        raise DataError(
            f"{file.name} is not {options.encoding} text; set options.encoding, as in windows-1252"
        ) from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError):
        raise DataError(f"{file.name} is not a complete {file.suffix} archive") from None


def recode(file: Location, options: FileOptions, to: Path, newline: str | None = "") -> Path:
    """Copy the file's text as plain UTF-8."""
    with open_text(file, options, newline) as text, to.open("w", encoding="utf-8", newline="") as copy:
        shutil.copyfileobj(text, copy)
    return to


def mixes_line_ends(file: Location, options: FileOptions) -> bool:
    with open_text(file, options) as text:
        while text.read(1 << 20):
            if isinstance(text.newlines, tuple):
                return True
    return False
