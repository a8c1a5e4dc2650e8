from __future__ import annotations

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context, conf

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Loader
from contractforge.errors import ContractForgeError
from contractforge.redaction import Secrets
from contractforge.results import IngestResult, StepResult
from contractforge.unexpected import bugs_as_internal_errors
from contractforge.workspace import Workspace
from contractforge_provider.links import DatabricksRunLink
from contractforge_provider.operators.base import ContractStepOperator
from contractforge_provider.operators.calendar import calendar_kept
from contractforge_provider.operators.lifecycle import BUNDLES_PARAM
from contractforge_provider.operators.reporting import rejected_by_rule
from contractforge_provider.operators.window_range import is_meant_for_others

if TYPE_CHECKING:
    from contractforge.steps.load_job import LoadJob, Ticket

_JOB_STATE_KEY = "contractforge_databricks_run"


class ContractIngestOperator(ContractStepOperator):
    """Reads, checks and writes the rows, exactly once for this task instance. Its outlets' events carry the counts.

    :param deferrable: on Databricks, free the worker while the job runs. It needs a triggerer. By default Airflow's
        `[operators] default_deferrable`.
    :param polling_period_seconds: on Databricks, the longest wait between two looks at the job.
    """

    step = "ingest"
    ui_color = "#bbf7d0"
    operator_extra_links = (*ContractStepOperator.operator_extra_links, DatabricksRunLink())

    def __init__(self, *, deferrable: bool | None = None, polling_period_seconds: int = 15, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.deferrable = deferrable
        self.polling_period_seconds = polling_period_seconds
        self._running: tuple[Workspace, int] | None = None
        self._load: tuple[Bundle, Workspace, Secrets] | None = None

    def run_step(
        self, bundle: Bundle, workspace: Workspace, run: RunContext, loader: Loader, context: Context
    ) -> StepResult:
        from contractforge.steps.ingest import ingest
        from contractforge.steps.load_job import LoadJob
        from contractforge.steps.quarantine_sample import quarantine_sample

        self._load, params = (bundle, workspace, run.secrets), context["params"]
        is_spared = BUNDLES_PARAM in params and is_meant_for_others(bundle, run, params[BUNDLES_PARAM] or (), self.env)
        run = replace(run, window_from=None, window_to=None) if is_spared else run
        with calendar_kept(bundle, workspace, run, context) as run:
            if workspace.capabilities.submits_jobs:
                result = self._run_as_job(LoadJob(bundle, workspace, run), workspace, context)
            else:
                result = ingest(bundle, workspace, run)
        if is_spared:
            result.warnings.append("this contract can't load the run's range of windows again, so it loaded as usual")
        self.describe_events(context, result.as_json())
        size = conf.getint("contractforge", "quarantine_sample_rows", fallback=5)
        done = result.original
        if size and done["rows_quarantined"] and done["status"] == "SUCCESS":
            try:
                with bugs_as_internal_errors():
                    rules = list(rejected_by_rule(result))
                    rejecting = (each["run_id"] for each in done.get("windows", ())[::-1] if each["rows_quarantined"])
                    run_id = next(rejecting, done["run_id"])
                    result.records["sample"] = quarantine_sample(bundle, workspace, run_id, loader, size, rules)
            except ContractForgeError as error:
                self.log.warning("The load is done, but its quarantined rows could not be sampled: %s", error)
        return result

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        from contractforge_provider.lineage import lineage_of

        if not (
            self._load and self.step_result and "rows_written" in self.step_result
        ):  # it failed before a load began
            return None
        bundle, workspace, secrets = self._load
        return lineage_of(bundle, workspace, self.step_result, secrets)

    def _run_as_job(self, job: LoadJob, workspace: Workspace, context: Context) -> IngestResult:
        state = context["task_state_store"]
        ticket, job_run_id = self._reattach(job, workspace, context) or self._start(job, context)
        self._running = workspace, job_run_id
        seen = workspace.jobs.look(job_run_id)
        self.log.info("The Databricks run is %s: %s", seen.state.lower(), seen.url)
        DatabricksRunLink().show(context, self, seen.url)
        if not seen.has_ended:
            self._defer_if_asked(workspace, job_run_id, seen.url)
            job.wait(job_run_id, self.polling_period_seconds, ticket)
        self._running = None
        try:
            result = job.collect(ticket, job_run_id)
        except ContractForgeError:
            if workspace.jobs.look(job_run_id).has_failed:  # otherwise only its result couldn't be fetched
                state.delete(_JOB_STATE_KEY)
            raise
        state.delete(_JOB_STATE_KEY)
        return result

    def _submit(self, job: LoadJob, ticket: Ticket) -> int:
        return job.submit(ticket, int(self.execution_timeout.total_seconds()) if self.execution_timeout else None)

    def _start(self, job: LoadJob, context: Context) -> tuple[Ticket, int]:
        """The ticket is saved first, so that a worker lost just after the submit leaves no run unaccounted for."""
        ticket, instance = job.stage(), context["ti"]
        saved: Any = {"ticket": asdict(ticket), "try": instance.try_number, "max_tries": instance.max_tries}
        context["task_state_store"].set(_JOB_STATE_KEY, saved)
        job_run_id = self._submit(job, ticket)
        context["task_state_store"].set(_JOB_STATE_KEY, saved | {"job_run_id": job_run_id})
        return ticket, job_run_id

    def _reattach(self, job: LoadJob, workspace: Workspace, context: Context) -> tuple[Ticket, int] | None:
        """The job run that an earlier try started, or this try before it deferred. None if a new run is needed."""
        from contractforge.steps.load_job import Ticket

        saved: Any = context["task_state_store"].get(_JOB_STATE_KEY)
        if not saved:
            return None
        ticket, instance = Ticket(**saved["ticket"]), context["ti"]
        was_cleared = saved["max_tries"] != instance.max_tries  # a clear raises max_tries; a retry doesn't
        if was_cleared and "job_run_id" not in saved:
            return None
        job_run_id = saved.get("job_run_id") or self._submit(job, ticket)
        if saved["try"] == instance.try_number:
            return ticket, job_run_id
        seen = workspace.jobs.look(job_run_id)
        if was_cleared or seen.has_failed or seen.state == "TERMINATING":
            if not seen.has_ended:  # a table has one writer at a time
                workspace.jobs.cancel(job_run_id)
                job.wait(job_run_id, self.polling_period_seconds)
            return None
        self.log.info("Reattaching to the Databricks run of an earlier try")
        context["task_state_store"].set(_JOB_STATE_KEY, saved | {"job_run_id": job_run_id, "try": instance.try_number})
        return ticket, job_run_id

    def _defer_if_asked(self, workspace: Workspace, job_run_id: int, url: str) -> None:
        by_default = conf.getboolean("operators", "default_deferrable", fallback=False)
        if not (by_default if self.deferrable is None else self.deferrable):
            return
        if not (conn_id := workspace.settings.databricks_conn_id):
            self.log.warning("Deferring needs a databricks_conn_id, so this task waits on its worker")
            return
        from airflow.providers.databricks.triggers.databricks import DatabricksExecutionTrigger

        self._running = None
        # Eight tries outlast about two minutes of throttling, as the worker's own calls do.
        trigger = DatabricksExecutionTrigger(
            job_run_id, conn_id, self.polling_period_seconds, retry_limit=8, run_page_url=url
        )
        self.defer(trigger=trigger, method_name="execute_complete")

    def execute_complete(self, context: Context, event: Any = None) -> dict[str, Any]:
        self._began = context["dag_run"].start_date  # the job began after this, at an unknown time
        return self.execute(context)

    def on_kill(self) -> None:
        if self._running:
            workspace, job_run_id = self._running
            self.log.info("Cancelling the Databricks run")
            workspace.jobs.cancel(job_run_id)
