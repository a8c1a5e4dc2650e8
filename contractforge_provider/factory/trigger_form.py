"""Fields of the form that Airflow shows when a DAG is triggered."""

from __future__ import annotations

from collections.abc import Iterable

from airflow.sdk import Param

from contractforge.contracts.graph import Graph
from contractforge.contracts.loading import Entry
from contractforge_provider.operators.base import DISCARD_HISTORY_PARAM, FULL_REFRESH_PARAM
from contractforge_provider.operators.windows import FROM_PARAM, MOMENT_PATTERN, TO_PARAM


def bundles_param(graph: Graph, description: str) -> Param:
    """The form offers stems. A table's name is accepted too."""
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


def has_windows(entries: Iterable[Entry]) -> bool:
    return any(entry.bundle and entry.bundle.ingestion.execution.windowing for entry in entries)


def window_params(entries: Iterable[Entry]) -> dict[str, Param]:
    """None unless one of the bundles has windows."""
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


def refresh_params() -> dict[str, Param]:
    reload = "Reload from the start, replacing the rows and keeping comments, tags and access."
    allow = "Let a full refresh erase a historical table's history."
    return {
        FULL_REFRESH_PARAM: Param(False, type="boolean", title="Full refresh", description=reload),
        DISCARD_HISTORY_PARAM: Param(False, type="boolean", title="Discard history", description=allow),
    }
