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
    """With `for_each`, each item's own watermark, keyed by the item's values as text. A new item has none."""
    unloaded: Callable[[list[ListedFile]], list[ListedFile]] | None = None
    """Given the files at the path, returns the files that no earlier load has read."""
    numbers_files: bool = False
    """The rows must have the column `FILE_NUMBER`: their file's position in the list that `unloaded` returned."""
    published: Schema | None = None
    """The types that the contract's `columns` give to the source's columns. Inferred types must fit these."""
    window: Callable[[Schema], Range | None] = lambda schema: None
    """Given the source's columns, the window's column and the range that the load keeps."""
    outside_window: Callable[[Schema], exp.Expr | None] | None = None
    """Given some transformed columns, the condition for a row outside the window. None if they can't decide."""
    filtered_rows_too: bool = False
    """The reader needs the rows that `filter_expression` drops, so a source must not leave them out."""
    before_initial_value_too: bool = False
    """The reader needs every key, so a database ignores `incremental.initial_value`. An API may require it."""
    former_names: Mapping[str, str] = field(default_factory=dict)
    """For a column that later files have renamed: its new name in lower case, to its old name."""
    table_rows: Callable[[TableName], Relation | None] = lambda name: None
    """For a source that reads the warehouse: the rows to read in place of a table. This is binding, not a hint."""
    in_place_of_source: Relation | None = None
    """For `read.changes`: the Delta table's rows to load. `read_rows` is then not called."""
    keeps_bad_rows: bool = False
    """A bad value or a malformed line in a file also gives a row, with the columns of `as_read`."""
    may_widen: bool = False
    """The table takes a wider type where the values need one."""
    position: Mapping[str, Any] | None = None
    """For a kind with `keeps_position`: the position that came with the last committed rows. None means the start.

    This is binding, not a hint. A load may read more than once and may commit nothing, so a read must not consume the
    source's rows.
    """
    changes: ChangesWanted | None = None
    """For a kind with a `log`: the rows must have `sources.changes.COLUMNS`. Without this they must not."""
    last_load_at: Callable[[], datetime | None] = lambda: None
    """When the bundle's last load began, even if it found nothing. None if this load keeps no earlier rows."""

    def narrow(self, engine: Engine, rows: Relation) -> Relation:
        """The rows in the window, or from the watermark on. Rows with a null in that column are included."""
        if window := self.window(rows.schema):
            return _in_window_or_null(engine, rows, window)
        return engine.narrow(rows, *least) if (least := self.least(rows.schema)) else rows


def _in_window_or_null(engine: Engine, rows: Relation, window: Range) -> Relation:
    """Uses two scans, since statistics can skip files for each condition, but not for their OR."""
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
    """One requirement on a source's server, which `doctor` reports as a separate finding."""

    subject: str
    status: Literal["OK", "WARNING", "FAILED", "NOT_CHECKED"]
    message: str
    remedy: str | None = None
    is_shared: bool = False
    """The condition is about the server, so it is omitted if an earlier source has reported it for that server."""


@dataclass(frozen=True)
class Probing:
    """The arguments of one probe of a source."""

    bundle: Bundle
    context: RunContext
    timeout_seconds: float
    scratch: Path
    """An empty folder, which is removed afterwards."""
    spark_engine: Engine | None = None
    """On the spark engine, for a kind that reads no files and has `needs_spark` or `spark_packages`."""
    warnings: list[str] = field(default_factory=list)
    """A probe that appends here turns its finding into a warning."""
    conditions: list[Condition] = field(default_factory=list)
    store: Store | None = None
    """For a kind with a log, if the warehouse can be read without an engine."""
    position: Mapping[str, Any] | None = None
    """With a `store`: the position that the next load would be given."""
    key_columns: Sequence[str] = ()
    """For a kind with a log, as in `ChangesWanted`."""
    to_be_taken: Counter[str] = field(default_factory=Counter)
    """Shared by all probes: how many of each limited resource, such as a server's slots, earlier sources will take."""


@dataclass(frozen=True)
class SourceVersion:
    digest: str
    """Differs whenever the source's rows or warnings would."""
    is_current: Callable[[], bool]
    """Called after the read: whether the source is unchanged since the digest was taken."""


@dataclass(frozen=True)
class SourceRows:
    rows: Relation | None
    """None for an empty source whose columns are unknown."""
    find_fault: Callable[[], None] = lambda: None
    """Called after a failed read, to raise an error that gives the place of the fault."""
    warnings: Sequence[str] = ()
    require_unchanged: Callable[[], None] = lambda: None
    """Called once the rows have been read for the last time, to raise an error if a file has changed meanwhile."""
    locate: Callable[[Attempt], str | None] = lambda attempt: None
    """The file, and in a text file the line, of the first row that makes the `Attempt` fail."""
    find_misfit: Callable[[], None] = lambda: None
    """Called after the table has refused the inferred types, to raise an error for the value that caused them."""
    position: Mapping[str, Any] | None = None
    """For a kind with `keeps_position`: the position after these rows, as JSON values and without secrets."""
    requested_since: str | None = None
    """The watermark that was sent to an API, if the rows are only those from that watermark on."""
    acknowledge: Callable[[], None] = lambda: None
    """Called once `position` is committed, so that the source may discard earlier data. A kill may prevent the call."""
    snapshot: Snapshot | None = None
    note: str | None = None
    """For a log: what was read, in a few words for the run's summary, such as "a snapshot"."""
