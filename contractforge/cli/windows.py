"""What `run` says about windows: how far it has got, and how to go on if it is interrupted."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from contractforge.context import RunContext, new_id
from contractforge.windows.reports import WindowReport

if TYPE_CHECKING:
    from contractforge.contracts.graph import Graph


def resumable(context: RunContext, graph: Graph) -> RunContext:
    """A backfill gets a run key, and says so at the start, since a killed process can't say it at the end."""
    has_windows = any(entry.bundle and entry.bundle.ingestion.window_columns for entry in graph.entries.values())
    if context.run_key or context.dry_run or not (has_windows and (context.window_from or context.window_to)):
        return context
    key = f"backfill-{new_id()[:12]}"
    click.echo(f"If this run is interrupted, the same command goes on with --run-key {key}", err=True)
    return replace(context, run_key=key)


def print_window(stem: str, report: WindowReport) -> None:
    """A line on standard error for each window. The result's own line says as much of a single window."""
    if report.planned > 1:
        place = f"[{report.number:>{len(str(report.planned))}}/{report.planned}]"
        # A terminal's spinner replaces sys.stderr, to print above itself.
        click.echo(f"{stem} {place} {report.label}: {report.status} {report.summary}", file=sys.stderr)
