"""Where each table stands, from its control tables and its catalog. It writes nothing."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.execution import Catchup
from contractforge.contracts.loading import Entry
from contractforge.engines.base import count_rows
from contractforge.errors import ContractForgeError, DataError
from contractforge.governance.access_plan import Standing
from contractforge.ingestion.replay.waiting_rows import FINGERPRINT, PAYLOAD, WaitingRows
from contractforge.ledger.history import History
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import ERASURE_MODES, RunRow, StateRow, StepRow, now
from contractforge.plurals import counted
from contractforge.sql import build
from contractforge.state.attempts import Attempt, Label, Outcome
from contractforge.state.table import NOT_KNOWN, Terms, table_state
from contractforge.steps.recording import require_runnable
from contractforge.steps.validate_access import current_plan
from contractforge.steps.window_calendar import failed_windows
from contractforge.storage.base import Table
from contractforge.windows.coverage import Coverage
from contractforge.windows.grid import BEGINNING, FOREVER
from contractforge.windows.selection import missing, named
from contractforge.windows.spans import Spans, Window, shown
from contractforge.workspace import Workspace

_STEPS = ("validate", "ingest", "annotate", "validate_access")
_OUTCOMES = {"SUCCESS": Outcome.SUCCEEDED, "WARNED": Outcome.WARNED, "FAILED": Outcome.FAILED}


@dataclass
class TableStatus:
    """A count is None where it doesn't apply, and also where `notes` says that it could not be found out."""

    entry: Entry
    load: Label
    freshness: Label
    loaded_at: datetime | None = None
    run_id: str | None = None
    """Of the last load, whether it succeeded or failed."""
    progress: str | None = None
    missing_windows: int | None = None
    rows_in_quarantine: int | None = None
    """Those that a replay would try. A row that several loads have rejected counts once."""
    access_pending: int | None = None
    access_drifted: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def is_bad(self) -> bool:
        return "bad" in (self.load.tone, self.freshness.tone)


def table_statuses(entries: Sequence[Entry], workspace: Workspace) -> Iterator[TableStatus]:
    steps: dict[tuple[str, str], list[StepRow]] = {}
    for entry in entries:
        if (bundle := entry.facts) is None or entry.unreadable & {"target", "environment"}:
            yield TableStatus(entry, Label("Invalid", "bad", _first_problem(entry) or ""), Label(NOT_KNOWN, "warn"))
            continue
        require_runnable(bundle, RunContext())
        ledger = workspace.ledger(home := bundle.evidence_home)
        if home not in steps:
            steps[home] = ledger.latest_steps(workspace.quick_engine, _STEPS) if workspace.may_have_tables else []
        own = [row for row in steps[home] if (row.target_table, row.bundle) == (str(bundle.target), bundle.stem)]
        with ledger.step():
            yield _status(entry, bundle, own, workspace)


def _first_problem(entry: Entry) -> str | None:
    return str(entry.problems[0]) if entry.problems else None


def _status(entry: Entry, bundle: Bundle, steps: list[StepRow], workspace: Workspace) -> TableStatus:
    ledger, table = workspace.ledger(bundle.evidence_home), workspace.store.open(bundle.target)
    minutes = bundle.operations and bundle.operations.freshness_sla_minutes
    terms = Terms(timedelta(minutes=minutes) if minutes else None, None, _first_problem(entry), entry.unreadable)
    real = [row for row in steps if not _is_of_a_dry_run(row)]
    loaded_at = ledger.last_loaded_at(bundle)
    loaded = [Attempt("freshness", Outcome.SUCCEEDED, loaded_at, loaded_at=loaded_at)] if loaded_at else []
    state = table_state(terms, [*map(_attempt, real), *loaded], now())
    last = max((row for row in real if row.step == "ingest"), key=lambda row: row.finished_at_utc, default=None)
    status = TableStatus(entry, state.load, state.freshness, loaded_at, last.run_id if last else None)
    if entry.bundle is None:
        return status
    if status.load.tone != "bad":
        status.load = (
            _doubt(real, table, ledger.successes_on(str(bundle.target)) if table is None else []) or status.load
        )
    if last and last.contract_digest != bundle.digest:
        status.notes += ("its contract has changed since the last load",)
    status.notes += tuple(_since_the_load(bundle, ledger, loaded_at)) if loaded_at else ()
    if loaded_at and not last:
        status.notes += ("only another bundle has loaded its table, or this bundle under an earlier name",)
    history = History(ledger.tables, str(bundle.target), table.info.incarnation if table else None, bundle.stem)
    for name, part in (("progress", _add_progress), ("quarantine", _add_quarantine), ("access", _add_access)):
        try:
            part(status, bundle, table, history, workspace)
        except ContractForgeError as error:
            status.notes += (f"its {name} is not known: {error}",)
    return status


def _since_the_load(bundle: Bundle, ledger: Ledger, loaded_at: datetime) -> Iterator[str]:
    if restores := [run for run in ledger.commits_after(str(bundle.target), loaded_at) if run.restored_run_id]:
        last = max(restores, key=lambda run: run.run_ts_utc)
        yield f"it was restored to run {last.restored_run_id} after its last load"
    if changed := _changed_inputs(bundle, ledger, loaded_at):
        yield f"behind: {', '.join(changed)} changed after this table's last load"


def _changed_inputs(bundle: Bundle, ledger: Ledger, loaded_at: datetime) -> list[str]:
    """The tables that the bundle reads, and whose rows a later load, replay, restore or erasure has changed."""

    def changed_rows(run: RunRow) -> bool:
        if run.mode in ERASURE_MODES:  # it erases the tables that name people too
            return bool(run.rows_erased and not any((bundle.ingestion.subjects or {}).values()))
        return bool(run.rows_written or run.rows_overwritten or run.restored_run_id)

    return [
        str(name)
        for name in bundle.reads
        if name != bundle.target and any(changed_rows(run) for run in ledger.commits_after(str(name), loaded_at))
    ]


def _is_of_a_dry_run(row: StepRow) -> bool:
    """Release 0.1.0 recorded `dry_run` for the load alone."""
    return bool(json.loads(row.result_json).get("dry_run")) or (row.step, row.status) == ("annotate", "SKIPPED")


def _attempt(row: StepRow) -> Attempt:
    outcome = _OUTCOMES.get(row.status, Outcome.SKIPPED)
    if outcome is Outcome.SUCCEEDED and json.loads(row.result_json).get("quality_status") == "WARNED":
        outcome = Outcome.WARNED
    return Attempt(row.step, outcome, row.finished_at_utc, row.error_message or row.summary)


def _doubt(steps: list[StepRow], table: Table | None, successes: Sequence[RunRow]) -> Label | None:
    """Why the last recorded load may not be the table's state."""
    if table is None and any(run.write_committed for run in successes):
        return Label("Missing", "bad", "it was loaded, and the table is gone")
    began = max((row.finished_at_utc for row in steps if row.step == "validate"), default=None)
    if began and not any(row.step == "ingest" and row.finished_at_utc > began for row in steps):
        return Label("Unfinished", "warn", f"a run began at {began:%Y-%m-%d %H:%M} UTC, and is running or was killed")
    return None


def _add_progress(status: TableStatus, bundle: Bundle, table: Table | None, history: History, _: Workspace) -> None:
    state = history.state() if table else None
    status.progress = _progress(state, history) if state else None
    if windowing := bundle.ingestion.execution.windowing:
        loaded = Coverage.parse(state.windows_json if state else None, windowing.zone).loaded
        done = loaded
        if isinstance(windowing, Catchup):  # it starts at a watermark, so nothing is due before its first load
            done = Spans.of([Window(BEGINNING, loaded.spans[0].start if loaded else FOREVER), *loaded])
        gaps = list(missing(windowing.grid, done, now()))
        status.missing_windows = len(gaps)
        status.progress = f"up to {shown(loaded.spans[-1].end, windowing.zone)}" if loaded.spans else status.progress
        status.notes += (f"missing windows: {named(gaps, windowing.grid)}",) if gaps else ()
        if failed := [window for window in failed_windows(history) if loaded.touches(window)]:
            status.notes += (
                f"windows whose reload failed, so their earlier rows stay: {named(failed, windowing.grid)}",
            )


def _progress(state: StateRow, history: History) -> str | None:
    if state.watermark_value:
        return _watermark(state.watermark_value)
    if state.files_id:
        rows = history.loaded_files(state.files_id)
        count = len({row.path_digest or row.path for row in rows} - {row.moved_from for row in rows})
        return counted(count, "file")
    return "follows its input" if state.refresh_json else "keeps a position" if state.position_json else None


def _watermark(stored: str) -> str:
    try:
        return ", ".join(f"{column} {each['value']}" for column, each in json.loads(stored).items())
    except (ValueError, AttributeError, LookupError, TypeError):
        raise DataError("the stored watermark can't be read") from None


def _add_quarantine(
    status: TableStatus, bundle: Bundle, table: Table | None, history: History, workspace: Workspace
) -> None:
    rows, engine = None, workspace.quick_engine
    if table and history.has_rejected_rows():
        rows = WaitingRows(engine, history, table, has_watermark=bool(bundle.ingestion.watermark_columns)).read()
    each_row = build.columns([FINGERPRINT, PAYLOAD])
    distinct = rows and build.select(each_row, rows.name, group_by=each_row.values())
    status.rows_in_quarantine = count_rows(engine, distinct, build.literal(True))[0] if distinct else 0


def _add_access(status: TableStatus, bundle: Bundle, _: Table | None, __: History, workspace: Workspace) -> None:
    """Against the catalog as it is now, so an edit of the contract shows before any run."""
    if bundle.access and bundle.access.mode != "ignore":
        plan = current_plan(bundle, workspace)
        status.access_drifted = sum(entry.is_drift for entry in plan.entries)
        status.access_pending = sum(not entry.is_drift for entry in plan.changes)
        if any(entry.standing is Standing.UNKNOWN for entry in plan.entries):
            status.notes += ("some of its access is not known, since this principal may not see it",)
