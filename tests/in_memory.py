"""Folders for programs that wait for the disk at every commit: SQLite and MinIO."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_MEMORY, _ROOM_NEEDED = "/dev/shm", 2**31


@contextmanager
def folder_in_memory(prefix):
    """An ordinary temporary folder on a machine with little shared memory."""
    has_room = os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > _ROOM_NEEDED
    with TemporaryDirectory(prefix=prefix, dir=_MEMORY if has_room else None, ignore_cleanup_errors=True) as name:
        yield Path(name)
