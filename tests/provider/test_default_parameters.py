import pytest

from contractforge.airflow_connections import variable_of


@pytest.mark.slow
@pytest.mark.fault(23)
def test_the_operators_parameters_and_airflows_own_win_over_the_environments(project, airflow, run_dag):
    airflow.environment[variable_of("contractforge_default")] = '{"conn_type": "contractforge"}'
    names = "concat_ws(' ', {{ parameter:a }}, {{ parameter:b }}, {{ parameter:ds }})"
    project.bundle("a", extra=f'transform: {{derive: {{v: "{names}"}}}}')
    project.write("project.yaml", "name: shop\nenvironments: {dev: dev.yaml}")
    project.write("dev.yaml", "parameters: {a: default, b: default, ds: 2000-01-01}\nwarehouse: lake")
    project.warehouse = project.root / "lake"
    [run] = run_dag("dag = build_dags(ROOT, parameters={'b': 'given'})[0]", [{"day": "2024-03-01T00:00:00+00:00"}])
    assert run["state"] == "success", run["log"][-6000:]
    assert set(project.rows("v", table="main.s.a")) == {("default given 2024-03-01",)}
