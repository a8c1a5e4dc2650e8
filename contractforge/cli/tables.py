"""Commands that load and read tables: run and query."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from contractforge.cli import options, output
from contractforge.cli.checks import accepting, print_checks, rules_of_a_dry_run
from contractforge.cli.opening import open_project, unused_parameters
from contractforge.cli.windows import WindowLines, resumable
from contractforge.context import RunContext
from contractforge.settings import Settings


@click.command()
@options.path
@click.option("--run-key", metavar="KEY", help="Names the work, so that running it again after a crash does it once.")
@options.dry_run
@click.option("--full-refresh", is_flag=True, help="Reload from the start, replacing the rows and keeping governance.")
@click.option(
    "--discard-history", is_flag=True, help="Let a full refresh erase a history, or rows from outside the project."
)
@click.option("--from", "window_from", metavar="TIME", help="Load the windows from this date or time again.")
@click.option("--to", "window_to", metavar="TIME", help="And up to this one, which is not included.")
@click.option("--shadow", metavar="SCHEMA", help="Rehearse: load into this schema, and leave production alone.")
@options.accept
@options.parameters
@options.on_tables
def run(
    path: Path,
    shadow: str | None,
    env: str | None,
    engine: str | None,
    warehouse: str | None,
    as_json: bool,
    **run_options: Any,
) -> None:
    """Validate, ingest, annotate and check access, in dependency order."""
    from contractforge.contracts.graph import build_graph
    from contractforge.steps.lifecycle import run_bundles
    from contractforge.steps.shadow import rehearse_in

    loader, workspace = open_project(path, env, engine, warehouse)
    if shadow is not None:
        rehearse_in(shadow, loader, workspace)
    graph = build_graph(loader)
    context = accepting(RunContext(**run_options), {stem: entry.bundle for stem, entry in graph.entries.items()})
    output.warn([*graph.warnings, *unused_parameters(graph, context.parameters)])
    output.warn(
        f"{stem} does not wait for '{name}', a task in Airflow"
        for stem, names in graph.external.items()
        for name in sorted(names)
    )
    context = replace(resumable(context, graph), on_window=(progress := WindowLines()).show)
    reports, status = [], 0
    runs = click.get_current_context().with_resource(closing(run_bundles(loader, graph, workspace, context)))
    for number, stem in enumerate(graph.entries, 1):
        progress.stem = stem
        with output.working(f"{stem} ({number} of {len(graph.entries)})"):
            each = next(runs)
        if not as_json:
            click.echo(f"{each.entry.stem} -> {each.entry.target or '?'}")
        for step in each.steps:
            output.print_step(step, quiet=as_json)
            print_checks(each.entry.bundle, step, quiet=as_json, with_stem=len(graph.entries) > 1)
        if each.needs_loaded:
            output.warn([f"{each.entry.stem} can't be tried until {', '.join(each.needs_loaded)} is loaded"], "  ")
        if each.tried_before:
            unseen = f"what {', '.join(each.tried_before)} would change"
            output.warn([f"{each.entry.stem} was tried without {unseen}, so a real run may differ"], "  ")
        if each.waits_for:
            output.fail(f"{each.entry.stem} did not run: it waits for {', '.join(each.waits_for)}", "  ")
        status = max(status, output.exit_status(each.error))
        steps = {step.step: step.as_json() | rules_of_a_dry_run(each.entry.bundle, step) for step in each.steps}
        reports.append(
            {"bundle": each.entry.stem, "target_table": str(each.entry.target or ""), "status": each.status, **steps}
        )
    if as_json:
        output.print_json({"status": "FAILED" if status else "SUCCESS", "bundles": reports})
    raise SystemExit(status)


@click.command()
@click.argument("sql")
@click.option("--as", "principal", metavar="PRINCIPAL", help="Rehearse its grants, row filters and masks.")
@options.on_tables
def query(
    sql: str, principal: str | None, env: str | None, engine: str | None, warehouse: str | None, as_json: bool
) -> None:
    """Run read-only Spark SQL over the warehouse. Tables go by their three-part names."""
    from contractforge.contracts.loading import project_folder
    from contractforge.contracts.project import Project
    from contractforge.querying import run_query
    from contractforge.workspace import Workspace

    project = Project(project_folder(Path.cwd()), env)
    with Workspace(project.root, Settings(engine, warehouse)) as workspace, output.working("Querying"):
        columns, rows = run_query(sql, project, workspace, principal)
    if as_json:
        output.print_json(rows)
    else:
        output.print_table(columns, (row.values() for row in rows))
