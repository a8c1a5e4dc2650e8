"""A DAG run of 20 small bundles in a real Airflow, beside the same graph of tasks that do nothing."""

import itertools
import os
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import psutil

from benchmarks.measuring import CONTRACTFORGE, OUR_PYTHON, Cost, process, side_by_side, verdict
from contractforge_provider.local.private_airflow import PrivateAirflow
from contractforge_provider.local.services import Services

BUNDLES = int(os.environ.get("BUNDLES", 20))
PARALLELISM = os.environ.get("PARALLELISM", "2")
"""Airflow's `parallelism`. With its default of 32, tasks wait less for the scheduler, and their CPU counts for more."""
ROWS = 1000
OURS, NOTHING = "contractforge_small", "nothing"
# Of every four bundles, two read files. The third reads the first one's table, and the fourth reads the third's.
READS = {number: number - (2 if number % 4 == 2 else 1) for number in range(BUNDLES) if number % 4 > 1}
_WAVES = itertools.count()
_CONTRACT = """
source: {source}
target: {{schema: s, table: t{number}}}
mode: upsert
merge_keys: [id]
on_quality_fail: quarantine
quality_rules:
  not_null: [email]
  accepted_values: {{status: [open, closed]}}
  expressions: [{{name: positive, expression: amount > 0}}]
annotations:
  table: {{description: Table {number}., tags: {{domain: sales}}}}
  columns: {{email: {{description: An address., pii: {{type: email}}}}}}
operations: {{technical_owner: team-{number}, criticality: high, freshness_sla_minutes: 1500}}
access: {{grants: [{{principal: analysts, privileges: SELECT}}]}}
"""
# Not EmptyOperator, which the scheduler marks as done without sending it to a worker.
_NOTHING = f"""
from airflow.sdk import DAG, BaseOperator, TaskGroup, chain

class Nothing(BaseOperator):
    def execute(self, context):
        pass

with DAG("{NOTHING}", max_active_runs=1):
    groups = []
    for number in range({BUNDLES}):
        with TaskGroup(f"t{{number}}"):
            first = Nothing(task_id="validate", trigger_rule="none_failed")
            groups.append([first, *(Nothing(task_id=step) for step in ("ingest", "annotate", "validate_access"))])
        chain(*groups[-1])
    for number, above in {READS}.items():
        groups[above][2] >> groups[number][0]
"""
_WRITE_SOURCES = f"""
import sys, duckdb
for number in set(range({BUNDLES})) - {set(READS) or "set()"}:
    duckdb.sql(f'''
        SELECT range AS id, 'p' || range || '@example.org' AS email, ['open', 'closed'][range % 2 + 1] AS status,
               ({{number}} + range + {{sys.argv[1]}} / 100)::DECIMAL(15, 2) + 1 AS amount
        FROM range({ROWS})
    ''').write_parquet(f"t{{number}}.parquet")
"""
_CHECK_TABLES = f"""
import deltalake, pyarrow, pyarrow.parquet
for number in range({BUNDLES}):
    origin = number - number % 4 if number in {READS} else number
    source = pyarrow.parquet.ParquetFile(f"t{{origin}}.parquet").read()
    table = pyarrow.table(deltalake.DeltaTable(f".contractforge/warehouse/main/s/t{{number}}").scan())
    rows = sorted(table.select(source.column_names).to_pylist(), key=lambda row: row["id"])
    assert rows == source.to_pylist(), number
"""


def change_every_row(project: Path) -> None:
    process([sys.executable, "-c", _WRITE_SOURCES, str(next(_WAVES))], project)


def prepare(project: Path) -> None:
    """Write the project, load it once and apply its access, so that the timed runs are not first loads."""
    project.mkdir()
    (project / "project.yaml").write_text("name: small\n")
    for number in range(BUNDLES):
        source = f"{{type: parquet, path: t{number}.parquet}}"
        if number in READS:
            source = f"{{type: sql, query: 'SELECT id, email, status, amount FROM s.t{READS[number]}'}}"
        (project / f"t{number}.ingestion.yaml").write_text(_CONTRACT.format(source=source, number=number))
    change_every_row(project)
    process([*CONTRACTFORGE, "run", "."], project)
    process([*CONTRACTFORGE, "apply-access", ".", "--yes"], project)


@contextmanager
def started(home: Path, project: Path) -> Iterator[tuple[Services, httpx.Client]]:
    airflow = PrivateAirflow(home, {"engine": "embedded"})
    airflow.environment["AIRFLOW__CORE__PARALLELISM"] = PARALLELISM
    airflow.add_project(project, None)
    (airflow.dags_folder / "nothing.py").write_text(_NOTHING)
    if not airflow.is_ready:
        airflow.migrate()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with Services(airflow, port, {"admin": "admin"}) as services, closing(services.client("admin")) as client:
        services.wait_for(lambda: all(client.get(f"/dags/{each}").is_success for each in (OURS, NOTHING)))
        assert graph_of(client, OURS) == graph_of(client, NOTHING)
        yield services, client


def graph_of(client: httpx.Client, dag_id: str) -> dict[str, object]:
    tasks = client.get(f"/dags/{dag_id}/tasks").raise_for_status().json()["tasks"]
    settings = ("trigger_rule", "retries", "pool", "queue", "priority_weight")
    return {task["task_id"]: (set(task["downstream_task_ids"]), *map(task.get, settings)) for task in tasks}


def cpu_seconds() -> float:
    """The CPU time so far of all Airflow's processes, including their finished tasks."""
    total = 0.0
    for each in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(each.cpu_times()[:4])
    return total


def dag_run(services: Services, client: httpx.Client, dag_id: str) -> Cost:
    run_id, before = uuid.uuid4().hex, cpu_seconds()
    runs = f"/dags/{dag_id}/dagRuns"
    client.post(runs, json={"dag_run_id": run_id, "logical_date": None}).raise_for_status()

    def duration() -> float | None:
        time.sleep(1)  # each question takes some CPU from the tasks
        return client.get(f"{runs}/{run_id}").json().get("duration")

    cost = Cost(services.wait_for(duration, 1800), cpu_seconds=cpu_seconds() - before)
    green = client.get(f"{runs}/{run_id}/taskInstances", params={"state": "success", "try_number": 1}).json()
    assert green["total_entries"] == 4 * BUNDLES, f"{green['total_entries']} tasks of {dag_id} succeeded"
    assert all(task["pid"] for task in green["task_instances"]), f"a task of {dag_id} reached no worker"
    return cost


def checked_load(services: Services, client: httpx.Client, project: Path) -> Cost:
    change_every_row(project)
    cost = dag_run(services, client, OURS)
    process([sys.executable, "-c", _CHECK_TABLES], project)
    return cost


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        prepare(project := Path(scratch, "project"))
        with started(Path(scratch, "airflow"), project) as (services, client):
            print(f"LocalExecutor, {PARALLELISM} tasks at a time; the CPU is that of all Airflow's processes")
            # The bundles go first, and so pay for whatever Airflow sets up at its first task.
            ours, nothing = side_by_side(
                {
                    f"{BUNDLES} bundles of {ROWS:,} rows": partial(checked_load, services, client, project),
                    f"{4 * BUNDLES} tasks that do nothing": partial(dag_run, services, client, NOTHING),
                }
            )
    verdict("a DAG run, times that of tasks that do nothing", ours.seconds / nothing.seconds, at_most=2)


if __name__ == "__main__":
    if not OUR_PYTHON.parent.samefile(Path(sys.executable).parent):  # the private Airflow runs in its caller's install
        os.execv(OUR_PYTHON, [OUR_PYTHON, "-m", "benchmarks.in_airflow"])
    main()
