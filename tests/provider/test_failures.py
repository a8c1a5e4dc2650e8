"""Which failures Airflow tries again, and that a connection which can't be looked up is not taken for a missing one."""

import json
import os
import sys
from importlib.util import find_spec

import pytest

from contractforge.errors import ConnectionLookupError, UsageError
from contractforge.settings import Settings
from contractforge.workspace import Workspace
from tests.prerequisites import require
from tests.projects import REPOSITORY

_BACKEND = """
from pathlib import Path
from airflow.sdk.bases.secrets_backend import BaseSecretsBackend

class Vault(BaseSecretsBackend):
    def get_conn_value(self, conn_id, team_name=None):
        held = Path(__file__).with_name("vault.txt").read_text()
        if held == "down":
            raise ConnectionError("token hunter2 got no answer")
        return held if held and conn_id == "contractforge_default" else None
"""
_CHANGING_VAULT = """
    from pathlib import Path

    def set_the_vault(context):
        Path({file!r}).write_text(context["dag_run"].conf["vault"])

    retrying = dict(retries=1, retry_delay=0, on_execute_callback=set_the_vault)
    dag = build_dags(ROOT, default_args=retrying)[0]
"""


def connection(**given):
    return json.dumps({"conn_type": "contractforge", **given})


@pytest.fixture
def hook():
    from contractforge_provider import ContractForgeHook

    return ContractForgeHook()


@pytest.fixture
def vault(tmp_path):
    """The file that holds the backend's one connection, or `down`, or nothing."""
    (folder := tmp_path / "backend").mkdir()
    (folder / "a_vault.py").write_text(_BACKEND)
    return folder / "vault.txt"


@pytest.fixture
def vault_in_process(vault, monkeypatch):
    from airflow.sdk.configuration import clear_secrets_backends_cache

    monkeypatch.syspath_prepend(vault.parent)
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND", "a_vault.Vault")
    vault.write_text("down")
    yield vault
    clear_secrets_backends_cache()
    sys.modules.pop("a_vault", None)


@pytest.mark.fault(36)
@pytest.mark.slow
def test_airflow_retries_a_fault_of_the_system_and_no_bug(project, run_dag):
    for stem in ("bug", "disk", "outside"):
        project.bundle(stem)
    [run] = run_dag(
        """
        from airflow.sdk import DAG
        from contractforge.ingestion.load import Load
        from contractforge.steps import freshness

        def fail(*_):
            raise OSError("disk full") if running == "disk" else KeyError("ann@" + "example.org")

        def note(context):
            global running
            running = context["ti"].task_id
            Load.attempt = freshness.check_freshness = fail

        class Outside(ContractIngestOperator):
            entry = fail

        with DAG("mine", default_args={"retries": 1, "retry_delay": 0, "on_execute_callback": note}) as dag:
            for stem in ("bug", "disk"):
                ContractIngestOperator(task_id=stem, bundle=ROOT + "/" + stem)
            Outside(task_id="outside", bundle=ROOT + "/outside")
            FreshnessOperator(task_id="freshness", bundle=ROOT)
        """
    )
    assert (set(run["tasks"].values()), run["tries"]) == (
        {"failed"},
        {"bug": 1, "disk": 2, "outside": 1, "freshness": 1},
    )
    kinds = {task: result["error_type"] for task, result in run["xcom"].items()}
    assert kinds == {"bug": "InternalError", "disk": "TransientError", "outside": "InternalError"}
    assert "KeyError at contractforge_provider/operators/freshness.py" in run["log"]
    assert "ann@example.org" not in run["log"]


@pytest.mark.fault(11)
@pytest.mark.slow
def test_the_default_warehouse_is_used_only_while_no_connection_is_known_to_exist(
    project, airflow, run_dag, vault, tmp_path
):
    project.bundle("a")
    airflow.environment = {name: value for name, value in airflow.environment.items() if "_CONN_" not in name}
    airflow.environment["AIRFLOW__SECRETS__BACKEND"] = "a_vault.Vault"
    airflow.environment["PYTHONPATH"] = os.pathsep.join([str(vault.parent), str(REPOSITORY)])
    vault.write_text("")
    elsewhere = connection(extra={"warehouse": str(tmp_path / "elsewhere")})
    states = ["down", "", elsewhere, "", connection()]
    confs = [{"vault": state, "day": f"2024-03-0{day}T00:00:00Z"} for day, state in enumerate(states, 1)]
    down, undefined, defined, vanished, chosen = run_dag(_CHANGING_VAULT.format(file=str(vault)), confs)

    for run, cause in [(down, "the secrets backend Vault failed (ConnectionError)"), (vanished, "has used before")]:
        assert (run["tries"]["a.validate"], run["tasks"]["a.ingest"], run["events"]) == (2, "upstream_failed", {})
        assert cause in run["xcom"]["a.validate"]["error_message"]
    assert "hunter2" not in json.dumps(down["xcom"])
    used = [run["xcom"]["a.ingest"]["warehouse"] for run in (undefined, defined, chosen)]
    assert used == [f"{at} (embedded engine)" for at in (project.warehouse, tmp_path / "elsewhere", project.warehouse)]
    assert f"Using {used[0]}, as there is no connection contractforge_default" in undefined["log"]
    assert {json.loads(result)["warehouse"] for (result,) in project.evidence("steps", "result_json")} == {used[0]}
    assert len(project.rows(table="main.s.a")) == 4


@pytest.mark.fault(11)
def test_variables_stand_in_for_a_connection_and_a_secret_only_while_the_backend_answers(
    hook, vault_in_process, monkeypatch, tmp_path
):
    from contractforge_provider import ContractForgeHook

    monkeypatch.setenv("CONTRACTFORGE_WAREHOUSE", str(tmp_path / "mine"))
    monkeypatch.setenv("CONTRACTFORGE_SECRET_DB_PASSWORD", "of the worker")
    for use in [
        lambda: hook.workspace(tmp_path),
        lambda: hook.secrets().resolve("db/password"),
        ContractForgeHook("contractforge_access").get_conn,
        ContractForgeHook("named").get_conn,
    ]:
        with pytest.raises(ConnectionLookupError, match="Vault failed"):
            use()
    vault_in_process.write_text("")
    assert hook.workspace(tmp_path).folder == tmp_path / "mine"
    assert hook.secrets().resolve("db/password") == "of the worker"


@pytest.mark.fault(11)
def test_a_databricks_connection_that_cannot_be_looked_up_is_tried_again(vault_in_process):
    require(find_spec("databricks"), "needs the databricks extra")
    from contractforge_provider.hooks.databricks import client_for

    with pytest.raises(ConnectionLookupError, match="dbx could not be looked up"):
        client_for("dbx")
    vault_in_process.write_text("")
    with pytest.raises(UsageError, match="dbx is not defined"):
        client_for("dbx")


@pytest.mark.fault(11)
def test_a_failure_of_the_api_server_is_not_a_missing_connection(hook, monkeypatch):
    from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
    from airflow.sdk.execution_time import comms, task_runner

    class Supervisor:
        def send(self, message):
            raise AirflowRuntimeError(comms.ErrorResponse(error=self.error))

    monkeypatch.setattr(task_runner, "SUPERVISOR_COMMS", supervisor := Supervisor(), raising=False)
    supervisor.error = ErrorType.API_SERVER_ERROR
    with pytest.raises(ConnectionLookupError, match=r"API server failed \(API_SERVER_ERROR"):
        hook.get_conn()
    supervisor.error = ErrorType.CONNECTION_NOT_FOUND
    assert hook.get_conn().warehouse is None


@pytest.mark.fault(11)
@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ('{"conn_type": "contractforge", "extra": {"engine": "databricks",}}', "EnvironmentVariablesBackend failed"),
        (connection(extra="{'engine': 'databricks'}"), "not a JSON object"),
        (connection(extra={"databricks_conn_id": "dbx"}), "has a databricks_conn_id but no engine"),
        (connection(conn_type="databricks", host="dbc.example.org"), "has a host but no engine"),
    ],
)
def test_a_faulty_connection_does_not_mean_the_workers_own_disk(hook, monkeypatch, written, cause):
    monkeypatch.setenv("AIRFLOW_CONN_CONTRACTFORGE_DEFAULT", written)
    with pytest.raises((UsageError, ConnectionLookupError), match=cause):
        hook.get_conn()
    mended = connection(host="unused", extra={"engine": "embedded", "databricks_conn_id": "dbx"})
    monkeypatch.setenv("AIRFLOW_CONN_CONTRACTFORGE_DEFAULT", mended)
    assert hook.get_conn().engine == "embedded"


@pytest.mark.fault(11)
@pytest.mark.parametrize(
    ("warehouse", "named"),
    [
        ("s3://key:hunter2/x@lake/w", "s3://lake/w"),
        ("abfss://lake@account.dfs.core.windows.net/w?sig=hunter2", "abfss://lake@account.dfs.core.windows.net/w"),
    ],
)
def test_the_warehouse_is_named_without_credentials(tmp_path, warehouse, named):
    assert Workspace(tmp_path, Settings(warehouse=warehouse)).describe() == f"{named} (embedded engine)"
