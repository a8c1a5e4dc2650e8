"""From a table's changes, and from a snapshot, to the rows that a load applies."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from contractforge.sources import changes
from contractforge.sources.changes import ChangeKind
from contractforge.sources.postgres_log import pgoutput
from contractforge.sources.postgres_log.columns import LogColumn
from contractforge.sources.postgres_log.decoding import Changes
from contractforge.sources.postgres_log.pgoutput import is_one_of, number, plus
from contractforge.sources.postgres_log.row_key import RowKey

ORDER = "__change_order"
"""The sequence number of the message that this new row came from."""
WHOLE_ROW = "__change_row"
"""Where rows may share a key within a transaction: all of the row's values, as one text."""
_MOMENT = pa.timestamp("us", "UTC")
_KINDS = pa.array(
    [kind.value for kind in (ChangeKind.DELETE, ChangeKind.INSERT, ChangeKind.UPDATE, ChangeKind.TRUNCATE)]
)
_DELETE, _INSERT, _UPDATE, _TRUNCATE = map(number, range(4))


def row_schema(loaded: Sequence[LogColumn]) -> pa.Schema:
    own = [(column.declared.name, column.arrow_type) for column in loaded]
    added = zip(changes.COLUMNS.names, (pa.string(), pa.int64(), pa.int64(), _MOMENT), strict=True)
    return pa.schema([*own, *added, (ORDER, pa.int64()), (WHOLE_ROW, pa.string())])


def snapshot_rows(sent: pa.RecordBatch, schema: pa.Schema, position: int, micros: int) -> pa.RecordBatch:
    own = [values.cast(field.type) for values, field in zip(sent.columns, schema, strict=False)]
    constants = zip((ChangeKind.SNAPSHOT.value, position, 0, micros, None, None), schema.types[len(own) :], strict=True)
    added = [pa.repeat(pa.scalar(value, of), sent.num_rows) for value, of in constants]
    return pa.record_batch([*own, *added], schema=schema)


class ChangeRows:
    """With `nets`, for `netting`, every update becomes a deletion and an insert, and rows have `WHOLE_ROW`."""

    def __init__(
        self,
        loaded: Sequence[LogColumn],
        key: RowKey,
        typed: Callable[[pa.Array, LogColumn], pa.Array],
        earliest_micros: int,
        *,
        nets: bool,
    ) -> None:
        self._loaded, self._key, self._typed, self._nets = loaded, key, typed, nets
        self._earliest, self._schema = number(earliest_micros), row_schema(loaded)
        self._last_lsn, self._next_step = -1, 0

    def of(self, found: Changes) -> pa.RecordBatch:
        kinds, count = found.heads["kind"], found.heads.num_rows
        is_update, is_deletion = is_one_of(kinds, pgoutput.UPDATE), is_one_of(kinds, pgoutput.DELETE)
        is_split = pc.and_(is_update, found.has_old if self._nets else found.differ_in(self._key.columns))
        gives_old, gives_new = pc.or_(is_deletion, is_split), pc.invert(is_deletion)
        # For the message at index i, 2i stands for its old row and 2i + 1 for its new row.
        doubled = pc.multiply(pa.arange(0, count), number(2))
        rows = pa.concat_arrays([doubled.filter(gives_old), plus(doubled, 1).filter(gives_new)]).sort()
        message, is_new = pc.shift_right(rows, number(1)), pc.bit_wise_and(rows, number(1)).cast(pa.bool_())
        among_both = pc.if_else(is_new, plus(message, count), message)

        def texts(name: str) -> pa.Array:
            if not gives_old.true_count:
                return found.new[name]
            return pa.concat_arrays([found.old[name], found.new[name]]).take(among_both)

        new_kind = pc.if_else(pc.and_not(is_update, is_split), _UPDATE, _INSERT)
        new_kind = pc.if_else(is_one_of(kinds, pgoutput.TRUNCATE), _TRUNCATE, new_kind)
        heads = found.heads.select(["lsn", "micros", "order"]).take(message)
        added = [
            _KINDS.take(pc.if_else(is_new, new_kind.take(message), _DELETE)),
            heads["lsn"],
            self._steps(heads["lsn"]),
            pc.max_element_wise(heads["micros"], self._earliest).cast(_MOMENT),
            pc.if_else(is_new, heads["order"], None),
            _joined(list(map(texts, self._key.columns))) if self._nets else pa.nulls(len(rows), pa.string()),
        ]
        own = [self._typed(texts(column.name), column) for column in self._loaded]
        return pa.record_batch([*own, *added], schema=self._schema)

    def _steps(self, lsns: pa.Array) -> pa.Array:
        index = pa.arange(0, len(lsns))
        previous = pa.concat_arrays([pa.array([self._last_lsn], pa.int64()), lsns[:-1]])
        first = pc.fill_null_forward(pc.if_else(pc.not_equal(lsns, previous), index, None))
        steps = pc.subtract(index, first.fill_null(-self._next_step))
        self._last_lsn, self._next_step = lsns[-1].as_py(), steps[-1].as_py() + 1
        return steps


def _joined(columns: Sequence[pa.Array]) -> pa.Array:
    """Each row's values as one text, separated by NUL, which no PostgreSQL value contains."""
    marked = [pc.binary_join_element_wise("=", values, "").fill_null("") for values in columns]
    return pc.binary_join_element_wise(*marked, "\0")
