"""`run --defer`: the input tables that this environment lacks are read from another environment."""

from __future__ import annotations

from dataclasses import replace

from contractforge.contracts.graph import Graph
from contractforge.contracts.loading import Loader
from contractforge.contracts.names import TableName
from contractforge.contracts.project import Project
from contractforge.contracts.project_file import Environment
from contractforge.errors import Problem, UsageError
from contractforge.settings import Settings
from contractforge.workspace import Workspace


def _other_workspace(other: Project, given: Settings, own: Workspace) -> Workspace:
    """The other environment's `warehouse` wins over this run's `--warehouse`, which is where this run writes."""
    settings = replace(given, warehouse=other.default_warehouse or given.warehouse)
    workspace = Workspace(other.root, settings)
    if (workspace.folder is None) != (own.folder is None):
        raise UsageError("--defer: one environment keeps its tables in a folder and the other in a catalog")
    return workspace


def _inputs(graph: Graph, other: Environment) -> dict[TableName, TableName]:
    """Each table that the run reads and does not load, with its name in the other environment."""
    bundles = [entry.bundle for entry in graph.entries.values() if entry.bundle]
    loaded, names = {entry.target for entry in graph.entries.values()}, {}
    for bundle in bundles:
        written = {real: name for name, real in bundle.environment.catalogs.items()}
        for name in {*bundle.reads, *bundle.consults} - loaded:
            names[name] = replace(name, catalog=other.real_catalog(written.get(name.catalog, name.catalog)))
    return names


def find_deferred(
    env: str, loader: Loader, graph: Graph, own: Workspace, given: Settings
) -> dict[TableName, TableName]:
    """The inputs that are missing here, with their names in `env`. `given` is the settings as the user gave them."""
    other = Project(loader.project.root, env)
    workspace, environment = _other_workspace(other, given, own), other.environment or Environment()
    if (
        workspace.folder == own.folder
        and environment.catalogs == (loader.project.environment or Environment()).catalogs
    ):
        raise UsageError(
            f"--defer: {env} has the same tables as this run. Choose the environment to load with --env; "
            "the two must differ in warehouse or catalogs"
        )
    inputs, store = _inputs(graph, environment), (workspace if workspace.folder else own).store
    return {name: there for name, there in sorted(inputs.items()) if not own.store.open(name) and store.open(there)}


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
