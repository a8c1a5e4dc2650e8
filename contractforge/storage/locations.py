"""Files and folders, on a file system or in an object store."""

from __future__ import annotations

import errno
import io
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import IO, Any, ClassVar

from contractforge.errors import SourceRefusedError, SourceUnavailableError, UsageError
from contractforge.storage import aws
from contractforge.storage.store_failures import StoreFailure, store_failure

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "abfs": "adls", "abfss": "adls", "az": "adls"}
_LARGEST_SINGLE_PUT = 16 << 20
_TIMEOUTS = ("timeout", "connect_timeout", "read_timeout")
_CLIENT_OPTIONS = ("allow_http", "allow_invalid_certificates", "proxy_url", *_TIMEOUTS)
_RETRIES = 10
"""With the libraries' back-off, these retries take about three seconds."""
RETRY_SECONDS = 30
"""After this long a request is not sent again."""
_LARGE_TRANSFER_BYTES = 1 << 20
"""Above this size a transfer gets more time."""
_CREATE_ATTEMPTS = 3
_SIGNED_QUERY = re.compile(r"\?.*\b(sig|Signature|X-(Amz|Goog)-[\w-]+)=.*", re.I)
_SECRET_IN_URL = re.compile(rf"(?<=://)[^/@]*:[^/]*@|{_SIGNED_QUERY.pattern}", re.I)


@dataclass(frozen=True, order=True)
class Remote:
    """An object, or a prefix of objects. `options` use the names that delta-rs and obstore share."""

    has_etag: ClassVar[bool] = True
    """Without an ETag, only a download shows whether the content has changed."""

    bucket: str
    """The bucket's URL."""
    key: str
    options: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    size: int = field(default=0, compare=False)
    modified: datetime | None = field(default=None, compare=False)
    etag: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, name: str) -> Remote:
        return Remote(self.bucket, f"{self.key}/{name}".strip("/"), self.options)

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def cloud(self) -> str:
        return _EXTRAS[self.bucket.split(":")[0]]

    @property
    def has_a_role(self) -> bool:
        """Whether delta-rs assumes an IAM role to reach it. This class's requests don't assume the role."""
        return self.cloud == "s3" and aws.names_a_role(self.options)

    def content_hash(self) -> str | None:
        return self.etag

    def signed_options(self) -> dict[str, str]:
        """The options with current credentials, for a new client. An AWS profile's keys change as they expire."""
        return aws.require_credentials(aws.signed_in(self.options)) if self.cloud == "s3" else dict(self.options)

    @contextmanager
    def _store(self, size: int = 0) -> Iterator[Any]:
        """A client for a request that moves `size` bytes."""
        from obstore import exceptions

        try:
            yield _connect(self.bucket, tuple(self.signed_options().items()), size > _LARGE_TRANSFER_BYTES)
        except exceptions.UnknownConfigurationKeyError as error:
            raise UsageError(f"{shown_path(self.bucket)}: {str(error).splitlines()[0]}") from None
        except FileNotFoundError:
            raise SourceUnavailableError(f"{shown_path(self)} can't be reached (not found)") from None
        except (exceptions.BaseError, ValueError) as error:
            raise self._error(store_failure(str(error)) or StoreFailure("can't be reached (no answer)")) from None

    def _error(self, failure: StoreFailure) -> Exception:
        """The key comes last, since redaction truncates a message at a partition value."""
        message = _SECRET_IN_URL.sub("", f"{self.bucket} {failure.text}" + (f", at {self.key}" if self.key else ""))
        return SourceRefusedError(message) if failure.is_final else SourceUnavailableError(message)

    def _with_metadata(self, meta: Mapping[str, Any]) -> Remote:
        return replace(self, key=meta["path"], size=meta["size"], modified=meta["last_modified"], etag=_etag(meta))

    def head(self) -> Remote | None:
        """The object with exactly this key, as it is now."""
        try:
            with self._store() as store, suppress(FileNotFoundError):
                return self._with_metadata(store.head(self.key)) if self.key else None
        except (SourceRefusedError, SourceUnavailableError) as error:
            if re.search(r"\(40[03] ", str(error)):  # a HEAD response has no body, so ask with a GET for the reason
                with self._store() as store, suppress(FileNotFoundError):
                    store.get_range(self.key, start=0, length=1)
            raise
        return None

    def objects(self, after: str | None = None) -> list[Remote]:
        """The objects under this prefix at any depth, or only those whose full key sorts after `after`."""
        with self._store() as store:
            pages = store.list(self.key or None, offset=after, chunk_size=1000)
            return [self._with_metadata(meta) for page in pages for meta in page]

    def folders(self) -> list[str]:
        """The names of the prefixes just below this one."""
        with self._store() as store:
            return [PurePosixPath(each).name for each in store.list_with_delimiter(self.key or None)["common_prefixes"]]

    def read_bytes(self) -> bytes:
        """One request. As for a `Path`, a missing object raises `FileNotFoundError`."""
        with self._store() as store, suppress(FileNotFoundError):
            return bytes(store.get(self.key).bytes())
        raise FileNotFoundError(errno.ENOENT, "No such object", str(self))

    def write_bytes(self, data: bytes) -> None:
        with self._store(len(data)) as store:
            store.put(self.key, data, use_multipart=False)

    def create(self, data: bytes) -> str | None:
        """Write the object unless it exists, and return its ETag. Returns None if another writer created it first.

        After an error the object may exist, or may still appear later.
        """
        from obstore.exceptions import AlreadyExistsError, GenericError

        for attempt in range(1, _CREATE_ATTEMPTS + 1):
            with self._store(len(data)) as store:
                try:
                    return _etag(store.put(self.key, data, mode="create"))
                except AlreadyExistsError:
                    # S3 also answers this while a write is in progress, which may be an earlier attempt of this write.
                    with suppress(FileNotFoundError):
                        etag = _etag((found := store.get(self.key)).meta)
                        return etag if bytes(found.bytes()) == data else None
                except GenericError as error:
                    # obstore doesn't retry a conditional write that may have arrived. The comparison above makes a
                    # retry safe.
                    if attempt == _CREATE_ATTEMPTS or re.search(r"status code|after \d+ retries", str(error)):
                        raise
            time.sleep(0.2 * attempt)
        raise self._error(StoreFailure("is busy with another write of the same object"))

    def read(self, start: int, length: int) -> bytes:
        with self._store() as store:
            return bytes(store.get_range(self.key, start=start, length=length))

    def download(self, to: Path) -> None:
        with self._store(self.size) as store, to.open("wb") as copy:
            copy.writelines(store.get(self.key).stream())

    def upload(self, file: Path) -> None:
        with self._store(size := file.stat().st_size) as store:
            store.put(self.key, file, use_multipart=size > _LARGEST_SINGLE_PUT)

    def delete(self, objects: list[Remote]) -> None:
        with self._store() as store:
            try:
                store.delete([each.key for each in objects])
            except FileNotFoundError:  # only S3 ignores an object that is already deleted
                for each in objects:
                    with suppress(FileNotFoundError):
                        store.delete(each.key)


def _etag(meta: Mapping[str, Any]) -> str | None:
    """The ETag in quotes. Azure omits the quotes in a listing, and nowhere else."""
    etag: str | None = meta["e_tag"]
    return f'"{etag}"' if etag and not etag.endswith('"') else etag


@lru_cache(maxsize=16)
def _connect(bucket: str, options: tuple[tuple[str, str], ...], is_large: bool) -> Any:
    from obstore.exceptions import UnknownConfigurationKeyError
    from obstore.store import from_url

    config: Any = {key: value for key, value in options if key not in _CLIENT_OPTIONS}
    # `timeout` limits a whole transfer. `read_timeout` limits the wait for a response, including upload time.
    client: Any = {"timeout": "6h", "read_timeout": "10m" if is_large else "20s"}
    client |= {key: value for key, value in options if key in _CLIENT_OPTIONS}
    span = timedelta(minutes=2) if is_large else timedelta(seconds=RETRY_SECONDS)
    retries: Any = {"max_retries": int(config.pop("max_retries", _RETRIES)), "retry_timeout": span}
    while True:
        try:
            return from_url(bucket, config=config, client_options=client, retry_config=retries)
        except UnknownConfigurationKeyError as error:  # delta-rs has options of its own, and ignores unknown ones
            if not (unknown := [key for key in config if f"'{key}'" in str(error).splitlines()[0]]):
                raise
            del config[unknown[0]]


class _RangeReader(io.RawIOBase):
    """obstore's own reader has no `readinto`, which Python's buffered and text readers need."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._remote.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._remote.size - self._position)
        data = self._remote.read(self._position, length) if length > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


Location = Path | Remote


def is_url(written: str) -> bool:
    return bool(re.match(r"(?!file:|project:)[A-Za-z][A-Za-z0-9]+:/", written))


def shown_path(path: Location | str) -> str:
    """The path without a login or a signed query. Any other `?` is a wildcard, and stays."""
    return _SECRET_IN_URL.sub("", str(path))


def is_signed(written: str) -> bool:
    return is_url(written) and bool(_SIGNED_QUERY.search(written))


def cloud_of(written: str) -> str | None:
    return _EXTRAS.get(written.split(":")[0].lower().replace("wasb", "abfs")) if is_url(written) else None


def locate(written: str, root: Path, options: Mapping[str, str]) -> Location:
    if not is_url(written):
        return root / written.removeprefix("project://").removeprefix("file://")
    scheme, bucket, key = re.split(r":/+|/", f"{written}/", maxsplit=2)
    if (scheme := scheme.lower()) in ("wasb", "wasbs"):  # the same containers, under the name of Hadoop's old driver
        scheme, bucket = "abfss", bucket.replace(".blob.", ".dfs.")
    if scheme == "sftp":
        raise UsageError("sftp:// is only for a source's files; keep tables in a folder, or s3://, abfss:// or gs://")
    if scheme not in _EXTRAS:
        hint = "use an http_file source" if scheme.startswith("http") else "give a folder, or s3://, abfss:// or gs://"
        raise UsageError(f"{scheme}: paths are not supported; {hint}")
    if find_spec("obstore") is None:
        raise UsageError(f"{scheme}: paths need an extra: install this package with [{_EXTRAS[scheme]}]")
    named = {name.lower(): value for name, value in options.items()}
    if not named.get("max_retries", "0").isdecimal():
        raise UsageError("the option max_retries must be a whole number")
    # obstore reads no client option from the environment once it is given any.
    from_environment = {name: os.environ.get(f"AWS_{name.upper()}") for name in _CLIENT_OPTIONS if scheme[:2] == "s3"}
    named = {name: value for name, value in from_environment.items() if value} | named
    if any("endpoint" in name and value.startswith("http:") for name, value in named.items()):
        named.setdefault("allow_http", "true")
    return Remote(f"{scheme}://{bucket}", key.strip("/"), named)


def open_bytes(file: Location) -> IO[bytes]:
    return file.open("rb") if isinstance(file, Path) else io.BufferedReader(_RangeReader(file), 1 << 20)


def size_of(file: Location) -> int:
    return file.stat().st_size if isinstance(file, Path) else file.size


def remove_tree(folder: Location) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    else:
        folder.delete(folder.objects())
