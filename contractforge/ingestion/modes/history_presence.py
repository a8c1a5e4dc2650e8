"""detect_deletes in a history: closing the keys that are absent, and opening again those that have returned.

Neither event has a sequence value or an effective time, so both happen at the run's time and after all versions.
"""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.engines.base import Relation, Replace, total_rows
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ingestion.modes.timeline import DELETED
from contractforge.sql import build

_RANK, _DELETIONS = f"{INTERNAL_PREFIX}rank", f"{INTERNAL_PREFIX}deletions"


def with_presence(batch: Batch, current: Relation, change: Change) -> Change:
    """Add closed and reopened keys to `change`, whose write has every version of each key that it touches."""
    engine, names = batch.engine, batch.table.names
    written = change.write.rows if change.write else engine.define(batch.no_rows())
    parts, counts = [], replace(change.counts)
    if batch.absent:
        parts.append(_closed(batch, batch.rows_with_match(batch.near(current, batch.absent), batch.absent)))
    if batch.scope.returned_keys:
        returned = _still_there(batch, batch.scope.returned_keys)
        stored = engine.define(batch.rows_with_match(batch.near(current, returned), returned))
        untouched = engine.define(batch.rows_without_match(stored, names, written))
        for versions in (untouched, engine.define(batch.rows_with_match(written, returned))):
            reopened = engine.materialize(_reopened(batch, versions))
            if count := total_rows(batch.engine, reopened):
                parts.append(build.select(build.columns(names), reopened.name))
            if count and versions is untouched:
                parts.append(batch.rows_with_match(untouched, reopened))
                unchanged = min(count, counts.rows_unchanged)
                counts.rows_unchanged -= unchanged
                counts.rows_late_ignored -= count - unchanged
                counts.rows_inserted += count
    if not parts:
        return change
    rows = engine.define(build.union_all(build.select(build.columns(names), written.name), *parts))
    return replace(change, write=Replace(rows, batch.keys), counts=counts)


def _still_there(batch: Batch, returned: Relation) -> Relation:
    """The returned keys that have accepted rows, and no deletion among them."""
    keys, rows = build.columns(batch.keys), batch.rows_with_match(batch.rows, returned)
    grouped = build.select(keys | {_DELETIONS: build.count_where(batch.is_deletion)}, rows, group_by=keys.values())
    return batch.engine.materialize(build.select(keys, grouped, where=build.equals(build.column(_DELETIONS), 0)))


def _with_values(
    batch: Batch, values: dict[str, exp.Expr], rows: exp.Select, where: exp.Expr | None = None
) -> exp.Select:
    changed = {batch.table[name].name: build.cast(value, batch.table[name].type) for name, value in values.items()}
    return build.select(build.columns(batch.table.names) | changed, rows, where=where)


def _closed(batch: Batch, versions: exp.Select) -> exp.Select:
    ends = {
        "valid_to": build.call("greatest", build.column("valid_from"), batch.run_time),
        "changed_columns": build.literal(DELETED),
    }
    values = {n: build.case((build.column("is_current"), end), otherwise=build.column(n)) for n, end in ends.items()}
    return _with_values(batch, values | {"is_current": build.literal(False)}, versions)


def _reopened(batch: Batch, versions: Relation) -> exp.Select:
    """For each key without a current version, its last version again."""
    newest_first = [build.ordered(build.column(n), descending=True) for n in ("is_current", "valid_from", "valid_to")]
    rank = build.over(build.call("row_number"), build.columns(batch.keys).values(), newest_first)
    ranked = build.select(build.columns(batch.table.names) | {_RANK: rank}, versions.name)
    values = {
        "valid_from": build.call("greatest", build.column("valid_to"), batch.run_time),
        "valid_to": exp.Null(),
        "is_current": build.literal(True),
        "changed_columns": exp.Null(),
    }
    is_closed = build.all_of([build.equals(build.column(_RANK), 1), build.negate(build.column("is_current"))])
    return _with_values(batch, values, ranked, is_closed)
