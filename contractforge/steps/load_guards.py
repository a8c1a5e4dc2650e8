"""Checks before a load starts, on any engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import renames, retired_names
from contractforge.contracts.functions import load_functions
from contractforge.contracts.names import TableName
from contractforge.errors import GovernanceError, UsageError
from contractforge.governance.access_items import Settings, desired_access, hides_whole_rows, protected_columns
from contractforge.governance.tag_policies import Match, TagPolicies
from contractforge.steps.access_records import last_applied
from contractforge.storage.base import Table
from contractforge.workspace import Workspace

_RISK = (
    "this load reads the table, and would duplicate rows that are hidden from it and store masked values, "
    "or check its quality rules without them"
)


def require_history_kept(bundle: Bundle, context: RunContext, table: Table | None) -> None:
    """An adopted history may lack some technical columns, so `is_current` or `valid_to` alone counts as one."""
    traits = bundle.ingestion.mode.traits
    if not (table and context.full_refresh and traits.keeps_history) or context.discard_history:
        return
    if any(name in table.schema for name in (traits.current_flag, traits.ended_at) if name):
        raise UsageError(
            f"a full refresh would erase the history in {bundle.target}; to allow that, add --discard-history"
        )


@dataclass(frozen=True)
class Clearance:
    """What the worker found out about a job's target."""

    protected: dict[str, str]
    warnings: list[str]
    overwrite_refusal: str | None
    """The error to raise if the load turns out to need an overwrite. None if overwriting is possible."""


def check_target(bundle: Bundle, workspace: Workspace, *, full_refresh: bool = False) -> Clearance:
    """Refuse a job that would fail, or give wrong results, under Unity Catalog's filters and masks. It only reads."""
    target, table = bundle.target, workspace.store.open(bundle.target)
    exists, reads_it = table is not None, _reads_its_target(bundle, table)
    if not exists:
        _require_catalog(target.catalog, workspace)
    own, policies = workspace.catalog.protections(target) if exists else {}, _policies(bundle, workspace, reads_it)
    warnings = []
    if reads_it:
        _require_exempt(bundle, own)
        _require_excepted(bundle, policies.matches)
        if policies.unchecked and exists:  # a new table has no row to hide
            warnings = [f"unchecked: whether a tag-driven policy filters or masks {target}: {policies.unchecked}"]
    refusal = _overwrite_refusal(target, workspace) if exists and (own or policies.matches) else None
    if refusal and (full_refresh or bundle.ingestion.mode.traits.replaces_all_rows):
        raise GovernanceError(refusal)
    by_tags = _masked_by_tags(bundle, workspace, table, own, warnings) if table else {}
    return Clearance(by_tags | _protection_by_column(bundle, own), warnings, refusal)


def _masked_by_tags(
    bundle: Bundle, workspace: Workspace, table: Table, own: Settings, warnings: list[str]
) -> dict[str, str]:
    """Each column to be renamed that a tag-driven policy masks, to that policy.

    Unity Catalog doesn't promise that a column keeps its tags throughout a rename.
    """
    leaving = {old for old, _ in renames(bundle.ingestion) if old in table.schema}
    if not leaving or hides_whole_rows(own):
        return {}
    policies = workspace.catalog.tag_policies(bundle.target, anyone=True)
    if policies.unchecked:
        names = ", ".join(sorted(leaving))
        warnings.append(f"unchecked: whether a tag-driven policy masks {names}: {policies.unchecked}")
    masked = {name.lower(): f"policy {each.policy.name}" for each in policies.matches for name in each.masked}
    return {name: policy for name, policy in masked.items() if name in leaving}


def _reads_its_target(bundle: Bundle, table: Table | None) -> bool:
    """Whether the load reads its target. In any mode, widening a type or merging two columns rewrites stored rows."""
    ingestion = bundle.ingestion
    return (
        ingestion.mode.traits.matches_stored_rows
        or bundle.target in bundle.reads
        or _rules_read_the_target(bundle)
        or ingestion.extensions.databricks.allow_type_widening
        or any(
            table and new and old in table.schema and new in table.schema
            for old, new in retired_names(ingestion).items()
        )
    )


def _rules_read_the_target(bundle: Bundle) -> bool:
    """Whether a quality rule reads the target, and so would see filtered rows and masked values."""
    rules = bundle.ingestion.quality_rules
    refers_to_itself = bundle.target in bundle.referenced
    return bool(rules.freshness or rules.queries or rules.max_removed_ratio is not None or refers_to_itself)


def _policies(bundle: Bundle, workspace: Workspace, reads_its_target: bool) -> TagPolicies:
    """The tag-driven policies on the target. On serverless compute, none affects a load that only writes."""
    settings, annotations = workspace.settings, bundle.annotations
    if not (reads_its_target or settings.databricks_cluster_id or settings.job_cluster):
        return TagPolicies()
    planned = annotations if annotations and annotations.policy != "ignore" else None
    return workspace.catalog.tag_policies(bundle.target, planned)


def _overwrite_refusal(target: TableName, workspace: Workspace) -> str | None:
    if not workspace.jobs.may_run_dedicated():
        return None
    return (
        f"{target} has a filter or mask, so nothing was written: this load replaces its rows, and dedicated compute "
        "can only append to or merge into such a table. Use serverless, or a cluster whose data_security_mode is "
        "DATA_SECURITY_MODE_STANDARD"
    )


def _require_catalog(name: str, workspace: Workspace) -> None:
    if workspace.jobs.api.find(lambda client: client.catalogs.get(name)) is None:
        raise UsageError(f"Unity Catalog has no catalog '{name}'; map it to one of yours in the environment's catalogs")


def _require_exempt(bundle: Bundle, protections: Settings) -> None:
    if protections and not (bundle.access and bundle.access.writer_exempt):
        raise GovernanceError(
            f"{bundle.target} has a {' and a '.join(map(str, protections))}, so nothing was written: {_RISK}. "
            "Exempt the loading principal in those functions, and then set writer_exempt: true in the access contract"
        )


def is_vouched_for(function: str, bundle: Bundle) -> bool:
    """Whether `writer_exempt` covers the function. It covers the project's functions, and no policy added by others."""
    if not (bundle.access and bundle.access.writer_exempt) or function.count(".") != 2:
        return False
    name, named = TableName(*function.split(".")), {setting.function for setting in desired_access(bundle).values()}
    return name in named or load_functions(bundle.root, bundle.environment).find(name, bundle.target) is not None


def _require_excepted(bundle: Bundle, matches: Sequence[Match]) -> None:
    if binding := [str(each) for each in matches if not is_vouched_for(each.policy.function, bundle)]:
        raise GovernanceError(
            f"{' and '.join(binding)}, by the tags that {bundle.target} has or that its annotations set. Nothing was "
            f"written: {_RISK}. Add the loading principal to the policy's EXCEPT"
        )


def protected(bundle: Bundle, workspace: Workspace) -> dict[str, str]:
    """Column name to the filter or mask that depends on it, in the contract or in the catalog."""
    return _protection_by_column(bundle, in_effect(bundle, workspace))


def in_effect(bundle: Bundle, workspace: Workspace) -> Settings:
    if bundle.access is not None and bundle.access.mode == "ignore" and not workspace.capabilities.enforces_access:
        return last_applied(bundle, workspace.ledger(bundle.evidence_home))
    return workspace.catalog.protections(bundle.target)


def _protection_by_column(bundle: Bundle, applied: Settings) -> dict[str, str]:
    states = desired_access(bundle), applied
    return {name: str(item) for items in states for name, item in protected_columns(items).items()}
