"""Each rule's result beside what its contract allows, in words, for the dry run and the pages."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import Any

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.quality import QualityRules
from contractforge.contracts.rule_names import name_for_column, rule_names
from contractforge.durations import spoken
from contractforge.results import StepResult

_LONGEST = 200


def _percent(ratio: float) -> str:
    """A ratio just above 0 or just below 1 is never shown as 0% or 100%."""
    text = f"{ratio * 100:.2f}".rstrip("0").rstrip(".")
    if text in ("0", "100") and ratio not in (0, 1):
        return "under 0.01%" if text == "0" else "over 99.99%"
    return f"{text}%"


def _rows(count: float) -> str:
    return f"{count:,.0f} {'row' if count == 1 else 'rows'}"


def _failing(count: float) -> str:
    return f"{_rows(count)} failing"


_OBSERVED: dict[str, Callable[[float], str]] = {
    **dict.fromkeys(("not_null", "accepted_values", "expressions", "ranges", "patterns", "references"), _failing),
    "min_rows": _rows,
    "queries": _rows,
    "unique_key": lambda count: f"{count:,.0f} repeated",
    "freshness": lambda seconds: f"{spoken(timedelta(seconds=seconds))} old",
    "max_null_ratio": lambda ratio: f"{_percent(ratio)} null",
    "max_drop_ratio": lambda ratio: f"{_percent(ratio)} fewer rows" if ratio > 0 else "no drop",
    "max_removed_ratio": lambda ratio: f"{_percent(ratio)} removed",
    "max_quarantined_ratio": lambda ratio: f"{_percent(ratio)} quarantined",
}
_UNMEASURED = {"max_drop_ratio": "no comparison with an earlier load"}


def _allowed(rules: QualityRules) -> Iterator[tuple[str, str]]:
    """Pairs of a result's name and its allowed values, in words. Value lists and SQL conditions are left out."""
    for column, bounds in rules.ranges.items():
        yield name_for_column("ranges", column), bounds.in_words
    for column, pattern in rules.patterns.items():
        yield name_for_column("patterns", column), f"values like {pattern}"
    for column, ratio in rules.max_null_ratio.items():
        yield name_for_column("max_null_ratio", column), f"at most {_percent(ratio)}"
    for each in rules.references:
        yield each.rule_name, f"values in {each.table} ({', '.join(each.to or each.columns)})"
    for key in ("max_drop_ratio", "max_removed_ratio", "max_quarantined_ratio"):
        if (limit := getattr(rules, key)) is not None:
            yield key, f"at most {_percent(limit)}"
    if rules.freshness:
        yield "freshness", f"at most {rules.freshness.max_age}"
    if rules.min_rows is not None:
        yield "min_rows", f"at least {rules.min_rows:,}"
    yield from ((query.name, "no rows") for query in rules.queries)


def rule_findings(bundle: Bundle | None, result: StepResult) -> list[dict[str, Any]]:
    """The result's quality rows, each with `observed` and `allowed` if they are known."""
    rows = result.records.get("quality", [])
    # A load that is skipped shows an earlier try's results, which may be of another contract.
    judged_by = result.original["contract_digest"]
    if not (bundle and rows and judged_by == bundle.digest):
        return rows
    keys = {rule.name.lower(): rule.key for rule in rule_names(bundle.ingestion)}
    allowed = {name.lower(): text[:_LONGEST] for name, text in _allowed(bundle.ingestion.quality_rules)}

    def described(row: Mapping[str, Any]) -> dict[str, Any]:
        name, value = row["rule_name"].lower(), row["observed_value"]
        in_words = _OBSERVED.get(keys.get(name, name))
        observed = in_words(value) if in_words and value is not None else _UNMEASURED.get(name)
        return {**row, "observed": observed, "allowed": allowed.get(name)}

    return [described(row) for row in rows]


def as_line(finding: Mapping[str, Any]) -> str:
    """The finding as one line. A failure's message already has the observed and the allowed value."""
    figures = [f"{word} {finding[word]}" for word in ("observed", "allowed") if finding.get(word)]
    detail = finding["message"] or "; ".join(figures)
    return f"{finding['rule_name']}: {finding['status']}" + (f", {detail}" if detail else "")
