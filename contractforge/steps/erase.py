"""The steps of an erasure: plan it, reject it, or carry it out."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

from contractforge.context import RunContext
from contractforge.erasure.request import Findings, Request
from contractforge.erasure.work import Work
from contractforge.errors import ContractForgeError, StalePlanError
from contractforge.ledger.erasures import Action, Progress
from contractforge.ledger.rows import ErasureRow
from contractforge.results import ErasureResult
from contractforge.step_result import Status
from contractforge.steps.erasure_job import ErasureJob
from contractforge.steps.erasure_outcome import record_outcome, registers_of
from contractforge.steps.recording import recorded, reportable
from contractforge.workspace import Workspace


@dataclass(frozen=True)
class Consent:
    requested_by: str | None
    approved_by: str | None
    plan_digest: str
    """The digest of the plan that was approved."""


def _result(step: str, request: Request, context: RunContext) -> ErasureResult:
    return ErasureResult(
        step=step,
        status=Status.SKIPPED,
        bundle=None,
        target_table="",
        run_id=context.run_id,
        contract_digest=None,
        action=request.action.value,
        people=request.counts,
        plan_digest=request.digest,
        starts_over=request.starts_over,
        reason=request.reason,
    )


def _work(request: Request, workspace: Workspace, context: RunContext) -> Work | ErasureJob:
    if workspace.capabilities.submits_jobs:
        return ErasureJob(request, workspace, context)
    engine, backend = workspace.load_engine, workspace.backend
    return Work(request, context, workspace.store, workspace.ledger, engine, backend.remove_abandoned_rows)


def _copy_findings(result: ErasureResult, request: Request, findings: Findings) -> None:
    result.tables, result.warnings = findings.tables, findings.warnings
    result.unreached = list(dict.fromkeys([*findings.unreached, *request.unreached]))


def plan_erasure(request: Request, workspace: Workspace, context: RunContext) -> ErasureResult:
    result = _result("plan_erasure", request, context)
    with recorded(result, workspace.ledger(request.homes[0]), workspace, context):
        _copy_findings(result, request, _work(_as_resumed(request, workspace)[0], workspace, context).survey())
    return result


def reject_erasure(
    request: Request, workspace: Workspace, context: RunContext, requested_by: str | None, rejected_by: str | None
) -> ErasureResult:
    result = _result("approve_erasure", request, context)
    result.status, result.requested_by, result.rejected_by = Status.REJECTED, requested_by, rejected_by
    result.erasure_id = context.run_id
    with recorded(result, workspace.ledger(request.homes[0]), workspace, context):
        for register in registers_of(request, workspace):
            register.add([_erasure_row(result, request, workspace, context, Progress.REJECTED)])
    return result


def erase(
    request: Request,
    workspace: Workspace,
    context: RunContext,
    consent: Consent,
    elsewhere: Callable[[ErasureResult], None] = lambda result: None,
) -> ErasureResult:
    """Erase, lift or verify. `elsewhere` removes the caller's own copies of the data before the result is recorded."""
    result = _result("erase", request, context)
    result.requested_by, result.approved_by = consent.requested_by, consent.approved_by
    with recorded(result, workspace.ledger(request.homes[0]), workspace, context):
        if consent.plan_digest != request.digest:
            raise StalePlanError("the people, the key or a contract changed after the plan was shown; plan again")
        to_do, result.erasure_id = _as_resumed(request, workspace)
        result.erasure_id = result.erasure_id or context.run_id
        opening = _erasure_row(result, request, workspace, context, Progress.RECORDED)
        known = {row.run_id for register in registers_of(request, workspace) for row in register.recorded}
        with _recording_failure(request, workspace, context, opening):
            _copy_findings(result, request, _work(to_do, workspace, context).carry_out(opening, workspace.engine_name))
            elsewhere(result)
        record_outcome(result, to_do, workspace, opening, known)
    return result


def _as_resumed(request: Request, workspace: Workspace) -> tuple[Request, str | None]:
    """The request, and the id of an unfinished erasure of the same people to resume.

    If that erasure only waits for old files to expire, the request becomes a verification.
    """
    register = registers_of(request, workspace)[0]
    same = [row for row in register.in_force if row.people_digest == request.people_digest]
    if not (same and same[-1] in register.unfinished and same[-1].action == request.action):
        return request, None
    is_last = all(row.action != Action.LIFT for row in register.in_force[register.in_force.index(same[-1]) :])
    if is_last and register.status_of(same[-1].erasure_id) == Progress.PENDING and not request.starts_over:
        request = replace(request, action=Action.VERIFY)
    return request, same[-1].erasure_id


def _erasure_row(
    result: ErasureResult, request: Request, workspace: Workspace, context: RunContext, status: Progress
) -> ErasureRow:
    shared = ("action", "starts_over", "plan_digest", "requested_by", "approved_by", "rejected_by", "reason")
    return ErasureRow(
        **{name: result[name] for name in (*shared, "target_table", "run_id", "erasure_id")},
        **asdict(context.task),
        engine=workspace.engine_name,
        status=status.value,
        people_json=json.dumps(result.people),
        people_digest=request.people_digest,
        key_check=request.key.check,
    )


@contextmanager
def _recording_failure(request: Request, workspace: Workspace, context: RunContext, row: ErasureRow) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        with suppress(ContractForgeError):  # the first error is the one to report
            for register in registers_of(request, workspace):
                register.add([replace(row, status=Progress.FAILED.value, note=str(reportable(error, context)))])
        raise
