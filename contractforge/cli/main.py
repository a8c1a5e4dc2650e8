"""The command group, and the one place where an error becomes a message and an exit status."""

from __future__ import annotations

from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import click

from contractforge.cli import (
    access,
    authoring,
    changes,
    contracts,
    doctor,
    erasure,
    odcs,
    output,
    querying,
    running,
    slots,
    status,
    testing,
    upkeep,
)
from contractforge.cli.help import GROUPS, epilog_of
from contractforge.errors import ContractForgeError, UsageError
from contractforge.unexpected import bugs_as_internal_errors
from contractforge.version import __version__

_ALIASES = {"validate-bundle": "validate", "validate-project": "validate", "resolve-bundle": "resolve"}
_PLUGIN_GROUP = "contractforge.commands"


def _require_current_folder() -> None:
    try:
        Path.cwd()
    except FileNotFoundError:
        raise UsageError("the current folder has been deleted; cd to one that exists, and try again") from None


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *entry_points(group=_PLUGIN_GROUP).names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = self.commands.get(name := _ALIASES.get(cmd_name, cmd_name))
        command = command or next((point.load() for point in entry_points(group=_PLUGIN_GROUP, name=name)), None)
        if command:
            command.epilog = command.epilog or epilog_of(name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """By job, each command with an example. A plug-in's commands come last."""
        commands = {name: command for name in self.list_commands(ctx) if (command := self.get_command(ctx, name))}
        others = {name: list[str]() for name in commands if not any(name in group for group in GROUPS.values())}
        width = max(map(len, commands))
        for title, group in {**GROUPS, "From plug-ins": others}.items():
            if names := [name for name in group if name in commands]:
                with formatter.section(title):
                    for name in names:
                        formatter.write_dl([(name.ljust(width), commands[name].get_short_help_str(200))])
                        for example in group[name][:1]:  # not wrapped, so that it can be copied
                            formatter.write(f"{'':{width + 4}}{click.style(f'$ contractforge {example}', dim=True)}\n")

    def invoke(self, ctx: click.Context) -> Any:
        wants_json = "--json" in ctx.args
        try:
            with bugs_as_internal_errors(but=(click.exceptions.Exit, click.Abort)):
                _require_current_folder()
                return super().invoke(ctx)
        except ContractForgeError as error:
            output.fail(error)
            if wants_json:
                cause = {"error_type": type(error).__name__, "error_message": str(error)}
                output.print_json({"status": "FAILED", **cause, "errors": output.problems_of(error)})
            raise SystemExit(output.exit_status(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def main() -> None:
    """Load governed Delta tables from YAML contracts.

    Exit status: 0 good, 1 a run or a check failed, 2 an invalid contract or usage.
    """


for _command in (
    doctor.doctor,
    contracts.validate,
    testing.test,
    contracts.resolve,
    running.run,
    querying.query,
    status.status,
    access.validate_access,
    access.governance_check,
    access.apply_access,
    changes.impact,
    changes.reconcile,
    changes.restore,
    erasure.erase,
    upkeep.replay,
    upkeep.maintain,
    slots.slots,
    authoring.init,
    authoring.schema,
    odcs.export,
    odcs.import_,
):
    main.add_command(_command)
