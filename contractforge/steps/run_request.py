"""What a run is asked to load, and where: plain values, from which any process opens the same run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from contractforge.contracts.graph import Graph, build_graph
from contractforge.contracts.loading import Loader
from contractforge.contracts.names import TableName
from contractforge.contracts.selection import selected
from contractforge.settings import Settings
from contractforge.steps.deferring import defer_to, find_deferred
from contractforge.steps.shadow import rehearse_in
from contractforge.workspace import Workspace


@dataclass(frozen=True)
class RunRequest:
    path: Path
    env: str | None = None
    engine: str | None = None
    warehouse: str | None = None
    select: Sequence[str] = ()
    exclude: Sequence[str] = ()
    shadow: str | None = None
    defer: str | None = None
    deferred: dict[TableName, TableName] | None = None
    """The tables that are read from the environment `defer`. Found once, so that all processes agree."""


@dataclass(frozen=True)
class OpenRun:
    request: RunRequest
    loader: Loader
    graph: Graph
    workspace: Workspace


def open_run(request: RunRequest) -> OpenRun:
    loader, settings = Loader(request.path, request.env), Settings(request.engine, request.warehouse)
    workspace = Workspace.of(loader.project, settings)
    graph = selected(build_graph(loader), loader.project.root, request.select, request.exclude)
    workspace.expect(entry.bundle.ingestion.source for entry in graph.entries.values() if entry.bundle)
    if request.shadow is not None:
        loader.keep_only(graph.entries)
        rehearse_in(request.shadow, loader, workspace)
        graph = build_graph(loader)
    if request.defer is not None:
        if (tables := request.deferred) is None:
            tables = find_deferred(request.defer, loader, graph, workspace, settings)
        graph = defer_to(request.defer, tables, loader, graph, workspace, settings)
        request = replace(request, deferred=tables)
    return OpenRun(request, loader, graph, workspace)
