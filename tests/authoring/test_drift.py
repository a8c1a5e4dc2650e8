"""`init --check` reports the database's changes, and none of the user's edits."""

import pytest
import yaml

from tests.authoring.databases import write_connection
from tests.authoring.test_onboarding import INIT, TARGET, files, sqlite

OTHERS = "CREATE TABLE people (id INTEGER PRIMARY KEY); CREATE TABLE firms (id INTEGER PRIMARY KEY);"
ORDERS = 'id INT NOT NULL PRIMARY KEY, who INT REFERENCES people, code TEXT NOT NULL, "the sum" INT'
COLUMNS = {"id": {"type": "bigint", "nullable": False}, "who": "bigint", "code": {"type": "string", "nullable": False}}
CAST = {"transform": {"cast": {"the_sum": "string"}}, "columns": COLUMNS | {"the_sum": "string"}}
SELECTED = {"select_columns": ["id", "who", "code"], "column_mapping": None, "columns": COLUMNS}
MAPPED = {
    "column_mapping": {"the sum": "total", "who": "buyer", "id": "order_id"},
    "merge_keys": ["order_id"],
    "columns": {"order_id": "bigint", "buyer": "bigint", "code": "string", "total": "bigint"},
    "quality_rules": {"references": [{"columns": "buyer", "table": "people", "to": "id"}]},
}
QUERY = {
    "source": {"type": "connection", "connection_path": "project://connections/shop.yaml", "query": "SELECT 1 AS id"},
    "mode": "overwrite",
}
ADDED, DROPPED = f"{ORDERS}, note TEXT", ORDERS.replace(', "the sum" INT', "")
RETYPED, REKEYED = (
    ORDERS.replace('sum" INT', 'sum" REAL'),
    ORDERS.replace(" PRIMARY KEY", "") + ", PRIMARY KEY (id, code)",
)


def drift(project, columns, edits):
    sqlite(project, f"{OTHERS} CREATE TABLE orders ({ORDERS})")
    project.cli(*INIT, *TARGET)
    written = yaml.safe_load((project.root / "orders.ingestion.yaml").read_text())
    for path in project.root.glob("orders.*"):
        path.unlink()
    written["detect_deletes"] = "mode" not in edits
    project.write("sales/moved.ingestion.yaml", yaml.safe_dump(written | edits))
    sqlite(project, "DROP TABLE orders;" + (f"CREATE TABLE orders ({columns})" if columns else ""))
    before = files(project)
    found = project.json(*INIT, "--check", status=(0, 1))
    assert (found["status"] == "FAILED") == bool(found["drift"])
    assert files(project) == before
    assert all(each["file"] == "sales/moved.ingestion.yaml" for each in found["drift"])
    return [(each["change"], each["field"]) for each in found["drift"]]


@pytest.mark.parametrize(
    ("columns", "edits", "change", "field"),
    [
        (None, {}, "dropped_table", "source.table"),
        (ADDED, {}, "added_column", "columns"),
        (ADDED, SELECTED, "added_column", "_metadata.database.columns"),
        (ADDED, {"_metadata": None}, "added_column", "columns"),
        (DROPPED, QUERY, "dropped_column", "_metadata.database.columns.the sum"),
        (DROPPED, {}, "dropped_column", "column_mapping.the sum"),
        (ORDERS.replace(" code TEXT NOT NULL,", ""), MAPPED, "dropped_column", "columns.code"),
        (RETYPED, MAPPED, "type", "columns.total"),
        (RETYPED, CAST, "type", "_metadata.database.columns.the sum"),
        (RETYPED, {"_metadata": None}, "type", "columns.the_sum"),
        (ORDERS.replace("TEXT NOT NULL", "TEXT"), {}, "nullability", "columns.code"),
        (f"{ORDERS} NOT NULL", {}, "nullability", "columns.the_sum"),
        (REKEYED, MAPPED, "key", "merge_keys"),
        (ORDERS.replace(" PRIMARY KEY", ""), {}, "key", "merge_keys"),
        (f"{ORDERS} REFERENCES firms", {}, "added_reference", "quality_rules.references"),
        (ORDERS.replace(" REFERENCES people", ""), MAPPED, "dropped_reference", "quality_rules.references[0]"),
    ],
)
def test_a_change_in_the_database_is_named_at_its_key(project, columns, edits, change, field):
    assert drift(project, columns, edits) == [(change, field)]


@pytest.mark.parametrize(
    ("columns", "edits"),
    [
        (ORDERS, MAPPED),
        (ORDERS, CAST),
        (ORDERS, QUERY),
        (ORDERS, SELECTED),
        (ORDERS, {"mode": "append", "merge_keys": None, "quality_rules": None, "columns": None}),
        (ORDERS, {"mode": "historical", "merge_keys": ["code"]}),
        (ORDERS, {"columns": COLUMNS | {"the_sum": {"type": "decimal(20,0)", "nullable": False}}}),
        (
            ORDERS,
            {
                "transform": {"derive": {"twice": "id * 2"}},
                "drop_columns": ["the_sum"],
                "columns": COLUMNS | {"twice": "bigint"},
            },
        ),
        (DROPPED, SELECTED),
        (RETYPED, SELECTED),
        (ADDED, {"columns": COLUMNS | {"the_sum": "bigint", "note": "string"}}),
        (RETYPED, {"columns": COLUMNS | {"the_sum": "double"}}),
        (REKEYED, {"merge_keys": ["id", "code"]}),
        (ORDERS.replace("TEXT NOT NULL", "VARCHAR(9) NOT NULL UNIQUE"), {}),
        (
            ORDERS.replace("people", "firms"),
            {"quality_rules": {"references": {"columns": "who", "table": "firms", "to": "id"}}},
        ),
    ],
)
def test_an_edit_or_a_change_that_the_bundle_has_followed_is_no_drift(project, columns, edits):
    assert drift(project, columns, edits) == []


def test_the_patterns_say_which_tables_are_checked(project):
    sqlite(project, OTHERS)
    project.cli(*INIT, *TARGET)
    project.bundle("own", "{type: connection, connection_path: connections/shop.yaml, query: SELECT 1 AS a}")
    sqlite(project, "DROP TABLE firms; CREATE TABLE places (id INT)")

    def check(*arguments):
        found = project.json(*INIT, "--check", *arguments, status=(0, 1))
        assert found["unchecked"] == ["own.ingestion.yaml, whose source is not one table"]
        return [(each["change"], each["table"]) for each in found["drift"]]

    assert check() == [("dropped_table", "firms"), ("new_table", "places")]
    assert check("--tables", "firms") == [("dropped_table", "firms")]
    assert check("--tables", "p*", "--exclude", "places") == []


def test_new_tables_are_looked_for_in_the_schemas_that_the_bundles_read(project, database):
    database.run("CREATE SCHEMA sales; CREATE TABLE sales.orders (id int PRIMARY KEY)")
    write_connection(project, database)
    project.cli(*INIT, "--tables", "sales.*", *TARGET)
    assert project.json(*INIT, "--check")["drift"] == []
    database.run("CREATE TABLE sales.refunds (id int); CREATE TABLE public.migrations (id int)")
    found = project.json(*INIT, "--check", status=1)
    assert [(each["change"], each["table"]) for each in found["drift"]] == [("new_table", "sales.refunds")]


def test_a_load_says_that_the_source_has_lost_a_column(project):
    sqlite(project, "CREATE TABLE orders (id INT NOT NULL PRIMARY KEY, code TEXT); INSERT INTO orders VALUES (1, 'a')")
    project.cli(*INIT, *TARGET)
    project.cli("run")
    sqlite(project, "ALTER TABLE orders DROP COLUMN code")
    assert "columns.code: the source has no such column" in str(project.json("run", status=(1, 2)))


def test_a_table_whose_log_is_followed_has_a_bundle(project, database):
    database.run("CREATE TABLE payments (id int PRIMARY KEY); GRANT SELECT ON payments TO reader")
    write_connection(project, database)
    source = database.source(type="postgres_cdc", table="payments")
    contract = {"source": source, "target": {"table": "payments"}, "mode": "upsert", "merge_keys": "id"}
    project.write("paid.ingestion.yaml", yaml.safe_dump(contract))
    assert project.json(*INIT, "--check")["drift"] == []
