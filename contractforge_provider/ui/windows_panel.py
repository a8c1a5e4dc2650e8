"""What is known of a contract's windows: the newest calendar that a task has left, and the load that is under way."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from contractforge.contracts.execution import Execution, Windowing
from contractforge.errors import ContractForgeError
from contractforge.windows.grid import BEGINNING
from contractforge_provider.calendars import CALENDAR, Calendar, Progress
from contractforge_provider.reports import FRESHNESS_TASK, LOADED, Card, Loads, key_of
from contractforge_provider.ui.calendar import CalendarView, calendar_view, cells_of
from contractforge_provider.ui.database import Contract, Database, Found, Instance, Slot

_NO_READING = "no task that Airflow still has on record has read them"


class Backfill(NamedTuple):
    """A load of windows that hasn't come to its end."""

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
        return Execution.model_validate(card.contract.get("execution") or {}).windowing
    except ValueError:  # the card is from another release
        return None


def backfill_of(task: Instance, calendar: Calendar | None) -> Backfill | None:
    return Backfill(calendar.progress, task) if calendar and calendar.progress else None


def _newest(database: Database, card: Card, dag_id: str | None, task_id: str) -> Found[Calendar] | None:
    found = database.history(Calendar, Slot(dag_id, task_id, key_of(CALENDAR, card.stem)), 1) if dag_id else []
    return next((each for each in found if card.is_about(each.value.table)), None)


def _backfill(database: Database, found: Found[Calendar]) -> Backfill | None:
    tries = database.tries_in([(found.slot.dag_id, found.run_id)], [found.slot.task_id])
    return next((backfill_of(t.task, found.value) for t in tries if t.task.map_index == found.map_index), None)


def _as_last_checked(database: Database, card: Card, calendar: Calendar) -> Calendar:
    """The freshness check stores a calendar only if it has changed. Otherwise it says which one still holds."""
    checks = database.history(Loads, Slot(card.freshness_dag_id or "", FRESHNESS_TASK, LOADED), 1)
    for check in (each.value for each in checks if card.stem in each.value.calendars):
        if check.checked_at and check.checked_at > calendar.updated_at:
            if check.calendars[card.stem] == calendar.digest:
                return calendar.model_copy(update={"at": check.checked_at, "progress": None})
            return Calendar(at=check.checked_at, table=card.table, doubt="they have changed since they were last read")
    return calendar


def _known_until(calendar: Calendar, backfill: Backfill | None) -> datetime:
    """A task tells of its progress once a second at most, so it may have loaded more windows than it named."""
    if (progress := calendar.progress) is None:
        return calendar.at
    if progress.has_gaps:
        return BEGINNING
    is_telling = backfill and backfill.task.state == "running"
    return calendar.at if is_telling else min(calendar.at, progress.reached or BEGINNING)


def windows_panel(database: Database, contract: Contract, period: str, now: datetime) -> WindowsPanel | None:
    card = contract.card
    if (windowing := windowing_of(card)) is None:
        return None
    of_the_load = _newest(database, card, contract.dag_id, card.tasks["ingest"])
    of_the_check = _newest(database, card, card.freshness_dag_id, FRESHNESS_TASK)
    readings = [each.value for each in (of_the_load, of_the_check) if each]
    if not readings:
        return WindowsPanel(windowing, doubt=_NO_READING)
    backfill = _backfill(database, of_the_load) if of_the_load and of_the_load.value.progress else None
    calendar = _as_last_checked(database, card, max(readings, key=lambda each: each.updated_at))
    if calendar.doubt:
        return WindowsPanel(windowing, doubt=calendar.doubt, backfill=backfill)
    try:
        cells = cells_of(windowing, calendar, _known_until(calendar, backfill), now)
    except (ContractForgeError, OverflowError):
        return WindowsPanel(windowing, doubt="their record is not one that this release can read", backfill=backfill)
    view = calendar_view(windowing, cells, period, backfill.progress.reached if backfill else None)
    return WindowsPanel(windowing, view, calendar.at, backfill=backfill)
