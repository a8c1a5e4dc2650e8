"""`init --connection`: what it writes runs as it is, and gives tables that equal their sources."""

import re
import shlex
import sqlite3
from contextlib import closing
from urllib.parse import quote

import pytest
import yaml

from tests.authoring.databases import MYSQL, POSTGRES, differences, write_connection
from tests.servers.postgres import PASSWORD
from tests.test_docs import blocks

INIT = ("init", "--connection", "connections/shop.yaml")
TARGET = ("--target", "main.bronze")


def contract(project, stem, part="ingestion"):
    return yaml.safe_load((project.root / f"{stem}.{part}.yaml").read_text(encoding="utf-8"))


def files(project):
    return {path: path.read_bytes() for path in project.root.rglob("*.yaml")}


def run(project, *arguments):
    """The warnings of a run that succeeds."""
    return re.findall(r"warning: (.*)", project.cli("run", *arguments).stderr)


def sqlite(project, script):
    project.write("project.yaml", "name: shop\n")
    project.write("connections/shop.yaml", "type: sqlite\npath: shop.db\n")
    with closing(sqlite3.connect(project.root / "shop.db")) as connection:
        connection.executescript(script)


def onboard_and_change(project, database, example, reloaded):
    """To save time, only the tables in `reloaded` get a second load."""
    database.run(example.create)
    write_connection(project, database)
    found = project.json(*INIT, *example.arguments)
    assert sorted(each["target"] for each in found["bundles"]) == sorted(f"main.bronze.{n}" for n in example.tables)
    assert len(example.tables) == 20
    assert run(project) == []
    assert differences(project.warehouse, database, example.tables) == {}

    database.run(example.change)
    assert differences(project.warehouse, database, example.tables).keys() == example.tables.keys()
    assert all("max_removed_ratio" in warning for name in reloaded for warning in run(project, name))
    assert differences(project.warehouse, database, example.tables).keys() == example.tables.keys() - set(reloaded)

    before = files(project)
    assert project.json(*INIT, *example.arguments, "--check")["drift"] == []
    assert project.json(*INIT, *example.arguments)["bundles"] == []
    assert files(project) == before
    assert not any(PASSWORD.encode() in text or b"@example.org" in text for text in before.values())
    return {each["target"].rpartition(".")[2]: each for each in found["bundles"]}, "\n".join(found["warnings"])


def overwritten(bundles):
    return {name for name, each in bundles.items() if each["mode"] == "overwrite"}


def test_twenty_tables_of_postgres_equal_their_sources_before_and_after_changes(project, database):
    reloaded = ("events", "order_lines", "tokens", "emptied", "empty", "teams", "readings")
    bundles, warnings = onboard_and_change(project, database, POSTGRES, reloaded)
    assert overwritten(bundles) == {"events", "coupons", "readings", "返品", "table"}
    assert (bundles["order_lines"]["key"], bundles["archive_orders"]["key"]) == (["order_id", "line"], ["id"])
    assert bundles["customers"]["pii"] == {"email": "email", "contact": "email"}
    annotations = contract(project, "customers", "annotations")
    assert annotations["table"]["description"] == 'Who buys: "all" # of them\n- {{ secret:db/password }}'
    assert annotations["columns"]["email"]["description"] == "null"
    assert re.findall(r"extremes: The column '(\w+)' has", warnings) == [
        "until",
        "since",
        "third",
        "nan",
        "wide",
        "grid",
        "days",
    ]
    assert "(lead_id) to public.staff (id): it closes a circle" in warnings
    assert "(reason) to other.reasons (id): no bundle loads that table" in warnings
    assert "--views: public.big_orders." in warnings
    assert contract(project, "返品")["quality_rules"]["references"] == [
        {"columns": ["sale", "day"], "table": "main.bronze.sales", "to": ["id", "day"]}
    ]
    assert len(contract(project, "staff")["quality_rules"]["references"]) == 2


def test_quote_all_identifiers_changes_nothing_that_init_writes_or_checks(project, database):
    chosen = ("--tables", "tokens", "--tables", "extremes", "--tables", "customers", "--tables", "orders", *TARGET)
    database.run(POSTGRES.create)
    write_connection(project, database)
    project.cli(*INIT, *chosen)
    plain = files(project)
    database.run(f"ALTER DATABASE {database.name} SET quote_all_identifiers = on")
    assert database.run("SELECT format_type('text'::regtype, NULL)") == '"text"'
    assert project.json(*INIT, *chosen, "--check")["drift"] == []

    for path in project.root.glob("*.*.yaml"):
        path.unlink()
    project.cli(*INIT, *chosen)
    assert files(project) == plain
    assert run(project, "tokens") == []
    assert differences(project.warehouse, database, {"tokens": "tokens"}) == {}


def test_twenty_tables_of_mysql_equal_their_sources_before_and_after_changes(project, mysql_database):
    reloaded = ("customers", "coupons", "countries", "order_notes_2", "accounts")
    bundles, warnings = onboard_and_change(project, mysql_database, MYSQL, reloaded)
    assert overwritten(bundles) == {"events", "coupons", "readings"}
    assert bundles["customers"]["proposed_watermark"] == "touched"
    assert contract(project, "customers", "annotations")["table"]["description"] == "Who buys: # all"
    assert re.findall(r"extremes: The column '(\w+)' has", warnings) == ["born", "seen", "stamp", "due", "wide"]
    assert "(country) to countries (code): some rows match only under the database's collation" in warnings
    assert [each["columns"] for each in contract(project, "返品")["quality_rules"]["references"]] == [["origin"]]


def test_mariadb_with_zero_dates_as_nulls_and_the_proposed_watermark_switched_on(project, mariadb_database):
    mariadb_database.run("""
        CREATE SEQUENCE numbers;
        CREATE TABLE items (id uuid PRIMARY KEY, made date NOT NULL, born date, note json,
          touched timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP);
        INSERT INTO items VALUES (uuid(), '0000-00-00', '1980-00-00', '1', '2020-01-01'),
          (uuid(), '2020-01-01', NULL, '2', '2020-01-02'), (uuid(), '2020-01-01', NULL, '3', '2020-01-03');
    """)
    write_connection(project, mariadb_database, options={"zeroDateTimeBehavior": "CONVERT_TO_NULL"})
    project.cli(*INIT, *TARGET)
    text = (project.root / "items.ingestion.yaml").read_text()
    project.write("items.ingestion.yaml", re.sub(r"(?m)^# (?=watermark_\w+:)", "", text))
    assert run(project) == []
    mariadb_database.run("UPDATE items SET note = '4' WHERE note = '1'; DELETE FROM items WHERE note = '2'")
    assert run(project) == []
    rows = project.rows("note", "born", "made", table="main.bronze.items")
    assert [(note, born, made and made.year) for note, born, made in rows] == [
        ("3", None, 2020),
        ("4", "1980-00-00", None),
    ]
    assert project.json(*INIT, "--check")["drift"] == []


def test_sqlite_with_mixed_columns_and_keys_that_allow_nulls(project):
    sqlite(
        project,
        """
        CREATE TABLE Parent (id INTEGER PRIMARY KEY AUTOINCREMENT, n INT, at DATETIME, raw TEXT, loose, later);
        INSERT INTO Parent VALUES
          (1, 'n/a', 1700000000, CAST(x'ff' AS TEXT), 1, NULL), (2, 7, '2024-01-01', 'a', 'x', NULL);
        CREATE TABLE child (code TEXT PRIMARY KEY, parent INT REFERENCES PARENT);
        INSERT INTO child VALUES (NULL, 1), (NULL, 1), ('orphan', 9);
        """,
    )
    found = project.json(*INIT, *TARGET)
    assert [(each["table"], each["key"]) for each in found["bundles"]] == [('"Parent"', ["id"]), ("child", [])]
    [warning] = run(project)
    assert "parent_references" in warning
    assert project.rows("n", "at", "raw", "loose", table="main.bronze.parent") == [
        ("7", "2024-01-01", b"a", "x"),
        ("n/a", "1700000000", b"\xff", "1"),
    ]
    assert project.rows("code", "parent", table="main.bronze.child") == [("orphan", 9), (None, 1), (None, 1)]
    sqlite(project, "UPDATE Parent SET later = 5")
    assert project.json(*INIT, "--check")["drift"] == []


def test_a_database_through_sqlalchemy_goes_on_after_a_table_that_the_login_cant_read(project, database):
    database.run(f"""
        CREATE TABLE a_secret (at date);
        CREATE TABLE owners (id int PRIMARY KEY, until date, contact text);
        COMMENT ON COLUMN owners.until IS 'The last day';
        CREATE TABLE pets (tag int NOT NULL UNIQUE, owner int REFERENCES owners);
        INSERT INTO owners VALUES (1, 'infinity', 'a@example.org');
        INSERT INTO pets VALUES (5, 1);
        CREATE ROLE {database.name} LOGIN PASSWORD '{PASSWORD}';
        GRANT SELECT ON owners, pets TO {database.name};
    """)
    auth = {"type": "basic", "username": database.name, "password": "{{ secret:db/password }}"}
    url = database.url.replace("jdbc:postgresql", "postgresql+psycopg2")
    write_connection(project, database, type="sqlalchemy", url=url, auth=auth)
    found = project.json(*INIT, *TARGET, "--tables", "public.*")
    assert [each["table"] for each in found["skipped"]] == ["a_secret"]
    assert [(each["key"], each["pii"]) for each in found["bundles"]] == [(["id"], {"contact": "email"}), (["tag"], {})]
    assert contract(project, "owners", "annotations")["columns"]["until"] == {"description": "The last day"}
    assert contract(project, "pets")["quality_rules"]["references"][0]["table"] == "main.bronze.owners"
    assert run(project) == []
    assert project.rows(table="main.bronze.pets") == [{"tag": 5, "owner": 1}]
    assert project.rows("until", table="main.bronze.owners") == [("infinity",)]


def test_the_manuals_recipe_runs_as_printed(project, database):
    database.run("""
        CREATE TABLE customers (id int PRIMARY KEY);
        CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int REFERENCES customers, total numeric(12,2));
        INSERT INTO customers VALUES (1); INSERT INTO orders VALUES (1, 1, 2.50);
    """)
    connection, orders = blocks("docs/onboarding.md", "yaml")
    project.write("project.yaml", "name: shop\n")
    project.write("connections/shop.yaml", connection.replace("jdbc:postgresql://localhost:5432/shop", database.url))
    commands = [shlex.split(line)[1:] for line in blocks("docs/onboarding.md", "bash")[0].splitlines()[1:]]
    for command in commands:
        project.cli(*command)
    assert (project.root / "orders.ingestion.yaml").read_text() == orders
    assert differences(project.warehouse, database, {"orders": "orders", "customers": "customers"}) == {}
    database.run("ALTER TABLE orders ADD note text, ALTER total TYPE numeric(14,4); CREATE TABLE refunds (id int)")
    assert sorted(project.cli(*commands[-1], status=1).stdout.splitlines()) == sorted(
        blocks("docs/onboarding.md", "text")[0].splitlines()
    )


def test_views_partitions_and_tables_that_the_login_cant_read(project, database):
    database.run(f"""
        CREATE TABLE sales (id int) PARTITION BY LIST (id);
        CREATE TABLE sales_1 PARTITION OF sales FOR VALUES IN (1);
        CREATE VIEW recent AS SELECT * FROM sales;
        CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM sales WITH NO DATA;
        CREATE TABLE own_rows (id int); ALTER TABLE own_rows ENABLE ROW LEVEL SECURITY;
        CREATE TABLE no_columns ();
        CREATE ROLE {database.name} LOGIN PASSWORD '{PASSWORD}';
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO {database.name};
        CREATE TABLE pay (id int, salary int); GRANT SELECT (id) ON pay TO {database.name};
    """)
    auth = {"type": "basic", "username": database.name, "password": "{{ secret:db/password }}"}
    write_connection(project, database, auth=auth)

    def init(*arguments, status=0):
        found = project.json(*INIT, *TARGET, *arguments, status=status)
        return *(
            [each["table"].removeprefix("public.") for each in found[key]] for key in ("bundles", "skipped")
        ), found

    written, skipped, found = init()
    assert (written, skipped) == (["own_rows", "sales"], ["no_columns", "pay"])
    assert any("Row-level security" in warning for warning in found["warnings"])
    assert project.json(*INIT, "--check")["drift"] == []
    assert init("--views", "--exclude", "PAY", "--exclude", "no_*")[:2] == (["recent"], ["totals"])
    assert init("--tables", "sales_1", "--tables", "public.pay", status=1)[:2] == (["sales_1"], ["pay"])
    database.run(f"REVOKE SELECT ON sales FROM {database.name}")
    assert [each["change"] for each in project.json(*INIT, "--check", status=1)["drift"]] == ["unreadable_table"]


def test_a_second_init_adds_new_tables_beside_edited_bundles_and_takes_no_ones_name(project):
    sqlite(project, "CREATE TABLE people (id INTEGER PRIMARY KEY, last_call INT REFERENCES calls (id))")
    project.cli(*INIT, *TARGET)
    kept = {key: value for key, value in contract(project, "people").items() if key in ("source", "_metadata")}
    edits = "target: {schema: crm, table: people}\nmode: overwrite\ncolumn_mapping: {id: person_id}\n"
    project.write("crm/folk.ingestion.yaml", yaml.safe_dump(kept) + edits)
    for path in project.root.glob("people.*"):
        path.unlink()
    project.bundle("visits", folder="files")
    project.write("other.ingestion.yaml", "source: main.s.visits\ntarget: {schema: bronze, table: calls}\n")
    before = files(project)

    sqlite(project, "CREATE TABLE visits (who INT REFERENCES people); CREATE TABLE calls (id INT)")
    found = project.json(*INIT, *TARGET)
    assert found["existing"] == [{"table": "people", "file": "crm/folk.ingestion.yaml"}]
    assert [(each["target"], each["files"][0]) for each in found["bundles"]] == [
        ("main.bronze.calls_2", "calls_2.ingestion.yaml"),
        ("main.bronze.visits", "bronze_visits.ingestion.yaml"),
    ]
    assert contract(project, "bronze_visits")["quality_rules"]["references"] == [
        {"columns": ["who"], "table": "main.crm.people", "to": ["person_id"]}
    ]
    assert found["warnings"] == [
        "crm/folk.ingestion.yaml: the foreign key (last_call) can now have a rule, on main.bronze.calls_2."
    ]
    assert before.items() <= files(project).items()
    assert "warning" not in project.cli("validate").output

    project.edit("crm/folk.ingestion.yaml", "mode: overwrite", "mode: [")
    assert "crm/folk.ingestion.yaml:" in project.cli(*INIT, *TARGET, status=2).stderr


def test_without_a_project_file_the_connection_is_beside_the_bundles(project):
    sqlite(project, "CREATE TABLE t (a INT); INSERT INTO t VALUES (1)")
    (project.root / "project.yaml").unlink()
    assert "put a project.yaml" in project.cli(*INIT, *TARGET, "--folder", "bronze", status=2).stderr
    project.cli(*INIT, *TARGET)
    assert run(project) == []
    assert project.rows("a", table="main.bronze.t") == [(1,)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*INIT, *TARGET, "--tables", "t", "--tables", "public.*"), r"public\.\*: no table matches\. .* are: main"),
        ((*INIT, *TARGET, "--tables", "ordrs"), "Did you mean 'orders'"),
        ((*INIT, *TARGET, "--tables", "a.b.c"), "expected a table or schema.table"),
        ((*INIT, *TARGET, "--exclude", "*"), "No table is chosen"),
        ((*INIT, "--target", "main.bronze.orders"), "give the catalog and schema"),
        (INIT, "give the catalog and schema"),
        ((*INIT, *TARGET, "--no-header"), "--header goes with a data file"),
        ((*INIT, *TARGET, "project.yaml"), "give FILE or --connection, not both"),
        (("init", "project.yaml", "--target", "a.b.c", "--check"), "--check goes with --connection"),
        (("init", *TARGET), "Missing argument 'FILE'"),
        (("init", "--connection", "../outside.yaml", *TARGET), "is outside"),
        (("init", "--connection", "plain.yaml", *TARGET), r"plain\.yaml:3: auth\.password: holds a credential in the"),
        (("init", "--connection", "api.yaml", *TARGET), r"api\.yaml:1: type: init --connection reads postgres"),
        (("init", "--connection", "one.yaml", *TARGET), r"one\.yaml:3: table: describes one dataset"),
        ((*INIT, *TARGET, "--folder", ".new"), "start with a dot"),
        ((*INIT, *TARGET, "--folder", "shop.db/x"), "nothing was written"),
    ],
)
def test_a_wrong_command_names_its_cause_and_writes_nothing(project, arguments, message):
    sqlite(project, "CREATE TABLE t (a INT); CREATE TABLE orders (a INT)")
    project.write("../outside.yaml", "type: sqlite\npath: shop.db\n")
    project.write("one.yaml", "type: sqlite\npath: shop.db\ntable: t\n")
    project.write("api.yaml", "type: rest_api\n")
    auth = "auth: {type: basic, username: u, password: hunter2}"
    project.write("plain.yaml", f"type: postgres\nurl: jdbc:postgresql://127.0.0.1:1/d\n{auth}\n")
    before = files(project)
    output = project.cli(*arguments, status=2).output
    assert re.search(message, output), output
    assert "hunter2" not in output
    assert files(project) == before


def test_a_wrong_password_is_not_shown(project, database, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_DB_PASSWORD", "reader")
    write_connection(project, database)
    found = project.json(*INIT, *TARGET, status=1)
    assert found["error_type"] == "SourceRefusedError"
    assert "reader" not in found["error_message"]


def test_the_connection_file_may_name_an_airflow_connection(project, database, monkeypatch):
    database.run("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    uri = f"postgres://reader:{quote(PASSWORD, safe='')}@127.0.0.1:{database.port}/{database.name}"
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", uri)
    project.write("connections/shop.yaml", "type: postgres\nconn_id: shop\n")
    project.cli(*INIT, *TARGET)
    assert run(project) == []
    assert project.rows("a", table="main.bronze.t") == [(1,)]
    assert project.json(*INIT, "--check")["checked_bundles"] == 1


def test_credentials_and_references_to_personal_data_are_marked(project):
    sqlite(
        project,
        """
        CREATE TABLE people (id INTEGER PRIMARY KEY, ssn TEXT UNIQUE, passwordHash BLOB, password_changed_at TEXT);
        CREATE TABLE sessions (
          token TEXT NOT NULL PRIMARY KEY, token_type TEXT, input_token INT, api_key TEXT,
          holder TEXT REFERENCES people (ssn), person INT REFERENCES people
        );
        INSERT INTO sessions (token, person) VALUES ('s3ss10n', 9);
        """,
    )
    assert [each["pii"] for each in project.json(*INIT, *TARGET)["bundles"]] == [
        {"ssn": "ssn", "passwordHash": "other"},
        {"token": "other", "api_key": "other", "holder": "ssn"},
    ]
    [warning] = run(project)
    assert "person=9" in warning
    assert "s3ss10n" not in warning
