"""Fetching the committed messages of offset ranges.

A range ends by offset and not by count, since transaction markers and compaction leave gaps.
"""

from __future__ import annotations

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import filterfalse, groupby
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from contractforge.errors import SourceUnavailableError
from contractforge.sources.kafka.bounds import Partition
from contractforge.sources.kafka.cluster import Cluster
from contractforge.sources.kafka.plan import Losses, Ranges, removed

MOST_AT_ONCE = 20_000
_WAIT_SECONDS = 0.03
_CONSUMER_GROUP_ERRORS = (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError._WAIT_COORD)

Fetched = tuple[Partition, Sequence[Any]]
"""Some `Message`s of one partition, in order."""


def fetch(cluster: Cluster, ranges: Ranges, losses: Losses, at_once: int) -> Generator[Fetched, None, None]:
    if any(ranges.values()):
        with closing(cluster.consumer()) as consumer:
            yield from _Fetch(cluster, consumer, ranges, losses).messages(min(at_once, MOST_AT_ONCE))


def _by_partition(messages: Sequence[Any]) -> dict[Partition, list[Any]]:
    found: dict[Any, list[Any]] = defaultdict(list)
    for topic, of_topic in groupby(messages, Message.topic):
        for number, run in groupby(of_topic, Message.partition):
            found[topic, number].extend(run)
    return {Partition(*key): each for key, each in found.items()}


class _Fetch:
    def __init__(self, cluster: Cluster, consumer: Consumer, ranges: Ranges, losses: Losses) -> None:
        self._cluster, self._consumer, self._losses = cluster, consumer, losses
        self._left = {partition: each for partition, each in ranges.items() if each}
        self._deadline = time.monotonic() + cluster.timeout_seconds
        consumer.incremental_assign([TopicPartition(*key, each.start) for key, each in self._left.items()])

    def messages(self, at_once: int) -> Iterator[Fetched]:
        while self._left:
            received = self._consumer.consume(at_once, _WAIT_SECONDS)
            events = list(filter(Message.error, received))
            messages = list(filterfalse(Message.error, received)) if events else received
            for partition, some in _by_partition(messages).items():
                if left := self._left.get(partition):
                    start, stop = (
                        bisect_left(some, each, key=lambda one: one.offset()) for each in (left.start, left.stop)
                    )
                    if stop > start:
                        yield partition, some[start:stop]
                    self._advance(partition, some[-1].offset() + 1)
            for event in events:
                self._handle(event)
            self._cluster.require_no_refusal()
            if self._left and time.monotonic() > self._deadline:
                raise self._cluster.silence()

    def _advance(self, partition: Partition, offset: int) -> None:
        if offset <= (left := self._left[partition]).start:
            return
        self._deadline = time.monotonic() + self._cluster.timeout_seconds
        self._left[partition] = range(offset, left.stop)
        if offset >= left.stop:
            del self._left[partition]
            self._consumer.incremental_unassign([TopicPartition(*partition)])

    def _handle(self, event: Any) -> None:
        error, partition = event.error(), Partition(event.topic(), event.partition())
        if error.code() in (KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET):
            if partition in self._left and error.code() == KafkaError._PARTITION_EOF:
                self._advance(partition, event.offset())
            elif partition in self._left:
                self._skip_removed(partition, event.offset())
        elif error.code() not in _CONSUMER_GROUP_ERRORS:
            raise self._cluster.failure(error, event.topic())

    def _skip_removed(self, partition: Partition, asked: int | None) -> None:
        """Skip removed offsets. The broker lacks the requested offset, and the client has stopped fetching."""
        left, first = self._left[partition], self._cluster.extents([partition])[partition].first
        start = max(left.start, asked or 0)
        if start < left.stop:
            if first <= start:
                raise SourceUnavailableError(f"{partition} was cut short while it was read")
            self._losses.report([removed(partition, start, min(first, left.stop))])
        self._advance(partition, max(first, start))
        if partition in self._left:
            self._consumer.incremental_unassign([TopicPartition(*partition)])
            self._consumer.incremental_assign([TopicPartition(*partition, first)])
