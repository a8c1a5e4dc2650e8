"""What follows from the rows of runs alone: their order, and which of them still count."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.modes import traits_of
from contractforge.ledger.rows import Identity, RunRow, now
from contractforge.step_result import Status


def identity(bundle: Bundle, context: RunContext) -> Identity:
    return {"target_table": str(bundle.target), "run_id": context.run_id, "bundle": bundle.stem}


def finished(run: RunRow, status: Status) -> RunRow:
    moment = now()
    seconds = round((moment - run.started_at_utc).total_seconds(), 3)
    return replace(run, status=status, finished_at_utc=moment, duration_seconds=seconds)


def in_load_order(runs: Iterable[RunRow]) -> list[RunRow]:
    """Sorted by load number, since a restored backup reuses table versions. Runs without a number come first."""
    return sorted(
        runs, key=lambda run: (run.sequence or 0, run.table_version_after or 0, not run.write_committed, run.run_ts_utc)
    )


def standing_runs(runs: Iterable[RunRow], up_to: str | None = None) -> list[RunRow]:
    """The successful runs that no restore has undone, oldest first: today, or just after the run `up_to`.

    A restore can itself be undone.
    """
    standing, wanted = [], up_to
    for run in reversed(in_load_order(runs)):
        if wanted in (None, run.run_id):
            standing.append(run)
            wanted = run.restored_run_id
    return standing[::-1]


def replaces_all_rows(run: RunRow) -> bool:
    """Whether the run discarded the table's rows. An overwrite that reads its own target only rearranges them."""
    reads_its_target = run.target_table in run.source_tables
    return not run.is_replay and (run.full_refresh or (traits_of(run.mode).replaces_all_rows and not reads_its_target))
