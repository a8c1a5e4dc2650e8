"""Step 2: read, check and write the rows. A replay of the quarantine is the same step with another source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.errors import ContractForgeError
from contractforge.ingestion.load import Load
from contractforge.ingestion.replay.attempt import Replay
from contractforge.results import IngestResult
from contractforge.step_result import Status
from contractforge.steps.loads import Loads
from contractforge.steps.recording import explain, recorded
from contractforge.workspace import Workspace


def ingest(bundle: Bundle, workspace: Workspace, context: RunContext) -> IngestResult:
    return _here_or_as_a_job("ingest", bundle, workspace, context)


def replay(bundle: Bundle, workspace: Workspace, context: RunContext) -> IngestResult:
    return _here_or_as_a_job("replay", bundle, workspace, context)


def _here_or_as_a_job(name: str, bundle: Bundle, workspace: Workspace, context: RunContext) -> IngestResult:
    if workspace.capabilities.submits_jobs:
        from contractforge.steps.load_job import LoadJob

        return LoadJob(bundle, workspace, context, name).run()
    return load_here(name, bundle, workspace, context)


def load_here(
    name: str, bundle: Bundle, workspace: Workspace, context: RunContext, guarded: Mapping[str, str] | None = None
) -> IngestResult:
    """Load in this process. `guarded` maps a column to its filter or mask; by default the catalog is asked."""
    workspace.expect([bundle.ingestion.source])
    context = context.with_defaults(bundle.environment.default_parameters)
    loads = Loads(name, bundle, workspace, guarded)
    if name == "ingest" and bundle.ingestion.execution.windowing:
        from contractforge.steps.windowed_ingest import WindowedIngest

        return WindowedIngest(loads, bundle, workspace, context).run()
    record, kind = loads.record(context), Replay if name == "replay" else Load
    if name == "ingest" and (context.window_from or context.window_to):
        record.lasting_warnings.append("the contract has no execution.window, so --from and --to don't apply to it")
    with recorded(loads.result(record, record.run), loads.ledger, workspace, context) as step:
        try:
            run = loads.run(record, context, lambda writer: kind(writer, context).attempt)
        except ContractForgeError as error:
            step.result = error.result if isinstance(error.result, IngestResult) else step.result
            raise
        step.result = loads.result(record, run)
        if run.status == Status.SKIPPED and (earlier := record.history.finished_run(run_key=run.run_key)):
            step.result.records["earlier"] = [IngestResult(**asdict(earlier)).as_json()]
            explain(step.result, loads.ledger.quality_of(earlier))
    return step.result
