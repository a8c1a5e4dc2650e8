"""Restoring a bundle's table to an earlier run, after the user has confirmed what would be lost."""

from __future__ import annotations

from collections.abc import Callable

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.impact.restoring import RestorePlan
from contractforge.ledger.rows import SchemaChangeRow
from contractforge.results import RestoreResult
from contractforge.step_result import Status
from contractforge.steps.recording import opening, recorded, require_runnable
from contractforge.steps.restore_job import RestoreJob
from contractforge.steps.restoring_table import RestoreHere
from contractforge.workspace import Workspace

Confirm = Callable[[RestoreResult], str | None]
"""Takes the preview, and returns the name of the user who confirms it, or None to cancel."""
_SLOT_STAYS = "the slot can't go back, so loads fail until source.slot gets a new name or you run a full refresh"


def restore(bundle: Bundle, workspace: Workspace, context: RunContext, run_id: str, confirm: Confirm) -> RestoreResult:
    result = RestoreResult(**opening(bundle, context), restored_run_id=run_id)
    ledger = workspace.ledger(bundle.evidence_home)
    with recorded(result, ledger, workspace, context):
        require_runnable(bundle, context)
        work = (RestoreJob if workspace.capabilities.submits_jobs else RestoreHere)(bundle, workspace, context, result)
        plan = work.plan()
        _describe(result, plan)
        if bundle.ingestion.source.kind == "postgres_cdc" and any(run.rows_read for run in plan.rewind.undone):
            result.warnings.append(_SLOT_STAYS)
        if (who := confirm(result)) is None:
            result.status = Status.SKIPPED
            return result
        result.requested_by = who
        work.carry_out(plan)
        if plan.to.contract_digest != bundle.digest:
            result.warnings.append("the contract has changed since that run; undo that too, or the next run applies it")
    return result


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
    result.alterations = [*map(_alteration, plan.changes), *(f"{name} stays, as null" for name in plan.emptied)]
