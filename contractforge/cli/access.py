"""Commands about access: validate-access, governance-check and apply-access."""

from __future__ import annotations

import getpass
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contractforge.cli import options, output
from contractforge.cli.opening import open_bundles
from contractforge.context import RunContext
from contractforge.errors import ContractForgeError, StalePlanError, UsageError

if TYPE_CHECKING:
    from contractforge.contracts.bundle import Bundle
    from contractforge.results import AccessResult

_out_option = click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Save the plan, for apply-access --plan."
)


def _for_each(
    bundles: Sequence[Bundle],
    step: Callable[[Bundle], AccessResult],
    *,
    as_json: bool,
    show_plans: bool = True,
    out: Path | None = None,
) -> None:
    """Run a step on each bundle, print the results and exit."""
    from contractforge.governance.plan_text import plan_text
    from contractforge.results import AccessResult

    reports, status = [], 0
    for bundle in bundles:
        try:
            result = step(bundle)
        except ContractForgeError as error:
            if not isinstance(error.result, AccessResult):
                raise
            result, status = error.result, max(status, output.exit_status(error))
        if not as_json:
            click.echo(
                plan_text(result.plan) if result.plan and show_plans and result.mode != "ignore" else bundle.target
            )
        output.print_step(result, quiet=as_json)
        reports.append(result.as_json() | {"plan": result.plan and result.plan.as_json()})
    report = {"status": "FAILED" if status else "SUCCESS", "bundles": reports}
    if out:
        try:
            out.write_text(json.dumps(report, indent=2), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"the plan can't be saved to {out}: {error.strerror}") from None
    if as_json:
        output.print_json(report)
    raise SystemExit(status)


@click.command("validate-access")
@options.path
@_out_option
@options.on_tables
def validate_access(path: Path, out: Path | None, as_json: bool, **place: Any) -> None:
    """Preview access against the catalog, and run its tests."""
    from contractforge.steps.validate_access import validate_access as step

    bundles, workspace = open_bundles(path, **place)
    _for_each(bundles, lambda bundle: step(bundle, workspace, RunContext()), as_json=as_json, out=out)


@click.command("governance-check")
@options.path
@_out_option
@options.on_tables
def governance_check(path: Path, out: Path | None, as_json: bool, **place: Any) -> None:
    """Check access, descriptions and tags for drift, and PII for missing masks."""
    from contractforge.steps.governance_check import governance_check as step

    bundles, workspace = open_bundles(path, **place)
    _for_each(bundles, lambda bundle: step(bundle, workspace, RunContext()), as_json=as_json, out=out)


@click.command("apply-access")
@options.path
@click.option(
    "--plan", "saved", type=click.Path(dir_okay=False, path_type=Path), help="Apply this saved plan or nothing."
)
@click.option("--reason", help="Why, for the evidence.")
@click.option("--yes", is_flag=True, help="Don't ask. Needed where there is no terminal.")
@options.on_tables
def apply_access(path: Path, saved: Path | None, reason: str | None, yes: bool, as_json: bool, **place: Any) -> None:
    """Make grants, the row filter and masks what the contract says."""
    from contractforge.governance.access_plan import AccessPlan, ShownPlan, read_saved_plans
    from contractforge.governance.plan_text import plan_text
    from contractforge.steps.apply_access import Approval
    from contractforge.steps.apply_access import apply_access as step
    from contractforge.steps.validate_access import current_plan

    bundles, workspace = open_bundles(path, **place)
    plans = [current_plan(bundle, workspace) for bundle in bundles if bundle.access and bundle.access.mode == "apply"]
    shown = read_saved_plans(saved) if saved else {str(plan.table): ShownPlan.of(plan) for plan in plans}

    def authorize(plan: AccessPlan) -> Approval:
        # The plans were approved together, so one stale plan stops every bundle.
        for each in (*plans, plan):
            if str(each.table) not in shown:
                raise StalePlanError(f"{saved} holds no plan for {each.table}")
            shown[str(each.table)].require_current(each)
        return Approval(requested_by=getpass.getuser(), approved_by=getpass.getuser(), reason=reason)

    for plan in plans:
        click.echo(plan_text(plan), err=as_json)
    if any(plan.changes for plan in plans) and not yes:
        if not sys.stdin.isatty():
            raise UsageError("there is no terminal to confirm on, so nothing was applied; pass --yes")
        click.confirm("Apply these changes?", abort=True, err=True)
    _for_each(
        bundles, lambda bundle: step(bundle, workspace, RunContext(), authorize), as_json=as_json, show_plans=False
    )
