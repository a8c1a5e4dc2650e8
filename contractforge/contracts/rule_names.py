"""The names by which `severities` and `--accept` choose rules: a key of `quality_rules`, or one result's name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from contractforge.contracts.documents import KeyPath
from contractforge.contracts.ingestion import Ingestion
from contractforge.errors import UsageError, suggestion

ROW_RULES = ("not_null", "accepted_values", "expressions", "ranges", "patterns", "references")
"""The keys whose rules judge each row, and so can quarantine it."""
_BY_COLUMN = {"ranges": "range", "patterns": "pattern"} | {
    key: key for key in ("not_null", "accepted_values", "max_null_ratio")
}


class RuleName(NamedTuple):
    key: str
    name: str
    """The result's name, as the control tables record it."""
    path: KeyPath


def name_for_column(key: str, column: str) -> str:
    return f"{column}_{_BY_COLUMN[key]}"


def rule_names(ingestion: Ingestion) -> Iterator[RuleName]:
    """Each rule under `quality_rules`. The implicit checks of keys and of non-nullable columns are left out."""
    rules = ingestion.quality_rules
    for key, setting in rules:
        path = ["quality_rules", key]
        if key == "severities" or setting in (None, (), {}):
            continue
        if key in _BY_COLUMN:
            yield from (RuleName(key, name_for_column(key, column), path) for column in setting)
        elif key == "references":
            yield from (RuleName(key, each.rule_name, [*path, at]) for at, each in enumerate(rules.references))
        elif key in ("expressions", "queries"):
            yield from (RuleName(key, each.name, [*path, at, "name"]) for at, each in enumerate(setting))
        else:
            yield RuleName(key, key, path)


def choices(ingestion: Ingestion) -> list[str]:
    """Every name that chooses one of the contract's rules, in lower case."""
    return list(dict.fromkeys(name.lower() for rule in rule_names(ingestion) for name in (rule.key, rule.name)))


def rule_hint(name: str, known: Sequence[str]) -> str:
    """For an error about an unknown rule: the closest known name, or else all of them."""
    return suggestion(name, known) or f" Its rules are: {', '.join(known) or 'none'}"


def accepted_names(ingestion: Ingestion, accept: Iterable[str]) -> frozenset[str]:
    """The lower-case names of the results that `accept` chooses."""
    known, chosen = choices(ingestion), {name.strip().lower() for name in accept}
    for name in sorted(chosen.difference(known)):
        raise UsageError(f"the contract has no rule '{name}' to accept.{rule_hint(name, known)}")
    return frozenset(rule.name.lower() for rule in rule_names(ingestion) if {rule.key, rule.name.lower()} & chosen)
