"""A source of changes that lives in the test's memory, for what every log has in common."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa

from contractforge.contracts.sources import Log
from contractforge.errors import PositionLostError, SourceUnavailableError
from contractforge.sources import changes
from contractforge.sources.arrow import read_batches
from contractforge.sources.base import SourceKind
from contractforge.sources.request import SourceRows

COLUMNS = pa.schema([("id", pa.int64()), ("v", pa.string())])
ADDED = pa.schema(
    zip(changes.COLUMNS.names, (pa.string(), pa.int64(), pa.int64(), pa.timestamp("us", "UTC")), strict=True)
)


def time_of(position):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=position)


class Server:
    """A table of `id` and `v`, and its log. Transactions are numbered from 1."""

    current = None

    def __init__(self):
        self.rows, self.log, self.position = {}, [], 0
        self.acknowledged, self.is_deaf, self.before_reading = 0, False, lambda: None

    def commit(self, *steps):
        """A step is `(id, v)`, an id to delete, or "truncate"."""
        self.position += 1
        for number, step in enumerate(steps):
            if step == "truncate":
                kind, key, value = "truncate", None, None
                self.rows.clear()
            elif isinstance(step, tuple):
                kind, (key, value) = "update" if step[0] in self.rows else "insert", step
                self.rows[key] = value
            else:
                kind, key, value = "delete", step, None
                del self.rows[key]
            self.log.append((key, value, kind, self.position, number, time_of(self.position)))
        return self

    def acknowledge(self, position):
        if self.is_deaf:
            raise SourceUnavailableError("the server has gone")
        self.acknowledged = max(position, self.acknowledged)


class MemoryLog(SourceKind):
    keeps_position = True
    generation: int = 0
    """Another number starts again from a snapshot."""
    messages: bool = False

    @property
    def log(self):
        return Log.MESSAGES if self.messages else Log.CHANGES

    def read_rows(self, reading):
        server, saved, snapshot = Server.current, reading.wanted.position, None
        server.before_reading()
        end = server.position
        if self.messages:
            found = [row for row in server.log if row[3] > (saved["at"] if saved else 0)]
            found = [(*row[:2], row[2].replace("update", "insert"), *row[3:]) for row in found]
        elif saved and saved["generation"] == self.generation:
            if saved["at"] < server.acknowledged:
                raise PositionLostError("the log has moved on")
            found = [row for row in server.log if row[3] > saved["at"]]
        else:
            snapshot = changes.Snapshot(end, time_of(end))
            found = [(*row, "snapshot", end, 0, time_of(end)) for row in server.rows.items()]
        schema = pa.schema([*COLUMNS, *(ADDED if reading.wanted.changes else ())])
        batch = pa.RecordBatch.from_pylist([dict(zip(schema.names, row, strict=False)) for row in found], schema)
        return SourceRows(
            read_batches([batch], reading).rows,
            position={"at": end, "generation": self.generation},
            acknowledge=lambda: server.acknowledge(end),
            snapshot=snapshot,
        )
