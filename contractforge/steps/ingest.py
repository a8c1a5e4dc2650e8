"""Step 2: read, check and write the rows. A replay of the quarantine is the same step with another source."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.ingestion import Mode
from contractforge.errors import EvidenceError, TransientError, UsageError
from contractforge.evidence.rows import RunRow
from contractforge.governance.access_items import desired_access, protected_columns
from contractforge.impact.gate import Gate
from contractforge.ingestion import layout, repeats
from contractforge.ingestion.journal import Journal, Pinned
from contractforge.ingestion.load import Load
from contractforge.ingestion.replay import Replay
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.writer import Writer
from contractforge.results import IngestResult
from contractforge.retries import on_conflict
from contractforge.steps.access_records import last_applied
from contractforge.steps.recording import recorded, reportable, require_runnable
from contractforge.workspace import Workspace

Attempt = Callable[[Pinned], RunRow]


def ingest(bundle: Bundle, workspace: Workspace, context: RunContext) -> IngestResult:
    return _step("ingest", bundle, workspace, context, lambda writer: Load(writer, context).attempt)


def replay(bundle: Bundle, workspace: Workspace, context: RunContext) -> IngestResult:
    return _step("replay", bundle, workspace, context, lambda writer: Replay(writer).attempt)


def _step(
    name: str, bundle: Bundle, workspace: Workspace, context: RunContext, work: Callable[[Writer], Attempt]
) -> IngestResult:
    workspace.expect([bundle.ingestion.source])
    evidence = workspace.evidence(bundle.evidence_home)
    record = RunRecord(bundle, context, workspace.engine_name, evidence)
    result = IngestResult(**asdict(record.run), step=name)

    def report(run: RunRow) -> None:
        vars(result).update(asdict(run), warnings=record.warnings, alterations=record.alterations)

    with recorded(result, evidence, workspace, context):
        journal = None
        try:
            _require_allowed(bundle, context)
            journal = Journal(bundle.target, workspace.engine, evidence)
            gate = Gate(bundle, evidence, context).before_the_write
            writer = Writer(bundle, workspace.engine, evidence, record, journal, protected(bundle, workspace), gate)
            report(_retrying(bundle)(on_conflict, _once, writer, work(writer)))
        except Exception as error:
            cause = reportable(error, context)
            if journal and journal.landed:
                # The run's row is the next run's to publish, from the intent.
                report(journal.landed)
                raise EvidenceError(
                    f"the data is written, and the next run will complete its evidence: {cause}"
                ) from None
            record.run.error_message = str(cause)
            with suppress(EvidenceError):
                record.close_without_commit("FAILED")
            report(record.run)
            raise
    return result


def _require_allowed(bundle: Bundle, context: RunContext) -> None:
    require_runnable(bundle, context)
    if context.full_refresh and bundle.ingestion.mode is Mode.HISTORICAL and not context.discard_history:
        raise UsageError(
            f"a full refresh would erase the history in {bundle.target}; to allow that, add --discard-history"
        )


def protected(bundle: Bundle, workspace: Workspace) -> dict[str, str]:
    """The columns that a filter or mask depends on, in the contract or in the catalog, each with what does."""
    is_ignored = bundle.access is not None and bundle.access.mode == "ignore"
    states = [
        desired_access(bundle),
        last_applied(bundle, workspace.evidence(bundle.evidence_home))
        if is_ignored
        else workspace.catalog.access(bundle.target).items,
    ]
    return {name: str(item) for items in states for name, item in protected_columns(items).items()}


def _retrying(bundle: Bundle) -> Retrying:
    backoff = bundle.ingestion.retry_backoff_seconds
    return Retrying(
        retry=retry_if_exception_type(TransientError),
        stop=stop_after_attempt(bundle.ingestion.retry_attempts or 1),
        wait=wait_exponential(multiplier=1 if backoff is None else backoff, max=600),
        reraise=True,
    )


def _once(writer: Writer, attempt: Attempt) -> RunRow:
    record, pinned = writer.record, writer.journal.pin()
    if pinned.table and not record.run.dry_run and layout.set_properties(writer.bundle, pinned.table):
        pinned = writer.journal.pin()
    record.at_table(pinned.table)
    # An earlier attempt may have failed after its commit landed.
    if record.attempts and (done := repeats.finished_run(writer.evidence, record.run, "run_id")):
        return done
    record.start_attempt()
    return attempt(pinned)
