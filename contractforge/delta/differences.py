"""The data files in which two versions of a table differ."""

from __future__ import annotations

import json
from dataclasses import dataclass
from urllib.parse import unquote

from contractforge.delta.errors import delta_errors
from contractforge.delta.files import DataFile, TableFiles
from contractforge.delta.store_client import file_reader
from contractforge.errors import StorageError
from contractforge.storage.mirror import commit_file


@dataclass(frozen=True)
class SomeFiles:
    table: TableFiles
    files: list[DataFile]


def differing_files(earlier: TableFiles, later: TableFiles) -> tuple[SomeFiles, SomeFiles]:
    """Of each version, the files whose rows the other version may lack. Every other file is the same in both."""
    same = {file.path for file in earlier.all} & {file.path for file in later.all}
    if "deletionvectors" in earlier.table.features | later.table.features:
        same -= _named_in_commits(later, after=earlier.table.version)  # a file keeps its path when it loses rows
    return (
        SomeFiles(earlier, [file for file in earlier.all if file.path not in same]),
        SomeFiles(later, [file for file in later.all if file.path not in same]),
    )


def _named_in_commits(table: TableFiles, after: int) -> set[str]:
    paths: set[str] = set()
    with delta_errors(table.info.name):
        read = file_reader(table.location)
        for version in range(after + 1, table.table.version + 1):
            try:
                actions = [json.loads(line) for line in read(commit_file(version)).splitlines() if line.strip()]
            except FileNotFoundError:
                raise StorageError(f"the log of {table.info.name} no longer has version {version}") from None
            paths |= {unquote(each[kind]["path"]) for each in actions for kind in ("add", "remove") if each.get(kind)}
    return paths
