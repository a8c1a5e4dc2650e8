"""How many of a table's current rows a planned change removes."""

from __future__ import annotations

from sqlglot import exp

from contractforge.engines.base import Relation
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ledger.rows import RunRow
from contractforge.sql import build


def removal(batch: Batch, change: Change, run: RunRow) -> tuple[int, int]:
    """The number of rows removed, and of current rows before the load. The latter is counted only when needed."""
    traits, stored = batch.ingestion.mode.traits, batch.current
    if stored is None:
        return 0, 0
    if run.full_refresh:
        before = _count_current(batch, stored)
        return max(before - (_count_current(batch, change.write.rows) if change.write else 0), 0), before
    if not batch.ingestion.keys:
        removed = max(run.rows_overwritten - run.rows_inserted, 0)
    elif traits.keeps_history and change.write and run.rows_deleted:
        removed = _closed_keys(batch, stored, change.write.rows)
    else:
        removed = run.rows_deleted + run.rows_deactivated
    if not removed:
        return 0, 0
    return removed, run.rows_overwritten if traits.replaces_all_rows else _count_current(batch, stored)


def _is_current(batch: Batch, rows: Relation) -> exp.Expr:
    flag = batch.ingestion.mode.traits.current_flag
    return build.column(flag) if flag and flag in rows.schema else build.literal(True)


def _count_current(batch: Batch, rows: Relation) -> int:
    return batch.count_where(rows, [_is_current(batch, rows)])[0]


def _closed_keys(batch: Batch, stored: Relation, written: Relation) -> int:
    """How many keys lose their current version. A deletion that a later version follows doesn't count.

    `written` has every version of each of its keys.
    """
    keys, open_versions = build.columns(batch.keys), "__cf_open"
    counted = {open_versions: build.count_where(_is_current(batch, written))}
    by_key = build.select(keys | counted, written.name, group_by=keys.values())
    closed = batch.engine.define(build.select(keys, by_key, where=build.equals(build.column(open_versions), 0)))
    return _count_current(batch, batch.engine.define(batch.rows_with_match(batch.near(stored, closed), closed)))
