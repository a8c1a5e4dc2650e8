"""Fields of the form that Airflow shows when a DAG is triggered."""

from __future__ import annotations

from airflow.sdk import Param

from contractforge.contracts.graph import Graph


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
