"""The load of one window: a load like any other, with the guards that windows need."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.execution import Windowing
from contractforge.engines.base import Relation, count_rows
from contractforge.errors import AlreadyLoadedError, ContractError
from contractforge.ingestion.load import Load
from contractforge.ingestion.other_writers import OtherWriters
from contractforge.ingestion.progress.appended_rows import AppendedRows
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.progress.window import OneWindow, WindowWork, range_of, type_refusal
from contractforge.ingestion.realigning import realigned
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.writer import Writer
from contractforge.ledger.journal import Pinned
from contractforge.ledger.rows import RunRow, StateRow
from contractforge.ledger.window_history import has_rows_without_a_window
from contractforge.quality import registry
from contractforge.sql import build
from contractforge.sql.types import STRING, Column
from contractforge.step_result import Status
from contractforge.storage.base import Table
from contractforge.windows.coverage import Coverage
from contractforge.windows.grid import FOREVER
from contractforge.windows.spans import Window


def coverage_in(state: StateRow, writer: Writer) -> Coverage:
    """Windows of another column say nothing about this one."""
    ingestion = writer.bundle.ingestion
    assert ingestion.execution.windowing
    coverage, [name] = Coverage.parse(state.windows_json, ingestion.execution.windowing.zone), ingestion.window_columns
    former = [
        getattr(each, "renamed_from", None) for key, each in ingestion.columns.items() if key.lower() == name.lower()
    ]
    if coverage.column and coverage.column.lower() not in (str(each).lower() for each in (name, *former)):
        message = f"the loaded windows are of {coverage.column}; to change that, run a full refresh"
        raise ContractError(writer.bundle.problems([([*ingestion.execution.path, "column"], message)]))
    return coverage


class WindowLoad(Load):
    def __init__(self, writer: Writer, context: RunContext, work: WindowWork) -> None:
        super().__init__(writer, context)
        assert self._ingestion.execution.windowing
        self._work, self._window = work, work.window
        self._windowing: Windowing = self._ingestion.execution.windowing
        self._coverage = Coverage()

    def attempt(self, pinned: Pinned) -> RunRow:
        """A run that loses a race comes here again, and finds what the winner has loaded."""
        pinned, record = realigned(self._writer, pinned), self._record
        self._coverage = coverage_in(record.starting_state(), self._writer)
        if self._coverage.loaded.covers(self._window) and not self._work.is_reload:
            record.run.skip_reason = f"another run has loaded the window {self._window.label}"
            return record.close_without_commit(Status.SKIPPED)
        is_unguarded = self._ingestion.mode.traits.only_adds_rows and not self._ingestion.watermark_columns
        if pinned.table and is_unguarded and not record.run.full_refresh:
            self._require_no_stored_rows(pinned.table)
        return super().attempt(pinned)

    def _stored_from(self, table: Table, window: Window) -> Relation | None:
        """The table's rows in a window, if it has a column that windows can cut."""
        [name] = self._ingestion.window_columns
        if name not in table.schema or type_refusal(column := table.schema[name], self._windowing):
            return None
        within, rows = range_of(window, column, self._windowing), self._engine.scan(table)
        rows = rows if column.type == STRING else self._engine.narrow(rows, column, within.start, within.end)
        return self._engine.define(build.select(build.columns(rows.schema.names), rows.name, where=within.holds()))

    def _require_no_stored_rows(self, table: Table) -> None:
        """The table may have rows from before the contract had windows, or from before the bundle was renamed."""
        history, shown = self._record.history, self._window.shown(self._windowing.zone)
        if self._coverage.loaded.touches(self._window):
            raise AlreadyLoadedError(f"another run has appended a part of {shown}; the next run loads the rest")
        stored = self._stored_from(table, self._window)
        if not stored or not (count := count_rows(self._engine, stored, build.literal(True))[0]):
            return
        others = OtherWriters(self._bundle, self._context, history)
        if not (others.present or others.elsewhere) or has_rows_without_a_window(history):
            raise AlreadyLoadedError(
                f"{self._bundle.target} has {count:,} rows from {shown} that were not loaded as a window, and an "
                "append would double them. Move start past the stored rows, use mode: replace, or run a full refresh"
            )

    def _progress(self, start: Checkpoint, table: Table | None, appended: AppendedRows | None) -> list[Progress]:
        window = OneWindow(self._bundle, self._engine, self._record, self._work, self._coverage, table)
        return [window, *super()._progress(start, table, appended)]

    def _stage(self, table: Table | None, progress: Sequence[Progress]) -> Staged | None:
        if (staged := super()._stage(table, progress)) is None:
            return None
        run = self._record.run
        if table is None and self._is_too_empty_for_a_table(staged):
            self._record.check(registry.check_count(self._ingestion, 0))
            return None
        if table and run.full_refresh and run.dry_run and not staged.count(self._engine, staged.is_accepted):
            self._record.check(registry.check_count(self._ingestion, 0))
            return None  # it is another window that will replace the table's rows
        if table and not run.full_refresh:
            self._record.warnings += self._reverted_keys(table, staged)
        return staged

    def _is_too_empty_for_a_table(self, staged: Staged) -> bool:
        """In an empty file every column is text, so the table is better created by a window with rows."""
        may_wait = self._record.run.windows_left or staged.data[self._ingestion.window_columns[0]].type == STRING
        return bool(may_wait) and not staged.count(self._engine, build.literal(True))

    def _reverted_keys(self, table: Table, staged: Staged) -> list[str]:
        """A warning if an earlier window changes keys that a later one has written, and nothing orders the changes."""
        ingestion, later = self._ingestion, Window(self._window.end, FOREVER)
        keys, is_ordered = ingestion.keys, ingestion.change_order or ingestion.version_columns
        if not keys or is_ordered or ingestion.watermark_columns or not self._coverage.loaded.touches(later):
            return []
        is_alike = all(key in table.schema and table.schema[key].type == staged.data[key].type for key in keys)
        if not is_alike or (stored := self._stored_from(table, later)) is None:
            return []
        new = build.select(build.columns(keys), staged.rows.name, where=staged.is_accepted)
        same = build.all_of(_same(table.schema[key]) for key in keys)
        found = build.join(build.select({"n": build.count_rows()}, stored.name, alias="t"), new, "s", same)
        if not self._engine.fetch(found)[0]["n"]:
            return []
        [name], key = ingestion.window_columns, "scd2_" * ingestion.mode.traits.keeps_history + "sequence_by"
        return [f"keys stored with a later {name} take this window's values; to keep the latest, add {key}: {name}"]


def _same(key: Column) -> exp.Expr:
    return build.equals(*(build.comparable(build.column(key.name, side), key.type) for side in "ts"))
