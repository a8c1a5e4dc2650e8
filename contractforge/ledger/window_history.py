"""What the ledger remembers of a bundle's windows, beyond the spans in its state."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from contractforge.ledger.history import History
from contractforge.ledger.predicates import at_least, matching, unlike
from contractforge.ledger.rows import RunRow
from contractforge.ledger.runs import standing_runs
from contractforge.sql import build
from contractforge.step_result import Status
from contractforge.windows.spans import Spans, Window


@dataclass(frozen=True)
class RunKeyWork:
    """The work that was done under one run key."""

    finished: RunRow | None
    """The last window of the last try that left no window unloaded."""
    since: list[RunRow]
    """The windows that later tries have loaded. If there are any, the work was interrupted."""
    failed: Spans
    """The windows that the tries after `finished` could not load."""
    has_refreshed: bool

    @property
    def done(self) -> Spans:
        return _spans(self.since)


def _spans(runs: Iterable[RunRow]) -> Spans:
    return Spans.of(Window(run.window_start, run.window_end) for run in runs if run.window_start and run.window_end)


def _standing(history: History, runs: list[RunRow]) -> list[RunRow]:
    """`runs` without the successful runs that a restore has undone."""
    if not (runs and history.has_restores()):
        return runs
    standing = {run.run_id for run in standing_runs(history.successes())}
    return [run for run in runs if run.run_id in standing or run.status != Status.SUCCESS]


def under_key(history: History, run_key: str | None) -> RunKeyWork:
    if run_key is None:
        return RunKeyWork(None, [], Spans(), has_refreshed=False)
    own = history.of_the_table(bundle=history.bundle, run_key=run_key, dry_run=False)
    found = history.tables.read(RunRow, own, unlike(window_start=None))
    runs = sorted(_standing(history, found), key=lambda run: run.run_ts_utc)
    last = max((at for at, run in enumerate(runs) if run.windows_left == 0 and run.status != Status.FAILED), default=-1)
    loads = [run for run in runs[: last + 1] if run.status == Status.SUCCESS]
    since = [run for run in runs[last + 1 :] if run.status == Status.SUCCESS]
    failed = _spans(run for run in runs[last + 1 :] if run.status == Status.FAILED)
    return RunKeyWork(loads[-1] if loads else None, since, failed, any(run.full_refresh for run in (*loads, *since)))


def finished_window(history: History, run: RunRow, **key: str | None) -> RunRow | None:
    """The bundle's last successful load of this run's window with that `run_key` or `idempotency_key`."""
    if None in key.values():
        return None
    same = {"bundle": history.bundle, "window_start": run.window_start, "window_end": run.window_end}
    found = history.tables.read(RunRow, history.of_the_table(status=Status.SUCCESS, **same, **key))
    return max(_standing(history, found), key=lambda each: each.run_ts_utc, default=None)


def has_rows_without_a_window(history: History) -> bool:
    """Whether the bundle loaded rows before its contract had windows."""
    own = history.of_the_table(bundle=history.bundle, status=Status.SUCCESS, is_replay=False)
    runs = history.tables.read(RunRow, own, at_least("rows_inserted", 1))
    return any(run.window_start is None for run in _standing(history, runs))


def window_runs(history: History, since: datetime) -> list[RunRow]:
    """Oldest first: the loads of windows that end at `since` or later, and every failed load of a window.

    A load that failed before the table was created names no incarnation.
    """
    own = matching(target_table=history.target, bundle=history.bundle, dry_run=False)
    of_the_table = build.any_of([matching(table_incarnation=each) for each in (history.incarnation, None)])
    loaded = matching(at_least("window_end", since), status=Status.SUCCESS)
    failed = matching(unlike(window_end=None), status=Status.FAILED)
    runs = history.tables.read(RunRow, own, of_the_table, build.any_of([loaded, failed]))
    return sorted(runs, key=lambda run: run.run_ts_utc)
