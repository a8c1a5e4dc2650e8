"""An SFTP server as one read sees it, and its files."""

from __future__ import annotations

import errno
import hashlib
import re
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from contractforge.contracts.sources import Auth, Limits, Source
from contractforge.errors import DataError, SourceRefusedError, SourceUnavailableError
from contractforge.extras import require_extras
from contractforge.redaction import without_partition_values
from contractforge.sources.filled_keys import refuse_findings
from contractforge.sources.sftp.address import Address, on_the_server
from contractforge.sources.sftp.checks import settle_seconds, sftp_errors
from contractforge.storage.locations import Location, Remote

if TYPE_CHECKING:
    from paramiko import SFTPAttributes, SFTPClient, Transport

_RECENT = timedelta(days=1)
"""An older file is assumed to be complete. A whole day, because some servers give their local time as UTC."""
_LOCAL_FAILURES = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class SftpFile(Remote):
    """A file or folder as it was listed. Engines read a local copy of it."""

    has_etag: ClassVar[bool] = False

    server: Server = field(kw_only=True, compare=False, repr=False)
    mode: int = field(default=0, compare=False)
    listed_at: float = field(default=0, compare=False)
    """By the monotonic clock."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def __truediv__(self, name: str) -> SftpFile:
        return SftpFile(self.bucket, f"{self.key}/{name}".strip("/"), server=self.server)

    def head(self) -> SftpFile:
        """Returns the listed state, which the local copy was checked against. The next load finds any later change."""
        return self

    def content_hash(self) -> str:
        with self.server.copy_of(self).open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()

    def read(self, start: int, length: int) -> bytes:
        with self.server.asked_about(self) as client, client.open(on_the_server(self.key)) as content:
            content.seek(start)
            return content.read(min(length, 1 << 15))


class Server:
    """Connects at the first request, and reconnects for a request after `close`."""

    def __init__(self, source: Source) -> None:
        refuse_findings(sftp_errors(source.model_copy(update={"conn_id": None})))
        self._address, self._auth = Address.parse(source.path or ""), source.auth or Auth()
        self._timeout, self._settling = (source.limits or Limits()).timeout_seconds, settle_seconds(source)
        self._session: tuple[Transport, SFTPClient] | None = None
        self._copies: dict[SftpFile, Path] = {}
        self.new_file: Callable[[str], Path] | None = None
        """Gives the path for a copy."""

    @property
    def path(self) -> SftpFile:
        return SftpFile(self._address.url, self._address.key, server=self)

    def close(self) -> None:
        if self._session:
            self._session[0].close()
        self._session = None

    @contextmanager
    def asked_about(self, file: SftpFile) -> Iterator[SFTPClient]:
        """A client for a request about the file. Errors omit the server's text, which may quote a partition value."""
        require_extras("sftp")
        from contractforge.sources.sftp.signing_in import LOST, open_session, unreachable

        self._session = self._session or open_session(self._address, self._auth, self._timeout)
        (transport, client), place = self._session, without_partition_values(on_the_server(file.key))
        try:
            yield client
        except UnicodeDecodeError:
            raise DataError(f"{file.bucket} has a name that is not UTF-8 text; rename it, in {place}") from None
        except PermissionError:
            raise SourceRefusedError(f"{file.bucket} denies this user permission to read {place}") from None
        except FileNotFoundError:
            raise SourceUnavailableError(f"{file.bucket} no longer has a file that it listed: {place}") from None
        except LOST as error:
            if isinstance(error, OSError) and error.errno in _LOCAL_FAILURES:
                raise
            if type(error) is OSError and transport.is_active() and not client.sock.closed:
                raise SourceUnavailableError(f"{file.bucket} reports a failure to read {place}") from None
            raise unreachable(self._address, error) from None

    def find(self, file: SftpFile, *, may_be_invalid: bool = False) -> SftpFile | None:
        """The file or folder at the path, following links.

        Some servers answer an invalid path with a general failure.
        """
        with self.asked_about(file) as client:
            try:
                return _described(file, client.stat(on_the_server(file.key)))
            except OSError as error:
                is_general = type(error) is OSError and not client.sock.closed
                if isinstance(error, FileNotFoundError) or (may_be_invalid and is_general):
                    return None
                raise

    def children(self, folder: SftpFile) -> list[SftpFile]:
        """Links are not followed."""
        with self.asked_about(folder) as client:
            entries = client.listdir_attr(on_the_server(folder.key))
        if any(re.search(r"^$|[/\0]", entry.filename) for entry in entries):
            raise SourceRefusedError(f"{folder.bucket} lists a name that is a path, so its listing is not used")
        return [_described(folder / entry.filename, entry) for entry in entries]

    def real_path(self, folder: SftpFile) -> str:
        with self.asked_about(folder) as client:
            return client.normalize(on_the_server(folder.key))

    def copy_of(self, file: SftpFile) -> Path:
        """A local copy of the file as it was listed. Raises if the file has changed.

        The download starts more than a second after the listing. So any later write moves the file's date, and a later
        load that finds the same size and date can assume the same content.
        """
        if file not in self._copies:
            if file.modified is None or datetime.now(UTC) - file.modified < _RECENT:
                time.sleep(max(0, file.listed_at + self._settling + 0.05 - time.monotonic()))
            assert self.new_file
            self._download(file, copy := self.new_file(_plain_name(file.name)))
            self._copies[file] = copy
        return self._copies[file]

    def _download(self, file: SftpFile, to: Path) -> None:
        with to.open("wb") as copy, self.asked_about(file) as client:
            from contractforge.sources.sftp.transfer import download

            content = client.open(on_the_server(file.key))
            is_whole = download(content, file.size, copy)
            now = _described(file, client.stat(on_the_server(file.key)))
            content.close()  # last, since some servers move a file away once it has been fetched
        if not is_whole or (now.size, now.modified) != (file.size, file.modified):
            raise SourceUnavailableError(
                f"{file.name} is still being uploaded or changed while it was read, so nothing was loaded; run again"
            )


def _described(file: SftpFile, found: SFTPAttributes) -> SftpFile:
    modified = None if found.st_mtime is None else datetime.fromtimestamp(found.st_mtime, UTC)
    size, mode, now = found.st_size or 0, found.st_mode or 0, time.monotonic()
    return SftpFile(file.bucket, file.key, size=size, modified=modified, server=file.server, mode=mode, listed_at=now)


def _plain_name(name: str) -> str:
    """A safe local name, so that the server can't choose a path. Only the ending matters: it shows the compression."""
    return f"f{re.sub(r'[^A-Za-z0-9.-]', '_', name[-100:])}"


@contextmanager
def connected(path: Location, new_file: Callable[[str], Path] | None = None) -> Iterator[Location]:
    """Keeps one connection open for all requests about an SFTP path. Any other path passes through."""
    if not isinstance(path, SftpFile):
        yield path
        return
    with closing(path.server) as server:
        server.new_file = new_file
        yield path


def downloaded(files: Sequence[Location]) -> list[Location]:
    """The files, with local copies of the SFTP ones. The connection is closed, so that it doesn't idle meanwhile."""
    with ExitStack() as stack:
        for server in {file.server for file in files if isinstance(file, SftpFile)}:
            stack.callback(server.close)
        return [file.server.copy_of(file) if isinstance(file, SftpFile) else file for file in files]
