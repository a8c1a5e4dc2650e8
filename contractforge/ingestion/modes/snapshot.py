"""snapshot_reconcile_soft_delete: an upsert that also deactivates the keys that the source no longer has."""

from __future__ import annotations

from dataclasses import replace

from contractforge.engines.base import Merge, Relation, total_rows
from contractforge.errors import DataError
from contractforge.ingestion.modes.absent_keys import require_some_key_left
from contractforge.ingestion.modes.append import write as append
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ingestion.modes.upsert import changed_rows, require_one_row_a_key
from contractforge.sql import build


def write(batch: Batch) -> Change:
    return _write_log(batch) if batch.has_deletions else _write_rows(batch)


def _write_log(batch: Batch) -> Change:
    """Deactivate the keys that a log deletes. Each deletion was read, so it counts as deleted or as unchanged."""
    engine, data = batch.engine, build.columns(name for name in batch.rows.schema.names if name in batch.table)
    [deletions] = batch.count_where(batch.rows, [batch.is_deletion])
    rows = engine.define(build.select(data, batch.rows.name, where=build.negate(batch.is_deletion)))
    deleted = engine.define(build.select(build.columns(batch.keys), batch.rows.name, where=batch.is_deletion))
    scope = replace(batch.scope, changed_keys=deleted, lacks_keys=False)
    change = _write_rows(replace(batch, rows=rows, count=batch.count - deletions, keys_read=rows, scope=scope))
    counts = change.counts
    counts.rows_deleted, counts.rows_deactivated = counts.rows_deactivated, 0
    counts.rows_unchanged += deletions - counts.rows_deleted
    return change


def _write_rows(batch: Batch) -> Change:
    _require_rows(batch)
    active, deleted_at = batch.table["is_active"].name, batch.table["deleted_at"].name
    values = batch.fresh_values()
    if batch.current is None:
        return append(batch)
    require_one_row_a_key(batch, batch.current)
    changed, counts = changed_rows(batch, batch.near(batch.current, batch.rows))
    parts = [batch.as_table(values, changed.name)]

    if batch.keys_read and not batch.scope.lacks_keys:
        absent = _absent_keys(batch, batch.in_scope(batch.current), batch.keys_read)
        counts.rows_deactivated = total_rows(batch.engine, absent)
        if counts.rows_deactivated:
            if batch.scope.mirrors:
                require_some_key_left(batch, batch.current, counts.rows_deactivated)
            closing = {active: build.literal(False), deleted_at: build.literal(batch.run_time)}
            stored = batch.engine.materialize(batch.rows_with_match(batch.near(batch.current, absent), absent))
            parts.append(batch.as_table(build.columns(batch.table.names) | closing, stored.name))
    if counts.rows_unchanged == batch.count and not counts.rows_deactivated:
        return Change(None, counts)
    updates = tuple(name for name in values if name not in batch.keys)
    return Change(Merge(batch.engine.define(build.union_all(*parts)), batch.keys, updates), counts)


def _absent_keys(batch: Batch, current: Relation, keys_read: Relation) -> Relation:
    """The active keys that the source lacks. Of the table, this reads only the keys and the flag."""
    was_active = build.call("coalesce", build.column(batch.table["is_active"].name, "t"), True)
    has_key = [build.is_not_null(build.column(key, "t")) for key in batch.keys]
    return batch.engine.materialize(batch.rows_without_match(current, batch.keys, keys_read, was_active, *has_key))


def _require_rows(batch: Batch) -> None:
    if batch.count or batch.ingestion.allow_empty or batch.keys_read is None or batch.scope.changed_keys:
        return
    keyed = build.all_of(build.is_not_null(build.column(key)) for key in batch.keys)
    if batch.count_where(batch.keys_read, [keyed]) == [0]:
        raise DataError(
            "the snapshot has no rows, and would deactivate every key; if that is right, set allow_empty: true"
        )
