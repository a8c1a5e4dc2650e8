"""A load as a Databricks job, seen from the worker: stage it, submit it, and fetch its result."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from contractforge.context import RunContext, new_id
from contractforge.contracts.bundle import Bundle, packed
from contractforge.contracts.placeholders import PLACEHOLDER, fill
from contractforge.errors import ContractForgeError, LimitError, SourceUnavailableError, UsageError
from contractforge.extras import distributions_of
from contractforge.ingestion.other_writers import stems_naming_the_target
from contractforge.ingestion.run_record import RunRecord
from contractforge.results import IngestResult
from contractforge.sources.files.listing import list_files, location_of
from contractforge.sources.reading import filled_source
from contractforge.sources.window_parameters import in_some_window, window_names_in
from contractforge.steps.job_messages import PROGRESS, PROJECT, REQUEST, Request
from contractforge.steps.job_runs import outcome_of, raise_its_error, run_folder, wait_for
from contractforge.steps.load_guards import check_target, require_history_kept
from contractforge.steps.recording import recorded, reportable, require_runnable
from contractforge.steps.windowed_result import WindowedResult
from contractforge.steps.withholding import personal_in_project, shows_values
from contractforge.storage.locations import Location, cloud_of, is_url
from contractforge.windows.reports import WindowReport
from contractforge.workspace import Workspace

MOST_STAGED_BYTES, MOST_STAGED_FILES = 1024**3, 1000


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
        """Upload the files of a source with a relative path, which the cluster lacks. Returns their folders."""
        root, written = self._bundle.root, self._bundle.ingestion.source
        if not (written.path and written.file_format) or _holds_a_secret(written.path):
            return []
        # Only the job knows which windows it will load, so it gets the files of them all.
        wildcards = dict.fromkeys(window_names_in(written.path) if self._has_windows else (), "*")
        given = replace(self._context, parameters={**self._context.parameters, **wildcards})
        path = fill(written.path, given.placeholder)
        path = re.sub(r"\*+", "*", path) if wildcards and "**" not in written.path else path
        if is_url(path) or Path(path.removeprefix("file://")).is_absolute():
            return []
        options = {key: value for key, value in written.options.items() if not _holds_a_secret(value)}
        plain = written.model_copy(update={"options": options} | ({"path": path} if wildcards else {}))
        listed = replace(self._bundle, ingestion=self._bundle.ingestion.model_copy(update={"source": plain}))
        source = filled_source(listed, in_some_window(self._bundle, self._context))
        place = Path(os.path.normpath(str(location_of(source, root))))
        if not place.is_relative_to(root):
            raise UsageError(f"source.path: {path} is outside the project; move it in, or into a Volume")
        found: Sequence[Location] = []
        if source.file_format == "delta":
            tables = root.glob(place.relative_to(root).as_posix()) if wildcards else [place]
            found = [each for table in tables for each in table.rglob("*") if each.is_file()]
        elif wildcards:
            with suppress(SourceUnavailableError):  # each window then says that it has no file
                found = list_files(source, root, [])
        else:
            found = list_files(source, root, ticket.warnings)
        files = [Path(os.path.normpath(str(each))) for each in found]
        if len(files) > MOST_STAGED_FILES or sum(file.stat().st_size for file in files) > MOST_STAGED_BYTES:
            raise LimitError(
                f"source.path: at most {MOST_STAGED_FILES:,} files and 1 GiB are copied from the project to "
                "Databricks for a load; put them in a Volume, and give its /Volumes/... path"
            )
        for file in files:
            with file.open("rb") as content:
                self._workspace.jobs.put(f"{ticket.folder}/{PROJECT}/{file.relative_to(root).as_posix()}", content)
        inbox = next(each for each in (place, *place.parents) if each.is_dir())
        return [inbox.relative_to(root).as_posix()]

    def submit(self, ticket: Ticket, timeout_seconds: int | None = None) -> int:
        self._ticket = ticket
        source = self._bundle.ingestion.source
        extras = [*(["obstore"] if cloud_of(source.path or "") else []), *distributions_of(*source.extras)]
        with self._recording_failure(ticket.run_id, before_the_job=False):
            name = f"contractforge {self._step} {self._bundle.target}"
            return self._workspace.jobs.submit(name, ticket.folder, ticket.token, extras, timeout_seconds)

    def progress(self, ticket: Ticket) -> list[WindowReport]:
        """The latest windows that the job has tried. None while its file can't be read, as when it is half written."""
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
        """To report the windows of a job that another process submitted, it needs the job's `ticket`."""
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


def _holds_a_secret(value: object) -> bool:
    """Only the cluster can resolve a secret."""
    return any(kind == "secret" for kind, _ in PLACEHOLDER.findall(str(value)))
