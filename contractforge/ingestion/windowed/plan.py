"""The windows of one run, from its options, the bundle's state and the work done under its run key."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import chain

from contractforge.context import RunContext
from contractforge.contracts.lookback import parse_lookback
from contractforge.errors import AlreadyLoadedError, ContractError, UsageError
from contractforge.ingestion.realigning import realigned
from contractforge.ingestion.windowed.load import coverage_in
from contractforge.ingestion.writer import Writer
from contractforge.ledger.journal import Pinned
from contractforge.ledger.rows import now
from contractforge.ledger.window_history import RunKeyWork, under_key
from contractforge.plurals import counted
from contractforge.windows import selection
from contractforge.windows.coverage import Coverage
from contractforge.windows.grid import BEGINNING
from contractforge.windows.spans import Spans, Window, instant, shown


@dataclass(frozen=True)
class WindowPlan:
    windows: Sequence[Window] = ()
    reloads: Spans = field(default_factory=Spans)
    """The windows to load even though they are loaded."""
    refreshes: bool = False
    """The first load that commits is a full refresh."""
    replaces_table: bool = False
    """The full refresh is of a table that already exists."""
    skip_reason: str | None = None
    """Why there are no windows."""


class WindowPlanner:
    def __init__(self, writer: Writer, context: RunContext) -> None:
        self._writer, self._context, self._record = writer, context, writer.record
        self._ingestion = ingestion = writer.bundle.ingestion
        assert ingestion.execution.windowing
        self._windowing, self._grid = ingestion.execution.windowing, ingestion.execution.windowing.grid
        self._appends = ingestion.mode.traits.only_adds_rows
        self._now = now()
        self._until = min(instant(context.run_time, self._grid.zone), self._now) if context.run_time else self._now

    def plan(self, pinned: Pinned) -> WindowPlan:
        context, table = self._context, realigned(self._writer, pinned).table
        is_ranged = bool(context.window_from or context.window_to)
        if is_ranged and context.full_refresh:
            raise UsageError("a full refresh loads every window, so it takes no --from or --to")
        key = under_key(self._record.history, context.run_key)
        if self._appends and key.finished and not key.since and (key.has_refreshed or not context.full_refresh):
            return WindowPlan(skip_reason=f"run {key.finished.run_id} has already appended under this run key")
        state = self._record.history.state()
        coverage = Coverage.parse(state.windows_json if state else None, self._windowing.zone)
        goes_on = any(run.full_refresh for run in key.since) and bool(coverage.owed)
        if context.full_refresh and not goes_on:
            return self._full_refresh(coverage, replaces_table=table is not None)
        coverage = coverage_in(self._record.with_new_names(state), self._writer) if state else coverage
        due, again = self._in_range(coverage, key) if is_ranged else self._by_time(coverage, key)
        if key.since:
            self._record.warnings.append(
                f"going on under this run key, which has loaded {counted(len(key.since), 'window')}"
            )
        done, owed = key.done, selection.up_to(self._grid, coverage.owed, self._now)
        # A run that failed at an earlier window may be cleared after its own window was corrected.
        own = list(selection.last_ended(self._grid, self._until, None)) if context.reloads_last_window else []
        again = [window for window in again if window in own or not done.covers(window)]
        windows = selection.in_order(chain(owed, due, again), self._grid)
        if self._appends and not self._ingestion.watermark_columns:
            windows, again = selection.unloaded_parts(windows, coverage.loaded, self._grid), []
        return WindowPlan(windows, Spans.of(again), skip_reason=None if windows else self._nothing_due(key))

    def _full_refresh(self, coverage: Coverage, *, replaces_table: bool) -> WindowPlan:
        self._require_start("a full refresh forgets the watermark")
        windows = selection.for_a_full_refresh(self._grid, coverage, self._until, self._now)
        if not (planned := selection.in_order(windows, self._grid)):
            raise UsageError("no window has ended yet, so a full refresh has nothing to load")
        return WindowPlan(planned, refreshes=True, replaces_table=replaces_table)

    def _in_range(self, coverage: Coverage, key: RunKeyWork) -> tuple[list[Window], list[Window]]:
        if self._ingestion.watermark_columns:
            raise UsageError(
                "execution.catchup loads only what lies past the watermark, so it takes no --from or --to; "
                "to load windows again, use execution.window in place of it and of watermark_columns"
            )
        grid, done = self._grid, key.done
        asked = selection.between(grid, self._context.window_from, self._context.window_to, self._now)
        self._record.warnings += asked.warnings
        twice = [each for each in asked.windows if coverage.loaded.covers(each) and not done.covers(each)]
        if self._appends and twice:
            rest = selection.unloaded_parts(asked.windows, coverage.loaded, grid)
            raise AlreadyLoadedError(
                f"an append can't load a window twice, and has loaded {selection.named(twice, grid)}, so nothing was "
                "written. To load windows again, use mode: replace"
                + (f". Not yet loaded: {selection.named(rest, grid)}" if rest else "")
            )
        return [], asked.windows

    def _by_time(self, coverage: Coverage, key: RunKeyWork) -> tuple[list[Window], list[Window]]:
        """The windows that are due, and those to load again."""
        context, grid, until = self._context, self._grid, self._until
        if self._ingestion.watermark_columns:
            return [], self._past_the_watermark()
        again: Iterator[Window] = iter(())
        if context.reloads_last_window:
            again = selection.last_ended(grid, until, context.reload_since)
            if context.reloads_only:
                return [], selection.in_order(again, grid)
        window = self._ingestion.execution.window
        lookback = selection.last_loaded(grid, coverage.loaded, until, window.lookback if window else 0)
        failed = (each for span in key.failed for each in selection.ended_in(grid, span.start, min(span.end, until)))
        due = selection.missing(grid, coverage.loaded, until)
        return selection.in_order(due, grid), selection.in_order(chain(again, lookback, failed), grid)

    def _past_the_watermark(self) -> list[Window]:
        grid, watermark = self._grid, self._watermark()
        windows = selection.in_order(selection.ended_in(grid, watermark, self._until), grid)
        if windows and BEGINNING < watermark < windows[0].start and not self._ingestion.lookback:
            passed_over = Window(watermark, windows[0].start).shown(grid.zone)
            self._record.warnings.append(f"the catchup starts after the watermark, so it leaves out {passed_over}")
        return windows

    def _require_start(self, because: str) -> None:
        if self._ingestion.watermark_columns and not self._windowing.start:
            message = f"needs a start, since {because}"
            raise ContractError(self._writer.bundle.problems([(self._ingestion.execution.path, message)]))

    def _watermark(self) -> datetime:
        """Where a catchup starts. The watermark's own window is read again, since rows may have joined it."""
        state = self._record.history.state()
        state = self._record.with_new_names(state) if state else self._record.starting_state()
        if not (stored := state.watermark_value):
            self._require_start("no watermark is stored yet")
            return BEGINNING
        name, text = self._ingestion.watermark_columns[0], self._ingestion.lookback
        try:
            part = next(part for key, part in json.loads(stored).items() if key.lower() == name.lower())
            moment = datetime.fromisoformat(part["value"])
            zones: dict[str, list[tzinfo]] = {
                "timestamp": [UTC],
                "date": [self._grid.zone],
                "timestamp_ntz": [self._grid.zone],
            }
            start = min(instant(moment, zone) for zone in zones.get(part.get("type"), [UTC, self._grid.zone]))
        except (ValueError, StopIteration, AttributeError, KeyError, TypeError, OverflowError):
            message = f"the stored watermark is not a date or a time of {name}; run a full refresh"
            raise ContractError(self._writer.bundle.problems([(self._ingestion.execution.path, message)])) from None
        lookback = parse_lookback(text) if text else None
        start = min(max(start, BEGINNING), self._now)
        return start - min(lookback, start - BEGINNING) if isinstance(lookback, timedelta) else start

    def _nothing_due(self, key: RunKeyWork) -> str:
        if key.since:
            return "every window has been loaded under this run key"
        following = next(self._grid.ending_after(self._until), None)
        when = f"the next ends at {shown(following.end, self._grid.zone)}" if following else "the last has ended"
        return f"no window is due; {when}"
