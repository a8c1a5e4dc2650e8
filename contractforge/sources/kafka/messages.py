"""Messages as rows, in the columns of Spark's Kafka source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Message

from contractforge.engines.base import Engine, Relation
from contractforge.sources import as_read, changes
from contractforge.sources.arrow import read_batches
from contractforge.sources.changes import ChangeKind
from contractforge.sources.files.locating import first_failing
from contractforge.sources.kafka import bad_messages
from contractforge.sources.kafka.bounds import Partition
from contractforge.sources.kafka.columns import read_as_text
from contractforge.sources.kafka.fetching import Fetched
from contractforge.sources.kafka.order import MessageOrder
from contractforge.sources.kafka.plan import Ranges
from contractforge.sources.request import Attempt, Reading, SourceRows
from contractforge.sql import build

_HEADERS = pa.list_(pa.struct([("key", pa.string()), ("value", pa.binary())]))
_TIMESTAMP = pa.timestamp("us", "UTC")
_YEARS_1_TO_9999 = (-62_135_596_800_000, 253_402_300_799_999)


def read_messages(fetched: Iterable[Fetched], ranges: Ranges, reading: Reading, *, with_headers: bool) -> SourceRows:
    rows = _Rows(ranges, reading, with_headers=with_headers)
    found = read_batches(rows.batches(fetched), reading)
    assert found.rows
    warnings = [f"{rows.timeless:,} messages have a timestamp outside the years 1 to 9999, which is null here"]
    locate = partial(_first_failing_message, reading.engine, found.rows, ranges)
    return replace(found, locate=locate, warnings=warnings if rows.timeless else [])


def _is_text(content: bytes | None) -> bool:
    try:
        (content or b"").decode()
    except UnicodeDecodeError:
        return False
    return True


class _Rows:
    def __init__(self, ranges: Ranges, reading: Reading, *, with_headers: bool) -> None:
        self._wanted, self._with_headers = reading.wanted, with_headers
        self._order, self._texts = MessageOrder(ranges), read_as_text(reading.bundle.ingestion)
        self.timeless = 0

    def batches(self, fetched: Iterable[Fetched]) -> Iterator[pa.RecordBatch]:
        """The first batch is empty, so that an empty topic has its columns too."""
        yield self._batch(Partition("", 0), [])
        for partition, messages in fetched:
            yield self._batch(partition, messages)

    def _batch(self, partition: Partition, messages: Sequence[Any]) -> pa.RecordBatch:
        count, stamps = len(messages), list(map(Message.timestamp, messages))
        milliseconds = pa.array(list(map(itemgetter(1), stamps)), pa.int64())
        # Java numbers the types of timestamp from -1, and librdkafka from 0.
        types = pc.subtract(pa.array(list(map(itemgetter(0), stamps)), pa.int32()), pa.scalar(1, pa.int32()))
        columns = {
            "key": pa.array(list(map(Message.key, messages)), pa.binary()),
            "value": pa.array(list(map(Message.value, messages)), pa.binary()),
            "topic": pa.repeat(partition.topic, count),
            "partition": pa.repeat(pa.scalar(partition.number, pa.int32()), count),
            "offset": pa.array(list(map(Message.offset, messages)), pa.int64()),
            "timestamp": self._timestamps(milliseconds),
            "timestampType": types,
        }
        if self._with_headers:
            columns["headers"] = pa.array([each.headers() or None for each in messages], _HEADERS)
        if self._wanted.changes:
            columns |= {
                changes.CHANGE: pc.if_else(
                    columns["value"].is_null(), ChangeKind.DELETE.value, ChangeKind.INSERT.value
                ),
                changes.POSITION: self._order.places(partition, milliseconds) if count else milliseconds,
                changes.STEP: pa.repeat(0, count),
                changes.CHANGED_AT: pc.if_else(pc.less(types, 0), None, columns["timestamp"]),
            }
        return pa.record_batch(columns | self._as_read(partition, columns))

    def _timestamps(self, milliseconds: pa.Array) -> pa.Array:
        first, last = _YEARS_1_TO_9999
        held = pc.if_else(
            pc.and_(pc.greater_equal(milliseconds, first), pc.less_equal(milliseconds, last)), milliseconds, None
        )
        self.timeless += held.null_count
        return pc.multiply(held, 1000).cast(_TIMESTAMP)

    def _as_read(self, partition: Partition, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """The columns that the quarantine needs. Also checks that a key or value that is cast to text is UTF-8."""
        count, offsets = len(columns["offset"]), columns["offset"]
        added = dict.fromkeys((as_read.MALFORMED, as_read.RECORD), pa.nulls(count, pa.string()))
        for name in self._texts:
            try:
                columns[name].cast(pa.string())
                continue
            except pa.ArrowInvalid:
                contents, reason = columns[name].to_pylist(), f"the message's {name} is not UTF-8 text"
            records = [None if _is_text(each) else bad_messages.as_record(each) for each in contents]
            is_bad = (listed := pa.array(records, pa.string())).is_valid()
            if not self._wanted.keeps_bad_rows:
                raise bad_messages.refusal(partition, offsets.filter(is_bad)[0].as_py(), reason)
            added[as_read.MALFORMED] = pc.if_else(is_bad, reason, added[as_read.MALFORMED])
            added[as_read.RECORD] = pc.coalesce(listed, added[as_read.RECORD])
        if not self._wanted.keeps_bad_rows:
            return {}
        return added | {as_read.FILE: pa.repeat(partition.label, count), as_read.LINE: offsets.cast(pa.string())}


def _first_failing_message(engine: Engine, rows: Relation, ranges: Ranges, attempt: Attempt) -> str | None:
    def attempt_on(partitions: Sequence[Partition], offsets: Sequence[int] = ()) -> None:
        topic, number, offset = build.columns(["topic", "partition", "offset"]).values()
        chosen = [
            build.all_of([build.equals(topic, each.topic), build.equals(number, each.number)]) for each in partitions
        ]
        within = [offset.between(offsets[0], offsets[-1])] if offsets else []
        where = build.all_of([build.any_of(chosen), *within])
        attempt(engine.define(build.select(build.columns(rows.schema.names), rows.name, where=where)))

    if (partition := first_failing([key for key, each in ranges.items() if each], attempt_on)) is None:
        return None
    found = first_failing(ranges[partition], partial(attempt_on, [partition]))
    return str(partition) if found is None else partition.at(found)
