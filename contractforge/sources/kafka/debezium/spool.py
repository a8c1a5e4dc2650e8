"""Changes as a file of JSON lines, each with its place in the topic, to be typed as any JSON file is."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from contractforge.errors import DataError
from contractforge.file_formats.nesting import MAX_DEPTH
from contractforge.sources.changes import ChangeKind
from contractforge.sources.kafka import bad_messages
from contractforge.sources.kafka.bounds import Partition
from contractforge.sources.kafka.debezium.envelope import BadMessageError
from contractforge.sources.kafka.debezium.events import Change, Events
from contractforge.sources.kafka.debezium.filling import LACKS
from contractforge.sources.kafka.debezium.redelivery import Run
from contractforge.sources.kafka.fetching import Fetched
from contractforge.sources.kafka.order import MessageOrder
from contractforge.sql.types import BIGINT, STRING, Column, Schema

KIND, POSITION, STEP, TIME, PARTITION, OFFSET, REASON, RECORD = (f"__cf_{letter}" for letter in "kpstnorx")
OWN_COLUMNS = Schema.of(
    [
        *(Column(name, BIGINT) for name in (POSITION, STEP, TIME, OFFSET)),
        *(Column(name, STRING) for name in (KIND, PARTITION, REASON, RECORD, LACKS)),
    ]
)
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_LAST_MILLISECOND = 253_402_300_799_999


def _is_too_deep(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth >= MAX_DEPTH or any(_is_too_deep(each, depth + 1) for each in items)


class Spool:
    def __init__(self, file: Path, events: Events, order: MessageOrder | None, *, keeps_bad_rows: bool) -> None:
        """Without an order, a change's position is its offset."""
        self.file, self._events, self._order, self._keeps_bad_rows = file, events, order, keeps_bad_rows
        self.first_fault: DataError | None = None

    @property
    def own_columns(self) -> Schema:
        """The columns of `OWN_COLUMNS` that at least one line has."""
        unused = [*[REASON, RECORD] * (self.first_fault is None), *[LACKS] * (not self._events.lacking)]
        return Schema.of(column for column in OWN_COLUMNS if column.name not in unused)

    def write(self, fetched: Iterable[Fetched]) -> None:
        with self.file.open("wb") as lines:
            for partition, messages in fetched:
                lines.writelines(self._lines(partition, messages))

    def _lines(self, partition: Partition, messages: Sequence[Any]) -> Iterator[bytes]:
        run, label = self._events.run_of(partition), partition.label
        times, offsets = [each.timestamp()[1] for each in messages], [each.offset() for each in messages]
        places = self._order.places(partition, pa.array(times, pa.int64())).to_pylist() if self._order else offsets
        for message, time, offset, place in zip(messages, times, offsets, places, strict=True):
            run.arrive(offset)
            for step, (kind, row, changed_at) in enumerate(self._changes(partition, run, message)):
                row[KIND], row[POSITION], row[STEP], row[PARTITION], row[OFFSET] = kind, place, step, label, offset
                row[TIME] = changed_at or (time if 0 <= time <= _LAST_MILLISECOND else None)
                yield _ENCODER.encode(row) + b"\n"

    def _changes(self, partition: Partition, run: Run, message: Any) -> list[Change]:
        value = message.value()
        try:
            found = self._events.changes(partition, run, message.key(), value)
            for change in found:
                if not {dict, list}.isdisjoint(map(type, change.row.values())) and _is_too_deep(change.row):
                    raise BadMessageError("the message is nested too deep")
        except BadMessageError as error:
            self.first_fault = self.first_fault or DataError(f"{partition.at(message.offset())}: {error}")
            if not self._keeps_bad_rows:
                raise bad_messages.refusal(partition, message.offset(), str(error)) from None
            row = {REASON: str(error).partition(";")[0], RECORD: bad_messages.as_record(value or message.key())}
            return [Change(ChangeKind.INSERT, row, None)]
        return found

    def place_of(self, line: int, column: str | None) -> str:
        with self.file.open("rb") as lines:
            row = msgspec.json.decode(next(islice(lines, max(line - 1, 0), None)), type=_Place)
        partition = Partition.of_label(row.partition)
        return partition.at(row.offset) if line else f"topic {partition.topic}"


class _Place(msgspec.Struct, rename={"partition": PARTITION, "offset": OFFSET}):
    partition: str
    offset: int
