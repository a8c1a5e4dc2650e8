"""What `init --connection` does and prints."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from contractforge.cli import options, output
from contractforge.context import RunContext
from contractforge.errors import UsageError
from contractforge.plurals import counted

if TYPE_CHECKING:
    from contractforge.authoring.database.checking import Checked
    from contractforge.authoring.database.onboarding import Onboarded, Written

_OPTIONS = (
    click.option(
        "--connection",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A database's connection file, in place of FILE.",
    ),
    click.option("--tables", multiple=True, metavar="PATTERN", help="Such as 'public.*'. May repeat.  [default: *]"),
    click.option("--exclude", multiple=True, metavar="PATTERN", help="Tables to leave out. May repeat."),
    click.option("--views", is_flag=True, help="Let a pattern match views too."),
    click.option(
        "--check", is_flag=True, help="Write nothing; exit with 1 if the database has moved from the bundles."
    ),
    options.env,
    options.parameters,
)
_OF_A_DATABASE = {"connection", "tables", "exclude", "views", "check", "env", "parameters"}
_OF_BOTH_FORMS = {"target", "folder", "as_json"}


def database_options(command: options.F) -> options.F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def require_one_form(context: click.Context) -> None:
    """An option of the other form would be ignored."""
    has_connection = bool(context.params.get("connection"))
    for each in context.command.params:
        is_given = context.get_parameter_source(each.name or "") is ParameterSource.COMMANDLINE
        if is_given and each.name not in _OF_BOTH_FORMS and (each.name in _OF_A_DATABASE) != has_connection:
            if isinstance(each, click.Argument):
                raise UsageError(
                    "give FILE or --connection, not both. Put a pattern in quotes, as in --tables 'public.*'"
                )
            raise UsageError(f"{each.opts[0]} goes with {'a data file' if has_connection else '--connection'}")


def init_database(
    connection: Path,
    target: str | None,
    folder: Path | None,
    *,
    tables: Sequence[str],
    exclude: Sequence[str],
    views: bool,
    check: bool,
    env: str | None,
    parameters: dict[str, str],
    as_json: bool,
) -> None:
    from contractforge.authoring.database import checking, onboarding
    from contractforge.authoring.database.connection_file import default_folder, load_connection
    from contractforge.authoring.database.selection import Selection
    from contractforge.authoring.database.survey import surveying

    schema = _target_schema(target) if target or not check else None
    selection = Selection.parse(tables or ["*"], exclude, with_views=views)
    folder = folder or _shown(default_folder(connection))
    opened = surveying(load_connection(connection, folder, env), RunContext(parameters=parameters))
    with output.working(f"Reading the tables of {connection.name}"), opened as survey:
        if schema is None or check:
            found: Checked | Onboarded = checking.check(survey, selection, every_bundle=not tables)
        else:
            found = onboarding.onboard(survey, selection, schema, folder)
    if isinstance(found, checking.Checked):
        _print_checked(found, as_json=as_json)
        raise SystemExit(1 if found.drift else 0)
    _print_onboarded(found, folder, as_json=as_json)
    raise SystemExit(1 if found.is_failure else 0)


def _target_schema(target: str | None) -> tuple[str, str]:
    from contractforge.contracts.names import split_name

    try:
        parts = split_name(target) if target else ()
    except ValueError as error:
        raise UsageError(f"--target: {error}") from None
    if len(parts) != 2:
        raise UsageError("--target: with --connection, give the catalog and schema of the tables, such as main.bronze")
    return parts[0], parts[1]


def _shown(path: Path) -> Path:
    return Path(os.path.relpath(path)) if path.drive == Path.cwd().drive else path


def _summary(written: Written) -> dict[str, object]:
    plan = written.plan
    return {
        "table": str(plan.table.name),
        "target": str(plan.target),
        "mode": str(plan.mode),
        "key": plan.key,
        "proposed_watermark": plan.watermark and plan.watermark.column,
        "pii": {column.name: column.pii for column in plan.columns if column.pii},
        "files": written.files,
    }


def _print_onboarded(found: Onboarded, folder: Path, *, as_json: bool) -> None:
    from contractforge.authoring.database.tables import printable

    if found.written and not as_json:
        rows = (
            [str(plan.table.name), str(plan.target), plan.mode.partition("_")[0], ", ".join(plan.key), ", ".join(pii)]
            for plan in (each.plan for each in found.written)
            for pii in [[column.name for column in plan.columns if column.pii]]
        )
        output.print_table(["table", "target", "mode", "key", "likely PII"], (map(printable, row) for row in rows))
    output.warn(found.warnings)
    if as_json:
        return output.print_json(
            {
                "status": "FAILED" if found.is_failure else "SUCCESS",
                "bundles": list(map(_summary, found.written)),
                "existing": [{"table": str(name), "file": _shown(file)} for name, file in found.kept.items()],
                "skipped": [{"table": str(name), "cause": cause} for name, cause in found.skipped.items()],
                "warnings": found.warnings,
            }
        )
    counts = [f"Wrote {counted(len(found.written), 'bundle')}"]
    counts += [f"{counted(len(found.kept), 'table')} had one already"] if found.kept else []
    counts += [f"{counted(len(found.skipped), 'table')} can't be loaded"] if found.skipped else []
    return click.echo("; ".join(counts) + "." + f"\nCheck them, then: contractforge run {folder}" * bool(found.written))


def _print_checked(found: Checked, *, as_json: bool) -> None:
    output.warn(found.warnings)
    if as_json:
        return output.print_json(
            {
                "status": "FAILED" if found.drift else "SUCCESS",
                "checked_bundles": found.bundles,
                "drift": [
                    {"change": each.change, "table": str(each.table), **vars(each.problem)} for each in found.drift
                ],
                "unchecked": found.unchecked,
                "warnings": found.warnings,
            }
        )
    for line in (*(each.problem for each in found.drift), *(f"unchecked: {each}" for each in found.unchecked)):
        click.echo(line)
    verdict = counted(len(found.drift), "difference") if found.drift else "no difference"
    return click.echo(f"Checked {counted(found.bundles, 'bundle')}: {verdict}.")
