"""The interface between the ingestion logic and an engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from sqlglot import exp

from contractforge.contracts.file_options import FileOptions
from contractforge.engines.file_labels import NO_LABELS, FileLabels
from contractforge.errors import ConflictError, ContractForgeError, DataError, UsageError
from contractforge.sql import build
from contractforge.sql.types import Column, Schema
from contractforge.storage.base import Table, Transaction
from contractforge.storage.locations import Location

REMOVES = "__cf_removes"


@dataclass(frozen=True)
class Relation:
    """Rows that an engine knows under `name`, for use in later queries."""

    name: str
    schema: Schema


@dataclass(frozen=True)
class Apart:
    """Two versions of a table, both without the rows that the versions are known to share."""

    before: Relation
    after: Relation
    rows_to_compare: int = 0
    """Rows in the files that differ. This and `rows_in_table` are zero where files can't be listed."""
    rows_in_table: int = 0


@dataclass(frozen=True)
class Append:
    rows: Relation
    keys: tuple[str, ...] = ()
    """In a keyed mode, the key columns. The snapshot held none of these rows' keys, and the table still must not."""


@dataclass(frozen=True)
class Overwrite:
    rows: Relation
    retype: bool = False
    """The table takes the rows' columns and types, and keeps its comments, properties and partitions."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """Each renamed column's new name to its name in the table. The column keeps its comment and partitioning."""


@dataclass(frozen=True)
class Merge:
    """A row whose `keys` are in the table sets the `updated` columns of the matching row. Other rows are inserted."""

    rows: Relation
    keys: tuple[str, ...]
    updated: tuple[str, ...]
    is_flagged: bool = False
    """The rows have the extra column `REMOVES`. Where that is true, the row only deletes its key."""


@dataclass(frozen=True)
class Replace:
    """Deletes the table's rows that match any of these rows' `keys`, and inserts these rows."""

    rows: Relation
    keys: tuple[str, ...]
    is_flagged: bool = False
    """The rows are already in the form of `as_merge_source`, so a key can be deleted with no row inserted for it."""

    def as_merge_source(self) -> exp.Query:
        """The rows, plus one row for each key with `REMOVES` true. Only the added rows match in the MERGE."""
        if self.is_flagged:
            return build.select(build.columns(self.rows.schema.names), self.rows.name)
        keys = build.columns(self.keys)
        blanks = {c.name: keys.get(c.name, build.cast(exp.Null(), c.type)) for c in self.rows.schema}
        return build.union_all(
            build.select(build.columns(self.rows.schema.names) | {REMOVES: build.literal(False)}, self.rows.name),
            build.select(blanks | {REMOVES: build.literal(True)}, self.rows.name, group_by=keys.values()),
        )


Write = Append | Overwrite | Merge | Replace
"""`rows` has the table's columns, in its order and of its types, and in a flagged write also `REMOVES`."""


def is_flagged(write: Write) -> bool:
    return isinstance(write, Merge | Replace) and write.is_flagged


def stored_columns(write: Write) -> Schema:
    return Schema.of(column for column in write.rows.schema if column.name != REMOVES)


def is_blind(write: Write) -> bool:
    """Whether the write is a blind append: correct whatever others have committed since its snapshot."""
    return isinstance(write, Append) and not write.keys


class KeysTakenError(ConflictError, DataError):
    """Another writer has added a key that this append inserts. The append can't commit, but a new attempt can."""


@dataclass(frozen=True)
class Database:
    url: str
    """A JDBC URL."""
    options: Mapping[str, str] = field(repr=False)
    """Options of Spark's JDBC reader, including `user` and `password`."""
    explain: Callable[[str], ContractForgeError] = field(repr=False)
    """Turns a message of the driver into the error to raise."""


class NoJdbcDriverError(UsageError):
    """Spark has no driver for the URL."""


class JdbcReader(Protocol):
    """A `table` is any SQL that is valid after FROM."""

    def scan(self, database: Database, table: str) -> Relation:
        """Asks the database each time the rows are used, and pushes filters down."""

    def copy(self, database: Database, tables: Sequence[str]) -> Relation:
        """The rows of all the tables, read once and in parallel."""

    def first_row(self, database: Database, table: str) -> list[Any]: ...


class Readers(Protocol):
    """How an engine registers sources. The columns of `labels` come after the files' columns."""

    @property
    def jdbc(self) -> JdbcReader | None:
        """None if the engine has no JDBC."""

    @property
    def record_limits(self) -> Mapping[str, int]:
        """The largest record allowed, in bytes, for the formats `csv` and `json`."""

    def files_in_microseconds(self, file_format: str, files: Sequence[Location]) -> list[tuple[Location, list[str]]]:
        """For each typed file: the file or copy to read, and the columns that lose nanoseconds."""

    def temporary_file(self, name: str) -> Path:
        """A path on this machine for something downloaded or recoded. It is removed on release."""

    def reachable(self, files: Sequence[Location]) -> list[Location]:
        """The files, or copies of them under the same names, where the engine can read them."""

    def csv(
        self, files: Sequence[Location], names: Sequence[str], options: FileOptions, labels: FileLabels = NO_LABELS
    ) -> Relation:
        """Every column as text. An empty field is null."""

    def json_schema(self, files: Sequence[Location], options: FileOptions) -> Schema: ...

    def json(
        self, files: Sequence[Location], schema: Schema, options: FileOptions, labels: FileLabels = NO_LABELS
    ) -> Relation:
        """Records with the schema's structure, and every value as text."""

    def lines(self, files: Sequence[Location], options: FileOptions, labels: FileLabels = NO_LABELS) -> Relation:
        """One row for each line, in the column `value`."""

    def typed(self, file_format: str, files: Sequence[Location], labels: FileLabels = NO_LABELS) -> Relation:
        """Parquet, ORC or Avro."""

    def xml(
        self,
        files: Sequence[Location],
        options: Mapping[str, str],
        schema: Schema | None,
        labels: FileLabels = NO_LABELS,
    ) -> Relation:
        """Reads every value as text."""

    def delta(self, path: Location) -> Relation: ...

    def frame(self, frame: Any) -> Relation: ...

    def texts(self, columns: Mapping[str, Sequence[str | None]]) -> Relation:
        """Columns of text from this process. Their values appear in no query that is logged."""


class Planner(Protocol):
    def define(self, query: exp.Query) -> Relation:
        """Name a query without running it."""


class QueryEngine(Planner, Protocol):
    """Queries are trees in Spark's dialect, over the names of relations."""

    def materialize(self, query: exp.Query) -> Relation:
        """Run a query once and store its result, so that every later use sees the same rows."""

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]: ...

    def stream(self, query: exp.Query) -> Any:
        """The rows as a `pyarrow.RecordBatchReader`. No other query may run until it has been read."""

    def scan(self, table: Table) -> Relation: ...

    def optimize(self, table: Table, zorder: Sequence[str]) -> None: ...

    def release(self) -> None:
        """Forget all relations and free what they held."""


class Engine(QueryEngine, Protocol):
    """An engine that can also load: read sources and commit writes."""

    @property
    def logs_queries(self) -> bool:
        """Whether other users can read a query's text afterwards, including its literals."""

    def update(self, rows: Relation, constants: Mapping[str, int], keys: Relation) -> Relation:
        """Set the `constants` in the materialized rows that match one of the distinct `keys`. May update in place."""

    def narrow(self, rows: Relation, column: Column, least: str, greatest: str | None = None) -> Relation:
        """The rows whose column is in the range, skipping files by statistics. Without `greatest`, nulls match too."""

    def table_at(self, path: Location) -> Table | None:
        """A read-only Delta table outside the warehouse. None if there is no table, or its log can't be reached."""

    def scan_apart(self, earlier: Table, later: Table) -> Apart:
        """Two versions of one table, leaving out the data files that they share where the engine can."""

    def are_plainly_distinct(self, keys: exp.Query) -> bool:
        """A fast uniqueness check. True proves that no row repeats; False proves nothing."""

    def commit(self, table: Table, write: Write, transaction: Transaction | None) -> None:
        """Write in one Delta commit, unless the table already has this transaction or a later one.

        A write that isn't blind raises `ConflictError` if another writer has committed since the snapshot.
        """

    def drop_hidden_rows(self, table: Table) -> None:
        """Rewrite the files whose deleted rows a deletion vector only hides."""

    def checkpoint(self, table: Table, properties: Mapping[str, str], *, drops_tombstones: bool) -> None:
        """Set the properties in a commit that writes a checkpoint. For a table that delta-rs can't reach or alter."""

    def has_landed(self, table: Table, transaction: Transaction) -> bool:
        """Whether the table has this transaction or a later one."""

    @property
    def readers(self) -> Readers: ...


def count_rows(engine: QueryEngine, rows: Relation | exp.Query, *conditions: exp.Expr) -> list[int]:
    """How many rows meet each condition, from one query."""
    counts = {f"n{index}": build.count_where(condition) for index, condition in enumerate(conditions)}
    return list(engine.fetch(build.select(counts, rows.name if isinstance(rows, Relation) else rows))[0].values())


def total_rows(engine: QueryEngine, rows: Relation | exp.Query) -> int:
    return count_rows(engine, rows, build.literal(True))[0]


def select_all(rows: Relation, where: exp.Expr | None = None) -> exp.Select:
    return build.select(build.columns(rows.schema.names), rows.name, where=where)
