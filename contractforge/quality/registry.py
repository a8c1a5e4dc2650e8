"""The list of rules, and the questions that the rest of the library asks of them all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.mentions import Mention
from contractforge.contracts.quality import QualityRules
from contractforge.quality.checks import Check
from contractforge.quality.load_rules import MaxNullRatio, MinRows, RequiredColumns
from contractforge.quality.references import References
from contractforge.quality.row_rules import AcceptedValues, Expressions, NotNull
from contractforge.quality.rule import Rule
from contractforge.quality.table_rules import IsFresh, Queries
from contractforge.quality.uniqueness import Grain, MergeKeysUnique, UniqueKey
from contractforge.quality.value_rules import Patterns, Ranges
from contractforge.quality.volume_rules import MaxDropRatio, MaxQuarantinedRatio, MaxRemovedRatio
from contractforge.sql.types import Schema

RULES: list[type[Rule[Any]]] = [
    RequiredColumns,
    MinRows,
    NotNull,
    AcceptedValues,
    Expressions,
    Ranges,
    Patterns,
    References,
    MaxNullRatio,
    UniqueKey,
    MergeKeysUnique,
    Grain,
    MaxDropRatio,
    MaxRemovedRatio,
    MaxQuarantinedRatio,
    IsFresh,
    Queries,
]
"""Within each method of `Rule`, results come in this order."""


def rules_of(ingestion: Ingestion) -> list[Rule[Any]]:
    return [rule(ingestion) for rule in RULES]


def rules_on(ingestion: Ingestion, rows: Schema) -> list[Rule[Any]]:
    """An empty source has only the table's columns, and no row for a rule on another column to judge."""
    return [rule for rule in rules_of(ingestion) if all(name in rows for _, name in rule.columns())]


def mentions(ingestion: Ingestion) -> list[Mention]:
    """The columns that the rules need, in the order of the keys of `quality_rules`."""
    rules = rules_of(ingestion)
    in_order = (rule for key in (*QualityRules.model_fields, None) for rule in rules if rule.key == key)
    return [mention for rule in in_order for mention in rule.columns()]


def for_replay(ingestion: Ingestion) -> QualityRules:
    settings = {rule.key: rule.for_replay() for rule in rules_of(ingestion) if rule.key}
    return ingestion.quality_rules.model_copy(update=settings)


def are_repeatable(ingestion: Ingestion) -> bool:
    return all(rule.is_repeatable or not rule.setting for rule in rules_of(ingestion))


def when_repeated(ingestion: Ingestion, checks: Sequence[Check]) -> list[Check]:
    by_key = {rule.key: rule for rule in rules_of(ingestion) if rule.setting is not None}
    return [by_key[check.name].when_repeated(check) if check.name in by_key else check for check in checks]


def fails_only_once(ingestion: Ingestion, checks: Sequence[Check]) -> bool:
    """Whether a rule has failed that a load of the same inputs would judge anew."""
    again = when_repeated(ingestion, checks)
    return any(first.failed_count != second.failed_count for first, second in zip(checks, again, strict=True))


def check_columns(ingestion: Ingestion, names: Sequence[str]) -> list[Check]:
    return [check for rule in rules_of(ingestion) for check in rule.check_columns(names)]


def check_count(ingestion: Ingestion, count: int) -> list[Check]:
    return [check for rule in rules_of(ingestion) for check in rule.check_count(count)]
