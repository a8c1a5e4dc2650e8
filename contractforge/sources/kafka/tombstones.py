"""Whether compaction may have removed a tombstone that no load has read, which leaves its row in the table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from contractforge.sources.kafka.bounds import Partition
from contractforge.sources.kafka.cluster import Cluster
from contractforge.sources.kafka.fetching import Fetched
from contractforge.sources.kafka.plan import Ranges

_DEFAULT_RETENTION = 86_400_000


class Gaps:
    """Finds each partition's first missing offset, and the greatest age of a message there, in milliseconds."""

    def __init__(self, ranges: Ranges, now: int, caught_up_at: Callable[[], int | None]) -> None:
        """`caught_up_at` gives when a load last left nothing unread, or None if the table has no earlier rows."""
        self._ranges, self._now, self._caught_up_at = ranges, now, cache(caught_up_at)
        self._unbroken_until = {partition: each.start for partition, each in ranges.items()}
        self._time_before_gap: dict[Partition, int] = {}
        self._last_time: dict[Partition, int] = {}

    def watching(self, fetched: Iterable[Fetched]) -> Iterator[Fetched]:
        for partition, messages in fetched:
            self._note(partition, messages)
            yield partition, messages

    def _note(self, partition: Partition, messages: Sequence[Any]) -> None:
        self._last_time[partition] = messages[-1].timestamp()[1]
        start = self._unbroken_until[partition]
        if messages[0].offset() != start:
            return
        count = len(messages)
        if messages[-1].offset() != start + count - 1:
            count = next(index for index, each in enumerate(messages) if each.offset() != start + index)
        self._unbroken_until[partition] = start + count
        self._time_before_gap[partition] = messages[count - 1].timestamp()[1]

    def _written_since(self, time_of_earlier_message: int) -> int:
        """A lower bound for when the following messages were written. A timestamp in the future is ignored."""
        since = self._caught_up_at() or self._now
        return time_of_earlier_message if since < time_of_earlier_message <= self._now else since

    def behind_since(self, available: Ranges) -> int | None:
        """If the load leaves messages unread: a lower bound for when they were written."""
        left = (partition for partition, each in self._ranges.items() if each.stop < available[partition].stop)
        return min((self._written_since(self._last_time.get(partition, 0)) for partition in left), default=None)

    def warnings(self, cluster: Cluster, now: int) -> Iterator[str]:
        """`now` is after the read, since compaction goes on during it."""
        oldest: dict[str, int] = {}
        for partition, each in self._ranges.items():
            if self._unbroken_until[partition] < each.stop and self._caught_up_at():
                since = self._written_since(self._time_before_gap.get(partition, 0))
                oldest[partition.topic] = min(since, oldest.get(partition.topic, since))
        for topic, since in sorted(oldest.items()):
            if cause := _cause(topic, cluster.topic_settings(topic), now - since):
                yield (
                    f"deleted keys may still be in the table: {cause}. To be sure of the rows, run a full refresh; "
                    "to prevent this, load more often or raise the topic's delete.retention.ms"
                )


def _cause(topic: str, settings: dict[str, str], age: int) -> str | None:
    gap = f"topic {topic} lacks offsets that may have been unread for {age:,} ms"
    if "cleanup.policy" not in settings or "delete.retention.ms" not in settings:
        unknown = "if it is compacted, Kafka's default keeps a tombstone for a day (the ACL DescribeConfigs would tell)"
        return f"{gap}, and {unknown}" if age > _DEFAULT_RETENTION else None
    retention = int(settings["delete.retention.ms"])
    if "compact" in settings["cleanup.policy"] and age > retention:
        return f"{gap}, and compaction may remove a tombstone after {retention:,} ms"
    return None
