"""Purging a table's earlier versions: their data files, and the values that the log holds about those files.

An unreferenced file may belong to another writer that is about to commit. So the files are listed first. Then a fence
is committed, which changes the table's metadata and so makes every concurrent write start again. Only then are the
listed files deleted.

Commit files are rewritten and never deleted: a slow writer could reuse a deleted version number, and believe that its
commit succeeded.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from contractforge.delta.commit_log import actions_in, base_name
from contractforge.delta.fence import Fence
from contractforge.delta.folder_files import FolderFiles

T = TypeVar("T")
_LOG = "_delta_log/"
_SIDECARS = "_delta_log/_sidecars/"
_COMMIT = re.compile(r"_delta_log/(\d{20})\.json")
_CHECKPOINT = re.compile(r"_delta_log/(\d{20})\.checkpoint\.parquet")
_VERSIONED_LOG_FILE = re.compile(r"_delta_log/\.?(\d{20})\.[\w.-]*(?<!tmp)")
_NEEDED_IN_THE_LOG = re.compile(r"_delta_log/(\d{20}\.json|\.\d{20}\.json\.crc|\.?_last_checkpoint(\.crc)?)")
_DATA_FILE = re.compile(r"(.*/)?\.?([^/]*\.parquet)[^/]*")
_FILE_ACTIONS = ("add", "remove", "cdc")
_PURGED_VERSION_KEY = "contractforgePurged"
_AT_ONCE = 16


@dataclass(frozen=True)
class Snapshot:
    version: int
    live: Collection[str]
    """The paths of its data files, as the log spells them."""


def newest_checkpoint(files: FolderFiles) -> int:
    """The version of the last complete checkpoint, in any checkpoint format. -1 if there is none."""
    with suppress(FileNotFoundError):
        return int(json.loads(files.read(f"{_LOG}_last_checkpoint"))["version"])
    return -1


def sidecars(listed: Iterable[str]) -> list[str]:
    """A sidecar's name doesn't show its checkpoint's version, so sidecars are deleted only when a purge begins."""
    return [name for name in listed if name.startswith(_SIDECARS)]


class Remnants:
    """What remains in the folder of the purged versions, and of writes that were never committed.

    `listed` are the folder's files, listed before `latest` was read. Versions after the purged ones lose nothing.
    """

    def __init__(self, files: FolderFiles, listed: Collection[str], fence: Fence, latest: Snapshot) -> None:
        self._files, self._listed, self._fence, self._latest = files, listed, fence, latest
        later = [name for name, version in self._logged(_COMMIT) if fence.purged_version < version]
        used = [file["path"] for actions in _in_parallel(self._actions, later) for file in _files_in(actions)]
        self._needed = set(map(_decoded, [*latest.live, *used]))
        self._needed_folders = set(map(_folder, self._needed))
        # A file whose logged path differs from its listed path, such as an absolute path, is matched by base name.
        self._needed_names = set(map(base_name, self._needed.difference(map(_decoded, listed))))

    def exist(self) -> bool:
        return bool(self._unused_files() or self._spare_log_files(self._listed) or self._uncleaned_log_files())

    def remove(self) -> int:
        """Remove the remnants, and return the number of data files deleted.

        Safe only after a fence and its checkpoint were committed, later than the listing.
        """
        self._files.delete(unused := self._unused_files())
        self._files.remove_empty_partitions()
        late = filter(_VERSIONED_LOG_FILE.fullmatch, self._files.names(_LOG))
        self._files.delete(self._spare_log_files({*self._listed, *late}))
        # Checkpoints go first, so that a mirror which has the rewritten commits has the rewritten checkpoint too.
        for name, _ in self._logged(_CHECKPOINT):
            self._rewrite(name, self._without_tombstones(name))
        commits = [name for name, version in self._logged(_COMMIT) if version <= self._latest.version]
        _in_parallel(lambda name: self._rewrite(name, self._cleaned(name)), commits)
        return sum(name.endswith(".parquet") for name in unused)

    def count_left(self) -> int:
        """List the folder again, and count the remnants that are still there."""
        expected_gone = {*self._unused_files(), *self._spare_log_files(self._listed)}
        return len(expected_gone.intersection(self._files.names())) + len(self._uncleaned_log_files())

    def _logged(self, kind: re.Pattern[str]) -> list[tuple[str, int]]:
        return [(found[0], int(found[1])) for found in map(kind.fullmatch, self._files.names(_LOG)) if found]

    def _is_needed(self, path: str) -> bool:
        return (path := _decoded(path)) in self._needed or base_name(path) in self._needed_names

    def _unused_files(self) -> list[str]:
        """Unreferenced data files, with their checksum files and partial uploads."""
        found = (_DATA_FILE.fullmatch(name) for name in self._listed if not name.startswith(_LOG))
        return [each[0] for each in found if each and not self._is_needed(f"{each[1] or ''}{each[2]}")]

    def _spare_log_files(self, names: Iterable[str]) -> list[str]:
        """Other log files that name data files: old checkpoints, checksums, compacted and unfinished commits."""

        def is_spare(name: str) -> bool:
            if not name.startswith(_LOG) or name.startswith(_SIDECARS) or _NEEDED_IN_THE_LOG.fullmatch(name):
                return False
            return not (found := _VERSIONED_LOG_FILE.fullmatch(name)) or int(found[1]) <= self._fence.purged_version

        return list(filter(is_spare, names))

    def _uncleaned_log_files(self) -> list[str]:
        commits = [name for name, version in self._logged(_COMMIT) if version <= self._fence.purged_version]
        uncleaned = [name for name, new in zip(commits, _in_parallel(self._cleaned, commits), strict=True) if new]
        return uncleaned + [name for name, _ in self._logged(_CHECKPOINT) if self._without_tombstones(name)]

    def _rewrite(self, name: str, content: bytes | None) -> None:
        if content:
            with suppress(FileNotFoundError):  # a concurrent purge removed the file or draft, and cleans the log
                self._files.replace(name, content)

    def _actions(self, commit: str) -> list[dict[str, Any]]:
        try:
            return actions_in(self._files.read(commit))
        except FileNotFoundError:  # the commit has expired since the listing
            return []

    def _cleaned(self, commit: str) -> bytes | None:
        """The commit file's content without purged values. None if it needs no change."""
        if (cleaned := list(map(self._cleaned_action, actions := self._actions(commit)))) == actions:
            return None
        return "".join(f"{json.dumps(each, separators=(',', ':'))}\n" for each in cleaned).encode()

    def _cleaned_action(self, action: dict[str, Any]) -> dict[str, Any]:
        if info := action.get("commitInfo"):
            given = info.get("operationParameters") or {}
            # A predicate holds the least and greatest keys of a MERGE, or whatever another writer deleted by.
            kept = {key: value for key, value in given.items() if "predicate" not in key.lower()}
            # This changes each commit's ETag, so that no mirror mixes a file's old path with its new path.
            mark = (
                {_PURGED_VERSION_KEY: max(self._fence.purged_version, info.get(_PURGED_VERSION_KEY, 0))}
                if self._fence.hides_partitions
                else {}
            )
            return {"commitInfo": info | ({"operationParameters": kept} if given else {}) | mark}
        kind = next((kind for kind in _FILE_ACTIONS if action.get(kind)), None)
        if kind is None or self._is_needed(action[kind]["path"]):
            return action
        file = {key: value for key, value in action[kind].items() if key not in ("stats", "tags") or not value}
        if self._is_in_a_purged_partition(file):
            file["path"] = base_name(file["path"])
            file["partitionValues"] = dict.fromkeys(file.get("partitionValues") or ())
        return {kind: file}

    def _is_in_a_purged_partition(self, file: Mapping[str, Any]) -> bool:
        if "=" in (folder := _folder(_decoded(file["path"]))):
            return self._fence.hides_partitions and folder not in self._needed_folders
        # With column mapping or random prefixes, a folder doesn't tell its partition.
        return self._fence.hides_partitions and any(dict(file.get("partitionValues") or ()).values())

    def _without_tombstones(self, checkpoint: str) -> bytes | None:
        """The checkpoint without the tombstones that reveal purged values. None if it has no such tombstone."""
        try:
            actions = pq.read_table(pa.BufferReader(self._files.read(checkpoint)))
        except FileNotFoundError:
            return None
        if "remove" not in actions.column_names:
            return None
        stays = [
            not file or self._is_needed(file["path"]) or not (file.get("stats") or self._is_in_a_purged_partition(file))
            for file in actions["remove"].to_pylist()
        ]
        if all(stays):
            return None
        pq.write_table(actions.filter(pa.array(stays)), content := io.BytesIO())
        return content.getvalue()


def _in_parallel(action: Callable[[str], T], names: Iterable[str]) -> list[T]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(action, names))


def _files_in(actions: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return [action[kind] for action in actions for kind in _FILE_ACTIONS if action.get(kind)]


def _decoded(path: str) -> str:
    """The path fully unescaped. The log, a folder and a store each escape it a different number of times."""
    return path if (plain := unquote(path)) == path else _decoded(plain)


def _folder(path: str) -> str:
    return path.rpartition("/")[0].removeprefix("_change_data").lstrip("/")
