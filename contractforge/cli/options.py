"""The options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def pairs(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if bad := next((pair for pair in given if "=" not in pair), None):
        raise click.BadParameter(f"expected NAME=VALUE, not '{bad}'")
    return {name.strip(): value for name, value in (pair.split("=", 1) for pair in given)}


def names(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for listed in given for name in listed.split(",")]


path = click.argument("path", type=click.Path(path_type=Path), default=".")
env = click.option("--env", metavar="KEY|FILE", help="An environment of the project, or an environment file.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON alone on standard output.")
parameters = click.option(
    "--param",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=pairs,
    help="A value for {{ parameter:NAME }}.",
)
dry_run = click.option("--dry-run", is_flag=True, help="Report what would change, and write no data.")
accept = click.option(
    "--accept",
    multiple=True,
    metavar="RULE",
    help="Let this run pass a rule that it fails, and record that. STEM:RULE is for one bundle alone.",
)
timeout = click.option(
    "--timeout",
    type=click.FloatRange(0, 3600, min_open=True),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for each source or service.",
)
engine = click.option("--engine", metavar="NAME", help="What runs the contract.  [default: embedded]")
warehouse = click.option(
    "--warehouse",
    metavar="FOLDER",
    help="Where the tables are.  [default: $CONTRACTFORGE_WAREHOUSE, else the environment's "
    "warehouse, else .contractforge/warehouse in the project]",
)


_SELECTING = ("--select", "-s", "--exclude")


def selecting(command: F) -> F:
    forms = "a bundle's name, +name with its upstreams, name+ with its dependants, tag:..., layer:... or folder:..."
    select = click.option("--select", "-s", multiple=True, metavar="SELECTOR ...", help=f"Only these bundles: {forms}")
    exclude = click.option("--exclude", multiple=True, metavar="SELECTOR ...", help="Leave these bundles out.")
    return select(exclude(command))


def _is_a_path(word: str) -> bool:
    """A bundle's name stays a selector, even beside a folder of that name."""
    if ":" in word or "/" in word or not os.path.exists(word):  # noqa: PTH110
        return "/" in word and ":" not in word
    from contractforge.contracts.loading import project_folder
    from contractforge.contracts.project import Project, project_file_in

    if project_file_in(Path(word)):
        return True
    return all(files.stem != word for files in Project(project_folder(Path.cwd())).bundle_files)


class SelectingCommand(click.Command):
    """Takes `--select a b` as dbt does. A word that is a path ends the list, and is the command's PATH."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            if len(spread) > 1 and spread[-2] in _SELECTING and not (word.startswith("-") or _is_a_path(word)):
                spread.append(spread[-2])
            spread += word.split("=", 1) if word.partition("=")[0] in _SELECTING else [word]
        return super().parse_args(ctx, spread)


def on_tables(command: F) -> F:
    return env(engine(warehouse(as_json(command))))
