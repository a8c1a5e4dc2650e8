"""Which windows a run is to load."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice, takewhile

from contractforge.errors import UsageError
from contractforge.windows.coverage import Coverage
from contractforge.windows.grid import BEGINNING, FOREVER, Grid
from contractforge.windows.spans import Spans, Window, instant, parse_moment, shown

MOST_WINDOWS = 10_000
"""The most windows that one run may load."""


@dataclass(frozen=True)
class Asked:
    """The windows that `--from` and `--to` name."""

    windows: list[Window]
    warnings: list[str]


def in_order(windows: Iterable[Window], grid: Grid) -> list[Window]:
    """The distinct windows, sorted. Raises as soon as there are more than `MOST_WINDOWS`."""
    found: set[Window] = set()
    for window in windows:
        found.add(window)
        if len(found) > MOST_WINDOWS:
            raise UsageError(
                f"this run has more than {MOST_WINDOWS:,} windows to load, the most that one run takes, among them "
                f"{min(found).shown(grid.zone)}. Load them in parts with --from and --to, or change start or every"
            )
    return sorted(found)


def overlapping(grid: Grid, span: Window) -> Iterator[Window]:
    return takewhile(lambda window: window.start < span.end, grid.ending_after(span.start))


def ended_in(grid: Grid, after: datetime, until: datetime) -> Iterator[Window]:
    return takewhile(lambda window: window.end <= until, grid.ending_after(after))


def missing(grid: Grid, loaded: Spans, until: datetime) -> Iterator[Window]:
    """The windows that have ended and aren't wholly loaded."""
    gaps = loaded.gaps_in(Window(BEGINNING, until))
    return (window for gap in gaps for window in overlapping(grid, gap) if window.end <= until)


def last_loaded(grid: Grid, loaded: Spans, until: datetime, count: int) -> Iterator[Window]:
    spans = (Window(span.start, min(span.end, until)) for span in reversed(loaded.spans) if span.start < until)

    def inside(span: Window) -> Iterator[Window]:
        return takewhile(lambda window: window.start >= span.start, grid.ended_by(span.end))

    return islice(chain.from_iterable(map(inside, spans)), count)


def last_ended(grid: Grid, until: datetime, since: datetime | None) -> Iterator[Window]:
    """The last window that has ended, and the others that ended after `since`."""
    return chain(islice(grid.ended_by(until), 1), ended_in(grid, since, until) if since else ())


def up_to(grid: Grid, spans: Spans, now: datetime) -> Iterator[Window]:
    """The windows that hold any of the spans. One that hasn't ended is cut short where the last span ends."""
    for span in spans:
        for window in overlapping(grid, span):
            yield (
                window
                if window.end <= now
                else Window(window.start, min(window.end, spans.spans[-1].end), window.label)
            )


def for_a_full_refresh(grid: Grid, coverage: Coverage, until: datetime, now: datetime) -> Iterator[Window]:
    """The windows that ended by `until`, and any later ones that the table holds, since `until` may be long past."""
    return chain(ended_in(grid, BEGINNING, until), up_to(grid, Spans.of([*coverage.loaded, *coverage.owed]), now))


def unloaded_parts(windows: Iterable[Window], loaded: Spans, grid: Grid) -> list[Window]:
    """The parts of the windows that an append has yet to load.

    A change of `every`, `start` or `end` leaves such parts.
    """
    parts = ((window, gap) for window in windows for gap in loaded.gaps_in(window))
    return [
        window if gap == window else Window(gap.start, gap.end, shown(gap.start, grid.zone)) for window, gap in parts
    ]


def _bound(name: str, text: str | None, grid: Grid, otherwise: datetime) -> datetime:
    try:
        return instant(parse_moment(text), grid.zone) if text else otherwise
    except ValueError as error:
        raise UsageError(f"--{name}: {error}") from None


def between(grid: Grid, first: str | None, last: str | None, now: datetime) -> Asked:
    """Whole windows that have ended, and that hold any moment from `first` up to but not including `last`."""
    span, zone = Window(_bound("from", first, grid, BEGINNING), _bound("to", last, grid, FOREVER)), grid.zone
    if span.start >= span.end:
        raise UsageError(f"--to {last} is not after --from {first}; a range holds its start and not its end")
    windows = in_order(takewhile(lambda window: window.end <= now, overlapping(grid, span)), grid)
    if not windows:
        raise UsageError(f"no window of the contract that has ended lies {_range(first, last)}; {_extent(grid, now)}")
    loaded, warnings = Window(windows[0].start, windows[-1].end), []
    if (first and loaded.start < span.start) or (last and loaded.end > span.end):
        warnings.append(f"windows load whole, so the range is widened to {loaded.shown(zone)}")
    if first and loaded.start > span.start:
        warnings.append(f"no window is between --from {first} and {shown(loaded.start, zone)}, where the load starts")
    if last and loaded.end < span.end:
        warnings.append(
            f"no window between {shown(loaded.end, zone)} and --to {last} has ended, so the load stops there"
        )
    return Asked(windows, warnings)


def _range(first: str | None, last: str | None) -> str:
    return f"between {first} and {last}" if first and last else f"after {first}" if first else f"before {last}"


def _extent(grid: Grid, now: datetime) -> str:
    if (last := next(grid.ended_by(now), None)) is None:
        return "none has ended yet"
    return f"they run from {Window(next(grid.ending_after(BEGINNING)).start, last.end).shown(grid.zone)}"


def named(windows: Sequence[Window], grid: Grid, at_most: int = 3) -> str:
    """The windows as text for a message. Adjacent windows are named as one range."""
    spans = Spans.of(windows).spans
    more = f" and {len(spans) - at_most:,} more ranges" if len(spans) > at_most else ""
    return ", ".join(span.shown(grid.zone) for span in spans[:at_most]) + more
