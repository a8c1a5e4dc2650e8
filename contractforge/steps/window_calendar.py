"""What the control tables say of a bundle's windows: which are loaded, with how many rows, and which failed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.execution import Windowing
from contractforge.ledger.history import History
from contractforge.ledger.rows import RunRow, now
from contractforge.ledger.window_history import window_runs
from contractforge.step_result import Status
from contractforge.windows.coverage import Coverage
from contractforge.windows.grid import BEGINNING
from contractforge.windows.spans import Window
from contractforge.workspace import Workspace

MOST_COUNTED = 2000
"""Rows are looked up for this many of the latest windows, so that the cost doesn't grow with the table's age."""


@dataclass
class WindowsOnRecord:
    coverage: Coverage = field(default_factory=Coverage)
    rows: dict[Window, int] = field(default_factory=dict)
    """The rows that the window's last load gave the table."""
    failures: dict[Window, str] = field(default_factory=dict)
    """The error of each window whose last load failed."""
    doubt: str | None = None
    """Why the control tables can't be trusted, or None if they can."""


def windows_on_record(bundle: Bundle, windowing: Windowing, workspace: Workspace) -> WindowsOnRecord:
    ledger, moment = workspace.ledger(bundle.evidence_home), now()
    counted = list(islice(windowing.grid.ended_by(moment), MOST_COUNTED))
    with workspace, ledger.step():
        table = workspace.store.open(bundle.target)
        history = History(ledger.tables, str(bundle.target), table.info.incarnation if table else None, bundle.stem)
        runs = window_runs(history, counted[-1].end if len(counted) == MOST_COUNTED else BEGINNING)
        failures = {w: run.error_message or "" for w, run in _last_runs(runs).items() if run.status == Status.FAILED}
        if table is None:
            return WindowsOnRecord(failures=failures)
        last, state, undone = history.last_commit(), history.state(), history.undone_run_ids()
        if last and table.version is not None and table.version < (last.table_version_after or 0):
            return WindowsOnRecord(doubt="the table is older than its last load on record, as if it had been put back")
    loads = _last_runs(run for run in runs if run.status == Status.SUCCESS and run.run_id not in undone)
    rows = {window: run.rows_inserted + run.rows_updated + run.rows_unchanged for window, run in loads.items()}
    return WindowsOnRecord(Coverage.parse(state.windows_json if state else None, windowing.zone), rows, failures)


def failed_windows(history: History) -> dict[Window, RunRow]:
    """The failed run of each window that no run has loaded since."""
    starts = [run.window_start for run in window_runs(history, now()) if run.window_start]
    last = _last_runs(window_runs(history, min(starts))) if starts else {}
    return {window: run for window, run in last.items() if run.status == Status.FAILED}


def _last_runs(runs: Iterable[RunRow]) -> dict[Window, RunRow]:
    """Each window's last run, unless a later one overlaps it, as happens after a change of `every`."""
    last = {Window(run.window_start, run.window_end): run for run in runs if run.window_start and run.window_end}
    outdated: set[Window] = set()
    overlapping: list[Window] = []
    for window in sorted(last):
        overlapping = [each for each in overlapping if each.overlaps(window)]
        outdated.update(min(each, window, key=lambda w: last[w].run_ts_utc) for each in overlapping)
        overlapping.append(window)
    return {window: run for window, run in last.items() if window not in outdated}
