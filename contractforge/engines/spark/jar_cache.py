"""Ivy's cache of downloaded jars. Spark doesn't lock it, and two starts that fill it at once break each other."""

from __future__ import annotations

import logging
import os
import pwd
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import lock_descriptor, unlock_descriptor

from contractforge.errors import UsageError

log = logging.getLogger(__name__)
_LOCK_FILE = "contractforge.lock"
_REMEDY = "set spark.jars.ivy in spark_conf to a folder that this user can write, or give spark_jars"


class LockedCache(NamedTuple):
    folder: Path
    lock: int
    """A file descriptor. A process that inherits it keeps the cache locked, if this process is killed."""
    replaces_default: bool


def default_folder() -> Path:
    """Spark's own default. Java takes the home from the user's account, and not from `HOME`."""
    return Path(pwd.getpwuid(os.getuid()).pw_dir, ".ivy2.5.2")


def _temporary_folder() -> Path:
    """A private folder: jars are code, so no other user may be able to write there."""
    folder = Path(tempfile.gettempdir(), f"contractforge-jars-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if (found := folder.lstat()).st_uid != os.getuid() or found.st_mode & 0o022:
        raise UsageError(f"other users can write to {folder}, so Spark's jars can't be kept there: {_REMEDY}")
    return folder


def _lock(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder / _LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        if not lock_descriptor(lock, blocking=False):
            log.info("Waiting for another start of Spark, which has locked %s", folder / _LOCK_FILE)
            lock_descriptor(lock)
    except BaseException:
        os.close(lock)
        raise
    return lock


def _first_usable(chosen: str | None) -> LockedCache:
    if not chosen:
        with suppress(OSError, KeyError):  # a read-only home, or a container's user that has no account
            return LockedCache(folder := default_folder(), _lock(folder), replaces_default=False)
    try:
        folder = Path(chosen) if chosen else _temporary_folder()
        return LockedCache(folder, _lock(folder), replaces_default=not chosen)
    except OSError as error:
        raise UsageError(f"Spark's jars can't be cached ({error}): {_REMEDY}") from None


def _remove_truncated_jars(folder: Path) -> None:
    """Ivy copies each download into `jars`, and never notices a copy that a kill truncated."""
    for jar in folder.glob("jars/*.jar"):
        if not zipfile.is_zipfile(jar):
            jar.unlink()


@contextmanager
def locked_cache(chosen: str | None) -> Iterator[LockedCache]:
    """`chosen` is the user's `spark.jars.ivy`."""
    cache = _first_usable(chosen)
    try:
        _remove_truncated_jars(cache.folder)
        yield cache
        # Not after an interrupt or a timeout: the JVM is then still fetching, and releases the lock when it exits.
        unlock_descriptor(cache.lock)
    finally:
        os.close(cache.lock)
