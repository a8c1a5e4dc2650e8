"""Commands about access."""

from __future__ import annotations

from pathlib import Path

import click

from contractforge.cli import options, output
from contractforge.errors import ContractForgeError


@click.command("validate-access")
@options.path
@options.on_tables
def validate_access(path: Path, env: str | None, engine: str | None, warehouse: str | None, as_json: bool) -> None:
    """Compare the access contract with the catalog, and change nothing."""
    from contractforge.context import RunContext
    from contractforge.contracts.loading import Loader
    from contractforge.governance.plan_text import plan_text
    from contractforge.results import AccessResult
    from contractforge.settings import Settings
    from contractforge.steps.validate_access import validate_access as step
    from contractforge.workspace import Workspace

    loader = Loader(path, env)
    workspace = Workspace(loader.project.root, Settings(engine, warehouse))
    reports, status = [], 0
    for bundle in [entry.require() for entry in loader.chosen()]:
        try:
            result = step(bundle, workspace, RunContext())
        except ContractForgeError as error:
            if not isinstance(error.result, AccessResult):
                raise
            result, status = error.result, max(status, output.exit_status(error))
        if not as_json:
            click.echo(plan_text(result.plan) if result.plan else bundle.target)
        output.print_step(result, quiet=as_json)
        reports.append(result.as_json() | {"plan": result.plan and result.plan.as_json()})
    if as_json:
        output.print_json({"status": "FAILED" if status else "SUCCESS", "bundles": reports})
    raise SystemExit(status)
