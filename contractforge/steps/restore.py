"""Taking a bundle's table back to an earlier run, once someone has seen what that loses."""

from __future__ import annotations

from collections.abc import Callable

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.errors import ConflictError, UsageError
from contractforge.impact.restored_columns import Protections
from contractforge.impact.restoring import Restore, RestorePlan
from contractforge.ingestion import layout
from contractforge.ingestion.column_metadata import prepare_properties, settle_properties
from contractforge.ingestion.run_record import RunRecord
from contractforge.ledger.journal import Journal
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import SchemaChangeRow
from contractforge.results import RestoreResult
from contractforge.step_result import Status
from contractforge.steps.access_records import ever_masked
from contractforge.steps.load_guards import in_effect, protected
from contractforge.steps.recording import opening, recorded, require_runnable
from contractforge.workspace import Workspace

Confirm = Callable[[RestoreResult], str | None]
"""Shown what would happen, returns who agrees to it, or None."""


def restore(bundle: Bundle, workspace: Workspace, context: RunContext, run_id: str, confirm: Confirm) -> RestoreResult:
    result = RestoreResult(**opening(bundle, context), restored_run_id=run_id)
    ledger = workspace.ledger(bundle.evidence_home)
    with recorded(result, ledger, workspace, context):
        require_runnable(bundle, context)
        if workspace.capabilities.submits_jobs:
            raise UsageError("restore is not supported on Databricks; run a full refresh")
        journal = Journal(bundle, workspace.load_engine, ledger)
        pinned = journal.pin()
        if (table := pinned.table) is None:
            raise UsageError(f"there is no table {bundle.target} in {workspace.describe()}")
        record = RunRecord(bundle, context, workspace.engine_name, ledger)
        record.at_table(table)
        work = Restore(
            record.run,
            workspace.load_engine,
            record.history,
            workspace.capabilities,
            _protections(bundle, workspace, ledger),
        )
        plan = work.plan(table, run_id)
        _describe(result, plan)
        if (who := confirm(result)) is None:
            result.status = Status.SKIPPED
            return result
        result.requested_by = who
        try:
            if (latest := workspace.store.open(bundle.target)) is None or latest.version != table.version:
                raise ConflictError
            has_changed, before = layout.hide_pii_statistics(bundle, table), table.info
            if plan.origins:
                has_changed |= prepare_properties(bundle, table, plan.rows.schema, plan.origins)
            if has_changed:
                shown, pinned = pinned.sequence, journal.pin()
                if (table := pinned.table) is None or pinned.sequence != shown:
                    raise ConflictError
            result.table_version_after = work.carry_out(plan, journal, pinned, table).table_version_after
        except ConflictError:
            raise ConflictError(f"{bundle.target} changed after this was shown, so it was not restored") from None
        if plan.origins:
            result.warnings += settle_properties(bundle, workspace.store, before, plan.origins)
        if plan.to.contract_digest != bundle.digest:
            result.warnings.append("the contract has changed since that run; undo that too, or the next run applies it")
    return result


def _protections(bundle: Bundle, workspace: Workspace, ledger: Ledger) -> Protections:
    return Protections(protected(bundle, workspace), in_effect(bundle, workspace), ever_masked(bundle, ledger))


def _alteration(change: SchemaChangeRow) -> str:
    if change.previous_name:
        return f"{change.previous_name} is called {change.column_name} again"
    if change.source_type is None:
        return f"{change.column_name} is dropped"
    return f"{change.column_name} is {change.source_type} again"


def _describe(result: RestoreResult, plan: RestorePlan) -> None:
    result.restored_version = plan.to.table_version_after
    result.runs_undone = [
        {"run_id": run.run_id, "bundle": run.bundle, "at": run.run_ts_utc.isoformat(), "rows_written": run.rows_written}
        for run in plan.rewind.undone
    ]
    result.rows_now, result.rows_restored = plan.rows_now, plan.rows_restored
    result.rows_lost, result.rows_returning = plan.rows_lost, plan.rows_returning
    result.alterations = list(map(_alteration, plan.changes))
