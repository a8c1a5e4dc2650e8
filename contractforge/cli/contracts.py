"""Commands that read contracts and change nothing: validate and resolve."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from contractforge.cli import options, output
from contractforge.cli.opening import open_project, selected_graph, unused_parameters
from contractforge.cli.testing import invalid_tests
from contractforge.context import RunContext
from contractforge.errors import ConsumerBreakError, ContractError

_STRICT = (
    "--strict allows nothing unchecked. A source's read.schema makes its columns and types known, "
    "columns does so for a table's consumers, and --param gives a parameter its value"
)


@click.command(cls=options.SelectingCommand)
@options.path
@options.selecting
@click.option("--strict", is_flag=True, help="Also fail on anything that is left unchecked.")
@options.parameters
@options.on_tables
def validate(
    path: Path,
    select: Sequence[str],
    exclude: Sequence[str],
    strict: bool,
    parameters: dict[str, str],
    as_json: bool,
    **place: Any,
) -> None:
    """Check a bundle or a folder of bundles, and write nothing."""
    from contractforge.contracts.subjects import coverage_warnings
    from contractforge.steps.validate import check, invalid_result

    loader, workspace = open_project(path, **place)
    graph, context = selected_graph(loader, select, exclude), RunContext(parameters=parameters)
    warnings = [*map(str, graph.warnings + coverage_warnings(loader)), *unused_parameters(graph, parameters)]
    output.warn(warnings)
    reports, status = [], 0
    for entry in graph.entries.values():
        problems: list[dict[str, object]] = []
        try:
            result = check(entry.require(), workspace, context, loader.writers_of)
        except (ContractError, ConsumerBreakError) as error:
            result, status = invalid_result(entry, context), max(status, output.exit_status(error))
            problems = output.problems_of(error)
            result.error_type, result.error_message = type(error).__name__, str(error)
            result.warnings = [str(warning) for warning in entry.bundle.warnings] if entry.bundle else []
        if strict and result.unchecked:
            result.status, result.error_type, status = "FAILED", "ContractError", max(status, 1)
            result.error_message = _STRICT
        reports.append(
            {key: value for key, value in result.as_json().items() if key != "run_id"} | {"errors": problems}
        )
        if not as_json:
            click.echo(f"{entry.stem} -> {entry.target or '?'}")
        output.print_step(result, quiet=as_json)
    of_tests = {"test_errors": errors} if (errors := invalid_tests(loader, quiet=as_json)) else {}
    status = 2 if of_tests else status
    if as_json:
        verdict = "FAILED" if status else "SUCCESS"
        output.print_json({"status": verdict, "bundles": reports, "warnings": warnings, **of_tests})
    raise SystemExit(status)


@click.command()
@click.argument("bundle", type=click.Path(path_type=Path))
@options.env
@options.as_json
def resolve(bundle: Path, env: str | None, as_json: bool) -> None:
    """Print a bundle's effective contract. Secrets stay references."""
    import yaml

    from contractforge.contracts.loading import load_bundle
    from contractforge.ingestion.comparison import describe_comparison

    loaded = load_bundle(bundle, env)
    output.warn(loaded.warnings)
    content = loaded.resolved | describe_comparison(loaded.ingestion) | {"contract_digest": loaded.digest}
    if as_json:
        output.print_json(content)
    else:
        click.echo(yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=120), nl=False)
