"""`contractforge airflow ...`."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from contractforge.cli import options, output

if TYPE_CHECKING:
    from contractforge.contracts.graph import Graph
    from contractforge.contracts.project import Project
    from contractforge.evidence.rows import StepRow
    from contractforge.workspace import Workspace


@click.group()
def airflow() -> None:
    """Try a project in a private Airflow on this machine."""


@airflow.command()
@click.argument("project", type=click.Path(path_type=Path), default=".")
@options.on_tables
def run(project: Path, env: str | None, engine: str | None, warehouse: str | None, as_json: bool) -> None:
    """Run the project's DAG once, and print what it loaded."""
    from contractforge.contracts.graph import build_graph
    from contractforge.contracts.loading import Loader
    from contractforge.evidence.rows import now
    from contractforge.settings import Settings
    from contractforge.workspace import Workspace
    from contractforge_provider.local.private_airflow import PrivateAirflow
    from contractforge_provider.naming import lifecycle_dag_id

    loader = Loader(project, env)
    graph, root = build_graph(loader), loader.project.root
    workspace = Workspace(root, Settings(engine, warehouse))
    connection = {
        "engine": workspace.engine_name,
        "warehouse": str(workspace.folder or workspace.settings.warehouse or ""),
    }
    private = PrivateAirflow(root / ".contractforge" / "airflow", connection)
    private.add_project(loader.path, env)
    if not private.is_ready:
        click.echo(f"Setting up a private Airflow in {private.home} ...", err=True)
        private.migrate()
    dag_id, started = lifecycle_dag_id(loader.project.name), now()
    click.echo(f"Running the DAG {dag_id} ({4 * len(graph.entries)} tasks) ...", err=True)
    failed = private.command("dags", "test", dag_id) != 0

    steps = _steps_since(started, dag_id, loader.project, graph, workspace)
    _report(steps, graph, failed=failed, as_json=as_json)
    click.echo(f"\nAirflow's log: {private.log_file}\nTables and evidence: {workspace.describe()}", err=True)
    invalid = any(entry.bundle is None for entry in graph.entries.values())
    raise SystemExit(2 if invalid else int(failed))


def _steps_since(started: datetime, dag_id: str, project: Project, graph: Graph, workspace: Workspace) -> list[StepRow]:
    from contractforge.contracts.project_file import Environment
    from contractforge.evidence.rows import StepRow
    from contractforge.evidence.tables import matching

    fallback = (project.environment or Environment()).evidence_home
    homes = {entry.bundle.evidence_home if entry.bundle else fallback for entry in graph.entries.values()}
    rows = [row for home in homes for row in workspace.evidence(home).read(StepRow, matching(dag_id=dag_id))]
    return sorted((row for row in rows if row.started_at_utc >= started), key=lambda row: row.started_at_utc)


def _report(steps: list[StepRow], graph: Graph, *, failed: bool, as_json: bool) -> None:
    import json

    bundles = []
    for stem, entry in graph.entries.items():
        own = {row.step: row for row in steps if row.bundle == stem}
        results = {step: json.loads(row.result_json) for step, row in own.items()}
        bundles.append({"bundle": stem, "target_table": str(entry.target or ""), **results})
        if not as_json:
            click.echo(f"{stem} -> {entry.target or '?'}" + ("" if own else "\n  did not run"))
        for step, row in own.items():
            output.print_outcome(results[step], row.summary, quiet=as_json)
    if as_json:
        output.print_json({"status": "FAILED" if failed else "SUCCESS", "bundles": bundles})
