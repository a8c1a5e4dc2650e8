"""Local copies of the data files of tables in an object store, which DuckDB can't reach without an extension."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from contractforge.delta.files import DataFile
from contractforge.errors import SourceRefusedError, SourceUnavailableError, StorageError
from contractforge.redaction import without_partition_values
from contractforge.storage.locations import Remote

_MOST_BYTES_COPIED = 64 << 20
_TRANSFERS_AT_ONCE = 16


def are_small(files: Iterable[DataFile]) -> bool:
    """Whether to download the files whole. A larger set is read in place, with range requests."""
    return sum(file.size for file in files) <= _MOST_BYTES_COPIED


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except (SourceRefusedError, SourceUnavailableError, OSError) as error:
        raise StorageError(f"a file of a table can't be reached: {without_partition_values(str(error))}") from None


class Copies:
    """A data file never changes, so it is downloaded at most once, and only when a query that reads it runs."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._paths: dict[Remote, Path] = {}
        self._folders: dict[Remote, Path] = {}
        self._downloaded: set[Remote] = set()

    def reserve(self, file: Remote) -> Path:
        """The path of the copy. The file is empty until `download`, but DuckDB needs it to exist to define a view."""
        if file not in self._paths:
            self._paths[file] = self._scratch / f"copy-{len(self._paths)}.parquet"
            self._paths[file].touch()
        return self._paths[file]

    def download(self, files: set[Remote]) -> None:
        _in_parallel(lambda file: file.download(self._paths[file]), files - self._downloaded)
        self._downloaded |= files

    def folder_for(self, table: Remote) -> Path:
        """Where the table's new files are written before `upload`."""
        if table not in self._folders:
            self._folders[table] = Path(tempfile.mkdtemp(dir=self._scratch))
        return self._folders[table]

    def upload(self, table: Remote, files: Sequence[DataFile]) -> None:
        written = {table / file.path: self.folder_for(table) / file.path for file in files}
        _in_parallel(lambda file: file.upload(written[file]), set(written))
        if are_small(files):
            self._paths |= written
            self._downloaded.update(written)
        else:
            for path in written.values():
                path.unlink()


def _in_parallel(transfer: Callable[[Remote], None], files: set[Remote]) -> None:
    with store_errors(), ThreadPoolExecutor(_TRANSFERS_AT_ONCE) as pool:
        list(pool.map(transfer, files))
