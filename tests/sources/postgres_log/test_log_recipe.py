"""The manual's recipe, and the commands around a load."""

import uuid

from tests.servers.postgres import PASSWORD
from tests.test_docs import blocks

PAGE = "docs/postgres-cdc.md"
CASE = """
    tests:
      - name: a customer is kept
        given: {source: [{id: 1, name: a}]}
        expect: {rows: [{id: 1, name: a}]}
"""


def test_the_recipe_keeps_a_history_and_a_restore_is_noticed(followed, project):
    role = f"r{uuid.uuid4().hex}"
    followed.run("CREATE TABLE customers (id int PRIMARY KEY, name text); INSERT INTO customers VALUES (1, 'a')")
    followed.run(blocks(PAGE, "sql")[1].replace("follower", role).replace("...", PASSWORD))
    contract = blocks(PAGE, "yaml")[0].replace("follower", role)
    address = f"127.0.0.1:{followed.database.port}/{followed.database.name}"
    project.write("s_customers.ingestion.yaml", contract.replace("db.example.org:5432/shop", address))
    project.cli("run")
    followed.run("UPDATE customers SET name = 'b'; UPDATE customers SET name = 'c'")
    project.cli("run")
    assert project.rows("name", "is_current", table="main.shop.customers") == [("a", 0), ("b", 0), ("c", 1)]

    _, first = min(project.evidence("runs", "run_ts_utc", "run_id"))
    assert "slot can't go back" in project.cli("restore", "s_customers", "--to-run", first, "--yes").stderr
    assert "the target was taken back to an earlier state" in project.cli("run", status=1).output


def test_a_contracts_test_needs_no_server(project):
    project.write("s_customers.ingestion.yaml", blocks(PAGE, "yaml")[0])
    project.write("s_customers.tests.yaml", CASE)
    assert "1 passed" in project.cli("test").output
