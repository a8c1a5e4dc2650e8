"""A table's folder as plain files, on a disk or in an object store. Names are relative to the folder."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from contractforge.delta.store_client import file_reader, own_client
from contractforge.storage.locations import Location


class FolderFiles:
    def __init__(self, folder: Location) -> None:
        self._folder, self._client = folder, own_client(folder)
        self.read = file_reader(folder)

    def names(self, prefix: str = "") -> list[str]:
        """The names of the files at any depth. `prefix` is a subfolder, with its trailing slash."""
        folder = self._folder
        if self._client:
            return [name for name in self._client.names() if name.startswith(prefix)]
        if isinstance(folder, Path):
            walk = os.walk(folder / prefix, onerror=_unless_gone)
            return [Path(at, name).relative_to(folder).as_posix() for at, _, names in walk for name in names]
        return [each.key.removeprefix(folder.key).lstrip("/") for each in (folder / prefix).objects()]

    def replace(self, name: str, content: bytes) -> None:
        """Replace a file atomically."""
        path = self._folder / name
        if self._client:
            self._client.write(name, content)
        elif isinstance(path, Path):
            path.with_name(f".{path.name}.crc").unlink(missing_ok=True)  # Hadoop would refuse the new content
            with (draft := path.with_name(f"_{token_hex(8)}.tmp")).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            was = path.stat()
            os.utime(draft, ns=(was.st_atime_ns, was.st_mtime_ns))  # Delta dates a commit by its file
            draft.replace(path)
        else:
            path.write_bytes(content)

    def delete(self, names: Iterable[str]) -> None:
        folder, names = self._folder, list(names)
        if self._client:
            self._client.delete(names)
        elif isinstance(folder, Path):
            for name in names:
                (folder / name).unlink(missing_ok=True)
        elif names:
            folder.delete([folder / name for name in names])

    def remove_empty_partitions(self) -> None:
        """On a disk, a partition's folder remains after its files are deleted, and its name reveals a value."""
        if isinstance(self._folder, Path):
            for at, _, _ in os.walk(self._folder, topdown=False):
                if "=" in Path(at).relative_to(self._folder).as_posix():
                    with suppress(OSError):
                        Path(at).rmdir()


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
