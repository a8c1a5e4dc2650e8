"""The data files in which two versions of a table differ."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import unquote

from contractforge.delta.commit_log import actions_in
from contractforge.delta.errors import delta_errors
from contractforge.delta.files import DataFile, TableFiles
from contractforge.delta.store_client import file_reader
from contractforge.errors import StorageError
from contractforge.storage.mirror import commit_file

_PHYSICAL_NAME = re.compile(r'"delta\.columnMapping\.physicalName":\s*"((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True)
class SomeFiles:
    table: TableFiles
    files: list[DataFile]


def differing_files(earlier: TableFiles, later: TableFiles) -> tuple[SomeFiles, SomeFiles]:
    """For each version, the files whose rows the other version may lack. All other files are the same in both."""
    same = {file.path for file in earlier.all} & {file.path for file in later.all}
    if _physical_names(earlier) != _physical_names(later):
        same = set()  # a column that was dropped and added again no longer shows the values that the files hold
    elif "deletionvectors" in earlier.table.features | later.table.features:
        same -= _named_in_commits(later, after=earlier.table.version)  # a file keeps its path when it loses rows
    return (
        SomeFiles(earlier, [file for file in earlier.all if file.path not in same]),
        SomeFiles(later, [file for file in later.all if file.path not in same]),
    )


def _physical_names(table: TableFiles) -> list[str]:
    """Under column mapping, the names that the columns and their fields have in the files."""
    with delta_errors(table.info.name):
        return _PHYSICAL_NAME.findall(table.table.snapshot.schema().to_json())


def _named_in_commits(table: TableFiles, after: int) -> set[str]:
    paths: set[str] = set()
    with delta_errors(table.info.name):
        read = file_reader(table.location)
        for version in range(after + 1, table.table.version + 1):
            try:
                actions = actions_in(read(commit_file(version)))
            except FileNotFoundError:
                raise StorageError(f"the log of {table.info.name} no longer has version {version}") from None
            paths |= {unquote(each[kind]["path"]) for each in actions for kind in ("add", "remove") if each.get(kind)}
    return paths
