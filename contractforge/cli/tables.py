"""Commands that load and read tables: run and query."""

from __future__ import annotations

from pathlib import Path

import click

from contractforge.cli import options, output
from contractforge.settings import Settings


@click.command()
@click.argument("sql")
@click.option("--as", "principal", metavar="PRINCIPAL", help="Rehearse its grants, row filters and masks.")
@options.on_tables
def query(
    sql: str, principal: str | None, env: str | None, engine: str | None, warehouse: str | None, as_json: bool
) -> None:
    """Run read-only Spark SQL over the warehouse. Tables go by their three-part names."""
    from contractforge.contracts.loading import project_folder
    from contractforge.contracts.project import Project
    from contractforge.querying import run_query
    from contractforge.workspace import Workspace

    project = Project(project_folder(Path.cwd()), env)
    with Workspace.of(project, Settings(engine, warehouse)) as workspace, output.working("Querying"):
        columns, rows = run_query(sql, project, workspace, principal)
    if as_json:
        output.print_json(rows)
    else:
        output.print_table(columns, (row.values() for row in rows))
