"""The ingest step of a contract with windows: a load for each window, in this one process."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from contractforge.context import RunContext, new_id
from contractforge.contracts.bundle import Bundle
from contractforge.errors import (
    ContractError,
    ContractForgeError,
    DataError,
    EvidenceError,
    InternalError,
    PrivilegeError,
    Problem,
    QualityError,
)
from contractforge.ingestion.erased.upstream import outdated_by_an_erasure
from contractforge.ingestion.progress.window import WindowWork
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.windowed.load import WindowLoad
from contractforge.ingestion.windowed.plan import WindowPlan, WindowPlanner
from contractforge.ledger.rows import RunRow, StateRow
from contractforge.results import IngestResult
from contractforge.sources.window_parameters import in_some_window, in_window
from contractforge.step_result import Status
from contractforge.steps.loads import Loads
from contractforge.steps.recording import recorded
from contractforge.steps.windowed_result import Totals, WindowedResult, without_windows
from contractforge.windows import selection
from contractforge.windows.spans import Spans, Window
from contractforge.workspace import Workspace

log = logging.getLogger(__name__)
_ERRORS_THAT_STOP_ALL_WINDOWS = (EvidenceError, InternalError, PrivilegeError)
_EMPTY_WINDOW_WARNING = (
    "a window without rows counts as loaded; to fail until its rows arrive, set quality_rules.min_rows: 1"
)


class _Rehearsal(RunRecord):
    """The dry run that comes before a full refresh. It leaves evidence only if it fails."""

    def close_without_commit(self, status: Status, moved: StateRow | None = None) -> RunRow:
        if status != Status.FAILED:
            return replace(self.run, status=status)
        self.run.dry_run = False
        return super().close_without_commit(status, moved)


class WindowedIngest:
    def __init__(self, loads: Loads, bundle: Bundle, workspace: Workspace, context: RunContext) -> None:
        assert bundle.ingestion.execution.windowing
        self._loads, self._bundle, self._workspace, self._context = loads, bundle, workspace, context
        self._windowing = bundle.ingestion.execution.windowing
        self._is_dry = context.dry_run or bundle.ingestion.dry_run
        self._totals = Totals()
        self._failures: list[tuple[Window, ContractForgeError]] = []

    def run(self) -> WindowedResult:
        loads, context = self._loads, self._context
        record = loads.record(context)
        opening = without_windows(loads.result(record, record.run))
        with recorded(opening, loads.ledger, self._workspace, context) as step:
            try:
                plan = self._plan(record)
                if not plan.windows:
                    record.run.skip_reason = plan.skip_reason
                    record.warnings += outdated_by_an_erasure(self._bundle, record)
                    record.close_without_commit(Status.SKIPPED)
                else:
                    self._load_all(plan)
            except ContractForgeError as error:
                step.result = without_windows(error.result) if isinstance(error.result, IngestResult) else step.result
                raise
            planned = without_windows(loads.result(record, record.run))
            step.result = self._totals.result(planned.warnings) if plan.windows else planned
            if self._failures:
                raise self._failure()
        return step.result

    def _plan(self, record: RunRecord) -> WindowPlan:
        context = in_some_window(self._bundle, self._context)
        plan = self._loads.run(record, context, lambda writer: WindowPlanner(writer, context).plan)
        assert isinstance(plan, WindowPlan)
        return plan

    def _load_all(self, plan: WindowPlan) -> None:
        self._materialize_frame()
        windows = self._rehearsed(plan) if plan.replaces_table and not self._is_dry else plan.windows
        self._totals = totals = Totals(planned=len(windows))
        refreshes, found_empty, planned = plan.refreshes, list[Window](), Spans.of(windows)
        for number, window in enumerate(windows, 1):
            owed = windows if refreshes else ()
            work = WindowWork(window, plan.reloads.covers(window), tuple(found_empty), owed, planned)
            context = replace(self._context, full_refresh=refreshes)
            context = context if number == len(windows) else replace(context, run_id=new_id())
            result = self._load(work, context, windows_left=len(windows) - number + len(self._failures))
            result.warnings += [_EMPTY_WINDOW_WARNING] * self._is_unexpectedly_empty(result)
            report = totals.add(window, result)
            log.info("Window %d of %d, %s: %s. %s", number, len(windows), window.label, report.status, report.summary)
            if context.on_window:
                context.on_window(report)
            if result.write_committed:
                refreshes, found_empty = False, []
            elif result.status == Status.SUCCESS and result.table_incarnation is None:
                found_empty.append(window)
            if result.error_type and self._must_stop(has_replaced_nothing=refreshes and plan.replaces_table):
                return
        if plan.replaces_table and self._is_dry and not (totals.has_rows or self._bundle.ingestion.allow_empty):
            error = DataError("a full refresh found no rows to load; to empty the table, set allow_empty: true")
            self._failures.append((windows[-1], error))

    def _is_unexpectedly_empty(self, result: IngestResult) -> bool:
        """Whether the window was empty and won't be read again. Only a load with a watermark reads such rows later."""
        ingestion = self._bundle.ingestion
        is_empty = result.status == Status.SUCCESS and not result.rows_read
        return is_empty and not (ingestion.allow_empty or ingestion.watermark_columns)

    def _must_stop(self, *, has_replaced_nothing: bool) -> bool:
        is_general = isinstance(self._failures[-1][1], _ERRORS_THAT_STOP_ALL_WINDOWS)
        return self._windowing.stop_on_failure or is_general or has_replaced_nothing

    def _materialize_frame(self) -> None:
        """Materialize an in-memory source, since a stream can be read only once and every window reads the source."""
        frame = self._context.frame
        if frame is not None and not type(frame).__module__.startswith("pyspark"):
            from contractforge.engines.frames import arrow_table

            self._context = replace(self._context, frame=arrow_table(frame))

    def _rehearsed(self, plan: WindowPlan) -> Sequence[Window]:
        """Dry-run every window before a full refresh. Returns the windows, starting with the first that has rows."""
        with_rows = []
        for number, window in enumerate(plan.windows, 1):
            context = replace(self._context, run_id=new_id(), dry_run=True)
            result = self._load(WindowWork(window, is_reload=True), context, len(plan.windows), _Rehearsal)
            log.info("Checked window %d of %d, %s", number, len(plan.windows), window.label)
            if result.error_type:
                error = _with_note(self._failures.pop()[1], f"in the window {window.label}; the table is as it was")
                raise error
            with_rows += [window] * bool(result.rows_written)
        first = next(iter(with_rows), plan.windows[0])
        return [first, *(window for window in plan.windows if window != first)]

    def _load(
        self, work: WindowWork, context: RunContext, windows_left: int, kind: type[RunRecord] = RunRecord
    ) -> IngestResult:
        loads, window = self._loads, work.window
        context = in_window(self._bundle, context, window)
        record = loads.record(context, kind)
        record.run = replace(
            record.run,
            window_start=window.start,
            window_end=window.end,
            window_label=window.label,
            windows_left=windows_left,
            parent_run_id=record.run.parent_run_id or self._context.run_id,
        )
        try:
            return loads.result(record, loads.run(record, context, lambda w: WindowLoad(w, context, work).attempt))
        except ContractForgeError as error:
            if not isinstance(result := error.result, IngestResult):
                raise
            self._failures.append((window, error))
            result.set_failed(error)
            return result
        finally:
            self._workspace.release_engines()

    def _failure(self) -> ContractForgeError:
        """The first failed window's error, with a note about the other windows."""
        (window, error), grid = self._failures[0], self._windowing.grid
        note = f"in the window {window.label}"
        if others := [window for window, _ in self._failures[1:]]:
            note += f"; {len(others):,} more failed: {selection.named(others, grid)}"
        if self._context.full_refresh and self._totals.has_committed:
            note += "; the full refresh has removed the rows of the windows still to load, and the next run loads them"
        if isinstance(error, QualityError):
            stopped = (each for _, each in self._failures if isinstance(each, QualityError))
            error.rules = tuple(dict.fromkeys(name for each in stopped for name in each.rules))
        return _with_note(error, note)


def _with_note(error: ContractForgeError, note: str) -> ContractForgeError:
    if isinstance(error, ContractError) and not error.redacted:
        error.problems = (*error.problems, Problem(f"({note})"))
    else:
        message = f"{error}\n({note})"
        error.redacted, error.args = error.redacted and message, (message,)
    return error
