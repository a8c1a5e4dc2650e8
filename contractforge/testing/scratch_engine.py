"""The embedded engine for many loads of a few rows, which would spend much of their time starting DuckDB."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

import duckdb

from contractforge.engines.embedded.engine import EmbeddedEngine
from contractforge.engines.embedded.session import Session, configure


class SharedDatabase:
    """One DuckDB database for all tests. They stay isolated, since a session's relations are temporary objects."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def database(self) -> duckdb.DuckDBPyConnection:
        """It has one thread, since more only add overhead on a few rows."""
        settings = {"autoinstall_known_extensions": False, "temp_directory": str(self._folder), "threads": 1}
        return duckdb.connect(config=settings)  # type: ignore[arg-type]

    def close(self) -> None:
        if "database" in self.__dict__:
            self.database.close()


class _Session(Session):
    def __init__(self, shared: SharedDatabase) -> None:
        super().__init__(None)
        self._shared = shared

    @cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        configure(connection := self._shared.database.cursor())
        return connection


class ScratchEngine(EmbeddedEngine):
    def __init__(self, shared: SharedDatabase) -> None:
        super().__init__()
        self._shared = shared

    @cached_property
    def _session(self) -> Session:
        return _Session(self._shared)
