"""Splitting the rows of MySQL's text protocol into columns, many rows at a time.

PyMySQL signs in and sends the query, but it makes a Python object of every cell, which takes most of a load's time.
Here Python only finds where each row starts. Arrow then steps through all those rows together, a column at a time.

A packet is three bytes of length, one of sequence, and a payload. A row's payload is its cells, each after its length.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

_BATCH_BYTES = 2 << 20
_CONTINUED = 0xFFFFFF
"""A payload of this length continues in the next packet."""
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_HEADER = struct.Struct("<IB")
"""A packet's header, and the first byte of its payload."""


class RowStream:
    """The rows of one result. `receive(n)` gives the connection's next bytes: at least one, and at most n."""

    def __init__(self, receive: Callable[[int], bytes], columns: int) -> None:
        self._receive = receive
        self._columns = columns
        self._data = bytearray()
        self.last_payload = b""
        """Once the rows have been read, the packet that ended them: an end marker or an error."""

    def __iter__(self) -> Iterator[list[pa.Array]]:
        while not self.last_payload:
            starts, end = self._find_rows()
            if starts:
                yield _cells(self._take(end), starts, self._columns)
            elif not self.last_payload:
                yield _cells(self._long_row(), array("i", [0]), self._columns)

    def _find_rows(self) -> tuple[array[int], int]:
        """Where each row's payload starts, and where the last ends. Stops before a row of several packets."""
        data, starts, at = self._data, array("i"), 0
        unpack, found = _HEADER.unpack_from, starts.append
        while at < _BATCH_BYTES:
            self._fill(at + 5)
            length = unpack(data, at)[0] & _CONTINUED
            if length == _CONTINUED:
                break
            self._fill(at + 4 + length)
            if data[at + 4] >= _END:  # a row starts with such a byte only if it spans several packets
                self.last_payload = bytes(data[at + 4 : at + 4 + length])
                break
            # The fast path: this loop runs once for each row, and leaves every unusual case to the outer loop.
            size = len(data)
            try:
                while True:
                    header, first = unpack(data, at)
                    end = at + 4 + (header & _CONTINUED)
                    if end > size or first >= _END or end - at > _CONTINUED + 3:
                        break
                    found(at + 4)
                    at = end
            except struct.error:
                continue
        return starts, at

    def _fill(self, size: int) -> None:
        while len(self._data) < size:
            self._data += self._receive(_BATCH_BYTES)

    def _take(self, size: int) -> bytearray:
        self._fill(size)
        taken, self._data = self._data, self._data[size:]
        del taken[size:]
        return taken

    def _long_row(self) -> bytearray:
        row, length = bytearray(), _CONTINUED
        while length == _CONTINUED:
            length = int.from_bytes(self._take(4)[:3], "little")
            row += self._take(length)
        return row


def is_error(payload: bytes) -> bool:
    return payload[0] == _ERROR


def _int(number: int) -> pa.Scalar:
    return pa.scalar(number, pa.int32())


def _cells(data: bytearray, starts: array[int], columns: int) -> list[pa.Array]:
    count, buffer = len(starts), pa.py_buffer(data)
    octets = pa.Array.from_buffers(pa.uint8(), len(data), [None, buffer])
    at = pa.Array.from_buffers(pa.int32(), count, [None, pa.py_buffer(starts)])
    places = pc.cumulative_sum(pa.repeat(_int(1), 2 * count), start=_int(-1))
    evens = pc.multiply(places[:count], _int(2))
    in_turns = pc.add(pc.shift_right(places, _int(1)), pc.multiply(pc.bit_wise_and(places, _int(1)), _int(count)))
    found = []
    for _ in range(columns):
        start, length, is_null = _extent(octets, at)
        at = pc.add(start, length)
        # With each cell's start and end as offsets, every second item is a cell, and the others lie between cells.
        offsets = pa.concat_arrays([start, at]).take(in_turns)
        items = pa.Array.from_buffers(pa.binary(), 2 * count - 1, [None, offsets.buffers()[1], buffer])
        found.append(items.take(evens if is_null is None else pc.if_else(is_null, pa.scalar(None, pa.int32()), evens)))
    return found


def _extent(octets: pa.Array, at: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array | None]:
    """For the cell at each offset: where its bytes start, their length, and whether it is null."""
    first = octets.take(at).cast(pa.int32())
    start, length, is_null = pc.add(at, _int(1)), first, None
    if (greatest := pc.max(first).as_py()) >= _NULL:
        is_null = pc.equal(first, _int(_NULL))
        length = pc.if_else(is_null, _int(0), first)
    for marker, size in _LENGTH_BYTES.items():
        if marker > greatest:
            break
        is_marked, total = pc.equal(first, _int(marker)), _int(0)
        for place in range(min(size, 4)):  # no cell reaches 2 GB
            octet = octets.take(pc.if_else(is_marked, pc.add(at, _int(place + 1)), at)).cast(pa.int32())
            total = pc.add(total, pc.shift_left(octet, _int(8 * place)))
        length = pc.if_else(is_marked, total, length)
        start = pc.if_else(is_marked, pc.add(start, _int(size)), start)
    if pc.max(pc.add_checked(start, length)).as_py() > len(octets):
        raise ValueError("a cell is longer than its packet")
    return start, length, is_null
