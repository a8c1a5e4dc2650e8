"""`run --defer`: the input tables that this environment lacks are read from another environment."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from contractforge.contracts.graph import Graph
from contractforge.contracts.loading import Loader
from contractforge.contracts.names import TableName
from contractforge.contracts.project import Project
from contractforge.contracts.project_file import Environment
from contractforge.errors import Problem, UsageError
from contractforge.settings import Settings
from contractforge.storage.locations import Location
from contractforge.workspace import Workspace


def _other_workspace(other: Project, given: Settings, own: Workspace) -> Workspace:
    """The other environment's `warehouse` wins over this run's `--warehouse`, which is where this run writes."""
    settings = replace(given, warehouse=other.default_warehouse or given.warehouse)
    workspace = Workspace(other.root, settings)
    if (workspace.folder is None) != (own.folder is None):
        raise UsageError("--defer: one environment keeps its tables in a folder and the other in a catalog")
    return workspace


def _inputs(graph: Graph, other: Environment) -> dict[TableName, set[TableName]]:
    """Each table that the run reads and does not load, with the names that it may have in the other environment.

    There are several if this environment renames several catalogs to one.
    """
    bundles = [entry.bundle for entry in graph.entries.values() if entry.bundle]
    loaded, names = {entry.target for entry in graph.entries.values()}, {}
    for bundle in bundles:
        own = bundle.environment
        for name in {*bundle.reads, *bundle.consults} - loaded:
            written = (each for each in (*own.catalogs, name.catalog) if own.real_catalog(each) == name.catalog)
            names[name] = {replace(name, catalog=other.real_catalog(each)) for each in written}
    return names


def _place(workspace: Workspace) -> Location | None:
    return workspace.folder.resolve() if isinstance(workspace.folder, Path) else workspace.folder


def _require_other_catalogs(env: str, graph: Graph, other: Loader) -> None:
    """In a warehouse that both environments use, the run must not load into a catalog of the other's."""
    for entry in graph.entries.values():
        there = other.entry(entry.files).target
        if entry.target and there and entry.target.catalog == there.catalog:
            raise UsageError(
                f"--defer: {env} has the same tables as this run, such as {there}. Choose the environment to load "
                "with --env; the two must differ in warehouse, or in the catalog of each table that is loaded"
            )


def find_deferred(
    env: str, loader: Loader, graph: Graph, own: Workspace, given: Settings
) -> dict[TableName, TableName]:
    """The inputs that are missing here, with their names in `env`. `given` is the settings as the user gave them."""
    other = Loader(loader.path, env)
    workspace = _other_workspace(other.project, given, own)
    if _place(workspace) == _place(own):
        _require_other_catalogs(env, graph, other)
    store, deferred = (workspace if workspace.folder else own).store, {}
    for name, candidates in sorted(_inputs(graph, other.project.effective_environment).items()):
        found = [] if own.store.open(name) else sorted(filter(store.open, candidates))
        if len(found) > 1:
            raise UsageError(f"--defer: {name} could be {found[0]} or {found[1]} in {env}; load it in this environment")
        if found:
            deferred[name] = found[0]
    return deferred


def defer_to(
    env: str, tables: dict[TableName, TableName], loader: Loader, graph: Graph, own: Workspace, given: Settings
) -> Graph:
    """Redirect the reads. Returns the graph with a warning in each bundle that reads such a table, for its evidence."""
    workspace = _other_workspace(Project(loader.project.root, env), given, own)
    own.defer(tables, workspace.folder)
    place = f" in {workspace.backend.place}" if workspace.folder != own.folder else ""
    entries = dict(graph.entries)
    for stem, entry in graph.entries.items():
        if bundle := entry.bundle:
            read = [name for name in tables if name in (*bundle.reads, *bundle.consults)]
            notes = (
                Problem(f"{name} is not in this environment; reading {env}'s {tables[name]}{place}") for name in read
            )
            entries[stem] = replace(entry, bundle=replace(bundle, warnings=(*bundle.warnings, *notes)))
    return replace(graph, entries=entries)
