"""Opening the project, the bundles and the workspace that a command works on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from contractforge.errors import suggestion
from contractforge.settings import Settings

if TYPE_CHECKING:
    from contractforge.contracts.bundle import Bundle
    from contractforge.contracts.graph import Graph
    from contractforge.contracts.loading import Loader
    from contractforge.workspace import Workspace


def open_project(path: Path, env: str | None, engine: str | None, warehouse: str | None) -> tuple[Loader, Workspace]:
    from contractforge.contracts.loading import Loader
    from contractforge.workspace import Workspace

    loader = Loader(path, env)
    return loader, Workspace.of(loader.project, Settings(engine, warehouse))


def open_bundles(path: Path, **place: str | None) -> tuple[list[Bundle], Workspace]:
    from contractforge.contracts.graph import build_graph

    loader, workspace = open_project(path, **place)
    return [entry.require() for entry in build_graph(loader).entries.values()], workspace


def selected_graph(loader: Loader, select: Sequence[str], exclude: Sequence[str]) -> Graph:
    """Afterwards the loader chooses only the graph's bundles."""
    from contractforge.contracts.graph import build_graph
    from contractforge.contracts.selection import selected

    graph = selected(build_graph(loader), loader.project.root, select, exclude)
    if select or exclude:
        loader.keep_only(graph.entries)
    return graph


def unused_parameters(graph: Graph, given: Iterable[str]) -> Iterator[str]:
    """Warnings for each --param that no bundle uses: a misspelt name would leave the environment's default in force."""
    from contractforge.contracts.expressions import parameters_in

    bundles = [entry.bundle for entry in graph.entries.values()]
    if given and None not in bundles:
        used = {name for bundle in bundles if bundle for name in parameters_in(bundle.ingestion)}
        yield from (
            f"--param {name}: no bundle here uses it.{suggestion(name, used)}" for name in given if name not in used
        )


def open_bundle(path: Path, **place: str | None) -> tuple[Bundle, Workspace]:
    loader, workspace = open_project(path, **place)
    return loader.single().require(), workspace
