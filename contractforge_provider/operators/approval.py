from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowSkipException

from contractforge.context import RunContext
from contractforge.errors import InternalError, StalePlanError, TerminalError
from contractforge.markdown import code_block
from contractforge.results import AccessResult
from contractforge_provider.operators.access import AccessTask, changed_by, plan_from
from contractforge_provider.operators.approving import (
    REASON_PARAM,
    PlanApprovalOperator,
    answerer,
    requester,
    skip_a_dry_run,
)
from contractforge_provider.operators.base import task_of
from contractforge_provider.operators.error_handling import bugs_are_final, reported
from contractforge_provider.operators.question import subject
from contractforge_provider.operators.reporting import publish, publish_failure
from contractforge_provider.reports import Contacts

if TYPE_CHECKING:
    from contractforge.steps.apply_access import Approval


class AccessApprovalOperator(PlanApprovalOperator):
    """Airflow's approval step, showing a plan's diff. Its answer carries the digest of the plan that was shown.

    :param plan_task_id: the `AccessPlanOperator` whose plan is to be approved.
    :param policy: who is asked, and for how long.
    """

    def execute(self, context: Context) -> None:
        skip_a_dry_run(context)
        plan = plan_from(context, self.plan_task_id)
        if not plan["changes"]:
            raise AirflowSkipException("the plan is empty, so there is nothing to approve")
        with reported(context, "approve_access", changed_by(plan)):
            self.require_first_time(context)
        changes = plan.get("question") or code_block(plan["diff"], "diff")  # a plan of release 0.1.0 has only the diff
        reason = context["params"].get(REASON_PARAM)
        self.ask(context, plan["digest"], subject(plan["changes"], plan["destructive"]), reason, changes)

    def record(self, context: Context, event: dict[str, Any]) -> None:
        stems = changed_by(plan_from(context, self.plan_task_id))
        if "error" in event:
            for stem in stems:
                publish_failure(context, "approve_access", stem, "", StalePlanError(f"no answer: {event['error']}"))
        else:
            self._record(context, event, stems)

    @bugs_are_final()
    def _record(self, context: Context, event: dict[str, Any], stems: Sequence[str]) -> None:
        """The answer is published even if a contract has become invalid. The apply task then refuses."""
        from contractforge.steps.apply_access import Approval, record_decision

        planner = self.dag.get_task(self.plan_task_id)
        assert isinstance(planner, AccessTask)
        approved = event["chosen_options"] == [self.APPROVE]
        approval = Approval(requester(context), answerer(event), context["params"].get(REASON_PARAM))
        recorded = {}
        try:
            entries, workspace, _ = planner.entries(context, stems)
            for entry in entries:
                if entry.facts and entry.target:
                    run, is_valid = RunContext(task=task_of(context)), entry.bundle is not None
                    result = record_decision(
                        entry.facts, workspace, run, approval, approved=approved, is_valid=is_valid
                    )
                    recorded[entry.stem] = result, Contacts.of(entry.facts)
        except InternalError:
            raise
        except TerminalError as error:
            self.log.warning("The answer is not in the control tables: %s", error)
        for stem in stems:
            publish(context, *recorded.get(stem, (_unrecorded(stem, approval, approved=approved), Contacts())))


def _unrecorded(stem: str, approval: Approval, *, approved: bool) -> AccessResult:
    result = AccessResult(
        step="approve_access",
        status="SUCCESS",
        bundle=stem,
        target_table="",
        run_id="",
        contract_digest=None,
        **vars(approval),
    )
    return result if approved else replace(result, status="REJECTED", approved_by=None, rejected_by=result.approved_by)
