"""An Avro file's header and blocks.

fastavro's own file reader takes a file that ends inside a block's count for complete, skips Snappy's checksum, and
needs two more libraries for codecs that Arrow has. So it only decodes the records.
"""

from __future__ import annotations

import bz2
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa
from fastavro import schemaless_reader, schemaless_writer

MAGIC = b"Obj\x01"
_SYNC_BYTES = 16


def _snappy(data: bytes) -> bytes:
    last = next(at for at, byte in enumerate(data) if byte < 0x80)  # the data starts with its full size
    size = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(data[: last + 1]))
    plain: bytes = pa.decompress(data[:-4], size, "snappy", asbytes=True)
    if zlib.crc32(plain) != int.from_bytes(data[-4:]):
        raise ValueError("wrong checksum")
    return plain


CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda data: zlib.decompress(data, -15),
    "snappy": _snappy,
    "zstandard": lambda data: pa.CompressedInputStream(pa.BufferReader(data), "zstd").read(),
    "bzip2": bz2.decompress,
    "xz": lzma.decompress,
}


def block_of(record: Any) -> dict[str, Any]:
    """A block's records are laid out as an array's, and so can be decoded in one call."""
    return {"type": "record", "name": "block", "fields": [{"name": "rows", "type": {"type": "array", "items": record}}]}


class Container:
    """`content` is positioned just after the magic bytes. Any exception means that the file is damaged."""

    def __init__(self, content: IO[bytes], size: int) -> None:
        self._content, self._size = content, size
        found: Any = schemaless_reader(content, {"type": "map", "values": "bytes"})
        self.metadata: dict[str, bytes] = found
        self.schema = json.loads(self.metadata["avro.schema"])
        self.codec = self.metadata.get("avro.codec", b"null").decode()
        self._sync = self._exactly(_SYNC_BYTES)

    def _exactly(self, length: int) -> bytes:
        if not 0 <= length <= self._size - self._content.tell():
            raise EOFError
        return self._content.read(length)

    def _long(self) -> int:
        value: Any = schemaless_reader(self._content, "long")
        return int(value)

    def blocks(self, block: Any) -> Iterator[list[Any]]:
        """Each block's records. `block` is the parsed result of `block_of`."""
        while self._content.tell() < self._size:
            count, data = self._long(), self._exactly(self._long())
            if count < 0 or self._exactly(_SYNC_BYTES) != self._sync:
                raise ValueError("not a block")
            if count:
                schemaless_writer(array := io.BytesIO(), "long", count)
                array.write(CODECS[self.codec](data))
                end = array.tell() + array.write(b"\0")
                array.seek(0)
                decoded: Any = schemaless_reader(array, block)
                if array.tell() != end or len(decoded["rows"]) != count:
                    raise ValueError("the block has another number of records")
                yield decoded["rows"]
