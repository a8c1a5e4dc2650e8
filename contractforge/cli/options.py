"""The options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def _parameters(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if bad := next((pair for pair in pairs if "=" not in pair), None):
        raise click.BadParameter(f"expected NAME=VALUE, not '{bad}'")
    return dict(pair.split("=", 1) for pair in pairs)


path = click.argument("path", type=click.Path(path_type=Path), default=".")
env = click.option("--env", metavar="KEY|FILE", help="An environment of the project, or an environment file.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON alone on standard output.")
parameters = click.option(
    "--param",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parameters,
    help="A value for {{ parameter:NAME }}.",
)
dry_run = click.option("--dry-run", is_flag=True, help="Report what would change, and write no data.")
engine = click.option("--engine", metavar="NAME", help="What runs the contract.  [default: embedded]")
warehouse = click.option(
    "--warehouse",
    metavar="FOLDER",
    help="Where the tables are.  [default: $CONTRACTFORGE_WAREHOUSE, else .contractforge/warehouse in the project]",
)


def on_tables(command: F) -> F:
    return env(engine(warehouse(as_json(command))))
