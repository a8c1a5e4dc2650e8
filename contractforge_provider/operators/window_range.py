"""The trigger form's range of windows, which covers a whole DAG although not every contract can reload a range."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Loader
from contractforge.errors import UsageError
from contractforge.ledger.rows import now
from contractforge.results import StepResult
from contractforge.windows.spans import shown
from contractforge_provider.operators.windows import FROM_PARAM, TO_PARAM


def _can_reload(bundle: Bundle, run: RunContext) -> bool:
    from contractforge.windows.selection import between

    ingestion, windowing = bundle.ingestion, bundle.ingestion.execution.windowing
    if windowing is None or ingestion.watermark_columns or ingestion.mode.traits.only_adds_rows:
        return False
    try:
        between(windowing.grid, run.window_from, run.window_to, now())
    except UsageError:
        return False
    return True


def range_to_repeat(bundle: Bundle, failed: StepResult, run: RunContext) -> dict[str, str | None]:
    """The `from` and `to` for a new run that repeats this failed run. Windows that are still due need no range."""
    windowing, start, end = bundle.ingestion.execution.windowing, failed.get("window_start"), failed.get("window_end")
    if windowing and run.reloads_last_window and start and end and not (run.window_from or run.window_to):
        zone = windowing.grid.zone
        run = replace(run, window_from=shown(start, zone), window_to=shown(end, zone))
    return {FROM_PARAM: run.window_from, TO_PARAM: run.window_to} if _can_reload(bundle, run) else {}


def is_meant_for_others(bundle: Bundle, run: RunContext, chosen: Collection[str], env: str | None) -> bool:
    """Whether the bundle can't load the range again, wasn't named, and shares the run with a bundle that can.

    It then loads as usual. In any other case it is given the range, and fails if it can't take it.
    """
    if not (run.window_from or run.window_to) or {bundle.stem, str(bundle.target)} & set(chosen):
        return False
    if _can_reload(bundle, run):
        return False
    return any(entry.bundle and _can_reload(entry.bundle, run) for entry in Loader(bundle.root, env).chosen())
