"""A load as a Databricks job, seen from the worker: stage it, submit it, and fetch its result."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

from pydantic import TypeAdapter, ValidationError

from contractforge.context import RunContext, new_id
from contractforge.contracts.bundle import Bundle, packed
from contractforge.errors import ContractForgeError, UsageError
from contractforge.extras import distributions_of
from contractforge.ingestion.other_writers import stems_naming_the_target
from contractforge.ingestion.run_record import RunRecord
from contractforge.results import IngestResult
from contractforge.sources.window_parameters import in_some_window
from contractforge.steps.job_files import project_files
from contractforge.steps.job_messages import PROGRESS, PROJECT, REQUEST, Request
from contractforge.steps.job_runs import outcome_of, raise_its_error, run_folder, wait_for
from contractforge.steps.load_guards import check_target, require_history_kept
from contractforge.steps.recording import recorded, reportable, require_runnable
from contractforge.steps.windowed_result import WindowedResult
from contractforge.steps.withholding import personal_in_project, shows_values
from contractforge.storage.locations import cloud_of
from contractforge.windows.reports import WindowReport
from contractforge.workspace import Workspace


@dataclass(frozen=True)
class Ticket:
    """Identifies one staged load. Submitting it again returns the same Databricks run."""

    token: str
    folder: str
    run_id: str
    warnings: list[str]


class LoadJob:
    def __init__(self, bundle: Bundle, workspace: Workspace, context: RunContext, step: str = "ingest") -> None:
        self._bundle = bundle
        self._workspace = workspace
        self._context = context.with_defaults(bundle.environment.default_parameters)
        self._step = step
        self._has_windows = step == "ingest" and bool(bundle.ingestion.window_columns)
        self._ticket: Ticket | None = None
        self._reported = 0

    def run(self) -> IngestResult:
        ticket = self.stage()
        job_run_id = self.submit(ticket)
        try:
            self.wait(job_run_id, 10)
        except KeyboardInterrupt:
            self._workspace.jobs.cancel(job_run_id)
            raise
        return self.collect(ticket, job_run_id)

    @contextmanager
    def _recording_failure(self, run_id: str, *, before_the_job: bool) -> Iterator[None]:
        """Record the worker's own failures. Once the job may have started, only the job writes the run's row."""
        try:
            yield
        except Exception as error:
            context = replace(self._context, run_id=run_id)
            ledger = self._workspace.ledger(self._bundle.evidence_home)
            record = RunRecord(self._bundle, context, self._workspace.engine_name, ledger)
            with recorded(IngestResult(**asdict(record.run), step=self._step), ledger, self._workspace, context):
                if before_the_job:
                    record.close_failed(reportable(error, context), self._workspace.store)
                raise

    def stage(self) -> Ticket:
        bundle, context, token = self._bundle, self._context, new_id()
        ticket = Ticket(token, run_folder(token), context.run_id, [])
        with self._recording_failure(context.run_id, before_the_job=True):
            require_runnable(bundle, context)
            if context.full_refresh:
                require_history_kept(bundle, context, self._workspace.store.open(bundle.target))
            # A parameter without a value fails here, before a cluster starts.
            given = in_some_window(bundle, context) if self._has_windows else context
            bundle.with_parameters(given.placeholder, rules_only=self._step == "replay")
            cleared = check_target(bundle, self._workspace, full_refresh=context.full_refresh)
            ticket.warnings.extend(cleared.warnings)
            if refusal := bundle.ingestion.source.refusal_in_a_job:
                raise UsageError(refusal)
            jobs = self._workspace.jobs
            request = Request(
                step=self._step,
                folders=self._stage_files(ticket) if self._step == "ingest" else [],
                bundle_file=jobs.put_by_content("bundles", json.dumps(packed(bundle)).encode()),
                protected=cleared.protected,
                context=replace(
                    context,
                    expected_digest=bundle.digest,
                    project_stems=stems_naming_the_target(bundle),
                    overwrite_refusal=cleared.overwrite_refusal,
                    personal_columns=sorted(personal_in_project(bundle, self._workspace))
                    if shows_values(bundle)
                    else None,
                ),
                checked_control_tables=self._workspace.ledger(bundle.evidence_home).check_versions(),
                deferred={str(name): str(there) for name, there in self._workspace.deferred.items()},
            )
            jobs.put(f"{ticket.folder}/{REQUEST}", io.BytesIO(request.as_json()))
        return ticket

    def _stage_files(self, ticket: Ticket) -> list[str]:
        """Upload the source's files that are inside the project. Returns their folders."""
        root = self._bundle.root
        files, folders = project_files(self._bundle, self._context, ticket.warnings)
        for file in files:
            with file.open("rb") as content:
                self._workspace.jobs.put(f"{ticket.folder}/{PROJECT}/{file.relative_to(root).as_posix()}", content)
        return folders

    def submit(self, ticket: Ticket, timeout_seconds: int | None = None) -> int:
        self._ticket = ticket
        source = self._bundle.ingestion.source
        extras = [*(["obstore"] if cloud_of(source.path or "") else []), *distributions_of(*source.extras)]
        with self._recording_failure(ticket.run_id, before_the_job=False):
            name = f"contractforge {self._step} {self._bundle.target}"
            return self._workspace.jobs.submit(name, ticket.folder, ticket.token, extras, timeout_seconds)

    def progress(self, ticket: Ticket) -> list[WindowReport]:
        """The latest windows that the job has tried. Empty while its progress file is missing or half written."""
        with suppress(ContractForgeError, ValidationError):
            if self._has_windows and (content := self._workspace.jobs.get(f"{ticket.folder}/{PROGRESS}")):
                return TypeAdapter(list[WindowReport]).validate_json(content)
        return []

    def _report_progress(self, ticket: Ticket | None) -> None:
        if ticket and (on_window := self._context.on_window):
            for report in self.progress(ticket):
                if report.number > self._reported:
                    self._reported = report.number
                    on_window(report)

    def wait(self, job_run_id: int, longest_pause: float, ticket: Ticket | None = None) -> None:
        """Wait for the job run. Pass `ticket` to report the windows of a job that another process submitted."""
        with self._recording_failure(self._context.run_id, before_the_job=False):
            wait_for(
                self._workspace.jobs, job_run_id, longest_pause, lambda: self._report_progress(ticket or self._ticket)
            )

    def collect(self, ticket: Ticket, job_run_id: int) -> IngestResult:
        """The result of a run that has ended, or its error, as the other engines would give them."""
        jobs = self._workspace.jobs
        with self._recording_failure(ticket.run_id, before_the_job=False):
            outcome = outcome_of(jobs, ticket.folder, job_run_id)
        self._report_progress(ticket)
        kind = WindowedResult if self._has_windows else IngestResult
        result: IngestResult = TypeAdapter(kind).validate_python(outcome.result)
        result.records = outcome.records
        result.warnings = [*ticket.warnings, *result.warnings]
        raise_its_error(jobs, outcome, result)
        return result
