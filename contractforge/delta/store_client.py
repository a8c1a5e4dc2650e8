"""A table's files through delta-rs's own client, which can assume a role that obstore would ignore."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing

from contractforge.storage import aws
from contractforge.storage.locations import RETRY_SECONDS, Location, Remote


def storage_options(path: Location) -> dict[str, str] | None:
    if isinstance(path, Remote):
        return {"retry_timeout": f"{RETRY_SECONDS}s"} | aws.for_delta_rs(path.signed_options())
    return None


class StoreClient:
    """Names are relative to the folder. It raises delta-rs's errors, and `FileNotFoundError`."""

    def __init__(self, folder: Remote) -> None:
        from deltalake.fs import DeltaStorageHandler  # it imports pyarrow

        self._handler = DeltaStorageHandler(str(folder), storage_options(folder))

    def read(self, name: str) -> bytes:
        with closing(self._handler.open_input_file(name)) as file:
            return bytes(file.read())

    def names(self) -> list[str]:
        from pyarrow.fs import FileSelector, FileType

        found = self._handler.get_file_info_selector(FileSelector("", allow_not_found=True, recursive=True))
        return [each.path for each in found if each.type == FileType.File]

    def write(self, name: str, content: bytes) -> None:
        with closing(self._handler.open_output_stream(name)) as file:
            file.write(content)

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            self._handler.delete_file(name)


def own_client(folder: Location) -> StoreClient | None:
    """A delta-rs client for a folder that needs an assumed role. None if obstore can sign in."""
    return StoreClient(folder) if isinstance(folder, Remote) and folder.has_a_role else None


def file_reader(folder: Location) -> Callable[[str], bytes]:
    client = own_client(folder)
    return client.read if client else lambda name: (folder / name).read_bytes()
