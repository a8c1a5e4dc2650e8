"""An erasure's survey or work, in the Databricks job that a worker staged for it."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from contractforge.backends.leftovers import files_in
from contractforge.contracts.bundle import unpacked
from contractforge.erasure.request import Request
from contractforge.erasure.work import Work
from contractforge.errors import ErasureError
from contractforge.redaction import Secrets
from contractforge.results import ErasureResult
from contractforge.step_result import Status
from contractforge.steps.job_messages import ERASURE, PROJECT, SCRATCH, ErasureRequest
from contractforge.steps.recording import reportable
from contractforge.storage.locations import remove_tree
from contractforge.subjects.keys import SECRET, Key
from contractforge.workspace import Workspace


def erase_in_a_job(folder: Path, workspace: Workspace, secrets: Secrets) -> ErasureResult:
    """A failure is returned and not raised. The worker records the step and the outcome."""
    sent = TypeAdapter(ErasureRequest).validate_json((folder / ERASURE).read_bytes())
    (folder / ERASURE).unlink()
    context = replace(sent.context, secrets=secrets)
    result = ErasureResult(
        status=Status.SUCCESS,
        bundle=None,
        target_table="",
        run_id=context.run_id,
        contract_digest=None,
        action=sent.action.value,
        plan_digest="",
    )
    try:
        request = _request(sent, folder / PROJECT, secrets)
        sweep = partial(_remove_earlier_runs, folder.parents[1])
        work = Work(request, context, workspace.store, workspace.ledger, workspace.load_engine, sweep)
        with workspace, workspace.ledger(request.homes[0]).step():
            findings = work.carry_out(sent.opening, workspace.engine_name) if sent.opening else work.survey()
        result.tables, result.unreached, result.warnings = findings.tables, findings.unreached, findings.warnings
    except Exception as error:
        result.set_failed(reportable(error, context))
    return result


def _request(sent: ErasureRequest, root: Path, secrets: Secrets) -> Request:
    key = Key(secrets.resolve(SECRET).strip())
    if key.check != sent.key_check:
        raise ErasureError(
            f"the Databricks secret {SECRET} is not the erasure key that this worker has, so nothing was changed. "
            "Give both the same value"
        )
    bundles, quoting = (tuple(unpacked(each, root) for each in some) for some in (sent.bundles, sent.quoting))
    return Request(
        sent.action, sent.people, sent.kinds, bundles, sent.other_tables, (), key, None, sent.starts_over, quoting
    )


def _remove_earlier_runs(runs: Path, cutoff: datetime) -> bool:
    """Remove the folders of job runs older than `cutoff`.

    Returns whether any row data remains. A job's result may quote rows, and a killed job leaves its source files and
    scratch data behind.
    """
    are_left = False
    for folder in list(runs.glob("*/*")):
        files = list(files_in(folder))
        if any(at > cutoff for _, at in files):
            are_left |= any(parts[0] in (PROJECT, SCRATCH) for parts, _ in files)
        elif files:
            remove_tree(folder)
            are_left |= any(files_in(folder))
    return are_left
