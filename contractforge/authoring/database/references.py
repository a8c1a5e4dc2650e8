"""Which foreign keys become `references` rules, and why the others don't."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from contractforge.authoring.database.existing import Existing
from contractforge.authoring.database.planning import Plan
from contractforge.authoring.database.tables import ForeignKey, SourceName
from contractforge.contracts.column_origins import unaltered
from contractforge.contracts.names import TableName
from contractforge.contracts.quality import Reference
from contractforge.quality.references import matched_values
from contractforge.quality.rule import UnfitRuleError
from contractforge.sql.types import Column, Schema, parse_type
from contractforge.unique_names import claim_name


@dataclass(frozen=True)
class PlannedReference:
    foreign_key: ForeignKey
    rule: Reference | None
    left_out_because: str | None = None


@dataclass(frozen=True)
class _Parent:
    target: TableName
    columns: Mapping[str, Column]
    """Lower-case source column name to the warehouse column, for columns that load unaltered."""


def plan_references(plans: Sequence[Plan], existing: Sequence[Existing]) -> dict[SourceName, list[PlannedReference]]:
    """Each table's planned rules. To break a cycle of references, a rule on a nullable column is dropped first."""
    planned = {plan.table.name: plan for plan in plans}
    loaded = {each.table: each for each in reversed(existing) if each.table and not each.bundle.ingestion.reshaping}
    pairs = [(plan, key) for plan in plans for key in dict.fromkeys(plan.table.foreign_keys) if _is_read(plan, key)]
    waits_for: dict[SourceName, set[SourceName]] = defaultdict(set)
    rule_names: dict[SourceName, set[str]] = defaultdict(set)
    decided = {}
    for plan, key in sorted(pairs, key=lambda pair: any(pair[0].table.column(n).nullable for n in pair[1].columns)):
        child = plan.table.name
        parent = _planned_parent(planned[key.table], key) if key.table in planned else None
        parent = parent or (_loaded_parent(loaded[key.table], plan, key) if key.table in loaded else None)
        rule = _rule(plan, key, parent)
        if isinstance(rule, Reference) and key.table != child and _reaches(key.table, child, waits_for):
            rule = "it closes a circle, and one of the tables has to load first"
        if isinstance(rule, str):
            decided[child, key] = PlannedReference(key, None, rule)
            continue
        waits_for[child].add(key.table)
        if (name := claim_name(rule.rule_name, rule_names[child])) != rule.rule_name:
            rule = rule.model_copy(update={"name": name})
        decided[child, key] = PlannedReference(key, rule)
    found: dict[SourceName, list[PlannedReference]] = {name: [] for name in planned}
    for plan, key in pairs:
        found[plan.table.name].append(decided[plan.table.name, key])
    return found


def _is_read(plan: Plan, key: ForeignKey) -> bool:
    return plan.by_source_name.keys() >= set(key.columns)


def _planned_parent(plan: Plan, key: ForeignKey) -> _Parent:
    # A column of exactly the key's spelling comes last, and so wins over one that differs in letter case.
    ordered = sorted(plan.columns, key=lambda each: each.source.name in key.to)
    return _Parent(plan.target, {each.source.name.lower(): Column(each.name, each.type) for each in ordered})


def _loaded_parent(existing: Existing, child: Plan, key: ForeignKey) -> _Parent:
    """The parent as an existing bundle loads it. An undeclared column is assumed to have the child column's type."""
    ingestion, columns = existing.bundle.ingestion, {}
    declared = {name.lower(): parse_type(each.type) for name, each in ingestion.columns.items()}
    own = dict(zip(key.to, key.columns, strict=True))
    for old, new in unaltered(ingestion, key.to).items():
        is_there = new.lower() in declared or not (declared or ingestion.source.query)
        if is_there and not ingestion.filter_expression:
            columns[old.lower()] = Column(new, declared.get(new.lower(), child.by_source_name[own[old]].type))
    return _Parent(existing.bundle.written_target, columns)


def _rule(plan: Plan, key: ForeignKey, parent: _Parent | None) -> Reference | str:
    """The rule, or why there is none."""
    if parent is None:
        return "no bundle loads that table"
    if any(name.lower() not in parent.columns for name in key.to):
        return f"{parent.target} doesn't hold all of those keys as they are"
    if key in plan.probed.inexact_references:
        return "some rows match only under the database's collation, and the rule compares exactly"
    own = Schema.of(Column(plan.by_source_name[name].name, plan.by_source_name[name].type) for name in key.columns)
    other = Schema.of(parent.columns[name.lower()] for name in key.to)
    if len(set(own.names)) < len(key.columns) or len(set(other.names)) < len(key.to):
        return "it names a column twice"
    to = () if own.names == other.names else tuple(other.names)
    rule = Reference(columns=tuple(own.names), table=str(parent.target), to=to)
    try:
        matched_values(rule, [], own, other)
    except UnfitRuleError:
        return "the two sides load as different types"
    return rule


def _reaches(start: SourceName, goal: SourceName, waits_for: Mapping[SourceName, set[SourceName]]) -> bool:
    reached, fresh = set[SourceName](), {start}
    while fresh:
        reached |= fresh
        fresh = {each for name in fresh for each in waits_for.get(name, ())} - reached
    return goal in reached
