"""The one result of a run that loads many windows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from contractforge.results import IngestResult

MOST_LISTED = 50


@dataclass(kw_only=True)
class WindowedResult(IngestResult):
    """The row counts are totals, and `window_start` and `window_end` span the windows that were tried.

    `run_id` and the other values of one load are those of the first window that failed, or else of the last window.
    """

    windows_planned: int = 0
    windows_loaded: int = 0
    windows_skipped: int = 0
    windows_failed: int = 0
    windows_left: int = 0
    """Planned, and not tried because an earlier one failed."""
    windows: list[dict[str, Any]] = field(default_factory=list)
    """A `WindowReport` for each of at most 50 windows, in order: those that failed, and the latest of the others."""

    def summary(self) -> str:
        if not self.windows_planned or (self.windows_planned == 1 and self.windows_skipped):
            return super().summary()
        if self.windows_planned == 1:
            return f"window {self.window_label}: {super().summary()}"
        others = {"skipped": self.windows_skipped, "failed": self.windows_failed, "not tried": self.windows_left}
        notes = ", ".join(f"{count:,} {name}" for name, count in others.items() if count)
        return f"{self.windows_planned:,} windows{f' ({notes})' if notes else ''}: {super().summary()}"
