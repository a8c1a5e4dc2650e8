"""Loading the rows of one window of time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import reduce

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.execution import Windowing
from contractforge.engines.base import Engine, count_rows, select_all
from contractforge.errors import ContractError, DataError
from contractforge.ingestion.columns import unaltered_origin
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import Outcome, Staged, is_kept, set_outcome
from contractforge.ingestion.transforming.pipeline import Pipeline
from contractforge.ledger.rows import RunRow
from contractforge.sources.request import Wanted
from contractforge.sources.window_parameters import selects_its_window
from contractforge.sql import build
from contractforge.sql.ranges import Range
from contractforge.sql.types import DATETIME_KINDS, STRING, TIMESTAMP_KINDS, VOID, Column, Kind, Schema, SqlType
from contractforge.storage.base import Table
from contractforge.windows.coverage import Coverage
from contractforge.windows.spans import Spans, Window, wall_clock

_DAY = r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"


@dataclass(frozen=True)
class WindowWork:
    """One window, and what its run knows about it."""

    window: Window
    is_reload: bool = False
    """Load it even if it is loaded."""
    found_empty: Sequence[Window] = ()
    """Earlier windows without rows, which couldn't be recorded for lack of a table."""
    owed: Sequence[Window] = ()
    """In a full refresh, all of its windows."""
    planned: Spans = field(default_factory=Spans)
    """All the windows of the run."""


def type_refusal(column: Column, windowing: Windowing) -> str | None:
    """Why windows can't cut a column of this type."""
    name, kind = column.name, column.type.kind
    if kind in TIMESTAMP_KINDS or column.type == VOID:
        return None
    if kind not in (Kind.DATE, Kind.STRING):
        return f"{name} is {column.type}, and windows need a date or a time; derive one with transform.derive"
    if windowing.grid.has_whole_days:
        return None
    if kind is Kind.DATE:
        return f"{name} is a date, so every window must start and end at midnight"
    return f"{name} is text, which only windows of whole days can cut; add transform.cast: {{{name}: timestamp}}"


def range_of(window: Window, column: Column, windowing: Windowing) -> Range:
    """Dates, and times without a zone, are read on the wall clock of the contract's zone."""

    def text(moment: datetime) -> str:
        if column.type.kind is Kind.TIMESTAMP:
            return f"{moment:%Y-%m-%d %H:%M:%S}Z"
        local = wall_clock(moment, windowing.zone)
        return str(local if column.type.kind is Kind.TIMESTAMP_NTZ else local.date())

    return Range(column, text(window.start), text(window.end))


class OneWindow(Progress):
    """Rows of other windows are not read, and not counted. Rows with a null are read, and fail not_null."""

    def __init__(
        self,
        bundle: Bundle,
        engine: Engine,
        record: RunRecord,
        work: WindowWork,
        coverage: Coverage,
        table: Table | None,
    ) -> None:
        ingestion = bundle.ingestion
        assert ingestion.execution.windowing
        self._bundle, self._engine, self._record = bundle, engine, record
        self._work, self._coverage, self._windowing = work, coverage, ingestion.execution.windowing
        self._name, self._path = ingestion.window_columns[0], [*ingestion.execution.path, "column"]
        is_stored = table and self._name in table.schema and not record.run.full_refresh
        self._stored_type = table.schema[self._name].type if table and is_stored else None
        self._source_selects, self._table = selects_its_window(ingestion.source), table

    def _range(self, column: Column) -> Range:
        return range_of(self._work.window, column, self._windowing)

    def _type(self, data: Schema) -> SqlType:
        """The window column's type. The table's type wins, so that a row stays in its window once it is stored."""
        found = self._stored_type or data[self._name].type
        return STRING if found == VOID else found

    def _in_the_table(self, data: Schema) -> Range:
        return self._range(Column(data[self._name].name, self._type(data)))

    def narrow(self, wanted: Wanted) -> Wanted:
        if self._source_selects:
            return wanted
        return replace(wanted, window=self._in_the_source, outside_window=self._outside_by)

    def _outside_by(self, some: Schema) -> exp.Expr | None:
        is_told = self._name in some and not type_refusal(Column(self._name, self._type(some)), self._windowing)
        return self._is_outside(some) if is_told else None

    def _in_the_source(self, source: Schema) -> Range | None:
        """The range to push down to the source. None if a transform changes the column.

        Text is read whole, so that a value which is no date is noticed.
        """
        if (column := unaltered_origin(self._bundle.ingestion, source, self._name)) is None:
            return None
        is_time = column.type.kind in DATETIME_KINDS and not type_refusal(column, self._windowing)
        return self._range(column) if is_time and self._stored_type in (None, column.type) else None

    def _value(self, data: Schema) -> exp.Expr:
        value, wanted = build.column(self._name), self._type(data)
        return value if data[self._name].type == wanted else build.try_cast(value, wanted)

    def _is_no_date(self, data: Schema) -> exp.Expr:
        """Matches text that is no date, or whose offset is not the contract's zone's and so may mean another day."""
        if self._type(data) != STRING:
            return build.literal(False)
        offset = "(Z|[+]00:?00)?" if self._windowing.timezone == "UTC" else ""
        return build.is_true(build.negate(build.matches(self._value(data), f"^{_DAY}([T ][0-9:.]+{offset})?$")))

    def _is_outside(self, data: Schema) -> exp.Expr:
        window, value = self._in_the_table(data), self._value(data)
        start, end = (build.cast(build.literal(text), window.column.type) for text in (window.start, window.end))
        beyond = build.any_of([build.operator(exp.LT, value, start), build.operator(exp.GTE, value, end)])
        return build.all_of([build.is_true(beyond), build.negate(self._is_no_date(data))])

    @property
    def may_read_old_files(self) -> bool:
        return bool(self._bundle.ingestion.source.file_format)

    def is_older_than(self, column: str, first: RunRow) -> bool:
        """An earlier window that has values in the column has had it since, so its files have lost it."""
        table, is_earlier = self._table, first.window_start and self._work.window.end <= first.window_start
        if not (is_earlier and table and self._name in table.schema):
            return False
        inside = build.negate(self._is_outside(table.schema))
        has_value = build.all_of([inside, build.is_not_null(build.column(column))])
        return not count_rows(self._engine, self._engine.scan(table), has_value)[0]

    def flag_loaded_rows(self, pipeline: Pipeline) -> None:
        data = pipeline.data
        refusal = type_refusal(Column(self._name, self._type(data)), self._windowing)
        if refusal and not (data[self._name].type == VOID or pipeline.is_empty(self._engine, self._name)):
            raise ContractError(self._bundle.problems([(self._path, refusal)]))
        if refusal:
            return
        if self._source_selects:
            set_outcome(pipeline, "execution", self._is_outside(data), Outcome.FILTERED)
        else:
            rows = pipeline.rows
            inside = build.negate(self._is_outside(data))
            pipeline.rows = self._engine.define(select_all(rows, inside))

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        self._require_dates(staged)
        if self._source_selects and (outside := staged.count(self._engine, self._is_outside(staged.data))):
            self._record.warnings.append(
                f"the source gave rows whose {self._name} is outside the window ({outside:,}). They count as filtered, "
                "and load only if the source also gives them for their own window"
            )
        work, is_instant = self._work, self._type(staged.data).kind is Kind.TIMESTAMP
        coverage = replace(
            self._coverage, column=self._name, clock_zone=None if is_instant else self._windowing.timezone
        )
        coverage = replace(coverage, owed=Spans.of(work.owed)) if work.owed else coverage
        stored = reduce(Coverage.with_window, [*work.found_empty, work.window], coverage).as_json()
        if stored == checkpoint.state.windows_json:
            return checkpoint
        return replace(checkpoint, state=replace(checkpoint.state, windows_json=stored))

    def _require_dates(self, staged: Staged) -> None:
        if self._type(staged.data) != STRING:
            return
        if count := staged.count(self._engine, build.all_of([is_kept(), self._is_no_date(staged.data)])):
            problem = (
                f"{self._name} is text, and {count:,} of its values are not a date such as 2026-03-01, with or without "
                f"a time in {self._windowing.timezone}. Make it a date or a timestamp, with transform.cast or derive"
            )
            raise DataError(str(self._bundle.locator.problem(self._path, problem)))

    def extend(self, staged: Staged, scope: Scope) -> Scope:
        return replace(scope, window=self._in_the_table(staged.data))

    def read_again(self, staged: Staged) -> exp.Expr | None:
        """Every window reads the rows with a null. Replacing makes the earlier rejected rows obsolete by itself."""
        ingestion = self._bundle.ingestion
        if ingestion.mode.is_keyed and self._coverage.loaded.touches(self._work.window):
            return build.literal(True)
        is_null = build.is_null(build.column(self._name))
        return is_null if staged.count(self._engine, is_null) else None
