"""The erasure DAG's tasks: plan, approve and erase. Each reads the list of people anew, and passes on no identifier."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from contractforge.context import RunContext
from contractforge.contracts.bundle import digest_of
from contractforge.contracts.loading import Loader
from contractforge.contracts.subjects import bundles_with_subjects
from contractforge.erasure.request import Request, TableReport, Unreached
from contractforge.erasure.text import headline, plan_text
from contractforge.errors import ContractForgeError, InternalError, StalePlanError, TerminalError
from contractforge.ledger.erasures import Action
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import now
from contractforge.results import ErasureResult
from contractforge.step_result import Status
from contractforge.unexpected import bugs_as_internal_errors
from contractforge.workspace import Workspace
from contractforge_provider.approval import ApprovalPolicy
from contractforge_provider.hooks.contractforge import DEFAULT_CONN_ID, ContractForgeHook
from contractforge_provider.links import EvidenceLink
from contractforge_provider.operators.approving import (
    DRY_RUN_PARAM,
    PlanApprovalOperator,
    answerer,
    approver_of,
    pulled_plan,
    requester,
    skip_a_dry_run,
)
from contractforge_provider.operators.base import open_project, task_of
from contractforge_provider.operators.erasure_form import ACTION_PARAM, request_from
from contractforge_provider.operators.error_handling import failures_for_airflow
from contractforge_provider.operators.question import erasure_question
from contractforge_provider.operators.reporting import publish
from contractforge_provider.reports import ERASURE, Contacts


@dataclass
class _Step:
    """One try of one of the tasks."""

    name: str
    context: Context
    place: ErasureTask

    @cached_property
    def project(self) -> tuple[Loader, Workspace]:
        return open_project(self.context, self.place.bundle, self.place.env, self.place.conn_id)

    @property
    def workspace(self) -> Workspace:
        return self.project[1]

    @cached_property
    def run(self) -> RunContext:
        secrets, dry_run = ContractForgeHook(self.place.conn_id).secrets(), self.context["params"].get(DRY_RUN_PARAM)
        return RunContext(secrets=secrets, task=task_of(self.context), dry_run=bool(dry_run))

    @cached_property
    def request(self) -> Request:
        from contractforge_provider.operators.erased_xcoms import beyond_reach

        request = request_from(self.context["params"], *self.project, self.run)
        more = () if request.action is Action.LIFT else beyond_reach()
        return replace(request, unreached=(*request.unreached, *more))

    @cached_property
    def ledger(self) -> Ledger:
        """The erasure's ledger, found without a request. It is normally the ledger of `Request.homes[0]`."""
        loader, workspace = self.project
        fallback = loader.project.effective_environment.evidence_home
        return workspace.ledger(min((each.evidence_home for each in bundles_with_subjects(loader)), default=fallback))

    def result(self, status: Status, plan: Mapping[str, Any] | None = None) -> ErasureResult:
        """A result for an outcome that no library step produces, such as an approval."""
        shown = {name: plan[name] for name in ("people", "reason", "starts_over")} if plan else {}
        return ErasureResult(
            step=self.name,
            status=status,
            bundle=None,
            target_table="",
            run_id=self.run.run_id,
            contract_digest=None,
            action=str(self.context["params"].get(ACTION_PARAM)),
            plan_digest=plan["plan_digest"] if plan else "",
            requested_by=requester(self.context),
            **shown,
        )

    def record(self, result: ErasureResult, error: ContractForgeError | None = None) -> None:
        from contractforge.steps.recording import recorded

        with recorded(result, self.ledger, self.workspace, self.run):
            if error:
                raise error

    def publish(self, result: ErasureResult, summary: str = "") -> None:
        shown = replace(result, bundle=ERASURE, requested_by=requester(self.context))
        publish(self.context, shown, Contacts(), dry_run=self.run.dry_run, summary=summary)


@contextmanager
def _step(name: str, context: Context, place: ErasureTask) -> Iterator[_Step]:
    """Run one step. An error is published to the pages and, if possible, recorded in the control tables."""
    EvidenceLink().show_own(context, context["task"])
    step = _Step(name, context, place)
    with failures_for_airflow(context):
        try:
            with bugs_as_internal_errors():
                yield step
        except ContractForgeError as error:
            if not isinstance(result := error.result, ErasureResult):
                result = step.result(Status.FAILED)
                result.error_type, result.error_message = type(error).__name__, step.run.secrets.redact(str(error))
                with suppress(ContractForgeError):
                    step.record(result, error)
            step.publish(result)
            raise


class ErasureTask(BaseOperator):
    """
    :param bundle: a path in the project. An erasure covers all of the project.
    :param env: a key of the project's environments, or the path of an environment file.
    :param conn_id: the `contractforge` connection that loads the tables.
    """

    template_fields: Sequence[str] = ("bundle", "env")
    operator_extra_links = (EvidenceLink(),)

    def __init__(
        self, *, bundle: str | Path, env: str | None = None, conn_id: str = DEFAULT_CONN_ID, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.bundle, self.env, self.conn_id = str(bundle), env, conn_id


class ErasurePlanOperator(ErasureTask):
    """Counts the rows that would go, and lists what can't be reached. It changes no table."""

    def execute(self, context: Context) -> dict[str, Any]:
        from contractforge.steps.erase import plan_erasure

        with _step("plan_erasure", context, self) as step:
            step.publish(plan := plan_erasure(step.request, step.workspace, step.run))
        self.log.info("%s", plan_text(plan.action, plan.people, plan.tables, plan.unreached))
        # The run id makes each new plan's digest different, even for the same people.
        digest = digest_of([plan.plan_digest, plan.run_id])
        return plan.as_json() | {"digest": digest, "planned_at": now().isoformat(), "question": erasure_question(plan)}


class ErasureApprovalOperator(PlanApprovalOperator):
    """Airflow's approval step, showing the plan of an `ErasurePlanOperator`."""

    operator_extra_links = (EvidenceLink(),)

    @property
    def serialized_params(self) -> dict[str, dict[str, Any]]:
        """The approval form has no fields, so that Airflow doesn't store the run's identifiers with it."""
        return {}

    @property
    def _planner(self) -> ErasureTask:
        planner = self.dag.get_task(self.plan_task_id)
        assert isinstance(planner, ErasureTask)
        return planner

    def execute(self, context: Context) -> None:
        skip_a_dry_run(context)
        with _step("approve_erasure", context, self._planner):
            plan = pulled_plan(context, self.plan_task_id)
            self.require_first_time(context)
        self.ask(
            context, plan["digest"], f"{headline(plan['action'], plan['people'])}?", plan["reason"], plan["question"]
        )

    def record(self, context: Context, event: dict[str, Any]) -> None:
        with _step("approve_erasure", context, self._planner) as step:
            if "error" in event:
                raise StalePlanError(f"no answer: {event['error']}")
            plan = pulled_plan(context, self.plan_task_id)
            if event["chosen_options"] == [self.APPROVE]:  # the erase task checks and records it
                approved = replace(step.result(Status.SUCCESS, plan), approved_by=answerer(event))
                step.publish(approved, f"approved by {approved.approved_by}")
            else:
                step.publish(self._reject(step, plan, answerer(event) or "an unknown user"))

    def _reject(self, step: _Step, plan: Mapping[str, Any], rejected_by: str) -> ErasureResult:
        from contractforge.steps.erase import reject_erasure

        try:
            request = step.request
        except InternalError:
            raise
        except TerminalError:  # the list has been deleted, or a contract has become invalid
            step.record(result := replace(step.result(Status.REJECTED, plan), rejected_by=rejected_by))
            return result
        return reject_erasure(request, step.workspace, step.run, requester(step.context), rejected_by)


class EraseOperator(ErasureTask):
    """Erases, lifts or verifies as planned. A retry or a clear goes on under the same approval.

    :param plan_task_id: the `ErasurePlanOperator`.
    :param approval_task_id: an `ErasureApprovalOperator`, whose answer is checked here, whatever its task's state.
    :param policy: who may approve.
    """

    ui_color = "#fecaca"

    def __init__(
        self, *, plan_task_id: str, approval_task_id: str | None, policy: ApprovalPolicy | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.plan_task_id, self.approval_task_id = plan_task_id, approval_task_id
        self.policy = policy or ApprovalPolicy()

    def execute(self, context: Context) -> dict[str, Any]:
        skip_a_dry_run(context)
        with _step("erase", context, self) as step:
            plan = pulled_plan(context, self.plan_task_id)
            approver = self.approval_task_id and approver_of(
                context, self.approval_task_id, plan["digest"], self.policy
            )
            planned_at = datetime.fromisoformat(plan["planned_at"])
            result = _finished_earlier(step, planned_at) or _erase(step, plan["plan_digest"], planned_at, approver)
            step.publish(result)
        if result.status == Status.PENDING:
            context["ti"].xcom_push("return_value", result.as_json())
            waits = "".join(f"\n  {each.table}: {each.waits_for}" for each in result.tables if each.waits_for)
            raise AirflowFailException(f"the erasure is pending; run this DAG with the action verify later:{waits}")
        return result.as_json()


def _erase(step: _Step, plan_digest: str, planned_at: datetime, approver: str | None) -> ErasureResult:
    from contractforge.steps.erase import Consent, erase
    from contractforge_provider.operators.erased_xcoms import clean_earlier_tasks

    def elsewhere(result: ErasureResult) -> None:
        if step.request.action is not Action.LIFT:
            clean_earlier_tasks(step.context, step.request, step.workspace, result)

    _require_not_overtaken(step, planned_at)
    return erase(
        step.request, step.workspace, step.run, Consent(requester(step.context), approver, plan_digest), elsewhere
    )


def _finished_earlier(step: _Step, planned_at: datetime) -> ErasureResult | None:
    """The result of an earlier successful try in this run. An approval is used once, so a later try only repeats it."""
    task = step.run.task
    for row in step.ledger.steps_of_dag(str(task.dag_id), planned_at):
        if (row.dag_run_id, row.step, row.status) == (task.dag_run_id, "erase", Status.SUCCESS):
            stored = json.loads(row.result_json)
            stored["tables"] = [TableReport(**each) for each in stored["tables"]]
            stored["unreached"] = [Unreached(**each) for each in stored["unreached"]]
            return ErasureResult(
                **{each.name: stored[each.name] for each in fields(ErasureResult) if each.name in stored}
            )
    return None


def _require_not_overtaken(step: _Step, planned_at: datetime) -> None:
    """Refuse if this run could undo an erasure or a lift that another run has recorded since the plan."""
    task, request = step.run.task, step.request
    since = [row for row in step.ledger.erasures().recorded if row.recorded_at_utc >= planned_at]
    is_own = [(row.dag_id, row.dag_run_id) == (task.dag_id, task.dag_run_id) for row in since]
    others = {row.action for row, own in zip(since, is_own, strict=True) if not own} - {Action.VERIFY.value}
    is_resumed = any(is_own) and request.action is not Action.VERIFY
    if (request.starts_over and others) or (is_resumed and others - {request.action.value}):
        raise StalePlanError("this run could undo an erasure or a lift that was made after its plan; start a new run")
