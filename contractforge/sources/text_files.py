"""Opening CSV and JSON files as text."""

from __future__ import annotations

import codecs
import gzip
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import fsspec

from contractforge.contracts.file_options import FileOptions
from contractforge.errors import DataError


def is_plain_utf8(file: Path, options: FileOptions) -> bool:
    if options.encoding != "utf-8" or options.skipRows or file.suffix.lower() in (".zip", ".bz2", ".xz", ".gz"):
        return False
    with file.open("rb") as start:
        return start.read(3) != codecs.BOM_UTF8


@contextmanager
def open_text(file: Path, options: FileOptions, newline: str | None = "") -> Iterator[TextIO]:
    """The file's text, unpacked and decoded, from the line after `skipRows`."""
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    try:
        if file.suffix.lower() == ".zip":
            with zipfile.ZipFile(file) as archive:
                if len(members := [name for name in archive.namelist() if not name.startswith("__MACOSX")]) != 1:
                    raise DataError(f"{file.name} holds {len(members)} files; a zipped source must hold one")
        with fsspec.filesystem("file").open(
            str(file), "rt", compression="infer", encoding=encoding, newline=newline
        ) as text:
            for _ in range(options.skipRows):
                text.readline()
            yield text
    except UnicodeError:
        raise DataError(
            f"{file.name} is not {options.encoding} text; set options.encoding, as in windows-1252"
        ) from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, EOFError):
        raise DataError(f"{file.name} is not a complete {file.suffix} archive") from None


def mixes_line_ends(file: Path, options: FileOptions) -> bool:
    with open_text(file, options) as text:
        while text.read(1 << 20):
            if isinstance(text.newlines, tuple):
                return True
    return False
