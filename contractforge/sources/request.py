"""What a load asks of its source, and what it gets back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.names import TableName
from contractforge.sources.changes import ChangesWanted, Snapshot
from contractforge.sources.listed_files import ListedFile
from contractforge.sql import build
from contractforge.sql.ranges import Range
from contractforge.sql.types import Column, Schema

if TYPE_CHECKING:
    from sqlglot import exp

    from contractforge.engines.base import Engine, Relation
    from contractforge.storage.base import Store

_PAST_ALL_WINDOWS = "9999-01-01"

Least = tuple[Column, str]
"""A column of the source, and the lower bound for its values."""

Attempt = Callable[["Relation"], object]
"""Computes something from some of a source's rows, and raises a `DataError` if that fails."""


@dataclass(frozen=True)
class Wanted:
    """Hints that let a source read less, or better. It may give more rows and columns than are wanted."""

    stored: Schema | None = None
    """The types that the table already gives to the source's columns, which guide inference."""
    columns: Sequence[str] = ()
    least: Callable[[Schema], Least | None] = lambda schema: None
    watermark: str | None = None
    """The watermark minus the lookback, as text to send to an API."""
    item_watermarks: Mapping[tuple[str, ...], str | None] = field(default_factory=dict)
    """With `for_each`, what to send in place of `watermark`, by an item's values as text. A new item has none."""
    unloaded: Callable[[list[ListedFile]], list[ListedFile]] | None = None
    """Given the files at the path, returns those that no earlier load has read."""
    numbers_files: bool = False
    """The rows are to have the column `FILE_NUMBER`: their file's position in the list that `unloaded` returned."""
    published: Schema | None = None
    """The types that the contract's `columns` give to the source's columns, which inferred ones will have to fit."""
    window: Callable[[Schema], Range | None] = lambda schema: None
    """Given the source's columns, the range of one of them that the load keeps."""
    outside_window: Callable[[Schema], exp.Expr | None] | None = None
    """Given some columns as the transforms leave them, the condition that a row is of another window, if they tell."""
    filtered_rows_too: bool = False
    """The reader needs the rows that `filter_expression` drops, so a source must not leave them out."""
    before_initial_value_too: bool = False
    """The reader needs every key, so a database ignores `incremental.initial_value`. An API may require it."""
    former_names: Mapping[str, str] = field(default_factory=dict)
    """For a column that later files have renamed, its new name in lower case and its old one."""
    table_rows: Callable[[TableName], Relation | None] = lambda name: None
    """For a source that reads the warehouse: the rows to read in place of one of its tables. This is no mere hint."""
    in_place_of_source: Relation | None = None
    """For `read.changes`: the rows of the Delta table to load. The source's kind is then not asked."""
    keeps_bad_rows: bool = False
    """Files give a row for a bad value or a malformed line too, with the columns of `as_read`."""
    may_widen: bool = False
    """The table takes a wider type where the values need one."""
    position: Mapping[str, Any] | None = None
    """For a kind with `keeps_position`: the position that came with the last committed rows. None means the start.

    This is no mere hint. A load may read more than once and may commit nothing, so a read must not use up its rows.
    """
    changes: ChangesWanted | None = None
    """For a kind with a `log`: the rows must have `sources.changes.COLUMNS`. Without this they must not."""
    last_load_at: Callable[[], datetime | None] = lambda: None
    """When the bundle's last load began, even if it found nothing. None if this load keeps no earlier rows."""

    def narrow(self, engine: Engine, rows: Relation) -> Relation:
        """The rows of the window, or from the watermark on. Both include the rows that have a null there."""
        if window := self.window(rows.schema):
            return _in_window_or_null(engine, rows, window)
        return engine.narrow(rows, *least) if (least := self.least(rows.schema)) else rows


def _in_window_or_null(engine: Engine, rows: Relation, window: Range) -> Relation:
    """As two scans, since statistics can skip files for each condition, and not for one that joins them by OR."""
    column, names = window.column, build.columns(rows.schema.names)
    inside, nulls = (
        engine.narrow(rows, column, window.start, window.end),
        engine.narrow(rows, column, _PAST_ALL_WINDOWS),
    )
    return engine.define(
        build.union_all(
            build.select(names, inside.name, where=window.holds()),
            build.select(names, nulls.name, where=build.is_null(build.column(column.name))),
        )
    )


@dataclass(frozen=True)
class Reading:
    """The arguments of one read of a source."""

    bundle: Bundle
    engine: Engine
    store: Store
    context: RunContext
    wanted: Wanted


@dataclass(frozen=True)
class Condition:
    """One thing that a source needs of its server, which `doctor` reports as a finding of its own."""

    subject: str
    status: Literal["OK", "WARNING", "FAILED", "NOT_CHECKED"]
    message: str
    remedy: str | None = None
    is_shared: bool = False
    """It is about the server, so it is left out if an earlier source has found the same there."""


@dataclass(frozen=True)
class Probing:
    """The arguments of one check that a source answers."""

    bundle: Bundle
    context: RunContext
    timeout_seconds: float
    scratch: Path
    """An empty folder, which is removed afterwards."""
    spark_engine: Engine | None = None
    """On the spark engine, for a kind that reads no files and has `needs_spark` or `spark_packages`."""
    warnings: list[str] = field(default_factory=list)
    """A probe that adds to these makes its finding a warning."""
    conditions: list[Condition] = field(default_factory=list)
    store: Store | None = None
    """For a kind with a log, if the warehouse can be read without an engine."""
    position: Mapping[str, Any] | None = None
    """With a `store`: the position that the next load would be given."""
    key_columns: Sequence[str] = ()
    """For a kind with a log, as in `ChangesWanted`."""
    to_be_taken: Counter[str] = field(default_factory=Counter)
    """Shared by all probes: by name, how many of a server's limited things the earlier sources will still take."""


@dataclass(frozen=True)
class SourceVersion:
    digest: str
    """Differs whenever the source's rows or warnings would."""
    is_current: Callable[[], bool]
    """Called after the read: whether the source has been left alone since the digest was taken."""


@dataclass(frozen=True)
class SourceRows:
    rows: Relation | None
    """None for an empty source whose columns are unknown."""
    find_fault: Callable[[], None] = lambda: None
    """Called once reading has failed, to raise an error that says where."""
    warnings: Sequence[str] = ()
    require_unchanged: Callable[[], None] = lambda: None
    """Called once the rows have been read for the last time, to raise an error if a file has changed meanwhile."""
    locate: Callable[[Attempt], str | None] = lambda attempt: None
    """The file, and in a text file the line, of the first row that makes the attempt fail."""
    find_misfit: Callable[[], None] = lambda: None
    """Called once the table has refused the types, to raise an error for a value that made inference choose another."""
    position: Mapping[str, Any] | None = None
    """For a kind with `keeps_position`: where these rows end, as JSON's values and without secrets."""
    requested_since: str | None = None
    """The watermark that an API was sent, if these are only its rows from then on."""
    acknowledge: Callable[[], None] = lambda: None
    """Called once `position` is committed, so that the source may forget what came before. A kill may prevent it."""
    snapshot: Snapshot | None = None
    note: str | None = None
    """For a log: what was read, in a few words for the run's summary, such as "a snapshot"."""
