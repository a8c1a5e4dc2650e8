"""Fields of the form that Airflow shows when a DAG is triggered."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from airflow.sdk import DAG, Param, get_parsing_context

from contractforge.contracts.graph import Graph
from contractforge.contracts.loading import Entry
from contractforge.contracts.rule_names import rule_names
from contractforge_provider.operators.accepting import ACCEPT_PARAM
from contractforge_provider.operators.approving import DRY_RUN_PARAM, REASON_PARAM
from contractforge_provider.operators.base import DISCARD_HISTORY_PARAM, FULL_REFRESH_PARAM
from contractforge_provider.operators.windows import FROM_PARAM, MOMENT_PATTERN, TO_PARAM

MANUAL_ONLY: Any = ["manual"]  # the SDK exports no enum of run types
_ACCEPT_TITLE = "Accept failing rules"


def bundles_param(graph: Graph, description: str) -> Param:
    """The `bundles` parameter. The form offers stems, and a table's name is accepted too."""
    stems = sorted(graph.entries)
    tables = sorted({str(entry.target) for entry in graph.entries.values() if entry.target})
    return Param(
        [],
        type=["array", "null"],
        title="Bundles",
        description=f"{description} Leave empty for all.",
        examples=stems,
        items={"type": "string", "enum": [*stems, *tables]},
    )


def approval_params() -> dict[str, Param]:
    return {
        REASON_PARAM: Param(
            type="string",
            minLength=1,
            pattern=r"\S",
            title="Reason",
            description="Shown to the approver, and recorded.",
        ),
        DRY_RUN_PARAM: Param(False, type="boolean", title="Dry run", description="Only make the plan."),
    }


def has_windows(entries: Iterable[Entry]) -> bool:
    return any(entry.bundle and entry.bundle.ingestion.execution.windowing for entry in entries)


def window_params(entries: Iterable[Entry]) -> dict[str, Param]:
    """The `from` and `to` parameters. Empty unless one of the bundles has windows."""
    descriptions = {
        FROM_PARAM: "Load the windows from here on again: a date or a time, such as 2026-03-01 or 2026-03-01T06:00, "
        "in the contract's time zone. Bundles without windows load as usual.",
        TO_PARAM: "Up to this date or time, and not including it. Leave both empty to load the windows that are due.",
    }
    kind = ["string", "null"]
    return {
        name: Param(None, type=kind, pattern=MOMENT_PATTERN, title=name.capitalize(), description=description)
        for name, description in (descriptions if has_windows(entries) else {}).items()
    }


def _rules_of(entries: Iterable[Entry]) -> list[tuple[str, str]]:
    """Pairs of a stem and a rule's key or name, as written."""
    stated = ((entry.stem, rule) for entry in entries if entry.bundle for rule in rule_names(entry.bundle.ingestion))
    return sorted({(stem, name) for stem, rule in stated for name in (rule.key, rule.name)})


def _accept_param(offered: list[str], **schema: Any) -> Param:
    description = "This run alone loads its rows even if they fail these rules. The evidence records who accepted them."
    kind = ["array", "string", "null"]
    return Param([], type=kind, title=_ACCEPT_TITLE, description=description, examples=offered, **schema)


def accept_params(entries: Collection[Entry]) -> dict[str, Param]:
    """The `accept` parameter of a generated DAG. Airflow refuses an unknown rule name before the run starts."""
    if not (rules := _rules_of(entries)):
        return {}
    offered = [f"{stem}:{name}" if len(entries) > 1 else name for stem, name in rules]
    if get_parsing_context().task_id:  # the names were checked when the run was triggered, maybe before an edit
        return {ACCEPT_PARAM: _accept_param(offered)}
    names: dict[str, set[str]] = defaultdict(set)
    for stem, name in rules:
        names[name.lower()].add(re.escape(stem))
    known = "|".join(f"(({'|'.join(sorted(stems))})[:.])?{re.escape(name)}" for name, stems in names.items())
    pattern = rf"(?i)^\s*({known})?\s*$"
    return {ACCEPT_PARAM: _accept_param(offered, pattern=pattern, items={"type": "string", "pattern": pattern})}


def offer_to_accept(dag: DAG, entries: Iterable[Entry]) -> None:
    """Add the `accept` parameter to a user's own DAG. It takes any name, since the DAG may have other bundles."""
    earlier = dag.params.get_param(ACCEPT_PARAM).schema if ACCEPT_PARAM in dag.params else None
    offered = {f"{stem}:{name}" for stem, name in _rules_of(entries)}
    if offered and (earlier is None or earlier.get("title") == _ACCEPT_TITLE):
        dag.params[ACCEPT_PARAM] = _accept_param(sorted(offered.union(earlier["examples"] if earlier else ())))


def refresh_params() -> dict[str, Param]:
    reload = "Reload from the start, replacing the rows and keeping comments, tags and access."
    allow = "Let a full refresh erase a historical table's history."
    return {
        FULL_REFRESH_PARAM: Param(False, type="boolean", title="Full refresh", description=reload),
        DISCARD_HISTORY_PARAM: Param(False, type="boolean", title="Discard history", description=allow),
    }
