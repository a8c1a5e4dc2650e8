"""What doctor says of a server for postgres_cdc. Each remedy that is a statement is run, and must mend the finding."""

import json
import uuid

import pytest

from tests.doctor.reports import Report
from tests.provider.running_airflow import eventually
from tests.servers import postgres

TABLE = (
    "CREATE SCHEMA shop; CREATE TABLE shop.t (id int PRIMARY KEY, code text UNIQUE); INSERT INTO shop.t VALUES (1, 'a')"
)
UNLIMITED = {"a, max_slot_wal_keep_size": "WARNING"}
MADE = """
    SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()), count(*) FROM pg_publication
"""


def follow(project, database, stem="a", key="id", **keys):
    source = database.source(type="postgres_cdc", table="shop.t", **keys)
    project.bundle(stem, json.dumps(source), f"mode: upsert\nmerge_keys: {key}")


def new_role(database):
    database.run(f"CREATE ROLE {(role := 'r' + uuid.uuid4().hex)} LOGIN PASSWORD '{postgres.PASSWORD}'")
    return role, {"type": "basic", "username": role, "password": "{{ secret:db/password }}"}


def statement(finding):
    assert finding.startswith("FAILED")
    return finding.rpartition("to run: ")[2]


def test_the_remedies_take_a_new_role_to_its_first_load(project, database):
    database.run(TABLE)
    role, auth = new_role(database)
    follow(project, database, key="code", auth=auth)
    report = Report(project, status=1)
    assert statement(report["a, replication"]) == f"ALTER ROLE {role} REPLICATION"
    database.run(f"{statement(report['a, replication'])}; {statement(report['a, table'])}")

    report = Report(project, status=1)
    assert report.subjects("FAILED") == ["a, table", "a, replica identity", "a, publication"]
    assert "a deletion in the log lacks code" in report["a, replica identity"]
    assert database.run(MADE) == "0|0"
    assert not project.warehouse.exists()
    database.run(";".join(statement(report[subject]) for subject in report.subjects("FAILED")))

    report = Report(project)
    assert report.troubles == UNLIMITED
    assert "can fill the server's disk" in report["a, max_slot_wal_keep_size"]
    assert "the next load creates contractforge_a_" in report["a, slot"]
    project.cli("run")
    assert "is idle, and holds back" in Report(project)["a, slot"]

    dropped = project.json("slots", "drop", "a", "--yes")
    assert "must be owner" in dropped["warnings"][0]
    assert database.run(MADE) == "0|1"
    assert "no longer exists | give source.slot a new name" in Report(project, status=1)["a, slot"]


def test_each_bundle_has_its_own_slot_checked_and_the_server_is_reported_once(project, database):
    database.run(TABLE)
    old = f"s{uuid.uuid4().hex}"
    follow(project, database, "a", slot=old)
    follow(project, database, "b")
    follow(project, database, "c")
    project.cli("run")
    follow(project, database, "a", slot=f"{old}_2")
    slots = {each["bundle"]: each["slot"] for each in project.json("slots", "list")["slots"]}
    database.run(f"ALTER PUBLICATION {slots['b']} SET (publish = 'insert'); INSERT INTO shop.t VALUES (2, 'b')")
    database.run(f"SELECT pg_replication_slot_advance('{slots['c']}', pg_current_wal_lsn())")

    report = Report(project, status=1)
    assert report.troubles == UNLIMITED | {"a, former slot": "WARNING", "b, publication": "FAILED", "c, slot": "FAILED"}
    assert report["a, former slot"].endswith(f"contractforge slots drop --name {old}")
    assert "another reader has used it" in report["c, slot"]
    assert [subject for subject in report.subjects("OK") if subject.endswith("wal_level")] == ["a, wal_level"]


def test_a_table_without_a_replica_identity_fails_and_a_secret_login_stays_out_of_the_remedies(
    project, database, monkeypatch
):
    database.run("CREATE SCHEMA shop; CREATE TABLE shop.t (id int)")
    role, auth = new_role(database)
    database.run(f"GRANT USAGE ON SCHEMA shop TO {role}")
    monkeypatch.setenv("CONTRACTFORGE_SECRET_DB_USER", role)
    follow(project, database, auth=auth | {"username": "{{ secret:db/user }}"})
    report = Report(project, status=1)
    assert report["a, table"].endswith("ALTER TABLE shop.t REPLICA IDENTITY FULL")
    assert report["a, replication"].endswith("ALTER ROLE *** REPLICATION")
    assert role not in report.text


@pytest.mark.usefixtures("database")
def test_a_server_that_is_not_set_up_and_a_standby(project):
    settings = "wal_level=replica max_replication_slots=2 max_wal_senders=0 max_slot_wal_keep_size=2GB"
    with postgres.server(settings) as server:
        server.run(f"{TABLE}; CREATE ROLE rds_replication")
        role, auth = new_role(server)
        follow(project, server, "a")
        follow(project, server, "b", auth=auth)
        report = Report(project, status=1)
        assert report["a, wal_level"].endswith("set wal_level = logical, and to restart the server")
        assert report["a, max_replication_slots"].startswith("OK")
        assert "set max_replication_slots = 3 or more" in report["b, max_replication_slots"]
        assert "set max_wal_senders = 1 or more" in report["a, max_wal_senders"]
        assert report["a, replication"].startswith("NOT_CHECKED")
        assert statement(report["b, replication"]) == f"GRANT rds_replication TO {role}"
        assert report["a, max_slot_wal_keep_size"] == "OK | the server gives up a slot that holds over 2 GiB"

        server.restart_as_standby()
        report = Report(project, status=1)
        assert report.troubles == {"a, server": "FAILED"}
        assert report["a, server"].endswith("is a standby | give the primary's address")


@pytest.mark.usefixtures("database")
def test_a_slot_that_is_left_unread_draws_warnings_until_the_server_gives_it_up(project):
    def state():
        [slot] = project.json("slots", "list")["slots"]
        return slot["state"], slot["held_log_bytes"] > 32 << 20

    with postgres.server("max_wal_size=32MB min_wal_size=32MB") as server:
        server.run(TABLE)
        follow(project, server)
        project.cli("run")
        server.run("UPDATE shop.t SET code = code; SELECT pg_switch_wal();" * 5 + "CHECKPOINT")
        assert "more than max_wal_size | load a now" in Report(project)["a, slot"]
        assert state() == ("idle", True)

        server.run("ALTER SYSTEM SET max_slot_wal_keep_size = '16MB'; SELECT pg_reload_conf()")
        eventually(lambda: server.run("SHOW max_slot_wal_keep_size") == "16MB")
        assert "more than max_slot_wal_keep_size" in Report(project)["a, slot"]
        assert state() == ("at risk", True)

        server.run("CHECKPOINT")
        assert "has given up the log" in Report(project, status=1)["a, slot"]
        assert state() == ("invalid", False)
        project.cli("slots", "drop", "a", "--yes")
        assert server.run(MADE) == "0|0"
