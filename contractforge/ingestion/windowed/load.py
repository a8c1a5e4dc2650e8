"""The load of one window: a load like any other, of the rows in that window."""

from __future__ import annotations

from collections.abc import Sequence

from contractforge.context import RunContext
from contractforge.engines.base import total_rows
from contractforge.errors import ContractError
from contractforge.ingestion.erased.rows import ErasedRows
from contractforge.ingestion.load import Load
from contractforge.ingestion.other_writers import OtherWriters
from contractforge.ingestion.progress.base import Progress
from contractforge.ingestion.progress.window import OneWindow, WindowWork
from contractforge.ingestion.realigning import realigned
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.windowed.guards import WindowGuards
from contractforge.ingestion.writer import Writer
from contractforge.ledger.journal import Pinned
from contractforge.ledger.rows import RunRow, StateRow
from contractforge.quality import registry
from contractforge.sql.types import STRING
from contractforge.step_result import Status
from contractforge.storage.base import Table
from contractforge.windows.coverage import Coverage


def coverage_in(state: StateRow, writer: Writer) -> Coverage:
    """The loaded windows. Raises if they were cut by another column."""
    ingestion = writer.bundle.ingestion
    assert ingestion.execution.windowing
    coverage, [name] = Coverage.parse(state.windows_json, ingestion.execution.windowing.zone), ingestion.window_columns
    if coverage.column and coverage.column.lower() != name.lower():
        message = f"the loaded windows are of {coverage.column}; to change that, run a full refresh"
        raise ContractError(writer.bundle.problems([([*ingestion.execution.path, "column"], message)]))
    return coverage


class WindowLoad(Load):
    def __init__(self, writer: Writer, context: RunContext, work: WindowWork) -> None:
        super().__init__(writer, context)
        self._work, self._window = work, work.window
        self._coverage = Coverage()
        self._guards: WindowGuards | None = None

    def attempt(self, pinned: Pinned) -> RunRow:
        """After a commit conflict this runs again, and skips the window if the other run has loaded it."""
        pinned, record = realigned(self._writer, pinned), self._record
        self._coverage = coverage_in(record.starting_state(), self._writer)
        if self._coverage.loaded.covers(self._window) and not self._work.is_reload:
            record.run.skip_reason = f"another run has loaded the window {self._window.label}"
            return record.close_without_commit(Status.SKIPPED)
        self._guards = None
        if pinned.table and not (record.run.full_refresh or self._ingestion.watermark_columns):
            self._guards = WindowGuards(self._writer, self._context, self._work, self._coverage.loaded, pinned.table)
            record.warnings += self._guards.before_the_read()
        return super().attempt(pinned)

    def _progress(self, state: StateRow, table: Table | None, others: OtherWriters) -> list[Progress]:
        window = OneWindow(self._bundle, self._engine, self._record, self._work, self._coverage, table)
        return [window, *super()._progress(state, table, others)]

    def _stage(self, table: Table | None, progress: Sequence[Progress], erased: ErasedRows) -> Staged | None:
        if (staged := super()._stage(table, progress, erased)) is None:
            return None
        run = self._record.run
        if table is None and self._is_too_empty_for_a_table(staged):
            self._record.check(registry.check_count(self._ingestion, 0))
            return None
        if table and run.full_refresh and run.dry_run and not staged.count(self._engine, staged.is_accepted):
            self._record.check(registry.check_count(self._ingestion, 0))
            return None  # it is another window that will replace the table's rows
        if self._guards:
            self._guards.before_the_write(staged)
        return staged

    def _is_too_empty_for_a_table(self, staged: Staged) -> bool:
        """In an empty file every column is text, so the table is better created by a window with rows."""
        may_wait = self._record.run.windows_left or staged.data[self._ingestion.window_columns[0]].type == STRING
        return bool(may_wait) and not total_rows(self._engine, staged.rows)
