"""Bar charts of a table's recent loads, as figures for a template to draw."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from contractforge.durations import spoken
from contractforge.sizes import spoken_size, unit_of
from contractforge.state.attempts import Attempt
from contractforge_provider.reports import Headline

_MOST_RULES, _MOST_LABELLED = 5, 10
_TIME_UNITS = (1, 60, 3600, 86400)
Load = tuple[Attempt, Headline | None]


@dataclass(frozen=True)
class Bar:
    at: datetime
    parts: Mapping[str, float]
    """Series name to its value."""
    has_failed: bool = False

    @property
    def total(self) -> float:
        return sum(self.parts.values())


@dataclass(frozen=True)
class Chart:
    title: str
    bars: Sequence[Bar]
    series: Sequence[str] = ("",)
    is_time: bool = False
    limit: float | None = None
    """The value of a horizontal line, such as the SLA."""
    is_size: bool = False

    @property
    def figure(self) -> Callable[[float], str]:
        if self.is_size:
            return lambda value: spoken_size(value) if value else "0"
        return (lambda value: spoken(timedelta(seconds=value)) if value else "0") if self.is_time else _short

    @property
    def top(self) -> float:
        """The end of the axis: a round figure whose half is round too."""
        most = max(*(bar.total for bar in self.bars), self.limit or 0, 1)
        unit = max(unit for unit in _TIME_UNITS if unit <= most) if self.is_time else 1
        unit = unit_of(most)[0] if self.is_size else unit
        power = 10 ** math.floor(math.log10(most / unit))
        return float(unit * next(n * power for n in (1, 2, 4, 6, 8, 10) if n * power >= max(most / unit, 2)))

    def is_labelled(self, bar: Bar) -> bool:
        """Whether the bar shows its figure. Among many bars only the last does, and the table below has the rest."""
        return len(self.bars) <= _MOST_LABELLED or bar is self.bars[-1]


def _short(value: float) -> str:
    size, suffix = next(((size, s) for size, s in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= 10 * size), (1, ""))
    return f"{value / size:,.0f}{suffix}"


def _rejected(loads: Sequence[Load]) -> Chart:
    counts = [
        (headline.rejected_by_rule or {"any rule": headline.rows_quarantined}) if headline else {}
        for _, headline in loads
    ]
    named = [rule for rule, _ in sum(map(Counter, counts), Counter[str]()).most_common(_MOST_RULES)]
    bars = []
    for (attempt, _), by_rule in zip(loads, counts, strict=True):
        parts = {rule: by_rule.get(rule, 0) for rule in named}
        parts["other rules"] = sum(by_rule.values()) - sum(parts.values())
        bars.append(Bar(attempt.at, parts, attempt.outcome.tone == "bad"))
    return Chart(
        "Rows rejected, by rule", bars, named + ["other rules"] * any(bar.parts["other rules"] for bar in bars)
    )


def _ages(moments: Sequence[datetime]) -> Iterator[Bar]:
    for before, after in pairwise(moments):
        yield Bar(after, {"": (after - before).total_seconds()})


def _held_logs(loads: Sequence[Load]) -> Iterator[Bar]:
    for attempt, _ in loads:
        if held := attempt.held_log:
            yield Bar(held.at, {"": held.size}, attempt.outcome.tone == "bad")


def charts_of(loads: Sequence[Load], sla: timedelta | None, now: datetime) -> list[Chart]:
    rows, seconds = [], []
    for attempt, headline in loads:
        has_failed = attempt.outcome.tone == "bad"
        read, written = (headline.rows_read, headline.rows_written) if headline and not has_failed else (0, 0)
        rows.append(Bar(attempt.at, {"written": written, "read, not written": max(read - written, 0)}, has_failed))
        seconds.append(Bar(attempt.at, {"": (headline and headline.seconds) or 0}, has_failed))
    ages = list(_ages([*sorted({attempt.loaded_at for attempt, _ in loads if attempt.loaded_at}), now]))
    charts = [
        Chart("Rows loaded", rows, ("written", "read, not written")),
        _rejected(loads),
        Chart("Duration", seconds, is_time=True),
        Chart(
            "Age of the data before each load, and now", ages, is_time=True, limit=sla.total_seconds() if sla else None
        ),
        Chart("Log held by the slot before each load", list(_held_logs(loads)), is_size=True),
    ]
    return [chart for chart in charts if chart.bars]
