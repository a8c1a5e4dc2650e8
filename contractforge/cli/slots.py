"""Commands for the replication slots of `postgres_cdc` sources: list and drop."""

from __future__ import annotations

import getpass
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contractforge.cli import options, output
from contractforge.cli.opening import open_project
from contractforge.context import RunContext
from contractforge.errors import UsageError
from contractforge.extras import require_extras
from contractforge.sizes import spoken_size

if TYPE_CHECKING:
    from contractforge.contracts.loading import Loader
    from contractforge.steps.drop_slot import DropSlotResult
    from contractforge.steps.slot_survey import Listed, Survey
    from contractforge.workspace import Workspace

_connection = click.option(
    "--connection",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A connection file, for a database that no bundle names any more.",
)
_USES = {
    "orphan": "orphan: no bundle names it any more. Drop it with: contractforge slots drop --name SLOT",
    "unknown": "unknown: another project, environment or warehouse may read it. Check --env and --warehouse",
}


@click.group()
def slots() -> None:
    """List and drop the replication slots of postgres_cdc sources."""


def _survey(
    loader: Loader, workspace: Workspace, context: RunContext, connection: Path | None, timeout: float
) -> Survey:
    require_extras("postgres-cdc")
    from contractforge.authoring.database.connection_file import load_postgres_connection
    from contractforge.steps.slot_survey import Surveyor

    source = load_postgres_connection(connection, loader.project).filled(context) if connection else None
    with workspace, output.working("Asking the servers"):
        survey = Surveyor(workspace, context, timeout).survey(loader, source)
    output.warn(survey.warnings)
    return survey


def _described(listed: Listed) -> dict[str, Any]:
    slot, record = listed.slot, listed.record
    return {
        "bundle": listed.stem,
        "slot": listed.name,
        "use": listed.use.value,
        "state": slot.state if slot else "missing" if listed.resumes else "not created yet",
        "held_log_bytes": slot.held_bytes if slot else None,
        "last_loaded_at": record.at if record else None,
        "server": listed.database.server,
    }


def _print_slots(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        size, at = row["held_log_bytes"], row["last_loaded_at"]
        row["held_log_bytes"] = "" if size is None else spoken_size(size)
        row["last_loaded_at"], row["bundle"] = f"{at:%Y-%m-%d %H:%M} UTC" if at else "", row["bundle"] or ""
    output.print_table(["bundle", "slot", "use", "state", "held log", "last load", "server"], map(dict.values, rows))
    for use in sorted({row["use"] for row in rows} & _USES.keys()):
        click.echo(_USES[use])


@slots.command("list")
@options.path
@_connection
@options.timeout
@options.parameters
@options.on_tables
def list_(
    path: Path, connection: Path | None, timeout: float, parameters: dict[str, str], as_json: bool, **place: Any
) -> None:
    """Show the project's slots, and how much log each holds back now."""
    loader, workspace = open_project(path, **place)
    survey = _survey(loader, workspace, RunContext(parameters=parameters), connection, timeout)
    rows = list(map(_described, survey.slots))
    if as_json:
        unchecked = [{"bundle": stem, "error_message": str(error)} for stem, error in survey.unchecked.items()]
        status = "FAILED" if unchecked else "SUCCESS"
        output.print_json({"status": status, "slots": rows, "unchecked": unchecked, "warnings": survey.warnings})
    elif rows:
        _print_slots(rows)
    elif not survey.unchecked:
        click.echo("No slot was found." + " For a database that no bundle names, pass --connection." * (not connection))
    for stem, error in survey.unchecked.items():
        output.fail(f"{stem}: {error}")
    raise SystemExit(int(bool(survey.unchecked)))


def _preview(plan: DropSlotResult) -> str:
    held = "no log" if plan.held_log_bytes is None else f"{spoken_size(plan.held_log_bytes)} of log"
    fate = f"stays: {plan.publication_kept_because}" if plan.publication_kept_because else "is dropped with it"
    lines = [f"The slot {plan.slot} on {plan.server} holds back {held}.", plan.consequence]
    return "\n".join(lines + [f"The publication {plan.publication} {fate}."] * bool(plan.publication))


@slots.command()
@click.argument("path", metavar="[BUNDLE]", type=click.Path(path_type=Path), required=False)
@click.option("--name", metavar="SLOT", help="Drop this slot. BUNDLE may then be the project's folder.")
@click.option("--yes", is_flag=True, help="Don't ask. Needed where there is no terminal.")
@options.dry_run
@_connection
@options.timeout
@options.parameters
@options.on_tables
def drop(
    path: Path | None,
    *,
    name: str | None,
    yes: bool,
    dry_run: bool,
    connection: Path | None,
    timeout: float,
    parameters: dict[str, str],
    as_json: bool,
    **place: Any,
) -> None:
    """Drop a bundle's slot, or one by name, so that the server can release its log."""

    def confirm(plan: DropSlotResult) -> str | None:
        click.echo(_preview(plan), err=as_json)
        if not (yes or dry_run or sys.stdin.isatty()):
            raise UsageError("there is no terminal to confirm on, so nothing was dropped; pass --yes")
        try:
            agreed = not dry_run and (yes or click.confirm("Drop it?", err=True))
        except click.Abort:
            agreed = False
        return getpass.getuser() if agreed else None

    if not (path or name):
        raise UsageError("name a bundle, or a slot with --name; contractforge slots list shows them")
    if connection and not name:
        raise UsageError("--connection goes with --name")
    loader, workspace = open_project(path or Path(), **place)
    stem, context = "" if name else loader.single().stem, RunContext(parameters=parameters)
    survey = _survey(loader, workspace, context, connection, timeout)
    from contractforge.steps.drop_slot import drop_slot, slot_named, slot_of_bundle

    chosen = slot_named(survey, name) if name else slot_of_bundle(survey, stem)
    result = drop_slot(chosen, survey, loader.project, workspace, context, confirm)
    output.print_step(result, quiet=as_json)
    if as_json:
        output.print_json(result.as_json())
    raise SystemExit(int(result.status == "SKIPPED" and not dry_run))
