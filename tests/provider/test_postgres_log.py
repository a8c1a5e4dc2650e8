"""A PostgreSQL table mirrored into a history through a real Airflow."""

import json
import re
from urllib.parse import quote

import pytest

from tests.servers.postgres import PASSWORD

pytestmark = pytest.mark.slow

# Each run's conf says what is done to the source just before its load.
DAG = """
import os, psycopg2

def write(context):
    connection = psycopg2.connect(os.environ["AIRFLOW_CONN_SHOP_DB"])
    connection.autocommit = True
    for transaction in context["dag_run"].conf.get("sql", ()):
        connection.cursor().execute(transaction)
    connection.close()

dag = build_dags(ROOT, source_connections=["shop_db"], task_args={"validate": {"on_success_callback": write}})[0]
dag.is_paused_upon_creation = False
"""
CHANGES = [
    "UPDATE customers SET tier = 'silver' WHERE id = 1",
    "UPDATE customers SET tier = 'never seen' WHERE id = 1; UPDATE customers SET tier = 'gold' WHERE id = 1",
    "DELETE FROM customers WHERE id = 2",
    "INSERT INTO customers VALUES (4, 'new')",
    "UPDATE customers SET tier = 'bronze' WHERE id = 1",
]
NOISE = "CREATE TABLE other AS SELECT generate_series(1, 50000)"


def test_a_table_is_mirrored_into_a_history_and_its_page_shows_the_held_log(
    project, database, airflow, run_dag, pages_of
):
    database.run(
        "CREATE TABLE customers (id int PRIMARY KEY, tier text);"
        "INSERT INTO customers VALUES (1, 'new'), (2, 'new'), (3, 'new')"
    )
    address = f"reader:{quote(PASSWORD, safe='')}@127.0.0.1:{database.port}/{database.name}"
    airflow.environment["AIRFLOW_CONN_SHOP_DB"] = f"postgres://{address}"
    source = "{type: postgres_cdc, conn_id: shop_db, table: customers}"
    project.bundle("customers", source, "mode: historical\nmerge_keys: id\nquality_rules: {not_null: tier}")
    confs = [{}, {"sql": CHANGES}, {"sql": [NOISE]}, {"sql": ["INSERT INTO customers VALUES (5, null)"]}]
    runs = run_dag(DAG, confs)
    assert [run["state"] for run in runs] == ["success", "success", "success", "failed"]
    snapshot, changed, quiet, failed = (run["xcom"]["customers.ingest"] for run in runs)

    rows = project.rows("id", "valid_from", "valid_to", "tier", "is_current", table="main.s.customers")
    rows.sort(key=lambda row: row[:2])
    assert [(key, tier, is_current) for key, _, _, tier, is_current in rows] == [
        *[(1, "new", False), (1, "silver", False), (1, "gold", False), (1, "bronze", True)],
        *[(2, "new", False), (3, "new", True), (4, "new", True)],
    ]
    assert [row[2] for row in rows[:4]] == [*(row[1] for row in rows[1:4]), None]
    assert rows[2][1] < rows[4][2] < rows[6][1] < rows[3][1]

    saved = {run: json.loads(text)["position"] for run, text in project.evidence("state", "run_id", "position_json")}
    places = [saved[load["run_id"]]["lsn"] for load in (snapshot, changed, quiet, failed)]
    slot = saved[quiet["run_id"]]["slot"]
    assert len(set(places)) == 3
    assert places[2] == places[3]
    assert database.run(f"SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = '{slot}'") == places[2]
    assert quiet["held_log_bytes"] > 2 << 20
    assert ("FAILED", failed["held_log_bytes"]) in project.evidence("runs", "status", "held_log_bytes")

    events = [run["events"].get("contractforge://main/s/customers") for run in runs]
    assert (events[0]["changes_note"], events[2]["rows_read"], events[3]) == ("a snapshot", 0, None)

    pages, size = pages_of("customers"), r"[\d.,]+ (bytes|[KM]iB)"
    as_of = failed["started_at_utc"][:16].replace("T", " ")
    assert re.search(f"its slot {size} and growing as of {as_of} UTC; its last load failed", pages["contract"])
    assert "The source's disk can fill up" in pages["contract"]
    assert "Log held by the slot before each load" in pages["contract"]
    assert "Upstream postgres_cdc customers" in pages["contract"]
    assert re.search(f"Held log: {size} and growing", pages["list"])
    assert re.search(f"Read a snapshot Log held by its slot {size} when the load began", pages["evidence"])
    assert PASSWORD not in runs[0]["log"] + str(pages)
    database.run(f"SELECT pg_drop_replication_slot('{slot}')")
