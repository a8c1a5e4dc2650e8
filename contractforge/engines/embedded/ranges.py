"""A file system through which DuckDB reads a large remote table in place: the columns and row groups that it needs."""

from __future__ import annotations

import io
import threading
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from contractforge.engines.embedded.copies import store_errors
from contractforge.storage.locations import Remote


class RangeFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Takes file sizes from Delta's log. obstore's adapter would ask the store each time DuckDB opens a file."""

    protocol = "contractforge"
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self._files: list[Remote] = []

    def address(self, file: Remote) -> str:
        self._files.append(file)
        return f"{self.protocol}://{len(self._files) - 1}"

    def _file(self, path: str) -> Remote:
        return self._files[int(path.rpartition("/")[2])]

    def glob(self, path: str, **options: Any) -> list[str]:
        return [path]

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return {"name": path, "size": self._file(path).size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, *arguments: Any, **options: Any) -> _Reader:
        return _Reader(self._file(path))


class _Reader(io.RawIOBase):
    """DuckDB's threads seek and read through one handle at the same time, so each has a position of its own."""

    def __init__(self, file: Remote) -> None:
        self._file = file
        self._thread = threading.local()

    def seek(self, offset: int, whence: int = 0) -> int:
        self._thread.position = offset
        return offset

    def read(self, size: int = -1) -> bytes:
        with store_errors():
            return self._file.read(self._thread.position, size)
