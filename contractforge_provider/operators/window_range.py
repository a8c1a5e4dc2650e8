"""The trigger form has one range of windows for a whole DAG, and not every contract can take it."""

from __future__ import annotations

from collections.abc import Collection

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Loader
from contractforge.errors import UsageError
from contractforge.ledger.rows import now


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


def is_meant_for_others(bundle: Bundle, run: RunContext, chosen: Collection[str], env: str | None) -> bool:
    """Whether the bundle can't load the range again, wasn't named, and shares the run with a bundle that can.

    It then loads as usual. In any other case it is given the range, and fails if it can't take it.
    """
    if not (run.window_from or run.window_to) or {bundle.stem, str(bundle.target)} & set(chosen):
        return False
    if _can_reload(bundle, run):
        return False
    return any(entry.bundle and _can_reload(entry.bundle, run) for entry in Loader(bundle.root, env).chosen())
