"""Step 2: read, check and write the rows."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.errors import ContractError, EvidenceError
from contractforge.evidence.rows import RunRow
from contractforge.governance.access_items import desired_access, protected_columns
from contractforge.ingestion.load import Load
from contractforge.ingestion.run_record import RunRecord
from contractforge.results import IngestResult
from contractforge.steps.recording import recorded, reportable, require_runnable
from contractforge.steps.unsupported import unsupported
from contractforge.workspace import Workspace


def _protected(bundle: Bundle, workspace: Workspace) -> dict[str, str]:
    """The columns that a filter or mask depends on, in the contract or in the catalog, each with what does."""
    is_ignored = bundle.access is not None and bundle.access.mode == "ignore"
    states = [desired_access(bundle), {} if is_ignored else workspace.catalog.access(bundle.target).items]
    return {name: str(item) for items in states for name, item in protected_columns(items).items()}


def ingest(bundle: Bundle, workspace: Workspace, context: RunContext) -> IngestResult:
    evidence = workspace.evidence(bundle.evidence_home)
    record = RunRecord(bundle, context, workspace.engine_name, evidence)
    result = IngestResult(**asdict(record.run))

    def report(run: RunRow) -> None:
        vars(result).update(asdict(run), warnings=record.warnings)

    with recorded(result, evidence, workspace, context):
        load = None
        try:
            require_runnable(bundle, context)
            if refused := list(unsupported(bundle)):
                raise ContractError(bundle.problems(refused))
            load = Load(bundle, context, workspace.engine, evidence, record, _protected(bundle, workspace))
            report(load.run())
        except Exception as error:
            if load and load.journal.landed:
                # The run's row is the next run's to publish, from the intent.
                report(load.journal.landed)
                cause = reportable(error, context)
                raise EvidenceError(
                    f"the data is written, and the next run will complete its evidence: {cause}"
                ) from None
            record.run.error_message = str(reportable(error, context))
            with suppress(EvidenceError):
                record.close_without_commit("FAILED")
            report(record.run)
            raise
    return result
