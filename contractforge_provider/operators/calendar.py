"""Keeping a table's calendar of windows up to date, for the contract's page."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from airflow.sdk import Context
from airflow.sdk.bases.xcom import BaseXCom
from airflow.sdk.exceptions import AirflowRuntimeError

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.execution import Windowing
from contractforge.errors import ContractForgeError
from contractforge.ledger.rows import now
from contractforge.step_result import Status
from contractforge.windows.reports import WindowReport
from contractforge.windows.spans import Window
from contractforge.workspace import Workspace
from contractforge_provider.calendars import CALENDAR, Calendar, Progress, packed
from contractforge_provider.operators.reporting import map_index_of, push
from contractforge_provider.reports import key_of

if TYPE_CHECKING:
    from contractforge.steps.window_calendar import WindowsOnRecord

log = logging.getLogger(__name__)
_BETWEEN_PUSHES = timedelta(seconds=1)


def _on_record(bundle: Bundle, windowing: Windowing, workspace: Workspace) -> WindowsOnRecord:
    """Read the windows from the control tables. A failure is logged, and doesn't fail the task."""
    from contractforge.steps.recording import reportable
    from contractforge.steps.window_calendar import WindowsOnRecord, windows_on_record
    from contractforge.unexpected import panics_as_errors

    try:
        with panics_as_errors():
            return windows_on_record(bundle, windowing, workspace)
    except Exception as error:
        log.warning("The calendar of %s could not be read: %s", bundle.target, reportable(error, RunContext()))
        return WindowsOnRecord(doubt="the control tables could not be read")


def _calendar(bundle: Bundle, at: datetime, found: WindowsOnRecord, progress: Progress | None = None) -> Calendar:
    calendar = Calendar(
        at=at,
        table=str(bundle.target),
        coverage=found.coverage.as_json(),
        rows=packed(found.rows),
        doubt=found.doubt,
        progress=progress,
    )
    return calendar.with_failures(found.failures)


class CalendarKeeper:
    """Reads the control tables before and after a load. In between, it adds each window as it is done."""

    def __init__(
        self, bundle: Bundle, windowing: Windowing, workspace: Workspace, context: Context, *, is_full_refresh: bool
    ) -> None:
        self._bundle, self._windowing, self._workspace, self._context = bundle, windowing, workspace, context
        self._read()
        if is_full_refresh:
            self._found.doubt = "a full refresh began after the control tables were last read"
        self._progress = Progress(began=now(), at=now())
        self._push(self._progress)

    def _read(self) -> None:
        self._read_at, self._found = now(), _on_record(self._bundle, self._windowing, self._workspace)

    def _push(self, progress: Progress | None) -> None:
        self._pushed_at = now()
        calendar = _calendar(self._bundle, self._read_at, self._found, progress)
        push(self._context, key_of(CALENDAR, self._bundle.stem), calendar)

    def add(self, report: WindowReport) -> None:
        window = Window(datetime.fromisoformat(report.start), datetime.fromisoformat(report.end))
        found, progress, ingestion = self._found, self._progress, self._bundle.ingestion
        if report.status == Status.SUCCESS:
            found.coverage = found.coverage.with_window(window)
            found.rows[window] = report.rows_written
            if ingestion.merge_keys or ingestion.hash_keys or ingestion.delete_when:
                del found.rows[window]  # the report doesn't tell unchanged rows or deletions apart
            found.failures.pop(window, None)
        elif report.status == Status.FAILED:
            found.failures[window] = report.summary
            progress.failed += 1
        progress.has_gaps |= report.number > progress.done + 1
        progress.at, progress.done, progress.planned = now(), report.number, report.planned
        progress.label, progress.reached = report.label, window.end
        if report.number < report.planned and (report.number == 1 or now() - self._pushed_at >= _BETWEEN_PUSHES):
            try:
                self._push(progress)
            except AirflowRuntimeError as error:
                log.warning("The page could not be told of this progress: %s", error)

    def finish(self) -> None:
        self._read()
        self._push(None)


@contextmanager
def calendar_kept(bundle: Bundle, workspace: Workspace, run: RunContext, context: Context) -> Iterator[RunContext]:
    """Yields the run with `on_window` set. A task that is killed or deferred leaves its progress in the calendar."""
    if (windowing := bundle.ingestion.execution.windowing) is None:
        yield run
        return
    keeper = CalendarKeeper(bundle, windowing, workspace, context, is_full_refresh=run.full_refresh)
    try:
        yield replace(run, on_window=keeper.add)
    except ContractForgeError:
        keeper.finish()
        raise
    keeper.finish()


def check_calendar(bundle: Bundle, windowing: Windowing, workspace: Workspace, context: Context) -> str:
    """For a task that runs often: stores the calendar only if it has changed, and returns its digest."""
    calendar, task = _calendar(bundle, now(), _on_record(bundle, windowing, workspace)), context["ti"]
    key = key_of(CALENDAR, bundle.stem)
    place = {"dag_id": task.dag_id, "task_id": task.task_id, "run_id": task.run_id}
    stored = BaseXCom.get_one(key=key, map_index=map_index_of(context), include_prior_dates=True, **place)
    if (earlier := Calendar.parsed(stored)) is None or earlier.digest != calendar.digest:
        push(context, key, calendar)
    return calendar.digest
