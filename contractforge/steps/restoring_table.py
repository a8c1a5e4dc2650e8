"""A restore's plan and write, in a process that can load: the caller's own, or a Databricks job."""

from __future__ import annotations

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.engines.base import QueryEngine
from contractforge.errors import ConflictError, UsageError
from contractforge.impact.restored_columns import Protections
from contractforge.impact.restoring import Restore, RestorePlan
from contractforge.ingestion import layout
from contractforge.ingestion.renaming.column_metadata import prepare_properties, settle_properties
from contractforge.ingestion.run_record import RunRecord
from contractforge.ledger.journal import Journal
from contractforge.results import RestoreResult
from contractforge.step_result import Status
from contractforge.steps.access_records import ever_masked
from contractforge.steps.job_messages import Confirmed
from contractforge.steps.load_guards import in_effect, protected
from contractforge.steps.recording import opening, reportable
from contractforge.storage.base import Table
from contractforge.workspace import Workspace


def existing_target(bundle: Bundle, workspace: Workspace, table: Table | None) -> Table:
    if table is None:
        raise UsageError(f"there is no table {bundle.target} in {workspace.describe()}")
    return table


def restore_of(bundle: Bundle, workspace: Workspace, record: RunRecord, engine: QueryEngine) -> Restore:
    protections = Protections({}, {}, set())  # they matter only if the restore changes columns
    if workspace.capabilities.replaces_schemas:
        masked = ever_masked(bundle, record.ledger)
        protections = Protections(protected(bundle, workspace), in_effect(bundle, workspace), masked)
    return Restore(record.run, engine, record.history, workspace.capabilities, protections)


class RestoreHere:
    """The constructor completes any write that an earlier run left unfinished, and pins the table's version."""

    def __init__(self, bundle: Bundle, workspace: Workspace, context: RunContext, result: RestoreResult) -> None:
        self._bundle, self._workspace, self._result = bundle, workspace, result
        ledger = workspace.ledger(bundle.evidence_home)
        self._journal = Journal(bundle, workspace.load_engine, ledger)
        self._pinned = self._journal.pin()
        result.warnings += self._journal.warnings
        self._table = existing_target(bundle, workspace, self._pinned.table)
        record = RunRecord(bundle, context, workspace.engine_name, ledger)
        record.at_table(self._table)
        self._work = restore_of(bundle, workspace, record, workspace.load_engine)

    def plan(self) -> RestorePlan:
        return self._work.plan(self._table, self._result.restored_run_id)

    def plan_again(self, confirmed: Confirmed) -> RestorePlan:
        """Plan again in the job, and fail if the rows changed since the confirmation. A compaction doesn't count."""
        if not self._table.has_the_rows_of(confirmed.version):
            raise self._changed()
        plan = self.plan()
        if [run.run_id for run in plan.rewind.undone] != confirmed.undone:
            raise self._changed()
        return plan

    def carry_out(self, plan: RestorePlan) -> None:
        bundle, store, pinned, table = self._bundle, self._workspace.store, self._pinned, self._table
        try:
            if (latest := store.open(bundle.target)) is None or latest.version != table.version:
                raise ConflictError
            has_changed, before = layout.hide_pii_statistics(bundle, table), table.info
            if plan.origins:
                has_changed |= prepare_properties(bundle, table, plan.rows.schema, plan.origins)
            if has_changed:
                pinned = self._journal.pin()
                if pinned.table is None or pinned.sequence != self._pinned.sequence:
                    raise ConflictError
                table = pinned.table
            run = self._work.carry_out(plan, self._journal, pinned, table)
        except ConflictError:
            raise self._changed() from None
        self._result.table_version_after = run.table_version_after
        if plan.origins:
            self._result.warnings += settle_properties(bundle, store, before, plan.origins)

    def _changed(self) -> ConflictError:
        return ConflictError(f"{self._bundle.target} changed after this was shown, so it was not restored")


def restore_in_a_job(
    bundle: Bundle, workspace: Workspace, context: RunContext, run_id: str, confirmed: Confirmed | None
) -> RestoreResult:
    """A failure is returned and not raised. The worker records the step, since it also showed the plan."""
    result = RestoreResult(**opening(bundle, context), restored_run_id=run_id)
    try:
        with workspace, workspace.ledger(bundle.evidence_home).step():
            here = RestoreHere(bundle, workspace, context, result)
            if confirmed:
                here.carry_out(here.plan_again(confirmed))
            else:
                result.status = Status.SKIPPED
    except Exception as error:
        result.set_failed(reportable(error, context))
    return result
