"""Commands that look after loaded tables: replay and maintain."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from contractforge.cli import options, output
from contractforge.cli.checks import accepting, print_checks, rules_of_a_dry_run
from contractforge.cli.opening import open_bundle, open_bundles
from contractforge.context import RunContext
from contractforge.errors import ContractForgeError


@click.command()
@click.argument("path", metavar="BUNDLE", type=click.Path(path_type=Path))
@options.dry_run
@options.accept
@options.parameters
@options.on_tables
def replay(
    path: Path, dry_run: bool, accept: tuple[str, ...], parameters: dict[str, str], as_json: bool, **place: Any
) -> None:
    """Load the quarantined rows that pass today's rules."""
    from contractforge.results import StepResult
    from contractforge.steps.accepting import narrowed_to
    from contractforge.steps.ingest import replay as step

    bundle, workspace = open_bundle(path, **place)
    context = accepting(RunContext(dry_run=dry_run, accept=accept, parameters=parameters), {bundle.stem: bundle})
    try:
        with output.working(f"Replaying {bundle.stem}"):
            result: StepResult = step(bundle, workspace, narrowed_to(bundle, context))
        status = 0
    except ContractForgeError as error:
        if error.result is None:
            raise
        result, status = error.result, output.exit_status(error)
    output.print_step(result, quiet=as_json)
    print_checks(bundle, result, quiet=as_json)
    if as_json:
        output.print_json(result.as_json() | rules_of_a_dry_run(bundle, result))
    raise SystemExit(status)


@click.command()
@options.path
@click.option(
    "--quarantine-days",
    type=click.IntRange(0, 36_500),
    help="Delete quarantined rows older than this.  [default: keep all]",
)
@click.option(
    "--vacuum-hours",
    type=click.IntRange(0, 876_000),
    help="Remove unused files older than this. Keep it above your longest run.  [default: the table's retention, 168]",
)
@options.on_tables
def maintain(path: Path, quarantine_days: int | None, vacuum_hours: int | None, as_json: bool, **place: Any) -> None:
    """Compact and vacuum the bundles' tables and the control tables."""
    from contractforge.steps.maintain import maintain as step
    from contractforge.steps.recording import require_runnable

    bundles, workspace = open_bundles(path, **place)
    for bundle in bundles:
        require_runnable(bundle, RunContext())
    with workspace, output.working("Compacting and vacuuming"):
        done = [asdict(each) for each in step(bundles, workspace, quarantine_days, vacuum_hours)]
    if as_json:
        output.print_json({"status": "SUCCESS", "tables": done})
    else:
        output.print_table(["table", "rows deleted", "files removed"], (each.values() for each in done))
