"""What the access DAG and the erasure DAG share: asking for approval of one plan, and checking the answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowSkipException

from contractforge.errors import GovernanceError, StalePlanError
from contractforge.markdown import escaped
from contractforge_provider.approval import ApprovalPolicy

REASON_PARAM, DRY_RUN_PARAM = "reason", "dry_run"
_SHOWN_DIGEST_KEY = "contractforge_shown_plan"


def skip_a_dry_run(context: Context) -> None:
    if context["params"].get(DRY_RUN_PARAM):
        raise AirflowSkipException("a dry run: the plan is in the log of its task")


def requester(context: Context) -> str | None:
    return getattr(context["dag_run"], "triggering_user_name", None)


def answerer(event: Mapping[str, Any]) -> str | None:
    name: str | None = (event.get("responded_by_user") or {}).get("name")
    return name


def pulled_plan(context: Context, task_id: str) -> Mapping[str, Any]:
    plan: Mapping[str, Any] | None = context["ti"].xcom_pull(task_ids=task_id)
    if not (plan and "digest" in plan):  # a task that failed returns its result
        raise StalePlanError(f"the task {task_id} left no plan; start a new run")
    return plan


def approver_of(context: Context, approval_task_id: str, plan_digest: str, policy: ApprovalPolicy) -> str:
    """The user who approved this exact plan. The approval task's state is ignored, since anyone may set it."""
    answer = context["ti"].xcom_pull(task_ids=approval_task_id) or {}
    if answer.get("chosen_options") != ["Approve"] or not answer.get("responded_by_user"):
        raise GovernanceError("nobody approved this plan; marking the approval task successful is no approval")
    if answer.get("plan_digest") != plan_digest:
        raise StalePlanError("the plan was made again after it was shown for approval; start a new run")
    return policy.checked_approver(answer["responded_by_user"], requester(context))


class PlanApprovalOperator(ApprovalOperator):
    """Airflow's approval step. It asks once in a run, and its answer carries the digest of the plan that was shown."""

    # The body holds contract text, which is never rendered as a template.
    template_fields: Sequence[str] = ()

    def __init__(self, *, plan_task_id: str, policy: ApprovalPolicy | None = None, **kwargs: Any) -> None:
        policy = policy or ApprovalPolicy()
        asked: Any = [dict(user) for user in policy.users] or None
        super().__init__(subject="Approve?", assigned_users=asked, response_timeout=policy.timeout, **kwargs)
        self.plan_task_id = plan_task_id

    def require_first_time(self, context: Context) -> None:
        # The task state store survives a clear. After a clear, Airflow would still show the first plan's text.
        if context["task_state_store"].get(_SHOWN_DIGEST_KEY) is not None:
            raise StalePlanError("this run has already asked for an approval once; start a new run")

    def ask(self, context: Context, plan_digest: str, subject: str, reason: str | None, plan_text: str) -> None:
        context["task_state_store"].set(_SHOWN_DIGEST_KEY, plan_digest)
        asked = f"Asked by **{escaped(requester(context) or 'an unknown user')}**"
        self.subject, self.body = subject, f"{asked}: {escaped(reason or '')}\n\n{plan_text}"
        super().execute(context)

    def record(self, context: Context, event: dict[str, Any]) -> None:
        """Record the answer or, if the event has an `error`, that no answer came."""
        raise NotImplementedError

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        self.record(context, event)
        answer = super().execute_complete(context, event)
        return answer and {**answer, "plan_digest": context["task_state_store"].get(_SHOWN_DIGEST_KEY)}
