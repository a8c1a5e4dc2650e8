"""The seam between the ingestion logic and an engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from sqlglot import exp

from contractforge.contracts.file_options import FileOptions
from contractforge.sql import build
from contractforge.sql.types import Column, Schema
from contractforge.storage.base import Table, Transaction

REMOVES = "__cf_removes"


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
    retype: bool = False
    """The table takes the rows' columns and types, and keeps its comments, properties and partitions."""


@dataclass(frozen=True)
class Merge:
    """Rows whose `keys` the table has replace that row's `updated` columns; the others are inserted."""

    rows: Relation
    keys: tuple[str, ...]
    updated: tuple[str, ...]


@dataclass(frozen=True)
class Replace:
    """The table's rows under any of these rows' `keys` are removed, and these are inserted."""

    rows: Relation
    keys: tuple[str, ...]

    def as_merge_source(self) -> exp.Query:
        """The rows, and for each key one more with `REMOVES` true, which alone is to match."""
        keys = build.columns(self.keys)
        blanks = {c.name: keys.get(c.name, build.cast(exp.Null(), c.type)) for c in self.rows.schema}
        return build.union_all(
            build.select(build.columns(self.rows.schema.names) | {REMOVES: build.literal(False)}, self.rows.name),
            build.select(blanks | {REMOVES: build.literal(True)}, self.rows.name, group_by=keys.values()),
        )


Write = Append | Overwrite | Merge | Replace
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

    def narrow(self, rows: Relation, column: Column, least: str) -> Relation:
        """The rows where the column is null or at least that value, skipping the files that hold none."""

    def optimize(self, table: Table, zorder: Sequence[str]) -> None: ...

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
