"""The erase command."""

from __future__ import annotations

import getpass
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contractforge.cli import options, output
from contractforge.cli.opening import open_project
from contractforge.context import RunContext
from contractforge.errors import ContractForgeError, UsageError
from contractforge.step_result import Status

if TYPE_CHECKING:
    from contractforge.results import ErasureResult


@click.command()
@options.path
@click.option("--subject", "subjects", multiple=True, metavar="KIND=ID", help="A person, such as customer=42.")
@click.option(
    "--from-file",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="A list of people, one to a line. With -, standard input.",
)
@click.option("--reason", help="Why, for the evidence.")
@click.option("--lift", is_flag=True, help="Let these people be loaded again.")
@click.option("--verify", is_flag=True, help="Search for everyone who was erased, and finish what is pending.")
@click.option("--start-over", is_flag=True, help="After a lost key: these people replace everyone on record.")
@click.option("--dry-run", is_flag=True, help="Only show the plan.")
@click.option("--yes", is_flag=True, help="Don't ask. Needed where there is no terminal.")
@options.on_tables
def erase(
    path: Path,
    subjects: tuple[str, ...],
    from_file: Path | None,
    reason: str | None,
    lift: bool,
    verify: bool,
    start_over: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **place: Any,
) -> None:
    """Remove people from all of the project's tables for good, and keep them out."""
    from contractforge.erasure.text import plan_text, table_lines
    from contractforge.ledger.erasures import Action
    from contractforge.steps import erase as steps
    from contractforge.steps.erasure_request import kinds_of, request_for
    from contractforge.subjects import listing

    if lift and verify:
        raise UsageError("give --lift or --verify, not both")
    loader, workspace = open_project(path, **place)
    kinds, action = kinds_of(loader), Action.LIFT if lift else Action.VERIFY if verify else Action.ERASE
    identifiers = listing.from_pairs(subjects, kinds)
    if from_file:
        is_piped = str(from_file) == "-"
        identifiers += (
            listing.from_stream(sys.stdin.buffer, kinds, "input") if is_piped else listing.from_file(from_file, kinds)
        )
    context = RunContext(dry_run=dry_run)
    request = request_for(loader, workspace, context, action, identifiers, reason=reason, starts_over=start_over)
    with output.working("Searching"):
        plan = steps.plan_erasure(request, workspace, context)
    click.echo(plan_text(plan.action, plan.people, plan.tables, plan.unreached), err=as_json)
    output.warn(plan.warnings)
    if dry_run:
        return _finish(plan, None, as_json=as_json)
    if not yes:
        if not sys.stdin.isatty():
            raise UsageError("there is no terminal to confirm on, so nothing was changed; pass --yes")
        click.confirm("Go on?" if lift else "This can't be undone. Go on?", abort=True, err=True)
    consent, failure = steps.Consent(getpass.getuser(), getpass.getuser(), plan.plan_digest), None
    try:
        with output.working("Lifting" if lift else "Erasing"):
            result = steps.erase(request, workspace, RunContext(secrets=context.secrets), consent)
    except ContractForgeError as error:
        if not isinstance(error.result, type(plan)):
            raise
        result, failure = error.result, error
    if not as_json:
        for line in table_lines([each for each in result.tables if each.waits_for]):
            click.echo(line)
    return _finish(result, failure, as_json=as_json)


def _finish(result: ErasureResult, failure: ContractForgeError | None, *, as_json: bool) -> None:
    shown = {**result, "warnings": [], "status": "DRY RUN" if result.status == Status.SKIPPED else result.status}
    output.print_outcome(shown, "" if failure else result.summary(), quiet=as_json)
    if as_json:
        output.print_json(result.as_json())
    raise SystemExit(output.exit_status(failure))
