"""Step 4: the access contract against the catalog. It records what it finds, and changes nothing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from contractforge.context import RunContext
from contractforge.contracts.access import Access
from contractforge.contracts.bundle import Bundle, digest_of
from contractforge.contracts.functions import Functions, load_functions
from contractforge.contracts.names import TableName
from contractforge.errors import GovernanceError
from contractforge.governance.access_items import FUNCTION, AccessState, desired_access
from contractforge.governance.access_plan import AccessPlan, Action, Entry, Standing, plan_access
from contractforge.governance.rehearsal import usable_function
from contractforge.ingestion.other_writers import stems_naming_the_target
from contractforge.results import AccessResult
from contractforge.sql.dialect import spark_sql
from contractforge.sql.types import struct
from contractforge.state.table import ORPHAN_REMEDY
from contractforge.step_result import Status
from contractforge.steps.access_limits import broken_limits
from contractforge.steps.access_records import access_row, last_applied
from contractforge.steps.access_tests import run_tests
from contractforge.steps.recording import opening, recorded, require_runnable
from contractforge.workspace import Workspace


def _function_names(bundle: Bundle) -> list[TableName]:
    return sorted({setting.function for setting in desired_access(bundle).values() if setting.function})


def _digest_with_functions(bundle: Bundle, functions: Functions) -> str:
    """The contract's digest combined with its functions, so that editing a filter or mask function outdates a plan."""
    names = _function_names(bundle)
    found = [function for name in names if (function := functions.find(name, bundle.target))]
    return (
        digest_of([bundle.digest, *((str(struct(f.parameters)), spark_sql(f.body)) for f in found)])
        if found
        else bundle.digest
    )


def _needs_the_projects_function(entry: Entry, bundle: Bundle, functions: Functions, workspace: Workspace) -> bool:
    if entry.item.kind == FUNCTION or not (entry.desired and (name := entry.desired.function)):
        return False
    return functions.find(name, bundle.target) is not None or not workspace.catalog.has_function(name)


def obstacles(bundle: Bundle, plan: AccessPlan, workspace: Workspace) -> Iterator[str]:
    """Why the plan is sure to fail or to break loads.

    Validation only warns, since a later load may add a missing column.
    """
    table, functions = workspace.store.open(bundle.target), load_functions(bundle.root, bundle.environment)
    for entry in plan.changes:
        try:
            if table and entry.desired and _needs_the_projects_function(entry, bundle, functions, workspace):
                usable_function(entry.item, entry.desired, bundle.target, table.schema, functions)
        except GovernanceError as error:
            yield f"can't be applied as things stand: {error}"
    yield from (
        f"can't be applied as things stand: {each}" for each in broken_limits(bundle, plan, functions, workspace)
    )


def current_plan(bundle: Bundle, workspace: Workspace) -> AccessPlan:
    """Under `ignore` the catalog isn't contacted, so every item is unknown."""
    access, desired = bundle.access, desired_access(bundle)
    if access is None or access.mode == "ignore":
        entries = (Entry(item, Standing.UNKNOWN, Action.NONE, None, setting) for item, setting in desired.items())
        return AccessPlan(bundle.target, bundle.digest, tuple(entries))
    actual: AccessState = workspace.catalog.access(bundle.target)
    applied = last_applied(bundle, workspace.ledger(bundle.evidence_home))
    functions = load_functions(bundle.root, bundle.environment)
    digest = _digest_with_functions(bundle, functions)
    plan = plan_access(bundle.target, digest, desired, actual, applied, access.revoke_unmanaged)
    first = workspace.catalog.function_entries(bundle.target, _function_names(bundle), functions)
    return replace(plan, entries=(*first, *plan.entries))


def validate_access(bundle: Bundle, workspace: Workspace, context: RunContext) -> AccessResult:
    result = AccessResult(**opening(bundle, context))
    with recorded(result, workspace.ledger(bundle.evidence_home), workspace, context):
        require_runnable(bundle, context)
        check_access(result, bundle, workspace, context)
    return result


def check_access(
    result: AccessResult, bundle: Bundle, workspace: Workspace, context: RunContext, *, drift_may_fail: bool = True
) -> None:
    if (access := bundle.access) is None:
        _warn_of_leftovers(result, bundle, workspace)
        return
    access = access if drift_may_fail else access.model_copy(update={"on_drift": "warn"})
    plan = result.plan = current_plan(bundle, workspace)
    result.mode, result.plan_digest = access.mode, plan.digest
    rows = [access_row(bundle, context, plan, entry, _status(access, entry)) for entry in plan.entries]
    workspace.ledger(bundle.evidence_home).add(rows)
    if access.mode == "ignore":
        return
    result.warnings += obstacles(bundle, plan, workspace)
    standings = [entry.standing for entry in plan.entries]
    result.in_sync, result.unmanaged, result.unknown = map(
        standings.count, (Standing.IN_SYNC, Standing.UNMANAGED, Standing.UNKNOWN)
    )
    result.drifted = sum(entry.is_drift for entry in plan.entries)
    result.pending = sum(
        not entry.is_drift and entry.standing in (Standing.MISSING, Standing.CHANGED) for entry in plan.entries
    )
    found = [f"{entry.item} is {entry.standing.lower()}" for entry in plan.entries if _is_drifted_or_unknown(entry)]
    if result.unknown:
        found.append(
            f"to see all of it, this principal must own {bundle.target} and its functions, or be able to manage them"
        )
    if found and access.on_drift == "fail":
        raise GovernanceError(f"access to {bundle.target} has drifted from what was last applied: {'; '.join(found)}")
    if found:
        result.status = Status.WARNED
        result.warnings += [f"drift: {each}" for each in found]
    run_tests(result, bundle, plan, workspace)


def _warn_of_leftovers(result: AccessResult, bundle: Bundle, workspace: Workspace) -> None:
    """Warn about access that outlives its deleted contract, unless another bundle of the same table applied it."""
    ledger = workspace.ledger(bundle.evidence_home)
    row = ledger.applied_access(bundle)
    if row is None or (row.bundle != bundle.stem and row.bundle in stems_naming_the_target(bundle)):
        return
    applied, actual = last_applied(bundle, ledger), workspace.catalog.access(bundle.target)
    if left := [str(item) for item in sorted(applied) if item in actual.items]:
        result.plan = plan_access(bundle.target, bundle.digest, {}, actual, {}, revoke_unmanaged=False)
        result.status, result.unmanaged = Status.WARNED, len(actual.items)
        result.warnings.append(f"access is in effect with no contract: {', '.join(left)}. {ORPHAN_REMEDY}")


def _is_drifted_or_unknown(entry: Entry) -> bool:
    return entry.is_drift or entry.standing is Standing.UNKNOWN


def _status(access: Access, entry: Entry) -> str:
    if access.mode == "ignore":
        return "IGNORED"
    if entry.standing is Standing.IN_SYNC:
        return "APPLIED"
    if _is_drifted_or_unknown(entry) and access.on_drift == "fail":
        return "FAILED"
    if entry.standing is Standing.UNMANAGED and not entry.is_drift:
        return "IGNORED"
    return "VALIDATED" if access.mode == "validate_only" else "DEFERRED"
