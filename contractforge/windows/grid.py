"""How a contract cuts time into windows: every so often from a start, or by a list."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count

from contractforge.windows.spans import Window, instant, parse_moment, shown, starts_a_day, wall_clock

BEGINNING, FOREVER = datetime(1899, 1, 1, tzinfo=UTC), datetime(3001, 1, 1, tzinfo=UTC)
_EVERY = re.compile(r"(?:interval\s+)?(\d{1,4})?\s*(hour|day|week|month)s?|(\d{1,4})\s*([hdw])")
_LENGTHS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1), "m": timedelta(days=30.436875)}
_A_MONDAY_AND_NEW_YEAR = parse_moment("2001-01-01")


@dataclass(frozen=True)
class Every:
    count: int
    unit: str
    """The first letter of hours, days, weeks or months."""

    @property
    def usual_length(self) -> timedelta:
        return self.count * _LENGTHS[self.unit]

    def after(self, origin: datetime, steps: int) -> datetime:
        """On the wall clock. Months count from the origin, so the 31st comes back after a shorter month."""
        if self.unit != "m":
            return origin + steps * self.usual_length
        year, month = divmod(12 * origin.year + origin.month - 1 + steps * self.count, 12)
        return origin.replace(year=year, month=month + 1, day=min(origin.day, monthrange(year, month + 1)[1]))


def parse_every(text: str) -> Every:
    match = _EVERY.fullmatch(text.strip().lower())
    if not match or not (number := int(match[1] or match[3] or 1)):
        raise ValueError(f"'{text}' is not a whole number of hours, days, weeks or months, such as '1 day'")
    return Every(number, (match[2] or match[4])[0])


class Grid(ABC):
    zone: tzinfo

    @abstractmethod
    def ending_after(self, moment: datetime) -> Iterator[Window]:
        """The windows that end after the moment, earliest first."""

    @abstractmethod
    def ended_by(self, moment: datetime) -> Iterator[Window]:
        """The windows that end at the moment or before it, latest first."""

    @property
    @abstractmethod
    def has_whole_days(self) -> bool:
        """Whether every window starts and ends at midnight."""


@dataclass(frozen=True)
class Listed(Grid):
    windows: tuple[Window, ...]
    """Sorted by time."""
    zone: tzinfo

    def ending_after(self, moment: datetime) -> Iterator[Window]:
        return (window for window in self.windows if window.end > moment)

    def ended_by(self, moment: datetime) -> Iterator[Window]:
        return (window for window in reversed(self.windows) if window.end <= moment)

    @property
    def has_whole_days(self) -> bool:
        return all(starts_a_day(edge, self.zone) for each in self.windows for edge in (each.start, each.end))


@dataclass(frozen=True)
class Regular(Grid):
    """Windows follow the zone's wall clock, so a day has 23 or 25 hours when the clocks change."""

    every: Every
    zone: tzinfo
    start: datetime | None = None
    """As the contract gives it. Without one, windows start at midnight, on Mondays, or on the first of the month."""
    end: datetime | None = None
    """As the contract gives it. The last window is cut short there."""

    def ending_after(self, moment: datetime) -> Iterator[Window]:
        for step in count(max(self._step_near(moment) - 2, self._first_step)):
            if (window := self._window(step)).start >= self._limit:
                return
            if window.start < window.end > moment:
                yield window

    def ended_by(self, moment: datetime) -> Iterator[Window]:
        for step in range(self._step_near(min(moment, self._limit)) + 2, self._first_step - 1, -1):
            if (window := self._window(step)).start < window.end <= moment:
                yield window

    @property
    def has_whole_days(self) -> bool:
        edges = [instant(each, self.zone) for each in (self.start, self.end) if each]
        steps_by_days = self.every.unit != "h" or self.every.count % 24 == 0
        return steps_by_days and all(starts_a_day(edge, self.zone) for edge in edges)

    @property
    def _origin(self) -> datetime:
        return self.start or _A_MONDAY_AND_NEW_YEAR

    @property
    def _limit(self) -> datetime:
        return instant(self.end, self.zone) if self.end else FOREVER

    @property
    def _first_step(self) -> int:
        return 0 if self.start else self._step_near(BEGINNING)

    def _step_near(self, moment: datetime) -> int:
        return (moment - instant(self._origin, self.zone)) // self.every.usual_length

    def _edge(self, step: int) -> datetime:
        origin = self._origin
        if step == 0 or self.every == Every(1, "h"):  # an hour that the clocks repeat is two windows
            return instant(origin, self.zone) + timedelta(hours=step)
        return instant(self.every.after(wall_clock(origin, self.zone) if origin.tzinfo else origin, step), self.zone)

    def _window(self, step: int) -> Window:
        """The window at that step. It is empty if the clocks skip all of it, or if it lies past the end."""
        start = self._edge(step)
        return Window(start, min(self._edge(step + 1), self._limit), shown(start, self.zone))
