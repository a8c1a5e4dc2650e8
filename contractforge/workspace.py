"""Where a run happens: its engine, its tables and its catalog. None of them is loaded until it is used."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from contractforge.errors import UsageError, suggestion
from contractforge.evidence.tables import Evidence

if TYPE_CHECKING:
    from contractforge.engines.base import Engine
    from contractforge.governance.catalog import Catalog
    from contractforge.storage.base import Store

ENGINES = ("embedded",)
DEFAULT_WAREHOUSE = Path(".contractforge/warehouse")


@dataclass(frozen=True)
class Settings:
    engine: str | None = None
    warehouse: str | Path | None = None
    memory_limit: str | None = None


class Workspace:
    def __init__(self, project_root: Path, settings: Settings | None = None) -> None:
        self.project_root = project_root
        self.settings = settings or Settings()
        self.engine_name = (self.settings.engine or "embedded").lower()
        if self.engine_name in ("spark", "databricks"):
            raise UsageError(f"the {self.engine_name} engine is not supported yet")
        if self.engine_name not in ENGINES:
            raise UsageError(f"'{self.engine_name}' is not an engine.{suggestion(self.engine_name, ENGINES)}")
        self._evidence: dict[tuple[str, str], Evidence] = {}

    @cached_property
    def warehouse(self) -> Path:
        given = str(self.settings.warehouse or os.environ.get("CONTRACTFORGE_WAREHOUSE") or "").removeprefix("file://")
        if re.match(r"[a-z][a-z0-9]+:/", given):
            raise UsageError(f"a warehouse at {given.split(':')[0]}: is not supported yet; give a folder")
        path = Path(given).expanduser().absolute() if given else self.project_root / DEFAULT_WAREHOUSE
        if path.is_file():
            raise UsageError(f"the warehouse {path} is a file; give a folder")
        return path

    @cached_property
    def store(self) -> Store:
        from contractforge.storage.folder import FolderStore

        return FolderStore(self.warehouse)

    @cached_property
    def engine(self) -> Engine:
        from contractforge.engines.embedded.engine import EmbeddedEngine

        return EmbeddedEngine(self.settings.memory_limit or os.environ.get("CONTRACTFORGE_MEMORY_LIMIT"))

    @cached_property
    def catalog(self) -> Catalog:
        from contractforge.governance.local_catalog import LocalCatalog

        return LocalCatalog(self.store)

    def describe(self) -> str:
        return f"{self.warehouse} ({self.engine_name} engine)"

    def evidence(self, home: tuple[str, str]) -> Evidence:
        return self._evidence.setdefault(home, Evidence(self.store, home))

    def release(self) -> None:
        if "engine" in self.__dict__:
            self.engine.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
