"""Following each row through a read's changes, to find where an unchanged large value was last seen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from contractforge.sources.postgres_log import pgoutput
from contractforge.sources.postgres_log.decoding import Changes

Key = tuple[str | None, ...]


@dataclass(slots=True)
class EarlierValue:
    """A value that was written before this read's first change."""

    number: int
    first_key: Key
    key_in_snapshot: Key | None
    """None if the row was deleted, or the value overwritten, before the read's snapshot."""


class RowTrails:
    """Spools each change's keys to a file. Only the keys of rows with a missing value are held in memory."""

    def __init__(self, file: Path, key: Sequence[str], columns: Sequence[str]) -> None:
        self._file, self._key, self._columns = file, key, columns
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None
        self.incomplete: set[str] = set()
        """The columns that lack a value in some change."""

    def add(self, found: Changes) -> None:
        self.incomplete.update(name for name in self._columns if found.is_missing[name].true_count)
        fields = {name: found.heads[name] for name in ("order", "kind", "id")}
        for at, name in enumerate(self._key):
            fields[f"old{at}"] = pc.if_else(found.has_old, found.old[name], found.new[name])
            fields[f"new{at}"] = found.new[name]
        fields |= {f"missing{at}": found.is_missing[name] for at, name in enumerate(self._columns)}
        batch = pa.record_batch(fields)
        self._writer = self._writer or pa.ipc.new_stream(str(self._file), batch.schema)
        self._writer.write_batch(batch)

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(self._file)) as file:
            yield from pa.ipc.open_stream(file)

    def _keys(self, batch: pa.RecordBatch, side: str) -> Iterator[Key]:
        parts = [batch[f"{side}{at}"].to_pylist() for at in range(len(self._key))]
        return zip(*parts, strict=True) if parts else iter([()] * batch.num_rows)

    def gaps(self, column: str) -> Iterator[int]:
        """The order number of each change that lacks the column's value."""
        missing = f"missing{self._columns.index(column)}"
        return (order for batch in self._batches() for order in batch["order"].filter(batch[missing]).to_pylist())

    def trace(self, column: str, is_in_snapshot: Callable[[int], bool]) -> Iterator[tuple[int, int | EarlierValue]]:
        """For each change that lacks the value: its order, and the order of the change that has the value.

        If no change in this read has the value, the second item is an `EarlierValue`.
        """
        missing = f"missing{self._columns.index(column)}"
        needed = {key for batch in self._batches() for key in self._keys(batch.filter(batch[missing]), "old")}
        last_seen: dict[Key, int | EarlierValue] = {}
        count = 0
        for batch in self._batches():
            fields = (batch[name].to_pylist() for name in ("order", "kind", "id", missing))
            for order, kind, transaction, is_missing, old, new in zip(
                *fields, self._keys(batch, "old"), self._keys(batch, "new"), strict=True
            ):
                if is_missing:
                    if (seen := last_seen.pop(old, None)) is None:
                        seen = EarlierValue(count := count + 1, old, old)
                    if isinstance(seen, EarlierValue) and is_in_snapshot(transaction):
                        seen.key_in_snapshot = new
                    last_seen[new] = seen
                    yield order, seen
                    continue
                for key in list(last_seen) if kind == pgoutput.TRUNCATE else (old,):
                    if isinstance(seen := last_seen.pop(key, None), EarlierValue) and is_in_snapshot(transaction):
                        seen.key_in_snapshot = None
                if kind in (pgoutput.INSERT, pgoutput.UPDATE) and new in needed:
                    last_seen[new] = order
