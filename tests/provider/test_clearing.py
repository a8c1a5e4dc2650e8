import pytest

from tests.provider.running_airflow import eventually, running

DAG = "/dags/contractforge_shop"


@pytest.mark.slow
def test_clearing_skips_an_append_that_committed_and_loads_any_other_mode_again(project, airflow):
    project.bundle("log")
    project.bundle("latest", extra="mode: upsert\nmerge_keys: id")
    code = f"# An Airflow DAG\nfrom contractforge_provider import build_dags\nbuild_dags({str(project.root)!r})"
    (airflow.dags_folder / "project.py").write_text(code)

    with running(airflow, {"dev": "admin"}) as users:
        client = users["dev"]

        def finished(tries):
            tasks = client.get(f"{DAG}/dagRuns/r/taskInstances").json()["task_instances"]
            return [(task["state"], task["try_number"]) for task in tasks] == [("success", tries)] * 8

        eventually(lambda: client.get(DAG).status_code == 200)
        client.post(f"{DAG}/dagRuns", json={"dag_run_id": "r", "logical_date": None}).raise_for_status()
        eventually(lambda: finished(1))
        eventually(lambda: client.get(f"{DAG}/dagRuns/r").json()["state"] == "success")
        project.edit("rows.csv", "b@example.org", "new@example.org")
        client.post(f"{DAG}/dagRuns/r/clear", json={"dry_run": False}).raise_for_status()
        eventually(lambda: finished(2))
        page = client.get(client.base_url.join("/contractforge/dags/contractforge_shop/evidence?run_id=r")).text
        assert "Where the rows went, in an earlier try" in page

    assert project.rows("email", table="main.s.log") == [("a@example.org",), ("b@example.org",)]
    assert project.rows("email", table="main.s.latest") == [("a@example.org",), ("new@example.org",)]
    assert ("log", 2, "SKIPPED") in project.evidence("runs", "bundle", "try_number", "status")
