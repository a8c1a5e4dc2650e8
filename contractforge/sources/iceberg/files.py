"""A table's files, read like any other source's. PyIceberg's own file IO loads any class that a property names."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NoReturn

from pyiceberg.avro.decoder import new_decoder
from pyiceberg.avro.file import META_SCHEMA, AvroFileHeader
from pyiceberg.avro.resolver import construct_reader
from pyiceberg.io import FileIO, InputFile

from contractforge.errors import DataError, SourceUnavailableError, UsageError
from contractforge.redaction import without_partition_values
from contractforge.storage.locations import Location, is_signed, locate, open_bytes, shown_path, size_of

ROOT, STORE_PREFIX = "contractforge.root", "contractforge.store."
"""The properties that carry the project's folder and the contract's own store options."""
_STORE_OPTIONS = {
    r"(s3|client)\.access-key-id": "access_key_id",
    r"(s3|client)\.secret-access-key": "secret_access_key",
    r"(s3|client)\.session-token": "session_token",
    r"(s3|client)\.region": "region",
    r"(s3|client)\.profile-name": "profile",
    r"s3\.endpoint": "endpoint",
    r"s3\.anonymous": "skip_signature",
    r"adls\.account-name": "account_name",
    r"adls\.account-key": "account_key",
    r"adls\.sas-token(\..*)?": "sas_token",
    r"adls\.tenant-id": "tenant_id",
    r"adls\.client-id": "client_id",
    r"adls\.client-secret": "client_secret",
}
"""A pattern for each PyIceberg property, to the store option that it sets."""
_SIGN_IN = {"access_key_id", "secret_access_key", "session_token", "profile", "account_key", "sas_token"}


def as_store_options(properties: Mapping[str, Any]) -> dict[str, str]:
    pairs = _STORE_OPTIONS.items()
    return {name: str(value) for key, value in properties.items() for each, name in pairs if re.fullmatch(each, key)}


def shown(path: str) -> str:
    return without_partition_values(shown_path(path))


class TableFiles(FileIO):
    """Read-only. If the contract gives credentials, none of the credentials that a catalog vends are used."""

    def locate(self, path: str) -> Location:
        """The file's location. Raises if the file is missing."""
        own = {
            key.removeprefix(STORE_PREFIX): value
            for key, value in self.properties.items()
            if key.startswith(STORE_PREFIX)
        }
        offered = as_store_options(self.properties)
        offered = {name: value for name, value in offered.items() if not (name in _SIGN_IN and _SIGN_IN & own.keys())}
        if is_signed(path):
            raise UsageError(f"{shown(path)} is followed by a signature; give a SAS token as auth.sas_token")
        place = locate(re.sub(r"^file:/+", "/", path), Path(self.properties[ROOT]), offered | own)
        if (found := (place if place.is_file() else None) if isinstance(place, Path) else place.head()) is None:
            raise SourceUnavailableError(
                f"a file of the Iceberg table is missing, as after a move or the expiry of a snapshot: {shown(path)}"
            )
        return found

    def new_input(self, location: str) -> InputFile:
        return _Input(location, self.locate(location))

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError("a source is only read")

    def delete(self, location: object) -> NoReturn:
        raise PermissionError("a source is only read")


class _Input(InputFile):
    def __init__(self, path: str, file: Location) -> None:
        super().__init__(path)
        self._file = file

    def __len__(self) -> int:
        return size_of(self._file)

    def exists(self) -> bool:
        return True

    def open(self, seekable: bool = True) -> IO[bytes]:
        with open_bytes(self._file) as file:
            content = file.read(len(self))
        if content.startswith(b"Obj\x01"):  # PyIceberg would take a truncated manifest for a complete one
            header = construct_reader(META_SCHEMA, {-1: AvroFileHeader}).read(new_decoder(content))
            if not content.endswith(header.sync):
                raise DataError(f"a manifest of the Iceberg table is cut short: {shown(self.location)}")
        return io.BytesIO(content)
