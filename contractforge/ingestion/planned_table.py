"""Applies the rules that check the whole table, as the load would leave it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from sqlglot import exp

from contractforge.engines.base import Relation
from contractforge.ingestion import log_columns
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.modes.batch import Batch
from contractforge.quality.checks import Check
from contractforge.quality.registry import rules_of
from contractforge.quality.rule import PlannedTable
from contractforge.sql import build

_STAYS = f"{INTERNAL_PREFIX}stays"


def check_table(batch: Batch) -> list[Check]:
    table = PlannedTable(batch.engine, batch.table, partial(_current_rows, batch))
    return [check for rule in rules_of(batch.ingestion) for check in rule.check_table(table)]


def _current_rows(batch: Batch, names: Sequence[str]) -> exp.Query:
    ingestion, traits, values = batch.ingestion, batch.ingestion.mode.traits, build.columns(names)
    parts = [build.select(values, batch.rows.name, where=build.negate(batch.is_deletion))]
    if traits.keeps_history:
        # In a history, the current row of a key is its last one, unless that is a deletion.
        sequence = log_columns.POSITION if batch.is_in_log_order else ingestion.sequence_column
        order = [build.ordered(build.column(sequence or batch.keys[0]), descending=True)]
        is_last = build.equals(build.over(build.call("row_number"), build.columns(batch.keys).values(), order), 1)
        stays = build.all_of([is_last, build.negate(batch.is_deletion)])
        parts = [
            build.select(values, build.select(values | {_STAYS: stays}, batch.rows.name), where=build.column(_STAYS))
        ]
    is_whole = traits.reads_whole_source and not batch.scope.changed_keys
    if not batch.current or is_whole or batch.scope.is_everything:
        return parts[0]
    return build.union_all(*parts, _remaining_rows(batch, batch.current, names))


def _remaining_rows(batch: Batch, current: Relation, names: Sequence[str]) -> exp.Select:
    """The stored rows that are current, and that the load leaves alone."""
    traits, scope = batch.ingestion.mode.traits, batch.scope
    deactivated = scope.changed_keys if traits.deactivates_absent_keys else None
    if removed := batch.absent or scope.slices or deactivated:
        current = batch.engine.define(batch.rows_without_match(current, current.schema.names, removed))
    if traits.only_adds_rows or (traits.replaces_slices and batch.is_replay):
        return build.select(build.columns(names), current.name)
    if traits.replaces_slices and scope.window and not batch.ingestion.replace_by:
        return build.select(build.columns(names), current.name, where=build.negate(build.is_true(scope.window.holds())))
    is_current = [build.column(traits.current_flag, "t")] if traits.current_flag else []
    return batch.rows_without_match(current, names, batch.rows, *is_current)
