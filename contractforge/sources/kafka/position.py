"""The checkpoint of a Kafka source: the topics' ids, and the next offset of each partition."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from contractforge.errors import DataError
from contractforge.formats import require_readable
from contractforge.sources.kafka.bounds import Partition

FORMAT = 1


@dataclass(frozen=True)
class Position:
    """Includes topics that the contract no longer names, so that naming one again loads no message twice."""

    topic_ids: Mapping[str, str | None]
    offsets: Mapping[Partition, int]
    envelope: Mapping[str, Any] = field(default_factory=dict)
    """The saved state of the envelope's reader."""
    behind_since: int | None = None
    """If the load left messages unread: a lower bound for their timestamps, in milliseconds since 1970."""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Position:
        try:
            require_readable("the saved Kafka offsets", stored["format"], FORMAT)
            topics = stored["topics"].items()
            offsets = {
                Partition(name, int(number)): int(offset)
                for name, topic in topics
                for number, offset in topic["offsets"].items()
            }
            ids = {name: topic["id"] for name, topic in topics}
            return cls(ids, offsets, stored.get("envelope", {}), stored.get("behind_since"))
        except (KeyError, TypeError, ValueError, AttributeError):
            raise DataError("the saved Kafka offsets are not in a form that can be read; run a full refresh") from None

    def stored(self) -> dict[str, Any]:
        topics: dict[str, Any] = {name: {"id": each, "offsets": {}} for name, each in sorted(self.topic_ids.items())}
        for partition, offset in sorted(self.offsets.items()):
            topics[partition.topic]["offsets"][str(partition.number)] = offset
        optional = {"envelope": self.envelope, "behind_since": self.behind_since}
        return {"format": FORMAT, "topics": topics} | {key: value for key, value in optional.items() if value}
