"""What a command works on."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from contractforge.contracts.bundle import Bundle
    from contractforge.contracts.loading import Loader
    from contractforge.workspace import Workspace


def open_project(path: Path, env: str | None, engine: str | None, warehouse: str | None) -> tuple[Loader, Workspace]:
    from contractforge.contracts.loading import Loader
    from contractforge.settings import Settings
    from contractforge.workspace import Workspace

    loader = Loader(path, env)
    return loader, Workspace(loader.project.root, Settings(engine, warehouse))


def open_bundles(path: Path, **place: str | None) -> tuple[list[Bundle], Workspace]:
    from contractforge.contracts.graph import build_graph

    loader, workspace = open_project(path, **place)
    return [entry.require() for entry in build_graph(loader).entries.values()], workspace


def open_bundle(path: Path, **place: str | None) -> tuple[Bundle, Workspace]:
    loader, workspace = open_project(path, **place)
    return loader.single().require(), workspace
