"""What the path of each of a source's files says: its name below the source's folder, and its folders' values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_origins import mapped_name
from contractforge.contracts.placeholders import PLACEHOLDER, Resolve, fill
from contractforge.contracts.sources import Source
from contractforge.errors import DataError
from contractforge.sources.files.folder_values import FolderError, folder_values, withholding
from contractforge.sources.files.listing import location_of
from contractforge.sources.listed_files import ListedFile
from contractforge.storage.locations import Location, is_url, size_of


def withheld_folders(bundle: Bundle) -> set[str]:
    """Lower-case names of the folder columns that are PII, or identify a person."""
    pii = {name.lower() for name in bundle.annotations.pii} if bundle.annotations else set()
    pii.update(name.lower() for names in bundle.ingestion.subject_columns.values() for name in names)
    names = bundle.ingestion.source.read.folder_columns
    return {name.lower() for name in names if mapped_name(bundle.ingestion, name).lower() in pii}


def described(files: Sequence[Location], source: Source, bundle: Bundle, resolve: Resolve) -> list[ListedFile]:
    """`source` has its placeholders filled in. Folders count wherever the source's path or a file's has them."""
    path, columns, withheld = (
        _parts(location_of(source, bundle.root)),
        source.read.folder_schema,
        withheld_folders(bundle),
    )
    fixed = path[: max(0, len(path) - _varying_names(bundle.ingestion.source.path or "", resolve))]
    outside = 0 if _is_absolute(source.path or "") else len(bundle.root.parts)
    found = []
    for file in files:
        parts = _parts(file)
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(fixed, parts[:-1], strict=False))  # up to a wildcard
        name = "/".join(parts[len(list(shared)) :])
        shown = withholding(name, withheld).encode(errors="backslashreplace").decode()
        try:
            found.append(ListedFile(file, name, shown, folder_values(parts[outside:-1], columns)))
        except FolderError as error:
            if not size_of(file):  # a marker, such as day=2026-01-01_$folder$
                continue
            raise DataError(f"{shown} {error}") from None
        if source.read.file_column and re.search("[\ud800-\udfff]", name):
            raise DataError(f"{shown} has a name that is not UTF-8 text, so read.file_column can't hold it; rename it")
    return found


def _parts(location: Location) -> list[str]:
    return list(location.parts) if isinstance(location, Path) else list(filter(None, location.key.split("/")))


def _is_absolute(path: str) -> bool:
    return is_url(path) or Path(path.removeprefix("project://").removeprefix("file://")).is_absolute()


def _varying_names(written: str, resolve: Resolve) -> int:
    """How many parts at the path's end may differ between runs: those from its first parameter on.

    These parts stay in a file's name, or `in/{{ parameter:day }}/orders.csv` would give every day's file the same name.
    A parameter that gives the bucket or an absolute start only locates the source. No name includes a secret.
    """
    filled, placeholders = fill(written, resolve), list(PLACEHOLDER.finditer(written))
    after_secrets = max((at + 1 for at, each in enumerate(placeholders) if each[1] == "secret"), default=0)
    secrets_end = len(fill(written[: placeholders[after_secrets - 1].end()], resolve)) if after_secrets else 0
    for placeholder in placeholders[after_secrets:]:
        before = fill(written[: placeholder.start()], resolve)
        start = before.rfind("/") + 1
        if start >= secrets_end and not (re.fullmatch(r"(\w+://[^/]*)?", before) and _is_absolute(filled)):
            return len(Path(filled[start:].removeprefix("/")).parts)
    return 0
