"""The files that earlier loads have read, and those that this load reads."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from contractforge.contracts.bundle import digest_of
from contractforge.contracts.column_origins import unaltered
from contractforge.contracts.ingestion import Ingestion
from contractforge.ledger.rows import FileRow
from contractforge.sources.files.folder_values import WITHHELD, FolderError, folder_values
from contractforge.sources.listed_files import ListedFile
from contractforge.sql.types import Schema

_NAMED_AT_MOST = 5


@dataclass(eq=False)
class LoadedFile:
    row: FileRow
    """The record of the file's last loaded version."""
    load: int
    """The index of the load that first read the file."""
    listed: ListedFile | None = None
    """None if the file is gone."""
    has_changed: bool = False

    @property
    def obstacle(self) -> str | None:
        """Why the file can't be read again as it was loaded."""
        if self.listed is None:
            return "is gone"
        return "has changed" if self.has_changed else "is in a skipped folder" if self.listed.is_skipped else None


@dataclass(frozen=True, eq=False)
class Arrival:
    listed: ListedFile
    row: FileRow
    corrects: LoadedFile | None = None


def first_few(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - _NAMED_AT_MOST:,} more" if len(listed) > _NAMED_AT_MOST else ""
    return ", ".join(listed[:_NAMED_AT_MOST]) + more


def obstacles(files: Iterable[LoadedFile]) -> str:
    return first_few(f"{file.row.path} {file.obstacle}" for file in files if file.obstacle)


def identity(name: str) -> str:
    """A digest that is the same for each way of writing one path."""
    return digest_of(os.path.normpath(name.replace("s3a://", "s3://", 1)))


def latest_versions(chain: Sequence[FileRow], *, forgets_old_paths: bool) -> dict[str, LoadedFile]:
    """Path digest to the file's last loaded version. `chain` is newest first."""
    files: dict[str, LoadedFile] = {}
    loads: dict[str, int] = {}
    for row in reversed(chain):
        key, load = row.path_digest or identity(row.path), loads.setdefault(row.files_id, len(loads))
        earlier = (files.pop(row.moved_from, None) if row.moved_from and forgets_old_paths else None) or files.get(key)
        files[key] = LoadedFile(row, earlier.load if earlier else load)
    return files


def folders_among(ingestion: Ingestion, names: Collection[str]) -> Schema:
    """The folder columns that reach the table unaltered under one of these names."""
    columns, wanted = ingestion.source.read.folder_schema, set(map(str.lower, names))
    return Schema.of(columns[old] for old, new in unaltered(ingestion, columns.names).items() if new.lower() in wanted)


def folders_of(row: FileRow, columns: Schema) -> tuple[str | None, ...] | None:
    """The file's values in these folder columns. None if its path predates the columns, or a value is withheld."""
    try:
        return (
            None
            if re.search(rf"=[^/]*(\*\*\*|{WITHHELD})", row.path)
            else folder_values(row.path.split("/")[:-1], columns)
        )
    except FolderError:
        return None


def in_same_folders(files: Iterable[LoadedFile], rows: Iterable[FileRow], columns: Schema) -> list[LoadedFile]:
    """The `files` that may share their values in these folder columns with any file in `rows`."""
    values = {folders_of(row, columns) for row in rows}
    return [file for file in files if None in values or folders_of(file.row, columns) in (None, *values)]
