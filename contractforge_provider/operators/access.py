"""The access workflow's tasks: plan, apply and verify. They run on the `contractforge_access` connection."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle, digest_of
from contractforge.contracts.graph import build_graph
from contractforge.contracts.loading import Entry, Loader
from contractforge.errors import ContractForgeError, StalePlanError, UsageError
from contractforge.governance.access_plan import AccessPlan, ShownPlan
from contractforge.governance.plan_text import plan_text
from contractforge.results import RESULT_VERSION, AccessResult, StepResult
from contractforge.workspace import Workspace
from contractforge_provider.approval import ApprovalPolicy
from contractforge_provider.hooks.contractforge import ACCESS_CONN_ID
from contractforge_provider.links import EvidenceLink
from contractforge_provider.operators.approving import (
    DRY_RUN_PARAM,
    REASON_PARAM,
    approver_of,
    pulled_plan,
    requester,
    skip_a_dry_run,
)
from contractforge_provider.operators.base import open_project, task_of
from contractforge_provider.operators.error_handling import bugs_are_final, reported
from contractforge_provider.operators.lifecycle import BUNDLES_PARAM
from contractforge_provider.operators.question import question
from contractforge_provider.operators.reporting import publish
from contractforge_provider.reports import Contacts


class AccessTask(BaseOperator):
    """
    :param bundle: a bundle, or a folder of them.
    :param stems: of a folder's bundles, only these. The DAG's `bundles` parameter narrows them further.
    :param env: a key of the project's environments, or the path of an environment file.
    :param conn_id: the connection with the right to change access.
    """

    template_fields: Sequence[str] = ("bundle", "env")
    operator_extra_links = (EvidenceLink(),)

    def __init__(
        self,
        *,
        bundle: str | Path,
        stems: Sequence[str] | None = None,
        env: str | None = None,
        conn_id: str = ACCESS_CONN_ID,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bundle = str(bundle)
        self.stems = stems
        self.env = env
        self.conn_id = conn_id

    def entries(self, context: Context, stems: Sequence[str] | None = None) -> tuple[list[Entry], Workspace, Loader]:
        """The bundles with these stems or, without stems, the bundles that the run selects. Some may be invalid."""
        loader, workspace = open_project(context, self.bundle, self.env, self.conn_id)
        entries = {
            entry.stem: entry
            for entry in build_graph(loader).entries.values()
            if self.stems is None or entry.stem in self.stems
        }
        if stems is not None:
            if gone := [stem for stem in stems if stem not in entries]:
                raise StalePlanError(f"{', '.join(gone)} left the project after the plan was made")
            return [entries[stem] for stem in stems], workspace, loader
        if chosen := set(context["params"].get(BUNDLES_PARAM) or ()):
            return [entry for entry in entries.values() if chosen & {entry.stem, str(entry.target)}], workspace, loader
        if loader.names_one_bundle:
            return [loader.single()], workspace, loader
        return [entry for entry in entries.values() if _may_have_access(entry)], workspace, loader

    def open(self, context: Context, stems: Sequence[str] | None = None) -> tuple[list[Bundle], Workspace]:
        """Like `entries`, but raises if a bundle is invalid."""
        entries, workspace, _ = self.entries(context, stems)
        return [entry.require() for entry in entries], workspace

    def for_each(
        self,
        context: Context,
        bundles: Sequence[Bundle],
        step: Callable[[Bundle, RunContext], AccessResult],
        failures: Sequence[str] = (),
    ) -> list[AccessResult]:
        """Runs the step on every bundle and publishes each result, and only then raises any failures."""
        results, failures, dry_run = [], list(failures), bool(context["params"].get(DRY_RUN_PARAM))
        for bundle in bundles:
            try:
                results.append(result := step(bundle, RunContext(task=task_of(context))))
                publish(context, result, Contacts.of(bundle), bundle, dry_run=dry_run)
            except ContractForgeError as error:
                failures.append(str(error))
                if error.result:
                    publish(context, error.result, Contacts.of(bundle), bundle, dry_run=dry_run)
        if failures:
            raise AirflowFailException("\n".join(dict.fromkeys(failures)))
        return results


def _may_have_access(entry: Entry) -> bool:
    has_its_file = "access" in entry.unreadable or "ingestion" in entry.unreadable
    return has_its_file or bool(entry.facts and entry.facts.access)


def _report(results: Sequence[AccessResult]) -> dict[str, Any]:
    return {"result_version": RESULT_VERSION, "bundles": [result.as_json() for result in results]}


class AccessPlanOperator(AccessTask):
    """Plans, runs the `expect` tests, and returns the diff with a digest of it. It changes nothing."""

    @bugs_are_final()
    def execute(self, context: Context) -> dict[str, Any]:
        from contractforge.steps.apply_access import preview_access
        from contractforge.steps.validate import record_invalid

        with reported(context, "plan_access"):
            entries, workspace, loader = self.entries(context)
        failures = []
        for entry in (entry for entry in entries if entry.bundle is None):
            try:
                run = RunContext(task=task_of(context))
                record_invalid(entry, loader.project.environment, workspace, run, "plan_access")
            except ContractForgeError as error:
                failures.append(f"{entry.stem} is invalid; mend it, or name the other bundles in a new run: {error}")
                publish(context, cast(StepResult, error.result), Contacts.of(entry.facts))
        bundles = [entry.bundle for entry in entries if entry.bundle]
        results = self.for_each(context, bundles, lambda bundle, run: preview_access(bundle, workspace, run), failures)
        asked_for = bool(context["params"].get(BUNDLES_PARAM)) and not context["params"].get(DRY_RUN_PARAM)
        if asked_for and (previews := [str(result.bundle) for result in results if result.mode == "validate_only"]):
            with reported(context, "plan_access"):
                raise UsageError(
                    f"the access contract of {', '.join(previews)} is validate_only, so it can't be applied"
                )
        for result in results:
            self.log.info("%s", plan_text(result.plan) if result.plan else f"{result.target_table}: no access contract")
        plans = {str(result.bundle): result.plan for result in results if result.plan and result.mode == "apply"}
        shown = {stem: vars(ShownPlan.of(plan)) for stem, plan in plans.items()}
        return {
            "result_version": RESULT_VERSION,
            "plans": shown,
            "digest": digest_of(shown),
            "changes": sum(len(plan.changes) for plan in plans.values()),
            "destructive": sum(entry.is_destructive for plan in plans.values() for entry in plan.changes),
            "diff": "\n\n".join(plan_text(plan) for plan in plans.values() if plan.changes),
            "changed": [stem for stem, plan in plans.items() if plan.changes],
            "question": question([result for result in results if result.bundle in plans]),
        }


def plan_from(context: Context, task_id: str) -> Mapping[str, Any]:
    try:
        return pulled_plan(context, task_id)
    except StalePlanError:
        with reported(context, f"{context['ti'].task_id}_access"):
            raise


def changed_by(plan: Mapping[str, Any]) -> list[str]:
    """The bundles whose access the plan changes. A plan from release 0.1.0 doesn't list them, so all bundles count."""
    return list(plan.get("changed", plan["plans"]))


class AccessApplyOperator(AccessTask):
    """Applies access: protections, then revokes, then grants. It reads them back, and records who allowed it.

    :param plan_task_id: an `AccessPlanOperator`. Its plan is applied, or nothing. Without one, today's plan is applied.
    :param approval_task_id: an `AccessApprovalOperator`, whose answer is checked here, whatever its task's state.
    :param policy: who may approve.
    :param reason: for the evidence (templated). By default the DAG's `reason` parameter.
    """

    template_fields: Sequence[str] = (*AccessTask.template_fields, "reason")
    ui_color = "#fecaca"

    def __init__(
        self,
        *,
        plan_task_id: str | None = None,
        approval_task_id: str | None = None,
        policy: ApprovalPolicy | None = None,
        reason: str | None = None,
        **kwargs: Any,
    ) -> None:
        if approval_task_id and not plan_task_id:
            raise ValueError("approval_task_id needs plan_task_id: an approval is of one plan")
        super().__init__(**kwargs)
        self.plan_task_id = plan_task_id
        self.approval_task_id = approval_task_id
        self.policy = policy or ApprovalPolicy()
        self.reason = reason

    @bugs_are_final()
    def execute(self, context: Context) -> dict[str, Any]:
        from contractforge.steps.apply_access import Approval, apply_access
        from contractforge.steps.validate_access import current_plan

        skip_a_dry_run(context)
        planned = plan_from(context, self.plan_task_id) if self.plan_task_id else None
        with reported(context, "apply_access", changed_by(planned) if planned else ()):
            bundles, workspace = self.open(context, list(planned["plans"]) if planned else None)
            now = {bundle.target: (bundle.stem, current_plan(bundle, workspace)) for bundle in bundles if planned}

        def authorize(plan: AccessPlan) -> Approval:
            approver = None
            if planned:
                # The plans were approved together, so one stale plan stops every bundle.
                for stem, each in (*now.values(), (now[plan.table][0], plan)):
                    ShownPlan(**planned["plans"][stem]).require_current(each)
                if self.approval_task_id and plan.changes:
                    approver = approver_of(context, self.approval_task_id, planned["digest"], self.policy)
            return Approval(requester(context), approver, self.reason or context["params"].get(REASON_PARAM))

        return _report(
            self.for_each(context, bundles, lambda bundle, run: apply_access(bundle, workspace, run, authorize))
        )


class AccessVerifyOperator(AccessTask):
    """Fails unless the catalog is as the planned bundles' contracts say."""

    def __init__(self, *, plan_task_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan_task_id = plan_task_id

    @bugs_are_final()
    def execute(self, context: Context) -> dict[str, Any]:
        from contractforge.steps.apply_access import verify_access

        stems = list(plan_from(context, self.plan_task_id)["plans"])
        with reported(context, "verify_access", stems):
            bundles, workspace = self.open(context, stems)
        return _report(self.for_each(context, bundles, lambda bundle, run: verify_access(bundle, workspace, run)))
