"""The runs that loaded a bundle's windows, or failed to."""

from __future__ import annotations

from datetime import datetime

from contractforge.ledger.history import History
from contractforge.ledger.predicates import at_least, matching, unlike
from contractforge.ledger.rows import RunRow
from contractforge.ledger.runs import in_load_order, standing_runs
from contractforge.sql import build
from contractforge.step_result import Status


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


def undone_run_ids(history: History) -> set[str]:
    runs = in_load_order(history.successes()) if history.has_restores() else []
    return {run.run_id for run in runs} - {run.run_id for run in standing_runs(runs)}
