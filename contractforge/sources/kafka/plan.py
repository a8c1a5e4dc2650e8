"""Which offsets a load reads, and which are lost. Nothing here reaches a broker."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from contractforge.errors import PositionLostError, SourceUnavailableError, UsageError
from contractforge.sources.kafka.bounds import EARLIEST, LATEST, Bound, Partition, Time
from contractforge.sources.kafka.position import Position

_MAX_FACTS_SHOWN = 5

Offsets = Mapping[Partition, int]
Ranges = Mapping[Partition, range]
OffsetsAt = Callable[[Iterable[Partition], int], Offsets]


class Topic(NamedTuple):
    id: str | None
    """None from a broker that has no topic ids."""
    partitions: int


class Extent(NamedTuple):
    first: int
    stable: int
    """The end of what can be read: where the oldest open transaction starts."""
    end: int


def some(facts: Sequence[str]) -> str:
    return "; ".join(facts[:_MAX_FACTS_SHOWN]) + f"; and {len(facts) - _MAX_FACTS_SHOWN:,} more" * (
        len(facts) > _MAX_FACTS_SHOWN
    )


def removed(partition: Partition, start: int, end: int) -> str:
    return f"{partition} no longer has the offsets {start} to {end - 1} ({end - start:,} in all)"


@dataclass
class Losses:
    are_allowed: bool
    how_to_start_over: str
    warnings: list[str] = field(default_factory=list)

    def report(self, facts: Sequence[str]) -> None:
        if facts and not self.are_allowed:
            raise PositionLostError(
                f"messages may be lost, so nothing was loaded: {some(facts)}. To go on without them, set "
                f"options.failOnDataLoss: false for one run; or {self.how_to_start_over}"
            )
        if facts:
            self.warnings.append(f"messages may be lost, which failOnDataLoss allows: {some(facts)}")


def chosen_partitions(topics: Mapping[str, Topic], assigned: Sequence[Partition]) -> list[Partition]:
    found = [Partition(name, number) for name, topic in sorted(topics.items()) for number in range(topic.partitions)]
    if absent := sorted(set(assigned) - set(found)):
        raise UsageError(f"source.assign: there is no {some(list(map(str, absent)))}")
    return list(assigned) or found


def offsets_of(bound: Bound, key: str, extents: Mapping[Partition, Extent], offsets_at: OffsetsAt) -> Offsets:
    if isinstance(bound, Time):
        found = offsets_at(extents, bound.milliseconds)
        return {each: min(found.get(each, extent.stable), extent.stable) for each, extent in extents.items()}
    given = dict.fromkeys(extents, bound) if isinstance(bound, int) else bound
    if lacking := sorted(extents.keys() - given.keys()):
        raise UsageError(f"source.{key}: has no offset for {some(list(map(str, lacking)))}; -2 is earliest, -1 latest")
    if unread := sorted(given.keys() - extents.keys()):
        raise UsageError(f"source.{key}: the source doesn't read {some(list(map(str, unread)))}")
    return {
        each: {EARLIEST: extent.first, LATEST: extent.stable}.get(given[each], given[each])
        for each, extent in extents.items()
    }


def remade_topics(saved: Position, topics: Mapping[str, Topic]) -> list[str]:
    """The topics that were deleted and created again. Without topic ids, only a drop in partitions shows that."""

    def is_remade(name: str, topic: Topic) -> bool:
        before = saved.topic_ids.get(name)
        has_shrunk = any(each.topic == name and each.number >= topic.partitions for each in saved.offsets)
        return has_shrunk or bool(before and topic.id and before != topic.id)

    return [name for name, topic in topics.items() if is_remade(name, topic)]


def resumed(
    saved: Position, remade: Sequence[str], extents: Mapping[Partition, Extent], *, is_assigned: bool
) -> Offsets:
    """The start offsets. A topic's new partition starts at 0, and one new to the contract at its earliest offset."""

    def start(partition: Partition, extent: Extent) -> int:
        if partition.topic in remade or partition.topic not in saved.topic_ids:
            return extent.first
        return saved.offsets.get(partition, extent.first if is_assigned else 0)

    return {partition: start(partition, extent) for partition, extent in extents.items()}


def readable(
    starts: Offsets, ends: Offsets, extents: Mapping[Partition, Extent], topics: Mapping[str, Topic], losses: Losses
) -> Ranges:
    """The part of each range that the brokers still have. Missing offsets are reported to `losses`."""
    lost, unwritten, ranges = [], [], {}
    for partition, extent in extents.items():
        start, end = starts[partition], ends[partition]
        if start > extent.end:
            lost.append(f"{partition} ends at offset {extent.end}, and the load was to start at {start}")
            start = extent.stable if topics[partition.topic].id else extent.first  # without an id it may be a new topic
        elif start < min(extent.first, end):
            lost.append(removed(partition, start, min(extent.first, end)))
        if end > extent.stable:
            unwritten.append(f"{partition} is committed only up to offset {extent.stable}, and not yet to {end}")
        start = max(start, extent.first)
        ranges[partition] = range(start, max(start, min(end, extent.stable)))
    losses.report(lost)
    if unwritten and not losses.are_allowed:
        raise SourceUnavailableError(f"source.ending_offsets: {some(unwritten)}")
    losses.warnings += [some(unwritten)] if unwritten else []
    return ranges


def size(ranges: Ranges) -> int:
    return sum(map(len, ranges.values()))


def shared_out(ranges: Ranges, most: int) -> Ranges:
    """Cap the ranges at `most` offsets. Each partition gets a share in proportion to its backlog."""
    if (total := size(ranges)) <= most:
        return ranges
    shares = {partition: divmod(len(each) * most, total) for partition, each in ranges.items()}
    spare = most - sum(whole for whole, _ in shares.values())
    rounded_up = set(sorted(shares, key=lambda partition: -shares[partition][1])[:spare])
    return {partition: each[: shares[partition][0] + (partition in rounded_up)] for partition, each in ranges.items()}


def oldest_first(ranges: Ranges, most: int, offsets_at: OffsetsAt, now: int) -> Ranges:
    """Cap the ranges at one timestamp, so that a key which has changed partition gets its changes in order."""
    if size(ranges) <= most or sum(map(bool, ranges.values())) < 2:
        return shared_out(ranges, most)
    early, late = 0, now + 1
    fitting: Ranges = {partition: each[:0] for partition, each in ranges.items()}
    too_many = ranges
    while late - early > 1 and size(fitting) < most:
        found = offsets_at(ranges, middle := (early + late) // 2)
        cut = {key: each[: max(0, found.get(key, each.stop) - each.start)] for key, each in ranges.items()}
        if size(cut) <= most:
            early, fitting = middle, cut
        else:
            late, too_many = middle, cut
    # Messages of one millisecond go in the order of their partitions, as `MessageOrder` has them.
    result, spare = {}, most - size(fitting)
    for partition, each in ranges.items():
        added = max(0, min(spare, len(too_many[partition]) - len(fitting[partition])))
        result[partition], spare = each[: len(fitting[partition]) + added], spare - added
    return result
