"""The format of pgoutput's messages, in version 1 of its protocol.

A backlog has too many values for Python to visit each. So the functions here are vectorised: they take one position for
each of many messages, and read the same field of all of them at once.
"""

from __future__ import annotations

import struct
from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

BEGIN, RELATION, INSERT, UPDATE, DELETE, TRUNCATE = b"BRIUDT"
NEW_TUPLE, TEXT, UNCHANGED = b"Ntu"
_MICROS_FROM_1970_TO_2000 = 946_684_800_000_000


def number(value: int) -> pa.Scalar:
    return pa.scalar(value, pa.int64())


def plus(positions: pa.Array, count: int) -> pa.Array:
    return pc.add(positions, number(count))


def is_one_of(codes: pa.Array, *wanted: int) -> pa.Array:
    if len(wanted) == 1:
        return pc.equal(codes, pa.scalar(wanted[0], pa.uint8()))
    return pc.is_in(codes, pa.array(wanted, pa.uint8()))


@dataclass(frozen=True)
class Layout:
    """A Relation message: the columns of the table's rows from here on."""

    names: tuple[str, ...]
    identity: frozenset[str]


@dataclass(frozen=True)
class Cells:
    """One column of many tuples."""

    texts: pa.Array
    is_unchanged: pa.Array
    """The value is TOASTed and the update didn't change it, so the log omits it."""


def parse_layout(message: bytes) -> Layout:
    at = message.index(0, message.index(0, 5) + 1) + 2  # past the table's schema, name and kind of identity
    names, identity = [], set()
    (count,), at = struct.unpack_from("!H", message, at), at + 2
    for _ in range(count):
        end = message.index(0, at + 1)
        names.append(message[at + 1 : end].decode())
        if message[at] & 1:
            identity.add(names[-1])
        at = end + 9  # past the type and its modifier
    return Layout(tuple(names), frozenset(identity))


def truncated_tables(message: bytes) -> tuple[int, ...]:
    (count,) = struct.unpack_from("!I", message, 1)
    return struct.unpack_from(f"!{count}I", message, 6)


class Messages:
    def __init__(self, messages: pa.BinaryArray) -> None:
        _, offsets, self._data = messages.buffers()
        self._bytes = pa.Array.from_buffers(pa.uint8(), self._data.size, [None, self._data])
        starts = pa.Array.from_buffers(pa.int32(), len(messages), [None, offsets], offset=messages.offset)
        self.starts = starts.cast(pa.int64())
        self.kinds = self.byte(self.starts)
        # A value's size takes four bytes. Only the low bytes that the longest message needs are read.
        self._size_bytes = (pc.max(pc.binary_length(messages)).as_py().bit_length() + 7) // 8

    def byte(self, positions: pa.Array) -> pa.Array:
        return self._bytes.take(positions)

    def integer(self, positions: pa.Array, size: int) -> pa.Array:
        value = self.byte(positions).cast(pa.int64())
        for at in range(1, size):
            byte = self._bytes.slice(at).take(positions).cast(pa.int64())
            value = pc.add(pc.multiply(value, number(256)), byte)
        return value

    def transactions(self, starts: pa.Array) -> dict[str, pa.Array]:
        """Of Begin messages: where the commit record starts, the commit's time, and the transaction's id."""
        return {
            "lsn": self.integer(plus(starts, 1), 8),
            "micros": plus(self.integer(plus(starts, 9), 8), _MICROS_FROM_1970_TO_2000),
            "id": self.integer(plus(starts, 17), 4),
        }

    def tuples(self, starts: pa.Array, count: int, wanted: Collection[int]) -> tuple[dict[int, Cells], pa.Array]:
        """The wanted columns of tuples of `count` columns, and where each tuple ends."""
        at, found = plus(starts, 2), {}
        every_other = pc.multiply(pa.arange(0, len(starts)), number(2))
        for column in range(count):
            kinds = self.byte(at)
            is_text = is_one_of(kinds, TEXT)
            size = self.integer(pc.if_else(is_text, plus(at, 5 - self._size_bytes), number(0)), self._size_bytes)
            start = pc.if_else(is_text, plus(at, 5), plus(at, 1))
            at = pc.if_else(is_text, pc.add(start, size), start)
            if column in wanted:
                texts = self._with_gaps(start, at).take(pc.if_else(is_text, every_other, None))
                found[column] = Cells(texts.cast(pa.string()), is_one_of(kinds, UNCHANGED))
        return found, at

    def _with_gaps(self, starts: pa.Array, ends: pa.Array) -> pa.Array:
        """The spans alternating with the gaps between them, without a copy. Each 64 bits hold two 32-bit offsets."""
        if not len(starts):
            return pa.array([], pa.binary())
        offsets = pc.add(starts, pc.multiply(ends, number(1 << 32))).buffers()[1]
        return pa.Array.from_buffers(pa.binary(), 2 * len(starts) - 1, [None, offsets, self._data])
