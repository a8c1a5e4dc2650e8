"""One load within a step: its writer, its retries, and its run's row if it fails."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.engines.deferred import deferred
from contractforge.errors import ContractForgeError, EvidenceError, InternalError, TransientError
from contractforge.impact.gate import Gate
from contractforge.ingestion import layout
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.writer import Writer
from contractforge.ledger.erasures import beside_erasures
from contractforge.ledger.journal import Journal, Pinned
from contractforge.ledger.rows import RunRow
from contractforge.quality.examples import Examples
from contractforge.results import IngestResult
from contractforge.retries import on_conflict
from contractforge.steps.changed_source import name_the_source
from contractforge.steps.load_guards import protected, require_history_kept
from contractforge.steps.recording import reportable, require_runnable
from contractforge.steps.usable_tables import require_writable
from contractforge.steps.withholding import Withholding
from contractforge.workspace import Workspace

T = TypeVar("T")
Work = Callable[[Writer], Callable[[Pinned], T]]
"""Given the writer, returns what to attempt on each snapshot of the table."""


class Loads:
    def __init__(self, step: str, bundle: Bundle, workspace: Workspace, guarded: Mapping[str, str] | None) -> None:
        """`guarded` maps a column to the filter or mask that depends on it. If it is None, the catalog is asked."""
        self._step, self._bundle, self._workspace, self._guarded = step, bundle, workspace, guarded
        self.ledger = workspace.ledger(bundle.evidence_home)

    def record(self, context: RunContext, kind: type[RunRecord] = RunRecord) -> RunRecord:
        return kind(self._bundle, context, self._workspace.engine_name, self.ledger)

    def result(self, record: RunRecord, run: RunRow) -> IngestResult:
        records = {"columns": [{"name": column.name, "type": str(column.type)} for column in record.schema]}
        alterations = record.alterations_of(run)
        return IngestResult(
            **asdict(run), step=self._step, warnings=record.warnings, alterations=alterations, records=records
        )

    def run(self, record: RunRecord, context: RunContext, work: Work[T]) -> T | RunRow:
        """A failure is recorded, and raised with its `result`."""
        journal = None
        try:
            writer = self._writer(record, context)
            journal = writer.journal
            attempt = work(writer)
            once = beside_erasures(self.ledger.tables.at(self._bundle.environment.evidence_home))(_attempt_once)
            return _retrying(self._bundle)(lambda: on_conflict(lambda: once(writer, context, attempt)))
        except Exception as error:
            name_the_source(error, self._bundle, self.ledger)
            cause = reportable(error, context)
            if cause is not error:
                cause.__traceback__ = error.__traceback__
            if not (journal and journal.landed):
                raise _with_result(cause, self.result(record, record.close_failed(cause))) from None
            # The commit landed. The next run publishes this run's row from its intent.
            kind = InternalError if isinstance(cause, InternalError) else EvidenceError
            unfinished = kind(f"the data is written, and the next run will complete its evidence: {cause}")
            raise _with_result(unfinished, self.result(record, journal.landed)) from None

    def _writer(self, record: RunRecord, context: RunContext) -> Writer:
        workspace = self._workspace
        require_runnable(self._bundle, context)
        bundle = self._bundle.with_parameters(context.placeholder, rules_only=self._step == "replay")
        if self._guarded is None:
            self._guarded = protected(bundle, workspace)
        engine = deferred(lambda: workspace.load_engine)
        gate = Gate(bundle, self.ledger, workspace.store, context).before_the_write
        _ = record.accepted  # refuses an unknown rule in `accept`, even if the load is skipped
        pii = Withholding(self._bundle, workspace, context)
        examples = Examples(engine, pii.is_personal, pii.has_personal, context.secrets.redact)
        journal = Journal(bundle, engine, self.ledger)
        return Writer(bundle, engine, workspace.store, record, journal, self._guarded, gate, examples)


def _with_result(error: ContractForgeError, result: IngestResult) -> ContractForgeError:
    error.result = result
    return error


def _retrying(bundle: Bundle) -> Retrying:
    backoff = bundle.ingestion.retry_backoff_seconds
    return Retrying(
        retry=retry_if_exception_type(TransientError),
        stop=stop_after_attempt(bundle.ingestion.retry_attempts or 1),
        wait=wait_exponential(multiplier=1 if backoff is None else backoff, max=600),
        reraise=True,
    )


def _attempt_once(writer: Writer, context: RunContext, attempt: Callable[[Pinned], T]) -> T | RunRow:
    record, pinned = writer.record, writer.journal.pin(writer.record.run)
    if pinned.table:
        require_writable(pinned.table, writer.store.capabilities)
    if pinned.table and not record.run.dry_run and layout.set_properties(writer.bundle, pinned.table):
        pinned = writer.journal.pin(writer.record.run)
    if pinned.table and not record.run.dry_run:
        layout.set_clustering(writer.bundle, writer.store, pinned.table)
    record.at_table(pinned.table)
    # An earlier attempt may have failed after its commit landed.
    if record.attempts and (done := record.history.finished_run(run_id=record.run.run_id)):
        return done
    require_history_kept(writer.bundle, context, pinned.table)
    record.lasting_warnings += writer.journal.warnings
    record.start_attempt()
    return attempt(pinned)
