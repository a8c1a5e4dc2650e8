"""From pgoutput's messages to one table's changes, with every value still as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from contractforge.sources.postgres_log import pgoutput
from contractforge.sources.postgres_log.pgoutput import Cells, Layout, Messages, is_one_of, number, plus

_ROW_CHANGES = (pgoutput.INSERT, pgoutput.UPDATE, pgoutput.DELETE)


@dataclass(frozen=True)
class Changes:
    """Messages in log order. Every array has one element for each message."""

    heads: pa.RecordBatch
    """`kind`, the message's `order` in the read, and its transaction's `lsn`, `micros` and `id`."""
    old: Mapping[str, pa.Array]
    """Null where the message has no old row, and in the columns that the replica identity leaves out."""
    new: Mapping[str, pa.Array]
    is_missing: Mapping[str, pa.Array]
    """The new row has an unchanged large value, and the old row doesn't give it."""
    has_old: pa.Array

    def differ_in(self, names: Sequence[str]) -> pa.Array:
        def differs(old: pa.Array, new: pa.Array) -> pa.Array:
            return pc.coalesce(pc.not_equal(old, new), pc.xor(old.is_null(), new.is_null()))

        return pc.and_(self.has_old, reduce(pc.or_, (differs(self.old[name], self.new[name]) for name in names)))


class Decoder:
    """`place` maps a layout to the tuple index of each of the `names` that the layout has."""

    def __init__(
        self, table_id: int, lsns: range, names: Sequence[str], place: Callable[[Layout], Mapping[str, int]]
    ) -> None:
        self._table_id, self._lsns, self._names, self._place = table_id, lsns, names, place
        self._layout = Layout((), frozenset())
        self._transaction = dict.fromkeys(("lsn", "micros", "id"), number(0))
        self._count = 0

    def decode(self, batch: pa.BinaryArray) -> Iterator[Changes]:
        """A batch may begin and end anywhere in a transaction."""
        messages = Messages(batch)
        heads = self._heads(messages)
        done = 0
        for at, layout in self._layouts(batch, heads):
            if layout != self._layout:
                yield from self._changes(batch, messages, heads.slice(done, at - done))
                self._layout, done = layout, at
        yield from self._changes(batch, messages, heads.slice(done))

    def _heads(self, messages: Messages) -> pa.RecordBatch:
        is_begin, count = is_one_of(messages.kinds, pgoutput.BEGIN), len(messages.kinds)
        which = pc.cumulative_sum(is_begin.cast(pa.int64()))
        found = {
            name: pa.concat_arrays([pa.repeat(self._transaction[name], 1), values]).take(which)
            for name, values in messages.transactions(messages.starts.filter(is_begin)).items()
        }
        self._transaction = {name: values[-1] for name, values in found.items()}
        index = pa.arange(0, count)
        found |= {"kind": messages.kinds, "index": index, "order": plus(index, self._count), "start": messages.starts}
        self._count += count
        return pa.record_batch(found | {"table": messages.integer(plus(messages.starts, 1), 4)})

    def _layouts(self, batch: pa.BinaryArray, heads: pa.RecordBatch) -> Iterator[tuple[int, Layout]]:
        is_own = pc.and_(is_one_of(heads["kind"], pgoutput.RELATION), pc.equal(heads["table"], number(self._table_id)))
        for at in heads["index"].filter(is_own).to_pylist():
            yield at, pgoutput.parse_layout(batch[at].as_py())

    def _changes(self, batch: pa.BinaryArray, messages: Messages, heads: pa.RecordBatch) -> Iterator[Changes]:
        truncations = heads["index"].filter(is_one_of(heads["kind"], pgoutput.TRUNCATE)).to_pylist()
        own = [at for at in truncations if self._table_id in pgoutput.truncated_tables(batch[at].as_py())]
        is_own = pc.and_(is_one_of(heads["kind"], *_ROW_CHANGES), pc.equal(heads["table"], number(self._table_id)))
        is_own = pc.or_(is_own, pc.is_in(heads["index"], pa.array(own, pa.int64())))
        lsn = heads["lsn"]
        is_due = pc.and_(pc.greater_equal(lsn, number(self._lsns.start)), pc.less(lsn, number(self._lsns.stop)))
        if (heads := heads.filter(pc.and_(is_own, is_due))).num_rows:
            yield self._with_rows(messages, heads)

    def _with_rows(self, messages: Messages, heads: pa.RecordBatch) -> Changes:
        kinds, first = heads["kind"], plus(heads["start"], 6)
        has_new = is_one_of(kinds, pgoutput.INSERT, pgoutput.UPDATE)
        starts_with_new = is_one_of(messages.byte(plus(first, -1)), pgoutput.NEW_TUPLE)
        has_old = pc.and_not(is_one_of(kinds, pgoutput.UPDATE, pgoutput.DELETE), starts_with_new)
        places, count = self._place(self._layout), len(self._layout.names)
        old_cells, ends = messages.tuples(first.filter(has_old), count, places.values())
        new_starts = pc.replace_with_mask(first, has_old, plus(ends, 1)).filter(has_new)
        new_cells, _ = messages.tuples(new_starts, count, places.values())

        absent = Cells(pa.nulls(heads.num_rows, pa.string()), pa.repeat(False, heads.num_rows))
        olds, news = _spread(old_cells, has_old), _spread(new_cells, has_new)
        old, new, is_missing = {}, {}, {}
        for name in self._names:
            before, after = (cells.get(places.get(name, -1), absent) for cells in (olds, news))
            old[name], new[name] = before.texts, after.texts
            if after.is_unchanged.true_count:
                new[name] = pc.if_else(after.is_unchanged, before.texts, after.texts)
            is_missing[name] = pc.and_(after.is_unchanged, before.texts.is_null())
        return Changes(heads, old, new, is_missing, has_old)


def _spread(found: Mapping[int, Cells], has_tuple: pa.Array) -> Mapping[int, Cells]:
    """The cells with an element for every message: null where a message has no such tuple."""
    if has_tuple.true_count in (0, len(has_tuple)):
        return found if has_tuple.true_count else {}
    which = pc.if_else(has_tuple, plus(pc.cumulative_sum(has_tuple.cast(pa.int64())), -1), None)
    return {
        at: Cells(cells.texts.take(which), cells.is_unchanged.take(which).fill_null(False))
        for at, cells in found.items()
    }
