"""Step 3: descriptions, tags and PII classification on the table, and the operations record."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from contractforge.context import RunContext
from contractforge.contracts.annotations import Annotations
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import renames
from contractforge.contracts.operations import OWNER_ROLES, Operations
from contractforge.errors import ContractForgeError, GovernanceError, TransientError
from contractforge.governance.annotation_plan import AnnotationEntry, Label, Labels, plan_annotations
from contractforge.governance.catalog import Catalog, Failures
from contractforge.ledger.column_lineage import names_today
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import AnnotationRow, OperationsRow
from contractforge.ledger.runs import identity
from contractforge.results import AnnotationResult
from contractforge.step_result import Status
from contractforge.steps.recording import opening, recorded, require_runnable
from contractforge.workspace import Workspace


def annotate(bundle: Bundle, workspace: Workspace, context: RunContext) -> AnnotationResult:
    result = AnnotationResult(**opening(bundle, context))
    ledger = workspace.ledger(bundle.evidence_home)
    with recorded(result, ledger, workspace, context):
        require_runnable(bundle, context)
        if context.dry_run or bundle.ingestion.dry_run:
            result.status = Status.SKIPPED
            return result
        if bundle.operations:
            ledger.add([_operations_row(bundle, bundle.operations, context)])
            result.operations_recorded = True
        if bundle.annotations:
            entries, failures = _apply(bundle, bundle.annotations, workspace.catalog, ledger)
            policy = bundle.annotations.policy
            ledger.add([annotation_row(bundle, context, entry, policy, failures.get(entry)) for entry in entries])
            _conclude(result, policy, entries, failures)
    return result


def owned_tags(bundle: Bundle, ledger: Ledger) -> dict[Label, str]:
    """Each tag that this bundle has set and not removed since, to its annotation type."""
    rows = _with_current_column_names(bundle, ledger, ledger.applied_annotations(bundle, changes_only=True))
    latest = {Label(row.column_name, row.key): row for row in rows if row.annotation_type != "description"}
    return {label: row.annotation_type for label, row in latest.items() if row.action == "set"}


def _with_current_column_names(bundle: Bundle, ledger: Ledger, rows: list[AnnotationRow]) -> list[AnnotationRow]:
    """The rows with their columns' current names.

    Renames are looked up only if the contract has one, or no longer annotates a column that it did.
    """
    annotated = set(map(str.lower, bundle.annotations.columns if bundle.annotations else ()))
    if not renames(bundle.ingestion) and all(row.column_name.lower() in annotated for row in rows if row.column_name):
        return rows
    today = names_today(ledger.tables, str(bundle.target))
    names = [row.column_name and today(row.column_name, row.annotation_ts_utc) for row in rows]
    return [
        replace(row, column_name=name) for row, name in zip(rows, names, strict=True) if name or not row.column_name
    ]


def _apply(
    bundle: Bundle, desired: Annotations, catalog: Catalog, ledger: Ledger
) -> tuple[list[AnnotationEntry], Failures]:
    unapplied = plan_annotations(desired, Labels((), {}), {})
    if desired.policy == "ignore":
        return unapplied, {}
    try:
        if (actual := catalog.labels(bundle.target)) is None:
            raise GovernanceError(f"{bundle.target} does not exist")
    except ContractForgeError as error:
        return unapplied, dict.fromkeys(unapplied, error)
    entries = plan_annotations(desired, actual, owned_tags(bundle, ledger))
    failures: Failures = {
        entry: GovernanceError(f"{bundle.target} has no column '{entry.label.column}'")
        for entry in entries
        if entry.label.column not in (None, *actual.columns) and entry.value is not None
    }
    changes = [entry for entry in entries if entry.action != "none" and entry not in failures]
    return entries, failures | catalog.annotate(bundle.target, changes)


def _conclude(result: AnnotationResult, policy: str, entries: Sequence[AnnotationEntry], failures: Failures) -> None:
    if policy == "ignore":
        result.ignored = len(entries)
        return
    result.failed = len(failures)
    result.unchanged = sum(entry.action == "none" for entry in entries)
    result.applied = len(entries) - result.failed - result.unchanged
    causes = list(dict.fromkeys(map(str, failures.values())))
    if failures and policy == "fail":
        kind = (
            TransientError if all(isinstance(error, TransientError) for error in failures.values()) else GovernanceError
        )
        raise kind(
            f"{len(failures)} annotations could not be applied; the loaded data stays written: {'; '.join(causes)}"
        )
    if failures:
        result.status = Status.WARNED
        result.warnings += [f"not annotated: {cause}" for cause in causes]


def annotation_row(
    bundle: Bundle, context: RunContext, entry: AnnotationEntry, policy: str, error: Exception | None
) -> AnnotationRow:
    status = (
        "IGNORED" if policy == "ignore" else "APPLIED" if error is None else "FAILED" if policy == "fail" else "WARNED"
    )
    return AnnotationRow(
        **identity(bundle, context),
        annotation_scope="column" if entry.label.column else "table",
        annotation_type=entry.type,
        column_name=entry.label.column,
        key=entry.label.key or "description",
        previous_value=entry.previous,
        value=entry.value,
        action=entry.action,
        status=status,
        error_message=str(error) if error else None,
        applied_sql=entry.sql(bundle.target) if entry.action != "none" and policy != "ignore" else None,
    )


def _operations_row(bundle: Bundle, operations: Operations, context: RunContext) -> OperationsRow:
    ownership = operations.model_dump(include={*OWNER_ROLES, "owners", "groups"}, exclude_defaults=True)
    return OperationsRow(
        **identity(bundle, context),
        **operations.model_dump(exclude={"tags", "owners", "groups"}),
        ownership_json=json.dumps(ownership, ensure_ascii=False),
        tags_json=json.dumps(operations.tags, ensure_ascii=False),
    )
