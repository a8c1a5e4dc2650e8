"""Checks of `quality_rules` that span several keys."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.quality import Severity
from contractforge.contracts.rule_names import ROW_RULES, RuleName, choices, rule_hint, rule_names

_MAY_SHARE_A_NAME = {"not_null", "accepted_values", "max_null_ratio", "expressions", "required_columns", "min_rows"}
_MAY_SHARE_A_NAME |= {"unique_key"}
"""Release 0.1.0 allowed an expression to share its name with the result of one of these rules, so that stays valid."""


def rule_errors(ingestion: Ingestion) -> Iterator[Finding]:
    names = list(rule_names(ingestion))
    yield from _repeated_names(names)
    yield from _severity_errors(ingestion, names)
    if ingestion.refresh and ingestion.quality_rules.max_drop_ratio is not None:
        message = "with refresh, a load reads only the slices that have changed; use max_removed_ratio"
        yield ["quality_rules", "max_drop_ratio"], message


def _repeated_names(names: list[RuleName]) -> Iterator[Finding]:
    first: dict[str, RuleName] = {}
    for rule in names:
        earlier = first.setdefault(rule.name.lower(), rule)
        if earlier is not rule and not {earlier.key, rule.key} <= _MAY_SHARE_A_NAME:
            remedy = "; give this one a name" if rule.key == "references" else ""
            yield rule.path, f"another rule is named '{rule.name}'{remedy}"


def _severity_errors(ingestion: Ingestion, names: list[RuleName]) -> Iterator[Finding]:
    for written, severity in ingestion.quality_rules.severities.items():
        path = ["quality_rules", "severities", written]
        chosen = [rule for rule in names if written.lower() in (rule.key, rule.name.lower())]
        if not chosen:
            yield path, f"the contract has no such rule.{rule_hint(written, choices(ingestion))}"
        elif severity is Severity.QUARANTINE and any(rule.key not in ROW_RULES for rule in chosen):
            yield path, "this rule judges the whole load, and has no row to quarantine; use warn or abort"


def rule_warnings(ingestion: Ingestion) -> Iterator[Finding]:
    rules = ingestion.quality_rules
    if rules.max_removed_ratio is not None and ingestion.mode.traits.only_adds_rows:
        yield ["quality_rules", "max_removed_ratio"], f"in {ingestion.mode} mode, only a full refresh removes rows"
