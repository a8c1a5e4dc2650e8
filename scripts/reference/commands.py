"""The page of commands, built from the same Click definitions as `--help`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator

import click

from contractforge.cli.main import main
from scripts.reference.markdown import code, explained_in, link, paragraphs, table

_TOPICS = {
    "test": "testing",
    "resolve": "contracts",
    "run": "commands loading windows",
    "validate-access": "access",
    "governance-check": "access",
    "apply-access": "access",
    "impact": "changes",
    "reconcile": "changes",
    "restore": "changes",
    "erase": "erasure",
    "replay": "loading",
    "maintain": "tables",
    "slots": "slots",
    "init": "commands onboarding",
    "schema": "contracts",
    "export": "odcs",
    "import": "odcs",
    "airflow": "airflow",
}
"""The pages that explain a command, if not commands.md."""


def _commands(parent: click.Context) -> Iterator[click.Context]:
    group = parent.command
    assert isinstance(group, click.Group)
    for name in group.list_commands(parent):
        if (command := group.get_command(parent, name)) and not command.hidden:
            context = click.Context(command, parent, info_name=name)
            yield from _commands(context) if isinstance(command, click.Group) else [context]


def _name(context: click.Context) -> str:
    return context.command_path.partition(" ")[2]


def _prose(text: str | None) -> str:
    """Help text as Markdown. Options and placeholders become code, and so does what Markdown would read as markup."""
    text = inspect.cleandoc(text or "").replace("\b\n", "")
    literal = r"`[^`]*`|\{\{.*?\}\}|(?<![\w-])--[\w-]+|[^\s(]*[<*$][^\s),;]*(?<!\.)"
    return re.sub(literal, lambda found: f"`{found[0].strip('`')}`", text)


def _options(context: click.Context) -> Iterator[tuple[str, str, str]]:
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            text, _, stated_default = (option.help or "").partition("[default: ")
            default = option.to_info_dict()["default"]
            has_default = not option.is_flag and isinstance(default, str | int | float)
            shown = _prose(stated_default.removesuffix("]")) or code([default] * has_default)
            repeats = " May be repeated." * (option.multiple and "repeat" not in text.lower())
            flags = record[0].replace("INTEGER RANGE", "N").split(", ")
            yield code(flags), "required" if option.required else shown, (_prose(text).strip() + repeats).strip()


def _examples(context: click.Context) -> str:
    """A subcommand's examples may stand in its group's epilog."""
    epilog = context.command.epilog or (context.parent and context.parent.command.epilog) or ""
    examples = [line.strip() for line in epilog.splitlines() if context.command_path in line]
    return "\n".join(["```sh", *examples, "```"]) if examples else ""


def _section(context: click.Context) -> str:
    command, name = context.command, _name(context)
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    return paragraphs(
        f"## {name}",
        f"`{usage}`",
        f"{_prose(command.help)} {explained_in(_TOPICS.get(name.split()[0], 'commands'))}".lstrip(),
        _examples(context),
        table(("Option", "Default", "Meaning"), list(_options(context))),
    )


def commands_page() -> str:
    commands = list(_commands(click.Context(main, info_name="contractforge")))
    summaries = [
        (link(f"`{_name(each)}`", "", _name(each)), _prose(each.command.get_short_help_str(limit=200)))
        for each in commands
    ]
    return paragraphs(
        "# Commands and their options",
        _prose(main.help),
        "`contractforge COMMAND --help` prints a command's section of this page.",
        table(("Command", "Does"), summaries),
        *map(_section, commands),
    )
