import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from contractforge_provider.local.private_airflow import PrivateAirflow
from tests.in_memory import folder_in_memory


@pytest.fixture(scope="session", autouse=True)
def airflow_home(tmp_path_factory):
    """Importing Airflow writes to its home, which must not be the user's."""
    os.environ["AIRFLOW_HOME"] = str(tmp_path_factory.mktemp("airflow-imports"))


@pytest.fixture(scope="session")
def migrated_database():
    with folder_in_memory("airflow-") as home:
        PrivateAirflow(home, {}).migrate()
        yield home / "airflow.db"


_RUN = """
import gc, json, sys
gc.set_threshold(100_000)
from datetime import datetime
from airflow.models.asset import AssetEvent
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
import project

reports = []
for conf in json.loads(sys.argv[1]):
    day = {"logical_date": datetime.fromisoformat(conf.pop("day"))} if "day" in conf else {}
    run = project.dag.test(run_conf=conf, **day)
    with create_session() as session:
        xcoms = session.query(XComModel).filter_by(run_id=run.run_id, key="return_value")
        events = session.query(AssetEvent).filter_by(source_run_id=run.run_id)
        tasks = run.get_task_instances(session=session)
        reports.append({
            "state": run.state,
            "tasks": {task.task_id: task.state for task in tasks},
            "tries": {task.task_id: task.try_number for task in tasks},
            "xcom": {xcom.task_id: XComModel.deserialize_value(xcom) for xcom in xcoms},
            "events": {event.asset.uri: event.extra for event in events},
        })
open(sys.argv[2], "w").write(json.dumps(reports))
gc.freeze()
"""


@pytest.fixture
def airflow(migrated_database, project, tmp_path):
    private = PrivateAirflow(tmp_path / "airflow", {"warehouse": str(project.warehouse)})
    for file in migrated_database.parent.glob("airflow.*"):
        text = file.read_bytes()
        moved = text.replace(bytes(migrated_database.parent), bytes(private.home)) if file.suffix == ".cfg" else text
        (private.home / file.name).write_bytes(moved)
    with folder_in_memory("airflow-") as folder:  # SQLite follows the link, and keeps its journal there too
        shutil.move(private.home / "airflow.db", folder)
        (private.home / "airflow.db").symlink_to(folder / "airflow.db")
        yield private


@pytest.fixture
def run_dag(airflow, project, tmp_path):
    """Run a DAG in real Airflow, once for each conf. `code` defines `dag`, and has the project's `ROOT`."""

    def run(code="dag = build_dags(ROOT)[0]", confs=({},)):
        header = f"# An Airflow DAG\nfrom contractforge_provider import *\nROOT = {str(project.root)!r}\n"
        (airflow.dags_folder / "project.py").write_text(header + textwrap.dedent(code))
        command = [sys.executable, "-c", _RUN, json.dumps(confs), tmp_path / "report.json"]
        done = subprocess.run(command, env=airflow.environment, cwd=airflow.dags_folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return [
            report | {"log": done.stdout + done.stderr} for report in json.loads((tmp_path / "report.json").read_text())
        ]

    return run


_PAGES = """
import gc, html, json, re, sys
gc.set_threshold(100_000)
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from contractforge_provider.ui import routes
from contractforge_provider.ui.database import Database

with create_session() as session:
    database = Database(session, lambda dag_id: True)
    run = session.query(DagRun).order_by(DagRun.id).first()
    pages = {
        "list": routes.contracts(database),
        "access": routes.access(database),
        "contract": routes.contract(database, run.dag_id, sys.argv[1]),
        "evidence": routes.evidence(database, run.dag_id, run.run_id, f"{sys.argv[1]}.ingest"),
    }
def text_of(page):
    body = re.search("<main.*</main>", page.body.decode().replace("<wbr>", ""), re.S)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())

print(json.dumps({name: text_of(page) for name, page in pages.items()}))
gc.freeze()
"""


@pytest.fixture
def pages_of(airflow):
    """The text of each page about one bundle, from the database that `run_dag` has filled."""

    def read(stem):
        done = subprocess.run(
            [sys.executable, "-c", _PAGES, stem], env=airflow.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])

    return read
