"""The seam between the ingestion logic and an engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from sqlglot import exp

from contractforge.contracts.file_options import FileOptions
from contractforge.sql.types import Schema
from contractforge.storage.base import Table, Transaction


@dataclass(frozen=True)
class Relation:
    """Rows that an engine knows under `name`, for use in later queries."""

    name: str
    schema: Schema


@dataclass(frozen=True)
class Append:
    rows: Relation


@dataclass(frozen=True)
class Overwrite:
    rows: Relation


@dataclass(frozen=True)
class Merge:
    """Rows whose `keys` the table has replace that row's `updated` columns; the others are inserted."""

    rows: Relation
    keys: tuple[str, ...]
    updated: tuple[str, ...]


Write = Append | Overwrite | Merge
"""`rows` has the table's columns, in its order and of its types."""


class Planner(Protocol):
    def define(self, query: exp.Query) -> Relation:
        """Name a query without running it."""


class Engine(Planner, Protocol):
    """Queries are trees in Spark's dialect, over the names of relations."""

    def materialize(self, query: exp.Query) -> Relation:
        """Run a query once and keep its rows, so that every later use sees the same ones."""

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]: ...

    def scan(self, table: Table) -> Relation: ...

    def commit(self, table: Table, write: Write, transaction: Transaction | None) -> None:
        """Write in one Delta commit, unless the table already has this transaction or a later one."""

    def read_csv(self, files: Sequence[Path], names: Sequence[str], options: FileOptions) -> Relation:
        """Every column as text. An empty field is null."""

    def json_schema(self, files: Sequence[Path], options: FileOptions) -> Schema: ...

    def read_json(self, files: Sequence[Path], schema: Schema, options: FileOptions) -> Relation:
        """In the schema's structure, with every value as text."""

    def read_parquet(self, files: Sequence[Path]) -> Relation: ...

    def read_delta(self, path: Path) -> Relation: ...

    def read_frame(self, frame: Any) -> Relation: ...

    def release(self) -> None:
        """Forget all relations and free what they held."""
