"""The Databricks job: one load, restore or erasure, as a worker staged it."""

from __future__ import annotations

import json
import shutil
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path

from pydantic import TypeAdapter

from contractforge.backends.databricks.backend import DatabricksJob
from contractforge.contracts.bundle import unpacked
from contractforge.contracts.names import TableName
from contractforge.errors import ContractError, ContractForgeError, UsageError
from contractforge.ledger.rows import now
from contractforge.redaction import Secrets
from contractforge.results import StepResult
from contractforge.settings import Settings
from contractforge.steps.erasure_in_a_job import erase_in_a_job
from contractforge.steps.ingest import load_here
from contractforge.steps.job_messages import (
    ERASURE,
    OUTCOME,
    PROGRESS,
    PROJECT,
    REQUEST,
    RESTORE,
    SCRATCH,
    Outcome,
    Request,
)
from contractforge.steps.restoring_table import restore_in_a_job
from contractforge.unexpected import bugs_as_internal_errors
from contractforge.windows.reports import WindowReport
from contractforge.workspace import Workspace

_RUN_RETENTION = timedelta(days=30)
_REPORTED_WINDOWS = 200


def _secret(scope: str, key: str) -> str:
    from databricks.sdk.runtime import dbutils

    try:
        return str(dbutils.secrets.get(scope, key))
    except Exception:  # the exception's class differs between runtimes
        raise UsageError(
            f"the secret {scope}/{key} is not set, or this principal lacks READ on the Databricks secret scope {scope}"
        ) from None


def _on_this_cluster(root: Path, scratch: Path) -> Workspace:
    from pyspark.sql import SparkSession

    settings = Settings(engine="databricks", spark_staging=str(scratch))
    return Workspace(root, settings, SparkSession.builder.getOrCreate(), backend=DatabricksJob)


def _reporting_to(file: Path) -> Callable[[WindowReport], None]:
    """A callback that writes the latest windows to the file that the worker polls. A failed write is ignored."""
    latest: deque[dict[str, object]] = deque(maxlen=_REPORTED_WINDOWS)

    def report(window: WindowReport) -> None:
        latest.append(asdict(window))
        with suppress(OSError):
            file.write_text(json.dumps(list(latest)))

    return report


def _load_or_restore(folder: Path, workspace_for: Callable[[], Workspace]) -> StepResult:
    request = TypeAdapter(Request).validate_json((folder / REQUEST).read_bytes())
    for name in request.folders:
        (folder / PROJECT / name).mkdir(parents=True, exist_ok=True)
    bundle = unpacked(json.loads((folder.parents[2] / request.bundle_file).read_bytes()), folder / PROJECT)
    context = replace(request.context, secrets=Secrets(_secret), on_window=_reporting_to(folder / PROGRESS))
    workspace = workspace_for()
    workspace.ledger(bundle.evidence_home).trust_versions(request.checked_control_tables)
    workspace.defer({TableName.parse(name): TableName.parse(there) for name, there in request.deferred.items()})
    if request.step == RESTORE:
        return restore_in_a_job(bundle, workspace, context, request.restored_run_id, request.confirmed)
    return load_here(request.step, bundle, workspace, context, request.protected)


@bugs_as_internal_errors()
def carry_out(folder: Path, workspace_for: Callable[[Path, Path], Workspace] = _on_this_cluster) -> StepResult:
    """`folder` is `runs/<day>/<token>` in the staging folder. No row data is left in it afterwards."""
    root, scratch, problems = folder / PROJECT, folder / SCRATCH, []
    try:
        result = (
            erase_in_a_job(folder, workspace_for(root, scratch), Secrets(_secret))
            if (folder / ERASURE).exists()
            else _load_or_restore(folder, lambda: workspace_for(root, scratch))
        )
    except ContractForgeError as error:
        if error.result is None:
            raise
        result = error.result
        problems = list(error.problems) if isinstance(error, ContractError) and not error.redacted else []
    finally:
        for used in (root, scratch):
            shutil.rmtree(used, ignore_errors=True)
    (folder / OUTCOME).write_text(json.dumps(asdict(Outcome(result.as_json(), result.records, problems))))
    oldest = str((now() - _RUN_RETENTION).date())
    for day in folder.parents[1].glob("[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"):
        if day.name < oldest:
            shutil.rmtree(day, ignore_errors=True)
    return result


def main(folder: str) -> None:
    result = carry_out(Path(folder))
    if result.error_message:  # so that the run is red in Databricks too
        raise RuntimeError(result.error_message)
    print(f"{result.target_table}: {result.status}. {result.summary()}" if result.bundle else "Done")
