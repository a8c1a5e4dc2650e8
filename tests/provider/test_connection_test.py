"""The connection's test runs the checks of `contractforge doctor`."""

import json

import pytest

from tests.doctor.reports import tree


@pytest.fixture
def run_test(monkeypatch):
    def run_test(conn_id="any_id", **extra):
        from contractforge_provider.hooks.contractforge import ContractForgeHook

        if extra:
            connection = {"conn_type": "contractforge", "extra": extra}
            monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(connection))
        return ContractForgeHook(conn_id).test_connection()

    return run_test


def test_without_a_project_it_checks_the_warehouse_and_says_what_it_left_out(project, run_test):
    is_well, message = run_test(warehouse=str(project.root / "lake"))
    place, unchecked = message.splitlines()
    assert (is_well, place) == (True, f"{project.root}/lake (embedded engine)")
    assert unchecked.startswith("Not checked: bundles: there is no project")
    assert tree(project.root) == []

    is_well, message = run_test(warehouse=str(project.write("file", "") / "lake"))
    assert not is_well
    assert message.splitlines()[1].startswith("Failed: writing: this user can't write in")
    assert "Remedy: choose another warehouse" in message


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"engine": "sprak"}, "Did you mean 'spark'?"),
        ({"test_projct": "x"}, "Did you mean 'test_project'?"),
        ({"test_project": "/no/such/project"}, "is neither a bundle nor a folder"),
        ({"test_role": "admin"}, "test_role must be loader or access"),
    ],
)
def test_a_wrong_extra_is_the_whole_answer(run_test, extra, message):
    is_well, answer = run_test(**extra)
    assert not is_well
    assert message in answer


def test_with_a_project_its_secrets_come_from_airflows_connections(project, run_test, api, monkeypatch):
    api.answers([])
    project.bundle("a", json.dumps(api.source(auth={"type": "bearer_token", "token": "{{ secret:api/password }}"})))
    monkeypatch.setenv("AIRFLOW_CONN_CONTRACTFORGE_SECRET_API", json.dumps({"conn_type": "generic"}))
    is_well, message = run_test(test_project=str(project.root))
    assert not is_well
    assert "Failed: api/password: is not set, and is needed by a. Remedy: " in message
    assert run_test(test_project=str(project.root), test_role="access")[0]
    assert run_test("contractforge_access", test_project=str(project.root))[0]

    secret = {"conn_type": "generic", "password": "hunter2"}
    monkeypatch.setenv("AIRFLOW_CONN_CONTRACTFORGE_SECRET_API", json.dumps(secret))
    assert run_test(test_project=str(project.root)) == (True, f"{project.warehouse} (embedded engine)")
    assert [request.headers["Authorization"] for request in api.requests] == ["Bearer hunter2"]


def test_it_checks_the_warehouse_that_the_projects_environment_names(project, run_test):
    project.write("project.yaml", "environments: {dev: dev.yaml}")
    project.write("dev.yaml", "warehouse: lake")
    project.write("rows.csv", "id\n1\n")
    project.bundle("a")
    assert run_test(test_project=str(project.root)) == (True, f"{project.root}/lake (embedded engine)")
    _, message = run_test(test_project=str(project.root), warehouse=str(project.root / "own"))
    assert message == f"{project.root}/own (embedded engine)"


def test_a_long_answer_fits_what_airflow_keeps(project, run_test):
    for number in range(20):
        project.bundle(f"b{number}", f"s.absent{number}")
    is_well, message = run_test(test_project=str(project.root))
    assert (is_well, len(message) <= 2000) == (False, True)
    assert message.endswith("correct its name\n... and more; contractforge doctor prints all of it")


def test_on_databricks_it_names_the_principal_and_gives_the_missing_grant(run_test, stand_in, monkeypatch):
    from tests.servers.databricks.metastore import LOADER, SECURITY

    for name, value in stand_in.connections().items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CONTRACTFORGE_DATABRICKS_VOLUME")
    stand_in.set_up("s")
    stand_in.sql("SELECT 1")  # a session's first query is slow
    stand_in.sql(f"REVOKE WRITE VOLUME ON VOLUME main.ops.contractforge FROM `{LOADER}`")
    is_well, message = run_test("contractforge_default")
    assert (is_well, message.splitlines()[0]) == (False, f"Unity Catalog (databricks engine), as {LOADER}")
    assert f"Remedy: GRANT WRITE VOLUME ON VOLUME `main`.`ops`.`contractforge` TO `{LOADER}`;" in message
    assert run_test("contractforge_access")[0]

    # The UI tests the access connection, which names no Volume, under a random id.
    extra = json.loads(stand_in.connections()["AIRFLOW_CONN_CONTRACTFORGE_ACCESS"])["extra"]
    is_well, message = run_test(**extra | {"databricks_volume": ""})
    assert (is_well, message.splitlines()[0]) == (True, f"Unity Catalog (databricks engine), as {SECURITY}")
