"""One order for the messages of all partitions: by offset within a partition, and by time between partitions."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from contractforge.sources.kafka.bounds import Partition

_PLACES_IN_A_MILLISECOND = 1 << 21
_LATEST_TIME = (1 << 42) - (1 << 32)
"""A time in the year 2109. Later times are capped, so that a position fits 64 bits."""


def counting(start: int, count: int) -> pa.Array:
    return pc.cumulative_sum(pa.repeat(pa.scalar(1), count), start=start - 1)


class MessageOrder:
    """A hybrid logical clock for each partition. No two messages get the same position."""

    def __init__(self, partitions: Iterable[Partition]) -> None:
        self._slots = {partition: slot for slot, partition in enumerate(sorted(partitions))}
        self._ticks = dict.fromkeys(self._slots, -1)

    def places(self, partition: Partition, milliseconds: pa.Array) -> pa.Array:
        """The positions of the partition's next messages. Within a millisecond, a later partition comes later."""
        slots, slot = len(self._slots), self._slots[partition]
        in_a_millisecond = max(1, _PLACES_IN_A_MILLISECOND // slots)
        times = pc.min_element_wise(pc.max_element_wise(milliseconds, 0), _LATEST_TIME)
        earliest = pc.add(pc.multiply(times, in_a_millisecond), slot * (in_a_millisecond // slots))
        # Each tick is the greater of its time and the tick before it plus one.
        steps = counting(0, len(times))
        ticks = pc.add(pc.cumulative_max(pc.subtract(earliest, steps), start=self._ticks[partition] + 1), steps)
        self._ticks[partition] = ticks[-1].as_py()
        return pc.add(pc.multiply(ticks, slots), slot)
