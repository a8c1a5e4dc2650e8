"""A history under `read.changes`, where a key's latest row may revert to an earlier one, or return after deletion.

Its sequence value doesn't show such a row as new, so it becomes the current version at the run's time.
"""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.engines.base import Relation, Replace
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ingestion.modes.timeline import DELETED
from contractforge.ledger.rows import Counts
from contractforge.sql import build

_RANK, _DELETES, _WAS_OPEN, _CHANGED, _END = (
    f"{INTERNAL_PREFIX}mirror_{name}" for name in ("rank", "deletes", "was_open", "changed", "end")
)


def with_latest_rows_current(batch: Batch, current: Relation, change: Change) -> Change:
    """Make each key's latest source row its current version.

    The batch has all of the source's rows for its keys. A write in `change` has every version of each key that it
    touches.
    """
    if not (batch.count and batch.ingestion.version_columns):
        return change
    engine, names = batch.engine, build.columns(batch.table.names)
    written = change.write.rows if change.write else engine.define(batch.no_rows())
    untouched = batch.rows_without_match(batch.near(current, batch.rows), batch.table.names, written)
    versions = engine.define(build.union_all(build.select(names, written.name), untouched))
    latest = engine.materialize(_latest_rows_not_current(batch, versions))
    deletes, was_open = build.column(_DELETES), build.column(_WAS_OPEN)
    total, deleted, expired = batch.count_where(latest, [build.literal(True), deletes, was_open])
    if not total:
        return change
    theirs = engine.materialize(batch.rows_with_match(versions, latest))
    others = batch.rows_without_match(written, batch.table.names, latest)
    rows = build.union_all(others, _closed(batch, theirs, latest), _opened(batch, theirs, latest))
    effects = {"rows_deleted": deleted, "rows_updated": expired - deleted, "rows_inserted": total - expired}
    counts = _recounted(replace(change.counts, rows_expired=change.counts.rows_expired + expired), effects)
    return replace(change, write=Replace(engine.define(rows), batch.keys), counts=counts)


def _latest_rows_not_current(batch: Batch, versions: Relation) -> exp.Select:
    newest_first = [build.ordered(build.column(batch.ingestion.version_columns[0]), descending=True)]
    rank = build.over(build.call("row_number"), build.columns(batch.keys).values(), newest_first)
    names = batch.rows.schema.names
    ranked = build.select(build.columns(names) | {_RANK: rank, _DELETES: batch.is_deletion}, batch.rows.name)
    was_open = build.is_not_null(build.column(batch.keys[0], "t"))
    differing = (
        build.case((build.differs(build.column(name, "s"), build.column(name, "t"), batch.table[name].type), name))
        for name in batch.compared
    )
    changed = build.call("nullif", build.call("concat_ws", ",", *differing), "") if batch.compared else None
    is_change = build.any_of([build.negate(was_open), batch.differs("s", "t")])
    is_wrong = build.case((build.column(_DELETES, "s"), was_open), otherwise=is_change)
    outputs = build.columns([*names, _DELETES], "s") | {_WAS_OPEN: was_open, _CHANGED: build.case((was_open, changed))}
    where = build.all_of([build.equals(build.column(_RANK, "s"), 1), is_wrong])
    open_versions = build.select(build.columns(batch.table.names), versions.name, where=build.column("is_current"))
    wrong = build.select(outputs, ranked, alias="s", where=where)
    return build.join(wrong, open_versions, "t", batch.same_key("s", "t"), side="LEFT")


def _closed(batch: Batch, versions: Relation, latest: Relation) -> exp.Select:
    values, is_open = build.columns(batch.table.names, "t"), build.column("is_current", "t")
    ends = {
        "valid_to": (is_open, build.call("greatest", build.column("valid_from", "t"), batch.run_time)),
        "changed_columns": (build.all_of([is_open, build.column(_DELETES, "s")]), build.literal(DELETED)),
        "is_current": (is_open, build.literal(False)),
    }
    for name, branch in ends.items():
        column = batch.table[name]
        values[column.name] = build.cast(build.case(branch, otherwise=values[column.name]), column.type)
    return build.join(build.select(values, versions.name, alias="t"), latest.name, "s", batch.same_key("s", "t"))


def _opened(batch: Batch, versions: Relation, latest: Relation) -> exp.Select:
    keys = build.columns(batch.keys)
    end = build.call("max", build.call("greatest", build.column("valid_from"), build.column("valid_to")))
    ends = build.select(keys | {_END: end}, versions.name, group_by=keys.values())
    outputs = build.columns(latest.schema.names, "s") | {_END: build.column(_END, "t")}
    rows = build.select(outputs, latest.name, alias="s", where=build.negate(build.column(_DELETES, "s")))
    timed = batch.engine.define(build.join(rows, ends, "t", batch.same_key("s", "t"), side="LEFT"))
    fresh = {
        "valid_from": build.call("greatest", build.column(_END), batch.run_time),
        "is_current": build.literal(True),
        "changed_columns": build.column(_CHANGED),
    }
    return batch.as_table(batch.fresh_values() | {batch.table[n].name: value for n, value in fresh.items()}, timed.name)


def _recounted(counts: Counts, effects: dict[str, int]) -> Counts:
    """Move rows from unchanged or late to these `effects`. A row that the timeline wrote is not counted twice."""
    for effect, count in effects.items():
        unchanged = min(count, counts.rows_unchanged)
        late = min(count - unchanged, counts.rows_late_ignored)
        counts.rows_unchanged -= unchanged
        counts.rows_late_ignored -= late
        setattr(counts, effect, getattr(counts, effect) + unchanged + late)
    return counts
