"""Listing and dropping replication slots, on a real server."""

import json
import uuid
from contextlib import closing, contextmanager

import psycopg2
import pytest
from psycopg2.extras import LogicalReplicationConnection

from tests.provider.running_airflow import eventually
from tests.servers.postgres import PASSWORD
from tests.test_docs import blocks

TABLE = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"


@pytest.fixture
def follow(project, database):
    database.run(TABLE)

    def write(stem, *, runs=True, **keys):
        source = database.source(**{"type": "postgres_cdc", "table": "t"} | keys)
        project.bundle(stem, json.dumps(source), "mode: upsert\nmerge_keys: id")
        if runs:
            project.cli("run", stem)

    yield write
    database.run(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()"
    )


def new_name():
    return f"s{uuid.uuid4().hex}"


def on_server(database):
    """The names of its slots, and of its publications."""
    slots = database.run("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")
    return sorted(slots.split()), database.run("SELECT pubname FROM pg_publication ORDER BY 1").split()


def listed(project, *arguments, status=0):
    found = project.json("slots", "list", *arguments, status=status)["slots"]
    return {each["slot"]: (each["bundle"], each["use"], each["state"]) for each in found}


def create_slot(database, name, plugin="pgoutput"):
    database.run(f"SELECT pg_create_logical_replication_slot('{name}', '{plugin}')")
    return name


@contextmanager
def streaming_from(database, slot, publication):
    place = {"host": "127.0.0.1", "port": database.port, "dbname": database.name, "user": "reader"}
    with closing(psycopg2.connect(**place, password=PASSWORD, connection_factory=LogicalReplicationConnection)) as link:
        link.cursor().start_replication(slot, options={"proto_version": "1", "publication_names": publication})
        yield
    eventually(lambda: database.run(f"SELECT active FROM pg_replication_slots WHERE slot_name = '{slot}'") == "f")


def test_a_bundles_slot_is_listed_and_dropped_and_the_table_starts_again_only_when_told(project, database, follow):
    follow("a", runs=False)
    [(name, before)] = listed(project).items()
    assert before == ("a", "current", "not created yet")
    assert not project.warehouse.exists()
    project.cli("run")
    database.run("INSERT INTO t SELECT generate_series(2, 2000)")
    [slot] = project.json("slots", "list")["slots"]
    assert (slot["slot"], slot["state"]) == (name, "idle")
    assert slot["held_log_bytes"] > 100_000
    assert project.cli("slots", "list").stdout.splitlines()[-1].split()[:4] == ["a", name, "current", "idle"]

    preview = project.cli("slots", "drop", "a", "--dry-run").stdout
    assert "its next load stops until you give source.slot a new name" in preview
    assert f"The publication {name} is dropped with it" in preview
    assert "pass --yes" in project.cli("slots", "drop", "a", status=2).stderr
    assert on_server(database) == ([name], [name])

    dropped = project.json("slots", "drop", "a", "--yes")
    assert on_server(database) == ([], [])
    assert dropped["requested_by"]
    summary = f"dropped the slot {name} and the publication {name}"
    assert ("drop_slot", "main.s.a", "SUCCESS", summary) in project.evidence(
        "steps", "step", "target_table", "status", "summary"
    )
    assert PASSWORD not in project.all_evidence_but_quarantine()
    assert listed(project) == {name: ("a", "current", "missing")}
    assert "has no slot" in project.cli("slots", "drop", "a", "--yes", status=2).stderr

    assert "no longer exists" in project.cli("run", status=1).stderr
    assert ("FAILED", 0) in project.evidence("runs", "status", "held_log_bytes")
    project.cli("run", "--full-refresh")
    assert len(project.rows(table="main.s.a")) == 2000


def test_an_orphan_is_found_after_a_new_name_and_after_its_bundle_has_gone(project, database, follow):
    first, second = new_name(), new_name()
    follow("a", slot=first)
    follow("a", slot=second)
    assert listed(project) == {second: ("a", "current", "idle"), first: ("a", "orphan", "idle")}
    assert project.json("slots", "drop", "--name", first, "--yes")["publication_kept_because"] == "a uses it"
    database.run("INSERT INTO t VALUES (2)")
    project.cli("run")
    assert project.rows("id", table="main.s.a") == [(1,), (2,)]

    follow("a", type="postgres", runs=False)
    assert listed(project) == {second: ("a", "orphan", "idle")}
    assert f"pass --name {second}" in project.cli("slots", "drop", "a", status=2).stderr

    (project.root / "a.ingestion.yaml").unlink()
    assert "pass --connection" in project.cli("slots", "list").stdout
    file = project.write("db.yaml", json.dumps(database.source(type="postgres_cdc")))
    assert listed(project, "--connection", file) == {second: ("a", "orphan", "idle")}
    dropped = project.json("slots", "drop", "--name", second, "--connection", file, "--yes")
    assert (dropped["target_table"], on_server(database)) == ("main.s.a", ([], []))


def test_no_slot_is_called_an_orphan_that_may_have_a_reader(project, database, follow, tmp_path):
    own = new_name()
    follow("a", slot=own)
    follow("alias", url=f"{database.url}?ApplicationName=other", runs=False)
    project.cli("run", "alias", "--warehouse", tmp_path / "production")
    create_slot(database, new_name())
    uses = sorted(listed(project).values(), key=str)
    assert uses == [("a", "current", "idle"), ("alias", "current", "not created yet"), (None, "unknown", "idle")]

    project.edit("a.ingestion.yaml", "upsert", "upsret")
    assert listed(project, status=1)[own] == ("a", "unknown", "idle")
    assert "upsret" in project.cli("slots", "drop", "a", "--yes", status=2).stderr

    project.edit("a.ingestion.yaml", "upsret", "upsert")
    [other] = [name for name, (stem, *_) in listed(project).items() if stem is None]
    dropped = project.json("slots", "drop", "--name", other, "--yes")
    assert "Who reads it is not known" in dropped["consequence"]
    assert "may use it" in dropped["publication_kept_because"]
    assert other in on_server(database)[1]


def test_a_slot_in_use_or_of_another_sort_is_refused_and_the_administrators_publication_stays(
    project, database, follow, postgres_server
):
    database.run("CREATE PUBLICATION theirs FOR TABLE t")
    follow("a", slot=(own := new_name()), publication="theirs")
    database.run(f"SELECT pg_create_physical_replication_slot('{(physical := new_name())}')")
    refusals = {
        physical: "is a physical slot",
        create_slot(database, new_name(), "test_decoding"): "is for the plug-in test_decoding",
        create_slot(postgres_server, elsewhere := new_name()): "belongs to another database",
        own: "is in use by the server's process",
    }
    with streaming_from(database, own, "theirs"):
        assert listed(project) == {own: ("a", "current", "in use")}
        for name, refusal in refusals.items():
            assert refusal in project.cli("slots", "drop", "--name", name, "--yes", status=1).stderr
    assert project.evidence("errors", "step") == [("drop_slot",)] * 4
    database.run(f"SELECT pg_drop_replication_slot('{physical}'), pg_drop_replication_slot('{elsewhere}')")
    assert "has a slot x'; --" in project.cli("slots", "drop", "--name", "x'; --", "--yes", status=2).stderr

    assert project.json("slots", "drop", "a", "--yes")["publication_kept_because"] == "no load created it"
    assert on_server(database)[1] == ["theirs"]


def test_a_server_that_does_not_answer_fails_the_list_and_hides_no_other_slot(project, follow, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_DB_WRONG", "hunter3")
    follow("a", runs=False)
    auth = {"type": "basic", "username": "reader", "password": "{{ secret:db/wrong }}"}
    follow("b", auth=auth, runs=False)
    result = project.cli("slots", "list", status=1)
    assert "not created yet" in result.stdout
    assert result.stderr.startswith("b: ")
    assert "authentication failed" in result.stderr
    assert "hunter" not in result.output


def test_the_manuals_commands_run(project, database, follow):
    follow("s_customers")
    commands = [line.partition("#")[0].split() for line in blocks("docs/slots.md", "sh")[0].splitlines()]
    printed = [project.cli(*words[1:]).stdout for words in commands]
    assert printed[1].split("\n")[0].split() == blocks("docs/slots.md", "text")[0].split("\n")[0].split()
    assert on_server(database) == ([], [])
