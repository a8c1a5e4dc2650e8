"""The privileged step: making a table's access what its contract says. The lifecycle never calls it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, astuple, dataclass, replace
from itertools import groupby

from contractforge.context import RunContext
from contractforge.contracts.access import ALL_PRIVILEGES
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.functions import load_functions
from contractforge.errors import ContractForgeError, GovernanceError
from contractforge.governance.access_items import COLUMN_MASK, FUNCTION, GRANT, ROW_FILTER, AccessState, desired_access
from contractforge.governance.access_plan import AccessPlan, Action, Entry, Standing, plan_access
from contractforge.results import AccessResult
from contractforge.step_result import Status
from contractforge.steps.access_records import access_row, last_applied, record_applied
from contractforge.steps.access_tests import run_tests
from contractforge.steps.recording import opening, recorded, require_runnable
from contractforge.steps.validate_access import check_access, current_plan, obstacles
from contractforge.workspace import Workspace


@dataclass(frozen=True)
class Approval:
    requested_by: str | None = None
    approved_by: str | None = None
    reason: str | None = None


Authorize = Callable[[AccessPlan], Approval]
"""Takes the current plan and returns its approval, or raises."""


def apply_access(bundle: Bundle, workspace: Workspace, context: RunContext, authorize: Authorize) -> AccessResult:
    result = AccessResult(**opening(bundle, context), step="apply_access")
    with recorded(result, workspace.ledger(bundle.evidence_home), workspace, context):
        require_runnable(bundle, context)
        if bundle.access is None or bundle.access.mode == "ignore":
            check_access(result, bundle, workspace, context)
        elif bundle.access.mode == "validate_only":
            raise GovernanceError(f"the access contract of {bundle.target} is validate_only, so it can't be applied")
        else:
            plan = result.plan = current_plan(bundle, workspace)
            result.mode, result.plan_digest = bundle.access.mode, plan.digest
            approval = authorize(plan)
            result.requested_by, result.approved_by, result.reason = astuple(approval)
            _require_possible(bundle, plan, workspace)
            run_tests(result, bundle, plan, workspace)
            _carry_out(result, bundle, plan, workspace, context)
    return result


def _require_possible(bundle: Bundle, plan: AccessPlan, workspace: Workspace) -> None:
    """Refuse a plan that is sure to fail, since a half-applied plan can lock everyone out."""
    reasons = list(obstacles(bundle, plan, workspace))
    if plan.changes and workspace.store.open(bundle.target) is None:
        reasons.append(f"can't be applied as things stand: {bundle.target} does not exist; load it first")
    if reasons:
        raise GovernanceError("\n".join(f"the access of {bundle.target} {reason}" for reason in reasons))


def _make_changes(bundle: Bundle, plan: AccessPlan, workspace: Workspace) -> dict[Entry, str | None]:
    """Each attempted change to its error, or to None. After a failure, changes that widen access are skipped."""
    functions = load_functions(bundle.root, bundle.environment)
    tried: dict[Entry, str | None] = {}
    for _, grouped in groupby(plan.changes, _statement_of):
        entries = list(grouped)
        first = entries[0]
        if first.action in (Action.DROP, Action.GRANT) and any(tried.values()):
            continue
        try:
            workspace.catalog.apply(plan.table, entries, functions)
            # A protection counts only once the catalog shows it, since grants are about to rely on it.
            is_protection = first.action is Action.SET and first.item.kind != FUNCTION
            holds = not is_protection or workspace.catalog.protections(plan.table).get(first.item) == first.outcome
            error = None if holds else "the catalog accepted the change but does not show it"
        except ContractForgeError as refusal:
            error = str(refusal)
        tried |= dict.fromkeys(entries, error)
    return tried


def _statement_of(entry: Entry) -> object:
    """A grouping key: one statement can hold all of a principal's privileges, except ALL PRIVILEGES."""
    item = entry.item
    return (entry.action, item.principal) if item.kind == GRANT and item.privilege != ALL_PRIVILEGES else entry


def _is_in_effect(entry: Entry, state: AccessState, tried: Mapping[Entry, str | None]) -> bool:
    if entry.item.kind == FUNCTION:
        return entry.standing is Standing.IN_SYNC or tried.get(entry, "untried") is None
    return entry.item.kind not in state.unseen and state.items.get(entry.item) == entry.outcome


def _carry_out(
    result: AccessResult, bundle: Bundle, plan: AccessPlan, workspace: Workspace, context: RunContext
) -> None:
    # The catalog's state is unknown until it has been read back.
    unseen = AccessState(unseen=frozenset({GRANT, ROW_FILTER, COLUMN_MASK}))
    result.remaining = plan_access(plan.table, plan.contract_digest, desired_access(bundle), unseen, {}, False)
    tried = _make_changes(bundle, plan, workspace)
    state, ledger = workspace.catalog.access(plan.table), workspace.ledger(bundle.evidence_home)
    rows, faults = [], []
    for entry in plan.entries:
        error = None
        if entry.standing is Standing.UNMANAGED and entry.action is Action.NONE:
            status = "IGNORED"
        elif _is_in_effect(entry, state, tried):
            status = "APPLIED"
        elif entry in plan.changes and entry not in tried:
            status, error = "DEFERRED", "not tried, because an earlier change failed"
        else:
            status, error = "FAILED", tried.get(entry) or "the catalog does not show it when read back"
        faults += [f"  {entry.item}: {error}"] if error else []
        result.applied += status == "APPLIED" and entry in tried
        result.in_sync += status == "APPLIED" and entry not in tried
        result.unmanaged += status == "IGNORED"
        row = access_row(bundle, context, plan, entry, status)
        who = {name: result[name] for name in ("requested_by", "approved_by", "reason")}
        rows.append(replace(row, **who, error_message=error, applied_sql=row.applied_sql if entry in tried else None))

    desired, before = desired_access(bundle), last_applied(bundle, ledger)
    still_managed = {
        item: setting for item, setting in before.items() if item in desired or state.items.get(item) == setting
    }
    managed = still_managed | {item: setting for item, setting in desired.items() if state.items.get(item) == setting}
    revokes_unmanaged = bool(bundle.access and bundle.access.revoke_unmanaged)
    result.remaining = plan_access(plan.table, plan.contract_digest, desired, state, managed, revokes_unmanaged)
    if managed != before:
        record_applied(bundle, context, ledger, managed, plan.digest)
    ledger.add(rows)
    if faults:
        raise GovernanceError(
            "\n".join([f"access to {plan.table} is only partly applied; mend this and apply again:", *faults])
        )


def verify_access(bundle: Bundle, workspace: Workspace, context: RunContext) -> AccessResult:
    """Fail unless the catalog now is as the contract says."""
    result = AccessResult(**opening(bundle, context), step="verify_access")
    with recorded(result, workspace.ledger(bundle.evidence_home), workspace, context):
        check_access(result, bundle, workspace, context)
        if result.plan and (left := result.plan.changes):
            raise GovernanceError(
                f"access to {bundle.target} is not as its contract says: {', '.join(str(e.item) for e in left)}"
            )
    return result


def preview_access(bundle: Bundle, workspace: Workspace, context: RunContext) -> AccessResult:
    """The plan to approve. Unlike `validate_access`, it tolerates drift, and it fails if the apply is sure to fail."""
    result = AccessResult(**opening(bundle, context), step="plan_access")
    with recorded(result, workspace.ledger(bundle.evidence_home), workspace, context):
        require_runnable(bundle, context)
        check_access(result, bundle, workspace, context, drift_may_fail=False)
        if result.plan and result.mode == "apply":
            _require_possible(bundle, result.plan, workspace)
    return result


def record_decision(
    bundle: Bundle,
    workspace: Workspace,
    context: RunContext,
    approval: Approval,
    *,
    approved: bool,
    is_valid: bool = True,
) -> AccessResult:
    """Record an approval or a rejection. If the contract has since become invalid, `bundle` is its intact parts."""
    result = AccessResult(**opening(bundle, context), **asdict(approval), step="approve_access")
    result.contract_digest = bundle.digest if is_valid else None
    with recorded(result, workspace.ledger(bundle.evidence_home), workspace, context):
        if not approved:
            result.status, result.rejected_by, result.approved_by = Status.REJECTED, approval.approved_by, None
    return result
