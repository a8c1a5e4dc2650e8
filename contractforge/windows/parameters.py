"""The values that a window gives to `{{ parameter:window_... }}`."""

from __future__ import annotations

from datetime import datetime

from contractforge.windows.grid import Grid
from contractforge.windows.spans import Window

_BOUNDS = ("window_start", "window_end")
_PARTS = {"window_year": "%Y", "window_month": "%m", "window_day": "%d", "window_hour": "%H"}
NAMES = frozenset(
    [*(bound + form for bound in _BOUNDS for form in ("", "_date", "_time", "_utc")), *_PARTS, "window_label"]
)


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


def parameters_of(window: Window, grid: Grid, form: str | None = None) -> dict[str, str]:
    """`form` is that of the plain `window_start` and `window_end`: `date` or `time`.

    By default they are dates only in UTC, since a query or an API would take a date for midnight there.
    """
    form = form or ("date" if grid.has_whole_days and str(grid.zone) == "UTC" else "time")
    values = {name: window.start.astimezone(grid.zone).strftime(pattern) for name, pattern in _PARTS.items()}
    for name, moment in zip(_BOUNDS, (window.start, window.end), strict=True):
        local = moment.astimezone(grid.zone)
        values |= {f"{name}_date": str(local.date()), f"{name}_time": _iso(local), f"{name}_utc": _iso(moment)}
        values[name] = values[f"{name}_{form}"]
    return values | {"window_label": window.label}
