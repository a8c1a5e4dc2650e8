"""A restore on Databricks, seen from the worker: it plans on the SQL warehouse, and a job writes."""

from __future__ import annotations

import io
import json
import logging

from pydantic import TypeAdapter

from contractforge.context import RunContext, new_id
from contractforge.contracts.bundle import Bundle, packed
from contractforge.errors import RestoreError
from contractforge.impact.restoring import RestorePlan
from contractforge.ingestion.run_record import RunRecord
from contractforge.results import RestoreResult
from contractforge.steps.job_messages import REQUEST, RESTORE, Confirmed, Request
from contractforge.steps.job_runs import raise_its_error, run_folder, run_to_its_end
from contractforge.steps.restoring_table import existing_target, restore_of
from contractforge.storage.base import Table
from contractforge.storage.named import by_name
from contractforge.workspace import Workspace

log = logging.getLogger(__name__)


class RestoreJob:
    def __init__(self, bundle: Bundle, workspace: Workspace, context: RunContext, result: RestoreResult) -> None:
        self._bundle, self._workspace, self._context, self._result = bundle, workspace, context, result
        self._ledger = workspace.ledger(bundle.evidence_home)

    def plan(self) -> RestorePlan:
        table, record = self._open_table()
        if run_id := record.history.unfinished_write():
            # Only a job can complete it, and until then the rows that a restore would lose aren't known.
            log.info("A job first completes the unfinished run %s", run_id)
            self._run(None)
            self._result.warnings.append(f"run {run_id} was unfinished, so a job dealt with its write first")
            table, record = self._open_table()
        work = restore_of(self._bundle, self._workspace, record, self._workspace.engine)
        return work.plan(table, self._result.restored_run_id)

    def carry_out(self, plan: RestorePlan) -> None:
        assert plan.version_now is not None
        undone = [run.run_id for run in plan.rewind.undone]
        self._result.table_version_after = self._run(Confirmed(plan.version_now, undone)).table_version_after

    def _open_table(self) -> tuple[Table, RunRecord]:
        table = existing_target(self._bundle, self._workspace, self._workspace.store.open(self._bundle.target))
        self._require_time_travel(table)
        self._ledger.tables.refresh()
        record = RunRecord(self._bundle, self._context, self._workspace.engine_name, self._ledger)
        record.run.table_incarnation = by_name(table).incarnation_in_the_log()
        return table, record

    def _require_time_travel(self, table: Table) -> None:
        target, catalog = self._bundle.target, self._workspace.catalog
        if own := catalog.protections(target):
            cause = f"it has a {' and a '.join(map(str, own))}"
            remedy = (
                "revoke its readers' grants (inherited ones too), unprotect it, restore, and apply its access again"
            )
        elif policies := catalog.tag_policies(target).matches:
            cause, remedy = " and ".join(map(str, policies)), "add this principal to the policy's EXCEPT"
        elif table.version is None:
            cause, remedy = "its history is refused", "use a principal that can run DESCRIBE HISTORY on it"
        else:
            return
        raise RestoreError(
            f"Databricks shows no earlier version of {target}, because {cause}. Nothing was changed. Correct the "
            f"source and load it again, or {remedy}"
        )

    def _run(self, confirmed: Confirmed | None) -> RestoreResult:
        bundle, jobs, folder = self._bundle, self._workspace.jobs, run_folder(token := new_id())
        request = Request(
            step=RESTORE,
            bundle_file=jobs.put_by_content("bundles", json.dumps(packed(bundle)).encode()),
            protected={},
            folders=[],
            context=self._context,
            checked_control_tables=self._ledger.check_versions(),
            restored_run_id=self._result.restored_run_id,
            confirmed=confirmed,
        )
        jobs.put(f"{folder}/{REQUEST}", io.BytesIO(request.as_json()))
        outcome = run_to_its_end(jobs, f"{RESTORE} {bundle.target}", folder, token)
        done = TypeAdapter(RestoreResult).validate_python(outcome.result)
        self._result.warnings += done.warnings
        raise_its_error(jobs, outcome, done)
        return done
