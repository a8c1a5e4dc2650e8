"""Spans of time, each of which holds its start and not its end."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, tzinfo

_MOMENT = re.compile(r"(\d{4})-\d\d(-\d\d([T ]\d\d(:\d\d(:\d\d(\.0+)?)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?)?")
_YEARS = range(1900, 3000)


def parse_moment(text: str) -> datetime:
    """A month, a date or a time in ISO 8601. The result has no zone unless the text has an offset."""
    try:
        if (match := _MOMENT.fullmatch(text.strip())) and int(match[1]) in _YEARS:
            return datetime.fromisoformat(match[0] if match[2] else f"{match[0]}-01")
    except ValueError:
        pass
    raise ValueError(f"'{text}' is not a date or a time from 1900 to 2999, such as 2026-03-01 or 2026-03-01T06:00")


def instant(moment: datetime, zone: tzinfo) -> datetime:
    """In UTC. A time without an offset is read in `zone`, and is the first of two where the clocks go back."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def wall_clock(moment: datetime, zone: tzinfo) -> datetime:
    return moment.astimezone(zone).replace(tzinfo=None, fold=0)


def starts_a_day(moment: datetime, zone: tzinfo) -> bool:
    """Whether the moment is the start of a local day. That is 01:00 on a day whose clocks skip midnight."""
    return moment == instant(datetime.combine(wall_clock(moment, zone), time()), zone)


def shown(moment: datetime, zone: tzinfo) -> str:
    """The shortest text that `parse_moment` and `instant` read back as this moment."""
    local = moment.astimezone(zone)
    if starts_a_day(moment, zone):
        return str(local.date())
    is_repeated = local.replace(fold=1 - local.fold).utcoffset() != local.utcoffset()
    exact = local if is_repeated else local.replace(tzinfo=None)
    return exact.isoformat(timespec="seconds" if local.second else "minutes")


@dataclass(frozen=True, order=True)
class Window:
    """Both times are in UTC."""

    start: datetime
    end: datetime
    label: str = field(default="", compare=False)

    def overlaps(self, other: Window) -> bool:
        return self.start < other.end and other.start < self.end

    def shown(self, zone: tzinfo) -> str:
        return f"{shown(self.start, zone)} to {shown(self.end, zone)}"


@dataclass(frozen=True)
class Spans:
    """A set of moments, as sorted spans that neither overlap nor touch."""

    spans: tuple[Window, ...] = ()

    @classmethod
    def of(cls, windows: Iterable[Window]) -> Spans:
        merged: list[Window] = []
        for window in sorted(each for each in windows if each.start < each.end):
            if merged and window.start <= merged[-1].end:
                merged[-1] = Window(merged[-1].start, max(window.end, merged[-1].end))
            else:
                merged.append(Window(window.start, window.end))
        return cls(tuple(merged))

    def __iter__(self) -> Iterator[Window]:
        return iter(self.spans)

    def __bool__(self) -> bool:
        return bool(self.spans)

    def gaps_in(self, window: Window) -> list[Window]:
        """The parts of the window that this set lacks."""
        gaps, start = [], window.start
        for span in self.spans[bisect_right(self.spans, start, key=lambda span: span.end) :]:
            if span.start >= window.end:
                break
            gaps.append(Window(start, span.start))
            start = span.end
        return [gap for gap in (*gaps, Window(start, window.end)) if gap.start < gap.end]

    def covers(self, window: Window) -> bool:
        return not self.gaps_in(window)

    def touches(self, window: Window) -> bool:
        return self.gaps_in(window) != [window]

    def without(self, other: Spans) -> Spans:
        return Spans.of(gap for span in self.spans for gap in other.gaps_in(span))
