"""A window as its source and its expressions see it: the values of `{{ parameter:window_... }}`."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.placeholders import PLACEHOLDER, Resolve, strings_in
from contractforge.contracts.sources import Source
from contractforge.errors import UsageError
from contractforge.windows.grid import BEGINNING
from contractforge.windows.parameters import NAMES, parameters_of
from contractforge.windows.spans import Window


def window_names_in(value: object) -> set[str]:
    texts = (text for _, text in strings_in(value))
    return {name for text in texts for kind, name in PLACEHOLDER.findall(text) if kind == "parameter"} & NAMES


def selects_its_window(source: Source) -> bool:
    """Whether each window reads different rows, because the query, path or request uses the window's start."""
    return any(not name.startswith("window_end") for name in window_names_in(source.model_dump(exclude_defaults=True)))


def in_window(bundle: Bundle, context: RunContext, window: Window) -> RunContext:
    windowing = bundle.ingestion.execution.windowing
    assert windowing
    # PostgreSQL would take a date for midnight in the server's own zone.
    source = bundle.ingestion.source
    is_postgres = source.kind == "postgres" or (source.kind == "jdbc" and "postgresql:" in source.address)
    values = parameters_of(window, windowing.grid, "time" if is_postgres else None)
    return replace(context, window=window, parameters={**context.parameters, **values})


def in_some_window(bundle: Bundle, context: RunContext) -> RunContext:
    """For a check before any load: the last window that has ended, or else the first."""
    if (windowing := bundle.ingestion.execution.windowing) is None:
        return context
    grid = windowing.grid
    return in_window(
        bundle, context, next(grid.ended_by(datetime.now(UTC)), None) or next(grid.ending_after(BEGINNING))
    )


def for_a_path(bundle: Bundle, context: RunContext) -> Resolve:
    """Resolves a path's placeholders. A window of whole days is written as its dates, in every time zone."""
    windowing = bundle.ingestion.execution.windowing

    def resolve(kind: str, name: str) -> str:
        if windowing and kind == "parameter" and name in NAMES:
            if context.window is None:
                raise UsageError("the path depends on the window")
            if windowing.grid.has_whole_days:
                return parameters_of(context.window, windowing.grid, "date")[name]
        return context.placeholder(kind, name)

    return resolve
