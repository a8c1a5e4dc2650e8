"""Checks of `execution`, alone and beside the contract's other keys."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from contractforge.contracts.execution import Windowing, Windows
from contractforge.contracts.fields import Finding, repeats, under
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.modes import Mode
from contractforge.windows.spans import instant, parse_moment


def execution_errors(ingestion: Ingestion) -> Iterator[Finding]:
    execution = ingestion.execution
    if (windowing := execution.windowing) is None:
        return
    if execution.window and execution.catchup and execution.catchup.enabled:
        yield ["execution", "catchup"], "give this or execution.window, not both"
    own = _window_errors(ingestion, execution.window) if execution.window else _catchup_errors(ingestion, windowing)
    yield from under(execution.path, own)
    if windowing.start and windowing.end:
        start, end = (instant(parse_moment(text), windowing.zone) for text in (windowing.start, windowing.end))
        if end <= start:
            yield [*execution.path, "end"], "is not after start; a window holds its start and not its end"
    yield from _refusals(ingestion)


def _window_errors(ingestion: Ingestion, window: Windows) -> Iterator[Finding]:
    if window.windows:
        yield from _list_errors(window)
    else:
        missing = (key for key in ("every", "start") if not getattr(window, key))
        yield from (([key], "this key is required, unless windows lists them") for key in missing)
    if window.lookback and ingestion.mode.traits.only_adds_rows:
        yield ["lookback"], f"would load windows twice, which {ingestion.mode} can't; use mode: {Mode.REPLACE}"


def _list_errors(window: Windows) -> Iterator[Finding]:
    yield from (([key], "give this or windows, not both") for key in ("every", "start", "end") if getattr(window, key))
    listed = [each.in_zone(window.zone) for each in window.windows]
    for index, each in enumerate(listed):
        if each.end <= each.start:
            yield ["windows", index, "end"], "is not after start; a window holds its start and not its end"
    for (_, earlier), (index, later) in pairwise(sorted(enumerate(listed), key=lambda pair: pair[1])):
        if later.overlaps(earlier):
            yield ["windows", index, "start"], f"overlaps the window {earlier.shown(window.zone)}"
    for index in repeats(each.label for each in listed):
        if window.windows[index].label:
            yield ["windows", index, "label"], f"another window is labelled '{listed[index].label}'"


def _catchup_errors(ingestion: Ingestion, catchup: Windowing) -> Iterator[Finding]:
    if not catchup.every:
        yield ["every"], "this key is required"
    if not ingestion.watermark_columns:
        missing = (key for key in ("column", "start") if not getattr(catchup, key))
        yield from (([key], "this key is required, unless there are watermark_columns") for key in missing)
        return
    if catchup.column and catchup.column.lower() != ingestion.watermark_columns[0].lower():
        yield ["column"], f"must be the first of watermark_columns, {ingestion.watermark_columns[0]}"
    if not catchup.stop_on_failure:
        yield ["stop_on_failure"], "must be true: a later window would move the watermark past the one that failed"
    if ingestion.mode.traits.replaces_slices and not ingestion.replace_by:
        yield [], "a watermark leaves out rows that replacing their window would lose; use execution.window"


def _refusals(ingestion: Ingestion) -> Iterator[Finding]:
    """Errors for the keys that can't be combined with windows."""
    mode, block = ingestion.mode, ".".join(ingestion.execution.path)
    if mode.traits.reads_whole_source:
        yield ["mode"], f"with {block}, {mode} would undo each window with the next; use mode: {Mode.REPLACE}"
    if ingestion.execution.window and ingestion.watermark_columns:
        message = "would keep a window from loading again; leave it out, or use execution.catchup in place of window"
        yield ["watermark_columns"], message
    if ingestion.source.tracks_files:
        yield ingestion.execution.path, "incremental_files reads a file once, so later windows would miss its rows"
    if ingestion.detect_deletes:
        yield ["detect_deletes"], f"needs all of the source's keys, and {block} reads a part; use mode: {Mode.REPLACE}"
