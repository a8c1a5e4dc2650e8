"""Fields of the form that Airflow shows when a DAG is triggered."""

from __future__ import annotations

from airflow.sdk import Param

from contractforge.contracts.graph import Graph
from contractforge_provider.operators.base import DISCARD_HISTORY_PARAM, FULL_REFRESH_PARAM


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


def refresh_params() -> dict[str, Param]:
    reload = "Reload from the start, replacing the rows and keeping comments, tags and access."
    allow = "Let a full refresh erase a historical table's history."
    return {
        FULL_REFRESH_PARAM: Param(False, type="boolean", title="Full refresh", description=reload),
        DISCARD_HISTORY_PARAM: Param(False, type="boolean", title="Discard history", description=allow),
    }
