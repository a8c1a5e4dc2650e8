"""Local mirrors of Delta logs in an object store.

delta-rs opens a remote table with 13 to 50 requests, most of them one after another. A mirror is filled in three round
trips and refreshed in one. delta-rs reads it and commits to it as it would to any folder. The commit then counts only
if the store accepts its log file as new, which is the same test that delta-rs makes.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from contractforge.errors import ConflictError, SourceUnavailableError
from contractforge.storage.locations import Remote
from contractforge.storage.scratch import ScratchFolder

_THREADS = 16
_LAST_CHECKPOINT = "_delta_log/_last_checkpoint"
_PROBE_OPTIONS = {"max_retries": "0", "read_timeout": "3s", "connect_timeout": "3s"}
_COMMIT = re.compile(r"_delta_log/\d{20}\.json")
_SDK_SETTINGS = re.compile("assume_role|iam_role|locking|unsafe_rename|conditional_put")


def commit_file(version: int) -> str:
    return f"_delta_log/{version:020}.json"


def _checkpoint_of(commit: str) -> str:
    return commit.replace(".json", ".checkpoint.parquet")


def is_reachable_without_the_sdk(table: Remote) -> bool:
    """delta-rs has settings of its own for S3, such as a lock table or a role to assume, which obstore would ignore."""
    names = [*table.options, *(name.lower() for name in os.environ if name.startswith("AWS_"))]
    return table.cloud != "s3" or not any(map(_SDK_SETTINGS.search, names))


class Mirror:
    """One table's log from its last checkpoint on, and the data files that were fetched."""

    def __init__(self, table: Remote, folder: Path, background: Executor) -> None:
        self.folder = folder
        self.is_usable = True
        """False once the mirror may differ from the store, or has been deleted."""
        self.is_empty = False
        self._table, self._background = table, background
        self._fetched: set[str] = set()
        self._newest: tuple[str, str | None] | None = None
        """The path and ETag of the last commit."""

    def pull(self) -> bool:
        """Download new commits. Returns False if the table was replaced, or its log has no single-file checkpoint."""
        start = self._newest[0] if self._newest else commit_file(self._last_checkpoint())
        found = (self._table / "_delta_log").objects(after=(self._table / start.removesuffix(".json")).key)
        etags = {each.key.removeprefix(self._table.key).lstrip("/"): each.etag for each in found}
        commits = sorted(path for path in etags if _COMMIT.fullmatch(path))
        if self._newest:
            self.is_usable &= self._newest in etags.items()
        else:
            self.is_empty = start == commit_file(0) and not etags
            # A slow writer may have pointed `_last_checkpoint` at a checkpoint that an erasure has outdated.
            start = max((path for path in commits if _checkpoint_of(path) in etags), default=start)
            checkpoint = _checkpoint_of(start)
            self.is_usable = start in etags and (start == commit_file(0) or checkpoint in etags)
            self.is_usable &= not any("/_sidecars/" in path for path in etags)
            commits = [*etags.keys() & {checkpoint}, *(path for path in commits if path >= start)]
        if self.is_usable and self.fetch(commits):
            self._newest = commits[-1], etags[commits[-1]]
        return self.is_usable

    def _last_checkpoint(self) -> int:
        with suppress(FileNotFoundError, ValueError, KeyError):
            return int(json.loads((self._table / _LAST_CHECKPOINT).read_bytes())["version"])
        return 0

    def fetch(self, paths: Iterable[str]) -> bool:
        """Download the files that the mirror lacks. Returns False if one has been removed from the store."""

        def download(path: str) -> None:
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_bytes((self._table / path).read_bytes())
            self._fetched.add(path)

        was_usable, self.is_usable = self.is_usable, False
        with suppress(FileNotFoundError), ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(download, set(paths) - self._fetched))
            self.is_usable = was_usable
        return self.is_usable

    def commit(self, action: Callable[[], object]) -> bool:
        """Let `action` commit to the mirror, then upload the commit.

        Returns False if another writer took the version.
        """
        self.is_usable = False
        action()
        made = {path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*.*")} - self._fetched
        if not (commits := list(filter(_COMMIT.fullmatch, made))):
            self.is_usable = True
            return True
        [commit] = commits
        made = {path for path in made if path.endswith(".parquet")}
        logged = {path: (self.folder / path).read_bytes() for path in made if path.startswith("_delta_log/")}
        assert self._newest
        before = self._background.submit((self._table / self._newest[0]).head)
        self._upload({path: (self.folder / path).read_bytes() for path in made - logged.keys()})
        if (found := before.result()) is None or found.etag != self._newest[1]:
            raise ConflictError(f"{self._table.name} was dropped, replaced or put back while it was written to")
        if (etag := (self._table / commit).create((self.folder / commit).read_bytes())) is None:
            return False
        self._fetched |= {commit, *made}
        self._newest, self.is_usable = (commit, etag), True
        if logged:  # a checkpoint only speeds up readers, so its upload is neither awaited nor checked
            self._background.submit(
                self._upload, logged | {_LAST_CHECKPOINT: (self.folder / _LAST_CHECKPOINT).read_bytes()}
            )
        return True

    def _upload(self, files: Mapping[str, bytes]) -> None:
        for path, content in files.items():
            (self._table / path).write_bytes(content)


class Mirrors:
    """Keeps mirrors until its outermost `with` block ends. Outside a block, it makes no mirrors."""

    def __init__(self) -> None:
        self._blocks: list[ExitStack] = []
        self._mirrors: dict[Remote, Mirror] = {}
        self._prefetched: dict[Remote, Future[object]] = {}
        self._store_is_down = False

    def __enter__(self) -> Mirrors:
        self._blocks.append(block := ExitStack())
        if len(self._blocks) == 1:
            self._scratch = Path(block.enter_context(ScratchFolder()))
            block.callback(self._forget)
            self._background = block.enter_context(ThreadPoolExecutor(_THREADS))
        return self

    def __exit__(self, *_: object) -> None:
        self._blocks.pop().close()

    def _forget(self) -> None:
        self._prefetched.clear()
        self._store_is_down = False
        while self._mirrors:
            self._mirrors.popitem()[1].is_usable = False

    def prefetch(self, table: Remote) -> None:
        """Start to fill its mirror in the background. If that fails, `current` tries again and reports why."""
        if self._blocks and is_reachable_without_the_sdk(table) and table not in {*self._prefetched, *self._mirrors}:
            self._prefetched[table] = self._background.submit(self._new_mirror, table)

    def current(self, table: Remote) -> Mirror | None:
        """The table's mirror, brought up to date."""
        if not (self._blocks and is_reachable_without_the_sdk(table)):
            return None
        wait([self._prefetched[table]] if table in self._prefetched else [])
        if (mirror := self._mirrors.get(table)) and mirror.is_usable and self._pull(table, mirror):
            return mirror
        return self._new_mirror(table)

    def _new_mirror(self, table: Remote) -> Mirror:
        mirror = Mirror(table, Path(tempfile.mkdtemp(dir=self._scratch)), self._background)
        self._pull(table, mirror)
        self._mirrors[table] = mirror
        return mirror

    def _pull(self, table: Remote, mirror: Mirror) -> bool:
        """After an outage, probe the store with short timeouts first: a failing run opens more tables for evidence."""
        if self._store_is_down:
            with suppress(FileNotFoundError):
                (replace(table, options={**table.options, **_PROBE_OPTIONS}) / _LAST_CHECKPOINT).read_bytes()
            self._store_is_down = False
        try:
            return mirror.pull()
        except SourceUnavailableError:
            self._store_is_down = True
            raise
