"""`contractforge airflow ...`."""

from __future__ import annotations

import json
import math
import signal
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contractforge.cli import options, output
from contractforge.cli.opening import open_project
from contractforge_provider.local.private_airflow import PrivateAirflow
from contractforge_provider.naming import lifecycle_dag_id

if TYPE_CHECKING:
    from contractforge.contracts.graph import Graph
    from contractforge.contracts.loading import Loader
    from contractforge.contracts.project import Project
    from contractforge.ledger.rows import StepRow
    from contractforge.workspace import Workspace
    from contractforge_provider.local.services import Services

_USER = "admin"


@click.group()
def airflow() -> None:
    """Try a project in a private Airflow on this machine."""


@airflow.command()
@click.argument("project", type=click.Path(path_type=Path), default=".")
@options.on_tables
def run(project: Path, as_json: bool, **place: Any) -> None:
    """Run the project's DAG once, and print what it loaded."""
    from contractforge.ledger.rows import now

    private, loader, graph, workspace = _prepare_airflow(project, **place)
    dag_id, started = lifecycle_dag_id(loader.project.name), now()
    click.echo(f"Running the DAG {dag_id} ({4 * len(graph.entries)} tasks) ...", err=True)
    with output.working(dag_id):
        failed = private.command("dags", "test", dag_id) != 0

    steps = _steps_since(started, dag_id, loader.project, graph, workspace)
    _report(steps, graph, failed=failed, as_json=as_json)
    click.echo(f"\nAirflow's log: {private.log_file}\nTables and evidence: {workspace.describe()}", err=True)
    invalid = any(entry.bundle is None for entry in graph.entries.values())
    raise SystemExit(2 if invalid else int(failed))


@airflow.command()
@click.argument("project", type=click.Path(path_type=Path), default=".")
@click.option("--port", type=click.IntRange(1, 65535), default=8080, show_default=True, help="On 127.0.0.1.")
@options.on_tables
def serve(project: Path, port: int, as_json: bool, **place: Any) -> None:
    """Keep Airflow's UI up until Ctrl-C. The project's DAG runs first if it never has; no schedule is followed."""
    from contractforge_provider.local.services import Services

    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, _interrupt)
    with suppress(KeyboardInterrupt):
        private, loader, _, _ = _prepare_airflow(project, **place)
        click.echo("Starting Airflow ...", err=True)
        with Services(private, port, {_USER: "admin"}) as services:
            _run_once(services, lifecycle_dag_id(loader.project.name))
            login = {"url": f"{services.address}/plugin/contractforge", "user": _USER}
            login["password"] = services.password(_USER)
            if as_json:
                output.print_json(login)
            else:
                click.echo("\n  Address   {url}\n  User      {user}\n  Password  {password}\n".format(**login))
            click.echo("Ctrl-C stops it.", err=True)
            services.wait_for(lambda: None, math.inf)
    click.echo("Airflow has stopped.", err=True)


def _interrupt(*_: object) -> None:
    """Ignores later signals, so that a second Ctrl-C can't interrupt the shutdown and leave processes behind."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def _run_once(services: Services, dag_id: str) -> None:
    with closing(services.client(_USER)) as client:
        runs = f"/dags/{dag_id}/dagRuns"
        services.wait_for(lambda: client.get(f"/dags/{dag_id}").is_success)
        if not client.get(runs).json()["total_entries"]:
            click.echo(f"Running the DAG {dag_id} ...", err=True)
            client.post(runs, json={"dag_run_id": "first", "logical_date": None}).raise_for_status()
            with output.working(dag_id):
                services.wait_for(lambda: client.get(f"{runs}/first").json().get("end_date"), math.inf)


def _prepare_airflow(project: Path, **place: str | None) -> tuple[PrivateAirflow, Loader, Graph, Workspace]:
    from contractforge.contracts.graph import build_graph

    loader, workspace = open_project(project, **place)
    graph, warehouse = build_graph(loader), workspace.folder or workspace.settings.warehouse or ""
    connection = {"engine": workspace.engine_name, "warehouse": str(warehouse)}
    private = PrivateAirflow(loader.project.root / ".contractforge" / "airflow", connection)
    sources = (entry.bundle.ingestion.source for entry in graph.entries.values() if entry.bundle)
    private.add_project(loader.path, place["env"], {source.conn_id for source in sources if source.conn_id})
    if not private.is_ready:
        click.echo(f"Setting up a private Airflow in {private.home} ...", err=True)
        with output.working("Creating its database"):
            private.migrate()
    return private, loader, graph, workspace


def _steps_since(started: datetime, dag_id: str, project: Project, graph: Graph, workspace: Workspace) -> list[StepRow]:
    fallback = project.effective_environment.evidence_home
    homes = {entry.bundle.evidence_home if entry.bundle else fallback for entry in graph.entries.values()}
    rows = [row for home in homes for row in workspace.ledger(home).steps_of_dag(dag_id, started)]
    return sorted(rows, key=lambda row: row.started_at_utc)


def _report(steps: list[StepRow], graph: Graph, *, failed: bool, as_json: bool) -> None:
    bundles, held_up = [], set[str]()
    for stem, entry in graph.entries.items():
        own = {row.step: row for row in steps if row.bundle == stem}
        results = {step: json.loads(row.result_json) for step, row in own.items()}
        waits_for = [] if own else sorted(graph.upstream[stem] & held_up)
        # Dependants need a bundle's data and annotations, and not its access check.
        if not own or any(row.status == "FAILED" for step, row in own.items() if step != "validate_access"):
            held_up.add(stem)
        bundles.append({"bundle": stem, "target_table": str(entry.target or ""), **results})
        if not as_json:
            why = f": it waits for {', '.join(waits_for)}" if waits_for else ", or failed before its first step began"
            click.echo(f"{stem} -> {entry.target or '?'}" + ("" if own else f"\n  did not run{why}"))
        for step, row in own.items():
            output.print_outcome(results[step], row.summary, quiet=as_json)
    if as_json:
        output.print_json({"status": "FAILED" if failed else "SUCCESS", "bundles": bundles})
