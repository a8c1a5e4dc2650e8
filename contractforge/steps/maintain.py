"""Compacting and vacuuming tables and control tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.evidence.rows import ROW_TYPES, FingerprintRow, QuarantineRow, StateRow, now
from contractforge.evidence.tables import Evidence, matching
from contractforge.ingestion import layout
from contractforge.retries import on_conflict
from contractforge.sql import build
from contractforge.storage.base import Table
from contractforge.workspace import Workspace

_RETENTION_HOURS = 168


@dataclass(frozen=True)
class Maintained:
    table: str
    rows_deleted: int
    files_removed: int | None


def maintain(
    bundles: Sequence[Bundle], workspace: Workspace, quarantine_days: int | None, vacuum_hours: int | None
) -> Iterator[Maintained]:
    """`quarantine_days` is for these bundles' rows alone. Without `vacuum_hours`, a table's own retention holds."""

    def tidy(table: Table, bundle: Bundle | None, expired: exp.Expr | None) -> Maintained:
        def fresh() -> Table:
            return workspace.store.open(table.info.name) or table

        deleted = on_conflict(lambda: fresh().delete_rows(expired)) if expired else 0
        on_conflict(
            lambda: (
                layout.optimize(bundle, workspace.engine, fresh())
                if bundle
                else workspace.quick_engine.optimize(fresh(), ())
            )
        )
        return Maintained(str(table.info.name), deleted, fresh().vacuum(vacuum_hours))

    for bundle in {bundle.target: bundle for bundle in bundles}.values():
        if table := workspace.store.open(bundle.target):
            yield tidy(table, bundle, None)
    cutoff = now() - timedelta(hours=_RETENTION_HOURS if vacuum_hours is None else vacuum_hours)
    for home in dict.fromkeys(bundle.evidence_home for bundle in bundles):
        evidence, own = workspace.evidence(home), [bundle for bundle in bundles if bundle.evidence_home == home]
        expired = {FingerprintRow.table: build.any_of(_old_fingerprints(bundle, evidence, cutoff) for bundle in own)}
        if quarantine_days is not None:
            is_old = build.operator(exp.LT, build.column("quarantined_at_utc"), now() - timedelta(days=quarantine_days))
            expired[QuarantineRow.table] = build.all_of(
                [is_old, build.any_of(matching(target_table=str(b.target)) for b in own)]
            )
        for kind in ROW_TYPES:
            if table := workspace.store.open(evidence.name(kind.table)):
                yield tidy(table, None, expired.get(kind.table))


def _old_fingerprints(bundle: Bundle, evidence: Evidence, cutoff: datetime) -> exp.Expr:
    """Those of watermarks that had been passed by the cutoff. A restore, or a run at work, may need later ones."""
    states = evidence.read(StateRow, matching(target_table=str(bundle.target), bundle=bundle.stem))
    latest = max(states, key=lambda state: state.updated_at_utc, default=None)
    states = [state for state in states if latest and state.table_incarnation == latest.table_incarnation]
    then = max((state.sequence for state in states if state.updated_at_utc <= cutoff), default=0)
    needed = {state.watermark_rows_id for state in states if state.sequence >= then}
    ids = [build.literal(each) for each in {state.watermark_rows_id for state in states} - {None, *needed}]
    of_those = exp.In(this=build.column("intent_id"), expressions=ids) if ids else build.literal(False)
    return build.all_of([of_those, matching(sequence_value=None)])
