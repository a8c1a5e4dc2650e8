"""Commands for changing a contract safely: impact, reconcile and restore."""

from __future__ import annotations

import getpass
import io
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contractforge.cli import options, output
from contractforge.cli.opening import open_bundle, open_project, selected_graph
from contractforge.context import RunContext
from contractforge.errors import ContractForgeError, UsageError

if TYPE_CHECKING:
    from contractforge.impact.report import Report
    from contractforge.results import ReconcileResult, RestoreResult


def _case_report(path: Path | None, against: str | None) -> Report | None:
    """The report on a case file or on standard input. None if the arguments name a project or a bundle."""
    from contractforge.contracts.loading import Loader
    from contractforge.contracts.project import bundle_at, project_file_in
    from contractforge.impact.case_file import MAX_BYTES, judge_case

    if path == Path("-"):
        return judge_case(sys.stdin.buffer)
    if path is None and against is None and not sys.stdin.isatty():  # in CI there is no terminal, and no case either
        piped = sys.stdin.buffer.read(MAX_BYTES + 1)
        return judge_case(io.BytesIO(piped)) if piped.strip() or not Loader(".").project.bundle_files else None
    if path is None or against or path.is_dir() or path == project_file_in(path.parent) or bundle_at(path):
        return None
    if not path.exists() and path.suffix.lower() != ".json":
        return None
    try:
        with path.open("rb") as file:
            return judge_case(file)
    except OSError as error:
        raise UsageError(f"invalid input: {path} can't be read: {error.strerror}") from None


@click.command(cls=options.SelectingCommand)
@click.argument("path", type=click.Path(path_type=Path, allow_dash=True), required=False)
@options.selecting
@click.option("--against", metavar="GIT_REF", help="Compare with this revision.  [default: what was last loaded]")
@click.option("--strict", is_flag=True, help="Also fail on the problems that were already there.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "markdown"], case_sensitive=False),
    help="How to print the report.  [default: text, and json for a case]",
)
@options.parameters
@options.on_tables
def impact(
    path: Path | None,
    select: Sequence[str],
    exclude: Sequence[str],
    against: str | None,
    strict: bool,
    form: str | None,
    parameters: dict[str, str],
    as_json: bool,
    **place: Any,
) -> None:
    """Show whom a change breaks.

    PATH is a project, a folder, a bundle or a case file; without it, a piped case or this folder.
    """
    from contractforge.impact.report_text import as_markdown, as_text

    if as_json and form not in (None, "json"):
        raise UsageError(f"--json and --format {form} disagree")
    is_of_a_project = select or exclude or (path is None and any(place.values()))
    if (report := None if is_of_a_project else _case_report(path, against)) is None:
        from contractforge.steps.impact import project_impact

        loader, workspace = open_project(path or Path(), **place)
        if select or exclude:
            output.warn(selected_graph(loader, select, exclude).warnings)
        with workspace, output.working("Comparing the contracts"):
            report = project_impact(loader, workspace, RunContext(parameters=parameters), against)
    output.warn(report.warnings)
    is_case = report.against is None
    if as_json or form == "json" or (is_case and form is None):
        click.echo(json.dumps(report.as_json(strict=strict), sort_keys=True))
    else:
        click.echo(as_markdown(report) if form == "markdown" else as_text(report))
    raise SystemExit(int((strict or not is_case) and report.fails(strict=strict)))


def _print_reconciliation(result: ReconcileResult) -> None:
    click.echo(f"A is {result.a} and B is {result.b}, matched by {', '.join(result.key_columns) or 'whole rows'}.")
    if result.columns_only_in_b:
        click.echo(f"Only in B, and not compared: {', '.join(result.columns_only_in_b)}")
    totals = [(f"total of {name}", *pair) for name, pair in result.totals.items()]
    output.print_table(["", "A", "B"], [("rows", result.rows_a, result.rows_b), *totals])
    if groups := result.details.groups:
        pairs = [f"{name} in {side}" for name in ("rows", *result.totals) for side in "AB"]
        click.echo()
        output.print_table(
            [*groups[0]["group"], *pairs, "agrees"],
            (
                [*g["group"].values(), *g["rows"], *(t for pair in g["totals"].values() for t in pair), g["agrees"]]
                for g in groups
            ),
        )
    for kind, rows in result.details.samples.items():
        click.echo(f"\nSamples, {kind.replace('_a', ' in A').replace('_b', ' in B')}:")
        for row in rows:
            click.echo(f"  {output.to_json(row)}")


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--key",
    "keys",
    multiple=True,
    callback=options.names,
    metavar="COLUMN",
    help="Match rows by this column.  [default: A's keys or grain]",
)
@click.option(
    "--map",
    "mapped",
    multiple=True,
    callback=options.pairs,
    metavar="COLUMN=SQL",
    help="A's column, and the expression over B's columns that should equal it.",
)
@click.option(
    "--total",
    "totals",
    multiple=True,
    callback=options.names,
    metavar="COLUMN",
    help="Compare the sums of this column.  [default: all integers and decimals]",
)
@click.option(
    "--by", multiple=True, callback=options.names, metavar="COLUMN", help="Also compare totals by this group."
)
@click.option(
    "--ignore", "ignored", multiple=True, callback=options.names, metavar="COLUMN", help="Leave this column out."
)
@click.option("--samples", type=click.IntRange(0, 1000), default=5, show_default=True, help="Rows shown of each kind.")
@options.on_tables
def reconcile(
    a: str, b: str, as_json: bool, env: str | None, engine: str | None, warehouse: str | None, **request: Any
) -> None:
    """Compare the rows of two tables, or of versions such as main.crm.customers@12."""
    from contractforge.impact.findings import Request
    from contractforge.results import ReconcileResult
    from contractforge.steps.reconcile import reconcile as step

    loader, workspace = open_project(Path(), env, engine, warehouse)
    try:
        with output.working(f"Comparing {a} and {b}"):
            result, status = step(a, b, Request(**request), loader, workspace, RunContext()), 0
    except ContractForgeError as error:
        if not isinstance(error.result, ReconcileResult) or error.result.rows_a is None:
            raise
        result, status = error.result, output.exit_status(error)
    if as_json:
        output.print_json(result.as_json() | asdict(result.details))
    else:
        _print_reconciliation(result)
    output.print_step(result, quiet=as_json)
    raise SystemExit(status)


def _restore_preview(plan: RestoreResult) -> str:
    undone = [
        f"  {r['run_id']}  {r['at'][:19]}  {r['bundle']}  rows written: {r['rows_written']:,}" for r in plan.runs_undone
    ]
    return "\n".join(
        [
            f"{plan.target_table} goes back to run {plan.restored_run_id} (version {plan.restored_version}).",
            f"Later runs undone: {len(undone)}",
            *undone,
            f"Rows lost: {plan.rows_lost:,} of today's {plan.rows_now:,}. Rows that return: {plan.rows_returning:,}.",
            *(f"The column {alteration}." for alteration in plan.alterations),
        ]
    )


@click.command()
@click.argument("path", metavar="BUNDLE", type=click.Path(path_type=Path))
@click.option("--to-run", "run_id", required=True, metavar="RUN_ID", help="A successful run in ctrl_ingestion_runs.")
@click.option("--yes", is_flag=True, help="Don't ask. Needed where there is no terminal.")
@options.dry_run
@options.on_tables
def restore(path: Path, run_id: str, yes: bool, dry_run: bool, as_json: bool, **place: Any) -> None:
    """Take a table, its watermark and its file state back to a run. Today's governance stays."""
    from contractforge.steps.restore import restore as step

    def confirm(plan: RestoreResult) -> str | None:
        click.echo(_restore_preview(plan), err=as_json)
        if not (yes or dry_run or sys.stdin.isatty()):
            raise UsageError("there is no terminal to confirm on, so nothing was restored; pass --yes")
        output.warn([] if yes or dry_run else plan.warnings)  # the result repeats them
        try:
            agreed = not dry_run and (yes or click.confirm("Restore?", err=True))
        except click.Abort:
            agreed = False
        return getpass.getuser() if agreed else None

    bundle, workspace = open_bundle(path, **place)
    result = step(bundle, workspace, RunContext(), run_id.strip().lower(), confirm)
    output.print_step(result, quiet=as_json)
    if as_json:
        output.print_json(result.as_json())
    raise SystemExit(int(result.status == "SKIPPED" and not dry_run))
