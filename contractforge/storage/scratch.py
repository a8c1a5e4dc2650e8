"""Temporary folders for rows. Each is locked while in use, so an unlocked folder was left by a killed process."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

_PREFIX = "contractforge-rows-"


def _lock(folder: str | Path, *, waits: bool) -> int:
    """Lock the folder itself and return the descriptor. An interrupted removal could delete a lock file first."""
    if sys.platform == "win32":
        raise OSError("a folder can't be locked")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


class ScratchFolder(tempfile.TemporaryDirectory[str]):
    def __init__(self) -> None:
        super().__init__(prefix=_PREFIX)
        with suppress(OSError):  # where locks fail, `remove_abandoned` can't lock the folder either
            weakref.finalize(self, os.close, _lock(self.name, waits=True))


def remove_abandoned() -> None:
    """Remove this user's unlocked scratch folders. An empty folder stays: it may be new, and about to be locked."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            descriptor = _lock(folder, waits=False)
            try:
                if any(folder.iterdir()):
                    shutil.rmtree(folder)
            finally:
                os.close(descriptor)
