"""The command that loads tables: run."""

from __future__ import annotations

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import click

from contractforge.cli import options, output
from contractforge.cli.checks import accepting
from contractforge.cli.opening import unused_parameters
from contractforge.cli.run_report import RunReport
from contractforge.cli.windows import print_window, resumable
from contractforge.context import RunContext

if TYPE_CHECKING:
    from contractforge.steps.lifecycle import BundleRun
    from contractforge.steps.run_request import OpenRun


@click.command(cls=options.SelectingCommand)
@options.path
@options.selecting
@click.option("--run-key", metavar="KEY", help="Names the work, so that running it again after a crash does it once.")
@options.dry_run
@click.option("--full-refresh", is_flag=True, help="Reload from the start, replacing the rows and keeping governance.")
@click.option(
    "--discard-history", is_flag=True, help="Let a full refresh erase a history, or rows from outside the project."
)
@click.option("--from", "window_from", metavar="TIME", help="Load the windows from this date or time again.")
@click.option("--to", "window_to", metavar="TIME", help="And up to this one, which is not included.")
@click.option("--shadow", metavar="SCHEMA", help="Rehearse: load into this schema, and leave production alone.")
@click.option("--defer", metavar="ENV", help="Read the input tables that this environment lacks from that one.")
@click.option(
    "--jobs",
    "--threads",
    "-j",
    "jobs",
    type=click.IntRange(1, 61),
    default=1,
    show_default=True,
    metavar="N",
    help="Load up to this many independent bundles at once.",
)
@click.option("--verbose", "-v", is_flag=True, help="Print each step, and not one line for each table.")
@options.accept
@options.parameters
@options.on_tables
def run(jobs: int, verbose: bool, as_json: bool, **given: Any) -> None:
    """Validate, ingest, annotate and check access, in dependency order."""
    from contractforge.steps.run_request import RunRequest, open_run

    started = time.monotonic()
    opened = open_run(RunRequest(**{f.name: given.pop(f.name) for f in fields(RunRequest) if f.name in given}))
    graph = opened.graph
    context = accepting(RunContext(**given), {stem: entry.bundle for stem, entry in graph.entries.items()})
    output.warn([*graph.warnings, *unused_parameters(graph, context.parameters)])
    output.warn(
        f"{stem} does not wait for '{name}', a task in Airflow"
        for stem, names in graph.external.items()
        for name in sorted(names)
    )
    context = resumable(context, graph)
    report, running = RunReport(graph, as_json=as_json, by_step=verbose or context.dry_run), list[str]()
    with closing(_runs(opened, context, jobs, running)) as runs:
        for _ in graph.entries:
            with output.working(lambda: f"{', '.join(running)} ({report.count} of {len(graph.entries)} done)"):
                ended = next(runs)
            running[:] = [stem for stem in running if stem != ended.entry.stem]
            report.add(ended)
    report.finish(time.monotonic() - started, opened.workspace.describe(), is_dry_run=context.dry_run)
    raise SystemExit(report.exit_status)


def _runs(opened: OpenRun, context: RunContext, jobs: int, running: list[str]) -> Generator[BundleRun]:
    """Adds each bundle's stem to `running` as it starts."""
    from contractforge.steps.lifecycle import run_bundles

    if jobs > 1 and len(opened.graph.entries) > 1:
        from contractforge.steps.side_by_side import require_parallel, run_side_by_side

        require_parallel(opened)
        yield from run_side_by_side(opened, context, jobs, running.append, print_window)
        return
    context = replace(context, on_window=lambda report: print_window(running[-1], report))
    with closing(run_bundles(opened.loader, opened.graph, opened.workspace, context)) as runs:
        for stem in opened.graph.entries:
            running.append(stem)
            yield next(runs)
