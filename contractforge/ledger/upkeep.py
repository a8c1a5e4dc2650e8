"""Removing from the control tables what no run can need any more."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.ledger.commit_logs import staged_table
from contractforge.ledger.intents import intent_of, pending_table
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.predicates import among, matching
from contractforge.ledger.rows import (
    ERASURE_TYPES,
    ROW_TYPES,
    FingerprintRow,
    IntentRow,
    QuarantineRow,
    RunRow,
    StateRow,
    now,
)
from contractforge.ledger.tables import ControlTables
from contractforge.sql import build
from contractforge.storage import retention
from contractforge.storage.base import Table


def expire(
    ledger: Ledger, bundles: Sequence[Bundle], quarantine_days: int | None, vacuum_hours: int | None
) -> Iterator[tuple[Table, exp.Expr | None]]:
    """Drop the bundles' leftover tables, and give each control table with the condition of its expired rows."""
    tables, theirs = ledger.tables, among("target_table", (str(bundle.target) for bundle in bundles))
    expired = {FingerprintRow.table: build.any_of(_old_fingerprints(each, tables, vacuum_hours) for each in bundles)}
    rejected_before = None if quarantine_days is None else now() - timedelta(days=quarantine_days)
    if rejected_before:
        is_old = build.operator(exp.LT, build.column("quarantined_at_utc"), rejected_before)
        expired[QuarantineRow.table] = matching(is_old, theirs)
    _drop_pending_rows(tables, theirs, rejected_before)
    for kind in (*ERASURE_TYPES, *ROW_TYPES):
        if table := tables.open(kind):
            yield table, expired.get(kind.table)


def _drop_pending_rows(tables: ControlTables, theirs: exp.Expr, rejected_before: datetime | None) -> None:
    """Drop what killed or refused runs left, if it can never be published or is older than the quarantine's limit."""
    committed = {run.intent_id for run in tables.read(RunRow, theirs, write_committed=True)}
    rows = sorted(tables.read(IntentRow, theirs), key=lambda row: row.sequence)
    last = {(row.target_table, row.table_incarnation): row for row in rows if row.intent_id in committed}
    for row in rows:
        newest = last.get((row.target_table, row.table_incarnation))
        if row.intent_id in committed and row is not newest:
            continue  # the load after it has tidied up
        is_decided = newest is not None and row.sequence <= newest.sequence
        is_old = rejected_before and row.recorded_at_utc < rejected_before
        if (is_decided or is_old) and intent_of(row).has_rejected_rows:
            tables.store.drop(pending_table(tables, row.intent_id))
        if is_decided and not tables.store.capabilities.has_commit_markers:
            tables.store.drop(staged_table(tables, row.intent_id))


def _old_fingerprints(bundle: Bundle, tables: ControlTables, vacuum_hours: int | None) -> exp.Expr:
    """Matches watermark fingerprints as old as the vacuumed files. A restore or a running load may need later ones."""
    table = tables.store.open(bundle.target)
    kept_for = retention.of_files(table.info.properties if table else {})
    cutoff = now() - (kept_for if vacuum_hours is None else timedelta(hours=vacuum_hours))
    states = tables.read(StateRow, target_table=str(bundle.target), bundle=bundle.stem)
    latest = max(states, key=lambda state: state.updated_at_utc, default=None)
    states = [state for state in states if latest and state.table_incarnation == latest.table_incarnation]
    then = max((state.sequence for state in states if state.updated_at_utc <= cutoff), default=0)
    needed = {state.watermark_rows_id for state in states if state.sequence >= then}
    passed = sorted(filter(None, {state.watermark_rows_id for state in states} - needed))
    return matching(among("intent_id", passed), sequence_value=None, origin_run_id=None)
