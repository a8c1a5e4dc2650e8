"""A load reads a file several times, for its header, its types and its rows. Each read must see the same version."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from contractforge.errors import ContractForgeError, SourceUnavailableError
from contractforge.file_formats.file_faults import FileNames
from contractforge.storage.locations import Location


def _version(file: Location) -> object:
    """None if the file is gone."""
    if isinstance(file, Path):
        return local_version(file)
    return (found.size, found.etag) if (found := file.head()) else None


def local_version(file: Path) -> object:
    """Includes the change time, which moves even when a copy keeps the size and the modification time."""
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class FileVersions:
    def __init__(self, files: Sequence[Location], names: FileNames) -> None:
        self._names = names
        # A remote object is read with the size from its listing, so that is its first version.
        self._first = {
            file: (file.size, file.etag) if not isinstance(file, Path) and file.etag else _version(file)
            for file in files
        }

    def require_unchanged(self) -> None:
        with ThreadPoolExecutor(8) as pool:
            versions = list(pool.map(_version, self._first))
        for (file, first), now in zip(self._first.items(), versions, strict=True):
            if now is None or now != first:
                raise SourceUnavailableError(
                    f"{self._names.place(file)} changed while it was read, so nothing was loaded; run again"
                ) from None

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """If a file changed, report that instead of any read error, which the change may have caused."""
        try:
            yield
        except (ContractForgeError, OSError):
            self.require_unchanged()
            raise
        self.require_unchanged()
