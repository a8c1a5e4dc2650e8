"""A bundle's `expect` tests, against the access that its plan would leave."""

from __future__ import annotations

from functools import cache

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.functions import load_functions
from contractforge.contracts.names import TableName
from contractforge.contracts.project import principals_at
from contractforge.engines.base import QueryEngine, Relation
from contractforge.errors import GovernanceError, PrivilegeError, UnsupportedSqlError
from contractforge.governance.access_items import Settings
from contractforge.governance.access_plan import AccessPlan
from contractforge.governance.expectations import Verdict, judge_on_rows, judge_without_rows
from contractforge.governance.rehearsal import Rehearsal, Viewer
from contractforge.results import AccessResult
from contractforge.workspace import Workspace


def run_tests(result: AccessResult, bundle: Bundle, plan: AccessPlan, workspace: Workspace) -> None:
    if not (bundle.access and bundle.access.expect):
        return
    planned = {**plan.inherited, **plan.planned}
    untestable_because = _why_rows_are_untestable(result, bundle, planned, workspace)
    try:
        verdicts = _verdicts(bundle, planned, workspace, workspace.quick_engine, untestable_because)
    except PrivilegeError as error:
        verdicts = _verdicts(bundle, planned, workspace, workspace.quick_engine, str(error))
    except UnsupportedSqlError:
        if workspace.engine is workspace.quick_engine:
            raise
        verdicts = _verdicts(bundle, planned, workspace, workspace.engine, untestable_because)
    result.tests_passed = sum(verdict.passed is True for verdict in verdicts)
    result.warnings += [f"not tested: {verdict}" for verdict in verdicts if verdict.passed is None]
    if failed := [f"  {verdict}" for verdict in verdicts if verdict.passed is False]:
        raise GovernanceError("\n".join([f"access tests of {bundle.target} fail on the planned state:", *failed]))


def _why_rows_are_untestable(result: AccessResult, bundle: Bundle, items: Settings, workspace: Workspace) -> str | None:
    """Why the tests can't read the table's rows, or None if they can."""
    if workspace.store.open(bundle.target) is None:
        return "the table is not loaded yet"
    if not workspace.capabilities.enforces_access:
        return None
    functions = load_functions(bundle.root, bundle.environment)
    for name in sorted({setting.function for setting in items.values() if setting.function}):
        if functions.find(name, bundle.target) is None:
            return f"{name} is not in the project's functions/*.sql"
    sees_all = bundle.access and bundle.access.writer_exempt and result.step == "validate_access"
    if workspace.catalog.protections(bundle.target) and not sees_all:
        return "the catalog may already be filtering or masking the table for this principal"
    if matches := workspace.catalog.tag_policies(bundle.target).matches:
        return f"{matches[0]} for this principal"
    return None


def _verdicts(
    bundle: Bundle, items: Settings, workspace: Workspace, engine: QueryEngine, untestable_because: str | None
) -> list[Verdict]:
    @cache
    def scan(name: TableName) -> Relation:
        if (table := workspace.store.open(name)) is None:
            raise GovernanceError(f"a filter or mask reads {name}, which does not exist")
        return engine.scan(table)

    assert bundle.access
    functions, memberships = load_functions(bundle.root, bundle.environment), principals_at(bundle.root)
    verdicts: list[Verdict] = []
    for test in bundle.access.expect:
        rehearsal = Rehearsal(engine, scan, functions, Viewer.named(test.principal, memberships))
        verdicts += judge_without_rows(test, rehearsal, items)
        if rehearsal.viewer.can_read(items) and (test.masked or test.unmasked or test.rows):
            untested = [Verdict(f"what {test.principal} sees", None, untestable_because or "")]
            verdicts += untested if untestable_because else judge_on_rows(test, rehearsal, engine, bundle.target, items)
    return verdicts
