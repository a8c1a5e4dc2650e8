"""An environment's `warehouse`, and `run --defer`."""

import shutil

import pytest

import contractforge
from tests.projects import Warehouse
from tests.servers.databricks.metastore import LOADER

JOIN = "{type: sql, query: 'SELECT id, email FROM main.s.a'}"


def environments(project, dev, prod):
    project.write("project.yaml", "environments: {dev: env/dev.yaml, prod: env/prod.yaml}\ndefault_environment: dev")
    project.write("env/dev.yaml", dev)
    project.write("env/prod.yaml", prod)
    project.bundle("a", extra="mode: overwrite")
    project.bundle("b", JOIN, "mode: overwrite")
    return project


def test_every_command_finds_the_environments_warehouse_from_any_folder(project, monkeypatch):
    environments(project, "warehouse: lake/dev", "warehouse: lake/prod")
    monkeypatch.chdir(project.root / "env")
    project.cli("run", "..", "--env", "prod")
    assert len(Warehouse(project.root / "lake/prod").rows(table="main.s.b")) == 2
    assert project.json("query", "SELECT count(*) AS n FROM main.s.b", "--env", "prod") == [{"n": 2}]
    assert contractforge.query("SELECT * FROM main.s.b", env="prod").num_rows == 2
    assert "lake/dev" in project.cli("query", "SELECT * FROM main.s.b", status=2).stderr
    assert "lake/prod" in project.cli("doctor", "..", "--env", "prod").stdout
    contractforge.ingest("main.s.b", target_schema="s", target_table="c", env="prod")
    assert (project.root / "lake/prod/main/s/c").is_dir()
    assert not project.warehouse.exists()


def test_an_option_and_a_variable_win_over_it_and_it_is_in_no_digest(project, monkeypatch, tmp_path):
    environments(project, "name: dev", "name: prod")
    digest = project.json("resolve", "a")["contract_digest"]
    project.write("env/dev.yaml", "name: dev\nwarehouse: lake")
    assert project.json("resolve", "a")["contract_digest"] == digest
    monkeypatch.setenv("CONTRACTFORGE_WAREHOUSE", str(tmp_path / "variable"))
    assert str(tmp_path / "variable") in project.cli("run", "a").stdout
    assert str(tmp_path / "option") in project.cli("run", "a", "--warehouse", tmp_path / "option").stdout
    assert not (project.root / "lake").exists()


def test_one_bundle_cannot_have_a_warehouse_of_its_own(project):
    project.bundle("a")
    project.write("a.environment.yaml", "warehouse: lake")
    assert "a.environment.yaml:1: warehouse: a run has one warehouse" in project.cli("run", status=2).stderr


@pytest.mark.parametrize(
    ("dev", "prod", "folder", "catalog"),
    [
        ("warehouse: dev", "warehouse: prod", "dev", "main"),
        ("warehouse: dev", "name: prod", "dev", "main"),
        ("catalogs: {main: dev}", "catalogs: {main: prod}", ".contractforge/warehouse", "dev"),
        ("{catalogs: {main: dev}, warehouse: one}", "{catalogs: {main: prod}, warehouse: two}", "one", "dev"),
    ],
)
def test_a_missing_input_is_read_from_the_other_environment_which_is_left_alone(project, dev, prod, folder, catalog):
    def files():
        return {path for path in project.root.rglob("*") if path.is_file()}

    environments(project, dev, prod).cli("run", "--env", "prod")
    here, before = Warehouse(project.root / folder), files()
    project.write("rows.csv", "id,email,region\n7,g@example.org,eu\n")
    assert "load it first" in project.cli("run", "-s", "b", status=1).stderr

    assert "2 inserted" in project.cli("run", "-s", "b", "--defer", "prod", "--dry-run").stdout
    [bundle] = project.json("run", "-s", "b", "--defer", "prod")["bundles"]
    assert f"{catalog}.s.a is not in this environment; reading prod's" in bundle["validate"]["warnings"][0]
    assert here.rows("id", table=f"{catalog}.s.b") == [("1",), ("2",)]
    assert all(path.is_relative_to(here.warehouse / catalog) for path in files() - before)
    assert not here.path(f"{catalog}.s.a").exists()

    project.cli("run", "--defer", "prod")  # a selected table is loaded here, and one that is here is read here
    assert "not in this environment" not in project.cli("run", "-s", "b", "--defer", "prod").stderr
    assert here.rows("id", table=f"{catalog}.s.b") == [("7",)]


def test_rules_and_followers_defer_too_and_move_to_the_local_table(project):
    environments(project, "warehouse: dev", "warehouse: prod").cli("run", "--env", "prod")
    project.write("orders.csv", "id\n1\n9\n")
    rule = "quality_rules: {references: [{columns: id, table: main.s.a, to: id}]}\non_quality_fail: quarantine"
    project.bundle("orders", "{type: csv, path: orders.csv, options: {header: true}}", f"mode: overwrite\n{rule}")
    project.bundle("b", "{type: table, table: main.s.a, read: {changes: true}}", "mode: upsert\nmerge_keys: id")
    here = Warehouse(project.root / "dev")
    project.cli("run", "--exclude", "a", "--defer", "prod")
    assert (here.rows("id", table="main.s.orders"), len(here.rows(table="main.s.b"))) == ([("1",)], 2)
    project.write("rows.csv", "id,email,region\n9,g@example.org,eu\n")
    project.cli("run", "--defer", "prod")
    assert here.rows("id", table="main.s.orders") == here.rows("id", table="main.s.b") == [("9",)]


@pytest.mark.slow
def test_workers_defer_as_the_command_does(project):
    environments(project, "warehouse: dev", "warehouse: prod").cli("run", "--env", "prod")
    project.bundle("c", JOIN, "mode: overwrite")
    project.cli("run", "-s", "b", "c", "--defer", "prod", "--jobs", "2")
    assert len(Warehouse(project.root / "dev").rows(table="main.s.c")) == 2


def test_deferring_to_the_same_tables_or_to_no_environment_is_refused(project):
    environments(project, "name: dev", "name: prod")
    assert "prod has the same tables as this run" in project.cli("run", "--defer", "prod", status=2).stderr
    assert "Did you mean 'prod'?" in project.cli("run", "--defer", "prd", status=2).stderr


@pytest.mark.parametrize("dev", ["catalogs: {raw: dev}\nwarehouse: lake", "warehouse: link"])
def test_a_deferring_run_never_loads_a_table_of_the_other_environment(project, dev):
    environments(project, dev, "warehouse: lake")
    (project.root / "lake").mkdir()
    (project.root / "link").symlink_to("lake")
    assert "such as main.s.b" in project.cli("run", "-s", "b", "--defer", "prod", status=2).stderr
    assert not any((project.root / "lake").iterdir())


def test_catalogs_that_are_one_here_are_told_apart_there(project):
    environments(project, "catalogs: {main: dev, raw: dev}", "name: prod").cli("run", "-s", "a", "--env", "prod")
    assert "prod's main.s.a" in project.cli("run", "-s", "b", "--defer", "prod").stderr
    shutil.copytree(project.path("main.s.a"), project.path("raw.s.a"))
    assert "could be main.s.a or raw.s.a" in project.cli("run", "-s", "b", "--defer", "prod", status=2).stderr


def test_a_databricks_job_reads_the_other_catalog(project, stand_in):
    stand_in.set_up("s")
    stand_in.sql(f"GRANT ALL PRIVILEGES ON CATALOG workspace TO `{LOADER}`")
    environments(project, "catalogs: {main: workspace}", "name: prod").cli("run", "-s", "a", "--env", "prod")
    project.cli("run", "-s", "b", "--defer", "prod")
    assert project.json("query", "SELECT id FROM main.s.b ORDER BY id") == [{"id": "1"}, {"id": "2"}]
    assert project.json("query", "SHOW TABLES IN main.s") == [{"table": "workspace.s.b", "bundle": "b"}]
    assert [each["col_name"] for each in project.json("query", "DESCRIBE main.s.b")] == ["id", "email"]
    assert [each["load"] for each in project.json("status")["tables"]] == ["Never run", "Succeeded"]
