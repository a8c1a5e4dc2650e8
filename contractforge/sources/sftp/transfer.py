"""Downloading a file with many requests in flight, so that the network's latency is paid once and not for each piece.

paramiko's own prefetch asks from a thread that outlives a lost connection, may hold a whole file in memory, and falls
back to one request at a time on a server that gives short reads. So this module sends the requests itself.
"""

from __future__ import annotations

from typing import IO, Any

from paramiko import Message, SFTPFile
from paramiko.sftp import CMD_DATA, CMD_READ, SFTPError, int64

_PIECE_BYTES = 32 << 10
"""Every server takes a request of this size."""
_REQUESTS_IN_FLIGHT = 128


class _Download:
    def __init__(self, file: SFTPFile, copy: IO[bytes]) -> None:
        self._client: Any = file.sftp
        self._handle, self._copy = file.handle, copy
        self._asked: dict[int, tuple[int, int]] = {}
        """By the request's number, its offset and length."""
        self._is_whole = True

    def run(self, size: int) -> bool:
        for offset in range(0, size, _PIECE_BYTES):
            self._ask(offset, min(_PIECE_BYTES, size - offset))
            self._receive_until(_REQUESTS_IN_FLIGHT - 1)
            if not self._is_whole:
                break
        self._receive_until(0)
        return self._is_whole

    def _ask(self, offset: int, length: int) -> None:
        self._asked[self._client._async_request(self, CMD_READ, self._handle, int64(offset), length)] = offset, length

    def _receive_until(self, left: int) -> None:
        while len(self._asked) > left:
            self._client._read_response()

    def _async_response(self, kind: int, message: Message, number: int) -> None:
        """paramiko calls this with each answer."""
        offset, length = self._asked.pop(number)
        if kind != CMD_DATA:
            try:
                self._client._convert_status(message)
            except EOFError:
                self._is_whole = False
                return
        if kind != CMD_DATA or not 0 < len(data := message.get_binary()) <= length:
            raise SFTPError("the answer doesn't fit the request")
        self._copy.seek(offset)
        self._copy.write(data)
        if len(data) < length:
            self._ask(offset + len(data), length - len(data))


def download(file: SFTPFile, size: int, copy: IO[bytes]) -> bool:
    """Copy the file, and return whether it had exactly `size` bytes."""
    if not _Download(file, copy).run(size):
        return False
    file.seek(size)
    return not file.read(1)
