"""The recipes for running a project, followed as they are printed."""

import json
import os
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.erasure.shop import holding
from tests.manual.walkthrough import Walkthrough
from tests.projects import Warehouse
from tests.servers.databricks.metastore import ADMIN, LOADER


def follow(recipe, monkeypatch):
    Walkthrough(f"docs/recipes/{recipe}.md", monkeypatch).follow()


def test_a_pull_request_is_tried_on_productions_data_and_leaves_production_alone(project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
    follow("pull-request", monkeypatch)
    prod, ci = (Warehouse(project.root / ".contractforge" / name) for name in ("prod", "ci"))
    assert prod.rows("order_id", table="main.shop.sales") == [(1,), (3,)]
    assert prod.evidence("runs", "bundle") == [("orders",), ("revenue",), ("sales",)]
    assert ci.rows("order_id", table="main.shop.sales") == [(1,)]
    assert not ci.path("main.shop.orders").exists()


def test_each_remedy_for_a_failed_night_leaves_the_right_rows(project, monkeypatch):
    printed_ids = ["72f8b9087bb7459b939fc409de2a67e3", "ff343313883d41c5906641c8da4cd820"]

    class WithOwnRunIds(Walkthrough):
        """The reader copies a run's id from one command's output to the next command."""

        own_ids = ()

        def _run(self, command):
            for printed, own in zip(printed_ids, self.own_ids, strict=False):
                command = command.replace(printed, own)
            status, output = super()._run(command)
            if "SELECT run_id" in command:
                self.own_ids = re.findall(r"\b[0-9a-f]{32}\b", output)
                for printed, own in zip(printed_ids, self.own_ids, strict=True):
                    output = output.replace(own, printed)
            return status, output

    WithOwnRunIds("docs/recipes/failed-at-night.md", monkeypatch).follow()
    assert project.rows("order_id", "amount", table="main.shop.orders") == [(1, 30), (2, 15), (3, 20), (4, 25), (5, 40)]
    assert ("min_rows", "ACCEPTED") in project.evidence("quality", "rule_name", "status")
    assert project.json("status")["status"] == "SUCCESS"


def test_a_breaking_change_is_stopped_rehearsed_and_shipped(project, monkeypatch):
    follow("breaking-change", monkeypatch)
    euros = [(1, Decimal("19.99")), (2, Decimal("2.50"))]
    for table in ("main.finance.payments", "main.rehearsal.payments"):
        assert project.rows("payment_id", "amount", table=table) == euros
    runs = project.evidence("runs", "status", "full_refresh")
    assert runs == [("FAILED", False), ("SUCCESS", False), ("SUCCESS", True)]


def test_access_is_granted_and_taken_away(project, monkeypatch):
    follow("access", monkeypatch)
    everything = project.json("query", "--as", "analyst@example.org", "SELECT email FROM main.crm.customers ORDER BY 1")
    assert everything == [{"email": "ana@example.org"}, {"email": "bo@example.org"}]
    assert project.evidence("steps", "step", "status").count(("apply_access", "SUCCESS")) == 2


def test_an_erased_customer_is_in_no_file_after_another_load(project, monkeypatch):
    follow("erasure", monkeypatch)
    assert project.rows("customer_id", table="main.shop.customers") == [(41,)]
    assert project.rows("order_id", table="main.shop.orders") == [(1,)]
    assert project.evidence("quarantine") == []
    assert holding(project.warehouse, ["bo@example.org"]) == []
    assert (project.root / ".contractforge/erasure.key").is_file()


def test_a_table_is_taken_over_and_the_originals_control_tables_are_untouched(project, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    follow("migrating", monkeypatch)
    lake = Warehouse(project.root / "lake")
    assert lake.rows("customer_id", "change_number", table="main.crm.customers") == [(1, 1), (2, 3), (3, 4)]
    assert [path.name for path in (lake.warehouse / "main/ops").iterdir()] == ["ctrl_ingestion_state"]
    assert lake.delta("main.ops.ctrl_ingestion_state").version() == 0

    # The next table's watermark goes into a state table that the loads have given more columns.
    [state] = lake.evidence("state")
    leads = pa.Table.from_pylist([state | {"target_table": "main.crm.leads"}])
    write_deltalake(lake.path("main.ops.ctrl_ingestion_state"), leads, mode="append")
    write_deltalake(lake.path("main.crm.leads"), pa.table({"customer_id": [1], "change_number": [1]}))
    subprocess.run([sys.executable, "copy_watermark.py", "main.crm.leads"], check=True)
    project.edit("customers.ingestion.yaml", "table: customers", "table: leads")
    project.edit("customers.ingestion.yaml", "mode:", "select_columns: [customer_id, change_number]\nmode:")
    assert project.json("run")["bundles"][0]["ingest"]["rows_already_loaded"] == 1


@pytest.mark.slow
def test_a_local_project_loads_on_databricks_with_only_the_recipes_grants(project, stand_in, monkeypatch):
    sign_in = stand_in.environment(LOADER)
    placeholders = {
        "https://your-workspace.example.com": sign_in["DATABRICKS_HOST"],
        "the-loaders-token": sign_in["DATABRICKS_TOKEN"],
        "your-warehouse-id": sign_in["DATABRICKS_WAREHOUSE_ID"],
    }
    for name in ("CONTRACTFORGE_ENGINE", "CONTRACTFORGE_DATABRICKS_VOLUME"):
        monkeypatch.delenv(name)

    def outside_the_terminal(language, text):
        if language == "json":
            tested = json.loads(stand_in.connections()["AIRFLOW_CONN_CONTRACTFORGE_DEFAULT"])["extra"]
            assert json.loads(text) == tested | {"databricks_conn_id": "databricks_loader"}
            return
        for statement in text.replace(";", "").splitlines():
            if statement.startswith("CREATE VOLUME"):  # the stand-in has no such statement
                stand_in.metastore.owners[statement.split()[-1]] = ADMIN
            else:
                stand_in.sql(statement)

    Walkthrough("docs/recipes/databricks.md", monkeypatch, placeholders).follow(outside_the_terminal)
    customers = [("1", "ana@example.org"), ("2", "bo@example.org")]
    assert stand_in.rows("customer_id", "email", table="main.crm.customers") == customers
    assert project.rows("customer_id", "email", table="main.crm.customers") == customers
    assert len(project.evidence("runs")) == 1
