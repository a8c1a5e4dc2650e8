"""upsert and hash_diff_upsert: new keys are inserted, rows that differ are updated, and deleted keys are removed."""

from __future__ import annotations

from contractforge.contracts.modes import Mode
from contractforge.engines.base import Append, Merge, Relation
from contractforge.errors import SchemaError
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ledger.rows import Counts
from contractforge.quality.uniqueness import count_duplicates
from contractforge.sql import build

_IS_NEW = f"{INTERNAL_PREFIX}is_new"


def require_one_row_a_key(batch: Batch, current: Relation) -> None:
    if batch.is_known_unique:
        return
    is_history = batch.ingestion.mode.traits.keeps_history
    counted = [build.is_not_null(build.column(key)) for key in batch.keys]
    counted += [build.column("is_current")] if is_history else []
    keys = build.select(build.columns(batch.keys), current.name, where=build.all_of(counted))
    if (repeated := count_duplicates(batch.engine, keys)[0]) and is_history:
        raise SchemaError(
            f"the table already holds several current rows for {repeated:,} of its keys ({', '.join(batch.keys)}); "
            "check merge_keys, restore the table to an earlier run, or run a full refresh with --discard-history"
        )
    if repeated:
        raise SchemaError(
            f"the table already holds several rows for {repeated:,} of its keys ({', '.join(batch.keys)}); "
            "keep one row a key first, as 'Adopting a table' in the docs shows"
        )


def changed_rows(batch: Batch, current: Relation) -> tuple[Relation, Counts]:
    """The batch's new and changed rows. A MERGE that does the comparison itself is far slower."""
    is_new = build.is_null(build.column(batch.keys[0], "t"))
    outputs = build.columns(batch.rows.schema.names, "s") | {_IS_NEW: is_new}
    is_inactive = [build.is_true(build.negate(build.column("is_active", "t")))] if batch.keeps(Mode.SNAPSHOT) else []
    wanted = build.any_of([is_new, batch.differs("s", "t"), *is_inactive])
    if batch.has_deletions:
        wanted = build.case((build.column(DELETES, "s"), build.negate(is_new)), otherwise=wanted)
    differing = build.select(outputs, batch.rows.name, alias="s", where=wanted)
    changed = batch.engine.materialize(build.join(differing, current.name, "t", batch.same_key("s", "t"), side="LEFT"))
    total, new, deleted = batch.count_where(changed, [build.literal(True), build.column(_IS_NEW), batch.is_deletion])
    updated, unchanged = total - new - deleted, batch.count - total
    return changed, Counts(rows_inserted=new, rows_updated=updated, rows_deleted=deleted, rows_unchanged=unchanged)


def write(batch: Batch) -> Change:
    if not (batch.count or batch.absent):
        return Change(None, Counts())
    if batch.current is None:
        return _first_rows(batch)
    require_one_row_a_key(batch, batch.current)
    changed, counts = changed_rows(batch, batch.near(batch.current, batch.rows))
    values, deleted = batch.fresh_values(), _deleted_keys(batch)
    if counts.rows_unchanged == batch.count and not batch.absent:
        return Change(None, counts, supersedes=deleted)
    rows = batch.as_table(values, changed.name, build.negate(batch.is_deletion) if batch.has_deletions else None)
    columns, keys = tuple(name for name in values if name not in batch.keys), build.columns(batch.keys)
    removed = [build.select(keys, changed.name, where=batch.is_deletion)] * bool(counts.rows_deleted)
    removed += [build.select(keys, batch.absent.name)] if batch.absent else []
    if removed:
        flagged = batch.with_removals(rows, batch.engine.define(build.union_all(*removed)))
        return Change(Merge(flagged, batch.keys, columns, is_flagged=True), counts, supersedes=deleted)
    new = batch.engine.define(rows)
    write = Merge(new, batch.keys, columns) if counts.rows_updated else Append(new, batch.keys)
    return Change(write, counts, supersedes=deleted)


def _first_rows(batch: Batch) -> Change:
    [deletions] = batch.count_where(batch.rows, [batch.is_deletion]) if batch.has_deletions else [0]
    rows = batch.as_table(batch.fresh_values(), batch.rows.name, build.negate(batch.is_deletion) if deletions else None)
    append = Append(batch.engine.define(rows), batch.keys) if batch.count > deletions else None
    return Change(append, Counts(rows_inserted=batch.count - deletions, rows_unchanged=deletions))


def _deleted_keys(batch: Batch) -> Relation | None:
    """The keys whose quarantined rows this load makes obsolete. With `sequence_by`, tombstones decide that instead."""
    if not batch.has_deletions or batch.ingestion.change_order:
        return None
    return batch.engine.define(build.select(build.columns(batch.keys), batch.rows.name, where=batch.is_deletion))
