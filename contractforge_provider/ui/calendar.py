"""A contract's windows laid out as a calendar, one period at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from functools import lru_cache
from itertools import groupby, islice, takewhile
from typing import NamedTuple

from contractforge.contracts.execution import Catchup, Windowing
from contractforge.state.attempts import Label, Tone
from contractforge.windows.coverage import Coverage
from contractforge.windows.grid import BEGINNING, Every, Listed, Regular
from contractforge.windows.selection import overlapping
from contractforge.windows.spans import Spans, Window, shown
from contractforge_provider.calendars import Calendar, unpacked

MOST_WINDOWS, MOST_GAPS, _LISTED_ON_A_PAGE = 90_000, 8, 200
_MOST_COUNTED = 1000


class State(Enum):
    text: str
    mark: str
    tone: Tone

    LOADED = "Loaded", "✓", "good"
    FAILED = "Failed", "✕", "bad"
    PARTLY_LOADED = "Partly loaded", "◐", "warn"
    MISSING = "Missing", "○", "warn"
    NOT_KNOWN = "Not known", "?", "none"
    NOT_DUE = "Not due yet", "…", "none"

    def __init__(self, text: str, mark: str, tone: Tone) -> None:
        self.text, self.mark, self.tone = text, mark, tone


_GAPS = (State.FAILED, State.PARTLY_LOADED, State.MISSING)


class Cell(NamedTuple):
    window: Window
    state: State
    rows: int | None
    """None if it isn't loaded, or its rows aren't known."""
    error: str
    is_loaded: bool
    """A window whose last load failed still has the rows of the load before."""


class Gap(NamedTuple):
    """Consecutive windows in one state, other than loaded."""

    state: State
    cells: Sequence[Cell]

    @property
    def span(self) -> Window:
        return Window(self.cells[0].window.start, self.cells[-1].window.end)


class Layout(NamedTuple):
    """How windows of one length are arranged. Each function takes a window's start, on the contract's clock."""

    name: str
    period: Callable[[datetime], str]
    group: Callable[[datetime], str]
    caption: Callable[[datetime], str]


def _formatted(pattern: str) -> Callable[[datetime], str]:
    return lambda moment: moment.strftime(pattern).lstrip("0")


def _quarter(moment: datetime) -> str:
    return f"Q{(moment.month + 2) // 3} {moment.year}"


_YEAR, _MONTH, _DATE = _formatted("%Y"), _formatted("%B %Y"), _formatted("%d %b")
_HOURS = Layout("hours", _formatted("%b %Y"), lambda at: f"{at:%a} {_DATE(at)}", lambda at: f"{at:%H:%M}")
_DAYS = Layout("days", _YEAR, _MONTH, _formatted("%d"))
_WEEKS = Layout("weeks", _YEAR, _quarter, _DATE)
_MONTHS = Layout("months", lambda at: f"{at.year // 10 * 10}s", _YEAR, _formatted("%b"))
_LISTED = Layout("listed", _YEAR, _YEAR, _DATE)


def _layout(every: Every) -> Layout:
    if every in (Every(1, "d"), Every(24, "h")):
        return _DAYS
    if every.unit == "h" and every.count < 24:
        return _HOURS
    return _MONTHS if every.unit == "m" else _WEEKS


class Group(NamedTuple):
    """A month of days, a day of hours, a quarter of weeks or a year of months."""

    title: str
    cells: Sequence[tuple[str, Cell]]
    """Pairs of a caption and a cell."""
    first_column: int
    """The first cell's column, from 1, so that weekdays, hours and months line up."""

    @property
    def rows(self) -> int | None:
        return _total([cell for _, cell in self.cells])


class Period(NamedTuple):
    name: str
    counts: Mapping[State, int]
    """The number of failed, partly loaded and missing windows."""


@dataclass(frozen=True)
class CalendarView:
    windowing: Windowing
    layout: str
    columns: int
    counts: Mapping[State, int]
    rows: int | None
    gaps: Sequence[Gap]
    """The failed gaps first, and within each group the latest first."""
    periods: Sequence[Period]
    period: str
    groups: Sequence[Group]
    is_cut: bool
    """Whether there are earlier windows than those shown."""

    def edges(self, window: Window) -> dict[str, str]:
        """The run form's `from` and `to` that load this window."""
        return {"from": shown(window.start, self.windowing.zone), "to": shown(window.end, self.windowing.zone)}


def _total(cells: Sequence[Cell]) -> int | None:
    rows = [cell.rows for cell in cells if cell.is_loaded]
    return None if None in rows or not rows else sum(filter(None, rows))


@lru_cache(maxsize=4)
def _regular_windows(grid: Regular, first: datetime, last: datetime) -> tuple[Window, ...]:
    """Cached: listing years of hourly windows takes most of a second, and the page refreshes during a backfill."""
    return tuple(islice(takewhile(lambda window: window.end > first, grid.ended_by(last)), MOST_WINDOWS))[::-1]


def _first_shown(windowing: Windowing, tried: Spans, now: datetime) -> datetime:
    """A catch-up starts at a watermark, so its calendar starts at its first load."""
    if isinstance(windowing, Catchup):
        return tried.spans[0].start if tried else now
    return BEGINNING


def _windows(windowing: Windowing, tried: Spans, now: datetime) -> Sequence[Window]:
    """The calendar's windows: every listed window, or the regular windows that have ended."""
    grid = windowing.grid
    if isinstance(grid, Listed):
        return grid.windows
    assert isinstance(grid, Regular)
    last = next(grid.ended_by(max(now, tried.spans[-1].end) if tried else now), None)
    return _regular_windows(grid, _first_shown(windowing, tried, now), last.end) if last else ()


def _state(window: Window, loaded: Spans, failed: Spans, known_until: datetime, now: datetime) -> State:
    if failed and failed.touches(window):
        return State.FAILED
    if not (gaps := loaded.gaps_in(window)):
        return State.LOADED
    if window.end > known_until:
        return State.NOT_DUE if window.end > now else State.NOT_KNOWN
    return State.MISSING if gaps == [window] else State.PARTLY_LOADED


def cells_of(windowing: Windowing, calendar: Calendar, known_until: datetime, now: datetime) -> list[Cell]:
    """A window that ends after `known_until` may have been loaded, or loaded again, since the calendar was made."""
    loaded, rows = Coverage.parse(calendar.coverage, windowing.zone).loaded, unpacked(calendar.rows)
    errors = calendar.failures
    failed, cells = Spans.of(errors), []
    for window in _windows(windowing, Spans.of([*loaded, *failed]), now):
        state = _state(window, loaded, failed, known_until, now)
        is_loaded = not loaded.gaps_in(window) if state is State.FAILED else state is State.LOADED
        count = rows.get(window) if is_loaded and window.end <= known_until else None
        cells.append(Cell(window, state, count, errors.get(window, ""), is_loaded))
    return cells


def gaps_label(windowing: Windowing, calendar: Calendar, known_until: datetime, now: datetime) -> Label | None:
    """The counts of failed, partly loaded and missing windows, or None if there is no such window.

    Unlike `cells_of`, it doesn't visit the loaded windows, so a list of many tables can afford it.
    """
    grid, loaded = windowing.grid, Coverage.parse(calendar.coverage, windowing.zone).loaded
    failed = Spans.of(calendar.failures)
    first = next(grid.ending_after(_first_shown(windowing, Spans.of([*loaded, *failed]), now)), None)
    unloaded = loaded.gaps_in(Window(first.start, known_until)) if first and first.start < known_until else []
    windows = (window for span in (*failed, *unloaded) for window in overlapping(grid, span))
    visited = list(islice(windows, _MOST_COUNTED))
    counts = Counter(_state(window, loaded, failed, known_until, now) for window in set(visited))
    if not (states := [state for state in _GAPS if counts[state]]):
        return None
    text = ", ".join(f"{counts[state]:,} {state.text.lower()}" for state in states)
    return Label(f"At least {text}" if len(visited) == _MOST_COUNTED else text, states[0].tone)


def _gaps(cells: Sequence[Cell]) -> list[Gap]:
    runs = groupby(cells, lambda cell: (cell.state, cell.state is State.FAILED and cell.is_loaded))
    gaps = [Gap(state, list(alike)) for (state, _), alike in runs if state in _GAPS]
    return sorted(gaps, key=lambda gap: (gap.state is State.FAILED, gap.span), reverse=True)


def _counts(cells: Sequence[Cell], states: Sequence[State]) -> dict[State, int]:
    counts = Counter(cell.state for cell in cells)
    return {state: counts[state] for state in states if counts[state]}


def _periods(cells: Sequence[Cell], layout: Layout, windowing: Windowing) -> dict[str, list[Cell]]:
    if layout is _LISTED:
        pages = (list(cells[n : n + _LISTED_ON_A_PAGE]) for n in range(0, len(cells), _LISTED_ON_A_PAGE))
        return {f"From {shown(page[0].window.start, windowing.zone)}": page for page in pages}
    zone, periods = windowing.zone, dict[str, list[Cell]]()
    for _, month in groupby(cells, lambda cell: cell.window.start.astimezone(zone).timetuple()[:2]):
        listed = list(month)
        periods.setdefault(layout.period(listed[0].window.start.astimezone(zone)), []).extend(listed)
    return periods


def _groups(cells: Sequence[Cell], layout: Layout, windowing: Windowing, step: int) -> list[Group]:
    groups, zone = [], windowing.zone
    for title, alike in groupby(cells, lambda cell: layout.group(cell.window.start.astimezone(zone))):
        starts = [(cell.window.start.astimezone(zone), cell) for cell in alike]
        first = starts[0][0]
        before = {"days": first.weekday(), "hours": first.hour // step, "months": (first.month - 1) // step}
        captioned = [(cell.window.label if layout is _LISTED else layout.caption(at), cell) for at, cell in starts]
        groups.append(Group(title, captioned, before.get(layout.name, 0) + 1))
    return groups


def calendar_view(
    windowing: Windowing, cells: Sequence[Cell], period: str = "", at: datetime | None = None
) -> CalendarView:
    """Shows the period of that name; or else the one that holds `at`, or the latest with a window that has ended."""
    grid = windowing.grid
    layout, step = (_layout(grid.every), grid.every.count) if isinstance(grid, Regular) else (_LISTED, 1)
    periods = _periods(cells, layout, windowing)
    if period not in periods:
        begun = [name for name, (first, *_) in periods.items() if first.state is not State.NOT_DUE]
        reached = [name for name in begun if at is None or periods[name][0].window.start < at]
        period = next(reversed(reached), next(iter(periods), ""))
    return CalendarView(
        windowing=windowing,
        layout=layout.name,
        columns={"days": 7, "hours": -(-24 // step), "months": -(-12 // step)}.get(layout.name, 14),
        counts=_counts(cells, list(State)),
        rows=_total(cells),
        gaps=_gaps(cells),
        periods=[Period(name, _counts(listed, _GAPS)) for name, listed in periods.items()],
        period=period,
        groups=_groups(periods.get(period, ()), layout, windowing, step),
        is_cut=len(cells) == MOST_WINDOWS,
    )
