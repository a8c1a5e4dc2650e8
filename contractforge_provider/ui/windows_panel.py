"""A contract's windows for the pages: the newest calendar that a task has stored, and any unfinished load."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from contractforge.contracts.execution import Execution, Windowing
from contractforge.errors import ContractForgeError
from contractforge.state.attempts import Label
from contractforge.windows.grid import BEGINNING
from contractforge_provider.calendars import CALENDAR, Calendar, Progress
from contractforge_provider.reports import FRESHNESS_TASK, LOADED, Card, Loads, key_of
from contractforge_provider.ui.calendar import CalendarView, calendar_view, cells_of, gaps_label
from contractforge_provider.ui.database import Contract, Database, Found, Instance, Slot

_NO_READING = "no task that Airflow still has on record has read them"
_UNREADABLE = (ContractForgeError, OverflowError)


class Backfill(NamedTuple):
    """A load of windows that hasn't finished."""

    progress: Progress
    task: Instance

    @property
    def is_running(self) -> bool:
        return self.task.state in ("running", "deferred")

    @property
    def will_go_on(self) -> bool:
        return self.task.state in (None, "up_for_retry", "scheduled", "queued", "restarting")


@dataclass(frozen=True)
class WindowsPanel:
    windowing: Windowing
    view: CalendarView | None = None
    read_at: datetime | None = None
    doubt: str | None = None
    """Why there is no view."""
    backfill: Backfill | None = None


def windowing_of(card: Card) -> Windowing | None:
    try:
        return Execution.model_validate(block).windowing if (block := card.contract.get("execution")) else None
    except ValueError:  # the card is from another release
        return None


def backfill_of(task: Instance, calendar: Calendar | None) -> Backfill | None:
    return Backfill(calendar.progress, task) if calendar and calendar.progress else None


def _backfill(database: Database, found: Found[Calendar]) -> Backfill | None:
    tries = database.tries_in([(found.slot.dag_id, found.run_id)], [found.slot.task_id])
    return next((backfill_of(t.task, found.value) for t in tries if t.task.map_index == found.map_index), None)


def _as_last_checked(card: Card, calendar: Calendar, check: Loads | None) -> Calendar:
    """The freshness check stores a calendar only if it has changed. Otherwise it stores the calendar's digest."""
    if not (check and card.stem in check.calendars and check.checked_at and check.checked_at > calendar.updated_at):
        return calendar
    if check.calendars[card.stem] == calendar.digest:
        return calendar.model_copy(update={"at": check.checked_at, "progress": None})
    return Calendar(at=check.checked_at, table=card.table, doubt="they have changed since they were last read")


def _known_until(calendar: Calendar, backfill: Backfill | None) -> datetime:
    """The time up to which the calendar is certain.

    A task reports its progress at most once a second, so it may have loaded more windows than it reported.
    """
    if (progress := calendar.progress) is None:
        return calendar.at
    if progress.has_gaps:
        return BEGINNING
    is_reporting = backfill and backfill.task.state == "running"
    return calendar.at if is_reporting else min(calendar.at, progress.reached or BEGINNING)


class _Calendars:
    """The newest calendars of some contracts, read in a few queries however many the contracts are."""

    def __init__(self, database: Database, contracts: Sequence[Contract]) -> None:
        self._database = database
        freshness_dags = {each.card.freshness_dag_id or "" for each in contracts} - {""}
        keys = [key_of(CALENDAR, each.card.stem) for each in contracts]
        found = database.newest(Calendar, keys, freshness_dags | {each.dag_id for each in contracts})
        self._by_slot = {each.slot: each for each in found}
        self._checks = {
            dag_id: check.value
            for dag_id in freshness_dags
            for check in database.history(Loads, Slot(dag_id, FRESHNESS_TASK, LOADED), 1)
        }

    def _left_by(self, card: Card, dag_id: str, task_id: str) -> Found[Calendar] | None:
        found = self._by_slot.get(Slot(dag_id, task_id, key_of(CALENDAR, card.stem)))
        return found if found and card.is_about(found.value.table) else None

    def of(self, contract: Contract) -> tuple[Calendar | None, Backfill | None]:
        """The later of the load's calendar and the freshness check's, and the load if it is unfinished."""
        card, freshness_dag = contract.card, contract.card.freshness_dag_id or ""
        of_the_load = self._left_by(card, contract.dag_id, card.tasks["ingest"])
        of_the_check = self._left_by(card, freshness_dag, FRESHNESS_TASK)
        if not (readings := [each.value for each in (of_the_load, of_the_check) if each]):
            return None, None
        backfill = _backfill(self._database, of_the_load) if of_the_load and of_the_load.value.progress else None
        newest = max(readings, key=lambda each: each.updated_at)
        return _as_last_checked(card, newest, self._checks.get(freshness_dag)), backfill


def windows_panel(database: Database, contract: Contract, period: str, now: datetime) -> WindowsPanel | None:
    if (windowing := windowing_of(contract.card)) is None:
        return None
    calendar, backfill = _Calendars(database, [contract]).of(contract)
    if calendar is None or calendar.doubt:
        return WindowsPanel(windowing, doubt=calendar.doubt if calendar else _NO_READING, backfill=backfill)
    try:
        cells = cells_of(windowing, calendar, _known_until(calendar, backfill), now)
    except _UNREADABLE:
        return WindowsPanel(windowing, doubt="their record is not one that this release can read", backfill=backfill)
    view = calendar_view(windowing, cells, period, backfill.progress.reached if backfill else None)
    return WindowsPanel(windowing, view, calendar.at, backfill=backfill)


def window_gaps(database: Database, contracts: Sequence[Contract], now: datetime) -> dict[tuple[str, str], Label]:
    """Contract key to a label, for each contract whose calendar has failed or missing windows."""
    windowed = [(each, windowing) for each in contracts if (windowing := windowing_of(each.card))]
    calendars, labels = _Calendars(database, [contract for contract, _ in windowed]), {}
    for contract, windowing in windowed:
        calendar, backfill = calendars.of(contract)
        if calendar and not calendar.doubt:
            with suppress(*_UNREADABLE):  # the contract's own page says so
                if label := gaps_label(windowing, calendar, _known_until(calendar, backfill), now):
                    labels[contract.key] = label
    return labels
