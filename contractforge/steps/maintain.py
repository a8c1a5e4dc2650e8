"""Compacting and vacuuming tables and control tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.ingestion import layout
from contractforge.ledger.upkeep import expire
from contractforge.retries import on_conflict
from contractforge.storage.base import Table
from contractforge.workspace import Workspace


@dataclass(frozen=True)
class Maintained:
    table: str
    rows_deleted: int
    files_removed: int | None


def maintain(
    bundles: Sequence[Bundle], workspace: Workspace, quarantine_days: int | None, vacuum_hours: int | None
) -> Iterator[Maintained]:
    """`quarantine_days` applies only to these bundles' rows. Without `vacuum_hours`, each table's retention applies."""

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
        return Maintained(str(table.info.name), deleted, on_conflict(lambda: fresh().vacuum(vacuum_hours)))

    for bundle in {bundle.target: bundle for bundle in bundles}.values():
        if table := workspace.store.open(bundle.target):
            yield tidy(table, bundle, None)
    for home in dict.fromkeys(bundle.evidence_home for bundle in bundles):
        own = [bundle for bundle in bundles if bundle.evidence_home == home]
        for table, expired in expire(workspace.ledger(home), own, quarantine_days, vacuum_hours):
            yield tidy(table, None, expired)
