"""Warns when a derived table may still hold values computed from people who were erased upstream."""

from __future__ import annotations

import json
from collections.abc import Iterable, Set
from datetime import UTC, datetime

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.change_checks import mirrors_its_source
from contractforge.engines.base import total_rows
from contractforge.ingestion.modes.batch import Batch
from contractforge.ingestion.run_record import RunRecord
from contractforge.ledger.erasures import Action, Register
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import RunRow
from contractforge.ledger.runs import replaces_all_rows, standing_runs

_NOT_YET = datetime.max.replace(tzinfo=UTC)


def outdated_by_an_erasure(bundle: Bundle, record: RunRecord, batch: Batch | None = None) -> list[str]:
    """The warning, if it applies. `batch` is the planned load's, if the run has one.

    An ordinary load can't drop the outdated rows, since rows that the source has merely stopped giving must stay.
    """
    run = record.run
    sources = [str(name) for name in (*bundle.reads, bundle.item_table) if name and name != bundle.target]
    run.renewed_all_rows = None
    if not (sources and run.table_incarnation) or bundle.shadow or _computes_all_rows(run):
        return []
    register = record.ledger.erasures(bundle.environment.evidence_home)
    if not register.recorded:
        return []
    lineage = _Lineage(record.ledger, register, bundle.ingestion.subject_columns.keys())
    cleared = {name: at for name in sources if (at := lineage.cleared_at(name, {run.target_table}))}
    runs = record.history.successes() if cleared else []
    if not any(each.rows_written for each in runs) or _recomputed_at(runs, max(cleared.values())) != _NOT_YET:
        return []
    waiting = [name for name, at in cleared.items() if at == _NOT_YET]
    if not waiting and (
        _follows_the_erasure(bundle, record, runs, max(cleared.values())) or (batch and _renews_all_rows(batch, run))
    ):
        run.renewed_all_rows = True
        return []
    first = f"bring {', '.join(waiting)} up to date, and then " * bool(waiting)
    return [
        f"people were erased upstream, and {bundle.target} may still have what it made from their rows in "
        f"{', '.join(cleared)}; {first}run a full refresh"
    ]


def _computes_all_rows(run: RunRow) -> bool:
    return replaces_all_rows(run) or bool(run.refresh_note or run.renewed_all_rows)


def _follows_the_erasure(bundle: Bundle, record: RunRecord, runs: Iterable[RunRow], since: datetime) -> bool:
    """Whether the table mirrors its source, and no row has been quarantined since the erasure.

    A key with a quarantined row keeps its stored row, which may have been computed from an erased one.
    """
    if not mirrors_its_source(bundle.ingestion):
        return False
    later = (run for run in runs if run.started_at_utc > since)
    return not any(run.rows_quarantined for run in (*later, record.run))


def _renews_all_rows(batch: Batch, run: RunRow) -> bool:
    """Whether this load replaces, removes or confirms each stored row, in all of its columns."""
    ingestion, traits = batch.ingestion, batch.ingestion.mode.traits
    compares_some = ingestion.hash_keys or ingestion.hash_exclude_columns or ingestion.change_order
    if traits.keeps_history or traits.only_adds_rows or compares_some or ingestion.deletion_condition:
        return False
    renewed = run.rows_updated + run.rows_unchanged + run.rows_overwritten
    renewed += 0 if traits.current_flag else run.rows_deleted
    return batch.current is None or total_rows(batch.engine, batch.current) == renewed


def _recomputed_at(runs: Iterable[RunRow], since: datetime) -> datetime:
    """The end of the first load after `since` that computed the whole table. A table's first load counts."""
    is_empty = True
    for run in (run for run in standing_runs(runs) if run.read_rows_of_its_own):
        if run.started_at_utc > since and (is_empty or _computes_all_rows(run)):
            return run.finished_at_utc or _NOT_YET
        is_empty &= not run.rows_written
    return _NOT_YET


class _Lineage:
    """Traces erasures through upstream tables, from the control tables, since a Databricks job has no project.

    It covers only the kinds of subject for which the bundle names no column.
    """

    def __init__(self, ledger: Ledger, register: Register, named: Set[str]) -> None:
        self._ledger = ledger
        self._erasures = {
            row.erasure_id for row in register.recorded if set(json.loads(row.people_json) or register.kinds) - named
        }
        self._cleared: dict[str, datetime | None] = {}

    def cleared_at(self, table: str, downstream: set[str]) -> datetime | None:
        """When erased people's rows, or values derived from them, last left the table. None if it never had any."""
        if table not in self._cleared:
            self._cleared[table] = self._read(table, downstream | {table})
        return self._cleared[table]

    def _read(self, table: str, seen: set[str]) -> datetime | None:
        runs = self._ledger.successes_on(table)
        commits = [run for run in runs if run.mode == Action.ERASE and run.parent_run_id in self._erasures]
        if commits or not runs:
            return max(filter(None, (run.finished_at_utc for run in commits if run.rows_erased)), default=None)
        sources = {name for run in runs for name in run.source_tables} - seen
        if not (upstream := [at for name in sorted(sources) if (at := self.cleared_at(name, seen))]):
            return None
        incarnation = max(runs, key=lambda run: run.started_at_utc).table_incarnation
        return _recomputed_at((run for run in runs if run.table_incarnation == incarnation), max(upstream))
