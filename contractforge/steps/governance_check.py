"""Checking a table's governance against its contract: access, descriptions, tags and unmasked PII."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.errors import GovernanceError
from contractforge.governance.access_items import COLUMN_MASK, Item
from contractforge.governance.annotation_plan import AnnotationEntry, Label, plan_annotations
from contractforge.governance.rehearsal import readers
from contractforge.results import AccessResult
from contractforge.step_result import Status
from contractforge.steps.annotate import annotation_row, owned_tags
from contractforge.steps.recording import opening, recorded, require_runnable
from contractforge.steps.validate_access import check_access, current_plan
from contractforge.workspace import Workspace


def governance_check(bundle: Bundle, workspace: Workspace, context: RunContext) -> AccessResult:
    result = AccessResult(**opening(bundle, context), step="governance_check")
    ledger = workspace.ledger(bundle.evidence_home)
    with recorded(result, ledger, workspace, context):
        require_runnable(bundle, context)
        drifted = _annotation_drift(result, bundle, workspace)
        policy = "fail" if bundle.access and bundle.access.on_drift == "fail" else "warn"
        moved = GovernanceError("changed in the catalog since it was last applied")
        rows = [annotation_row(bundle, context, entry, policy, moved) for entry in drifted]
        ledger.add([replace(row, action="none", applied_sql=None) for row in rows])
        result.warnings += [*(f"drift: the {entry} {moved}" for entry in drifted), *_exposed_pii(bundle, workspace)]
        result.status = Status.WARNED if result.warnings else result.status
        check_access(result, bundle, workspace, context)
        if drifted and policy == "fail":
            raise GovernanceError(f"annotations of {bundle.target} have drifted: {'; '.join(map(str, drifted))}")
    return result


def _annotation_drift(result: AccessResult, bundle: Bundle, workspace: Workspace) -> list[AnnotationEntry]:
    if bundle.annotations is None or bundle.annotations.policy == "ignore":
        return []
    if (actual := workspace.catalog.labels(bundle.target)) is None:
        return []
    ledger = workspace.ledger(bundle.evidence_home)
    applied = {
        Label(row.column_name, None if row.annotation_type == "description" else row.key): row.value
        for row in ledger.applied_annotations(bundle, changes_only=False)
    }
    changes = [
        e for e in plan_annotations(bundle.annotations, actual, owned_tags(bundle, ledger)) if e.action != "none"
    ]
    drifted = [entry for entry in changes if applied.get(entry.label) not in (None, entry.previous)]
    result.annotations_drifted, result.annotations_pending = len(drifted), len(changes) - len(drifted)
    return drifted


def _exposed_pii(bundle: Bundle, workspace: Workspace) -> Iterator[str]:
    if bundle.annotations is None or (bundle.access and bundle.access.mode == "ignore"):
        return
    state = workspace.catalog.access(bundle.target)
    planned = current_plan(bundle, workspace).planned if bundle.access else state.items
    states = {"is": {**state.inherited, **state.items}, "would be": {**state.inherited, **planned}}
    for name, pii in bundle.annotations.pii.items():
        named: set[str] = set()
        for tense, items in states.items() if pii.sensitivity in ("restricted", "confidential") else ():
            if Item(COLUMN_MASK, column=name.lower()) not in items and (others := set(readers(items)) - named):
                named |= others
                who = ", ".join(sorted(others))
                yield f"{name} holds {pii.sensitivity} PII and {tense} readable without a mask by {who}"
