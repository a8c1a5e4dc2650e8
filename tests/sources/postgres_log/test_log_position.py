"""The slot and the position: how they move, how they are lost, and how a bundle starts again."""

import json
import uuid

import pytest

from contractforge.errors import PositionLostError, SourceUnavailableError
from contractforge.sources.postgres_log import own_slot, server
from tests.projects import outcomes
from tests.servers import postgres
from tests.servers.postgres import PASSWORD
from tests.sources.followed_table import ITEMS, Followed, session

BRIEFLY = {"limits": {"timeout_seconds": 0.2}}


def new_name():
    return f"s{uuid.uuid4().hex}"


def stored_lsn(followed):
    _, text = max(followed.lab.evidence("state", "sequence", "position_json"))
    return json.loads(text)["position"]["lsn"]


def test_a_quiet_table_still_moves_its_position_and_its_slot(followed):
    followed.start()
    before = stored_lsn(followed)
    result = followed.after("CREATE TABLE busy AS SELECT generate_series(1, 5000)")
    assert result.rows_read == 0
    assert result.held_log_bytes > 100_000
    assert [before] != [stored_lsn(followed)] == followed.slots("confirmed_flush_lsn")


def test_a_slot_that_was_not_told_gives_nothing_twice(followed, monkeypatch):
    followed.start(mode="append")
    monkeypatch.setattr(own_slot.OwnSlot, "advance", lambda *_: None)
    assert outcomes(followed.after("INSERT INTO t VALUES (3)")) == {"inserted": 1}
    assert outcomes(followed.after("INSERT INTO t VALUES (4)")) == {"inserted": 1}


LOSSES = {
    "SELECT pg_drop_replication_slot('{slot}')": "no longer exists",
    "SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())": "another reader has used it",
    "DROP PUBLICATION {publication}": "is gone",
    "DROP PUBLICATION {publication}; CREATE PUBLICATION {publication} FOR TABLE t": "altered or made again",
    "ALTER PUBLICATION {publication} DROP TABLE t; ALTER PUBLICATION {publication} ADD TABLE t": "put into",
    "ALTER PUBLICATION {publication} SET (publish = 'insert'); DELETE FROM t WHERE id = 1;"
    " ALTER PUBLICATION {publication} SET (publish = 'insert, update, delete, truncate')": "altered or made again",
    f"DROP TABLE t; {ITEMS}": "lacks public.t",
}


@pytest.mark.parametrize(("sql", "reason"), LOSSES.items(), ids=range(len(LOSSES)))
def test_a_gap_in_the_log_stops_the_load_until_a_full_refresh(followed, sql, reason):
    followed.start()
    [slot], [publication] = followed.slots(), followed.publications()
    followed.run(f"INSERT INTO t VALUES (3); {sql.format(slot=slot, publication=publication)}")
    assert isinstance(followed.refuses(f"{reason}.*to start again, give source.slot a new name"), PositionLostError)
    followed.after("INSERT INTO t VALUES (4)", full_refresh=True)
    followed.after("INSERT INTO t VALUES (5)")
    followed.assert_mirrored()


def test_a_slot_that_the_server_gave_up_stops_the_load_until_a_full_refresh(followed):
    followed.start()
    followed.run("ALTER SYSTEM SET max_slot_wal_keep_size = 0; SELECT pg_reload_conf()")
    try:
        for key in range(3, 20):
            followed.run(f"INSERT INTO t VALUES ({key}); SELECT pg_switch_wal(); CHECKPOINT")
            if followed.slots("wal_status") == ["lost"]:
                break
    finally:
        followed.run("ALTER SYSTEM RESET max_slot_wal_keep_size; SELECT pg_reload_conf()")
    assert isinstance(followed.refuses("the server has given up the log"), PositionLostError)
    followed.load(full_refresh=True)
    followed.after("DELETE FROM t WHERE id = 1")
    followed.assert_mirrored()


def test_another_table_server_or_database_is_not_followed_from_the_position(followed, monkeypatch):
    followed.source = {"publication": "p"}
    followed.start(f"{ITEMS} CREATE TABLE u (id int PRIMARY KEY); CREATE PUBLICATION p FOR ALL TABLES")
    followed.refuses("public.u is not the table that the last load read", {"table": "u"})
    other = followed.database.new_database()
    followed.refuses("belongs to another database", {"url": other.url})
    monkeypatch.setattr(server, "system_identifier", lambda session: "1")
    followed.refuses("is not the server that the last load read")


def test_a_crash_and_a_promotion_lose_nothing_unless_the_standby_was_behind(followed):
    with postgres.server() as database:
        followed = Followed(followed.lab, database)
        followed.start(mode="append")
        followed.after("INSERT INTO t VALUES (3)")
        database.restart("immediate")  # the slot falls back to its place at the last checkpoint
        followed.run("INSERT INTO t VALUES (4)")
        database.restart_as_standby()
        followed.after("SELECT pg_promote(); INSERT INTO t VALUES (5)")
        assert followed.current("id") == [(1,), (2,), (3,), (4,), (5,)]

        database.stop()
        database.as_owner("cp", "-a", "data", "behind")
        database.restart()
        followed.after("INSERT INTO t VALUES (6)")
        database.stop()
        database.as_owner("mv", "data", "failed")
        database.as_owner("mv", "behind", "data")
        database.restart_as_standby()
        followed.run(
            "SELECT pg_promote(); INSERT INTO t VALUES (7); CREATE TABLE busy AS SELECT generate_series(1, 9999)"
        )
        assert isinstance(followed.refuses("promoted or recovered without all of the log"), PositionLostError)


def test_a_renamed_bundle_keeps_its_slot_and_every_version(followed, project):
    followed.run(ITEMS)
    file = project.bundle("t", json.dumps(followed.written()), "mode: historical\nmerge_keys: id")
    project.cli("run", project.root)
    slots = followed.slots()
    file.rename(file.with_name("items.ingestion.yaml"))
    followed.run("UPDATE t SET v = 'a2' WHERE id = 1; UPDATE t SET v = 'a3' WHERE id = 1")
    assert "since the bundle was renamed" in project.cli("run", project.root).output
    assert "0 read" in project.cli("run", project.root).output
    assert project.rows("v", "is_current") == [("a", False), ("a2", False), ("a3", True), ("b", True)]
    assert followed.slots() == slots


def test_a_second_bundle_does_not_take_the_slot_of_the_first(followed, project):
    followed.run(ITEMS)
    source, keys = json.dumps(followed.written(slot=new_name())), "mode: upsert\nmerge_keys: id"
    first = project.bundle("t", source, keys)
    project.cli("run", first)
    followed.run("DELETE FROM t WHERE id = 1")
    assert "t names the slot" in project.cli("run", project.bundle("u", source, keys), status=(1, 2)).output
    project.cli("run", first)
    assert project.rows("id") == [(2,)]


def test_a_slot_that_gives_uncommitted_transactions_is_refused(followed):
    followed.needs(14)
    followed.run(
        f"{ITEMS} SELECT pg_create_logical_replication_slot('{(name := new_name())}', 'pgoutput', false, true)"
    )
    followed.refuses("is for two-phase decoding", {"slot": name})


def test_a_new_slot_starts_again_and_keeps_a_history(followed):
    followed.start(mode="historical")
    followed.run("UPDATE t SET v = 'a2' WHERE id = 1; DELETE FROM t WHERE id = 2")
    [former] = followed.slots()
    result = followed.load({"slot": (name := new_name())})
    assert f"the former slot {former} still holds" in str(result.warnings)
    followed.after("UPDATE t SET v = 'a3'")  # the position's slot counts
    assert followed.in_order("id", "v", "is_current") == [(1, "a", 0), (1, "a2", 0), (1, "a3", 1), (2, "b", 0)]
    assert dict(zip(followed.slots(), followed.slots("confirmed_flush_lsn"), strict=True))[name] == stored_lsn(followed)


def test_a_failed_full_refresh_loses_no_change(followed):
    followed.start(mode="append")
    followed.run("INSERT INTO t VALUES (3, NULL)")
    followed.refuses("not_null", full_refresh=True, quality_rules={"not_null": "v"})
    followed.load()
    assert followed.in_order("__change", "id")[2:] == [("insert", 3)]


def test_a_dry_run_makes_and_moves_nothing(followed):
    assert followed.start(dry_run=True).rows_read == 2
    assert followed.slots() == followed.publications() == []
    del followed.contract["dry_run"]
    followed.load()
    before = followed.slots("confirmed_flush_lsn")
    assert followed.after("INSERT INTO t VALUES (3)", dry_run=True).rows_read == 1
    assert followed.slots("confirmed_flush_lsn") == before


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_a_shadow_run_makes_nothing_and_doubles_nothing(followed, project, mode):
    followed.run(ITEMS)
    project.bundle("t", json.dumps(followed.written()), f"mode: {mode}\nmerge_keys: id")
    for _ in range(2):
        project.cli("run", project.root, "--shadow", "trial")
    assert project.rows("id", table="main.trial.t") == [(1,), (2,)]
    assert followed.slots() == followed.publications() == []


def test_each_warehouse_has_its_own_slot(followed, tmp_path):
    followed.start()
    Followed(type(followed.lab)(tmp_path / "other"), followed.database).load()
    assert len(followed.slots()) == 2


def test_an_open_transaction_delays_a_snapshot_only_so_long(followed):
    followed.start()
    with session(followed.database) as slow, slow.cursor() as cursor:
        cursor.execute("INSERT INTO t VALUES (3)")
        for source, contract in (({}, {"full_refresh": True}), ({"slot": new_name()}, {})):
            error = followed.refuses("one has outlasted limits.timeout_seconds", BRIEFLY | source, **contract)
            assert isinstance(error, SourceUnavailableError)


def test_a_slot_in_use_is_worth_another_try(followed):
    from psycopg2.extras import LogicalReplicationConnection

    followed.start()
    [slot] = followed.slots()
    with session(followed.database, connection_factory=LogicalReplicationConnection) as reader:
        reader.cursor().start_replication(slot, options={"proto_version": "1", "publication_names": slot})
        assert isinstance(followed.refuses("is in use by", BRIEFLY), SourceUnavailableError)
    assert followed.load().rows_read == 0


def test_a_user_is_told_what_to_ask_for(followed):
    user = new_name()
    followed.run(f"{ITEMS} CREATE USER {user} PASSWORD '{PASSWORD}'; GRANT SELECT ON t TO {user}")
    followed.source = {"auth": followed.written()["auth"] | {"username": user}}
    followed.refuses(f"ALTER ROLE {user} REPLICATION")
    followed.run(f"ALTER ROLE {user} REPLICATION")
    followed.run(str(followed.refuses("may not publish public.t")).rpartition("run: ")[2])
    followed.load()
    followed.after("DELETE FROM t WHERE id = 1")
    followed.assert_mirrored()
    followed.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    followed.refuses("has row-level security")


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ({"table": None, "query": "SELECT 1"}, "the log has the changes of tables"),
        ({"slot": "a'; --"}, "a slot's name has at most 63"),
        ({"table": None}, "a postgres_cdc source needs this key"),
    ],
)
def test_keys_that_cannot_work_are_refused(embedded, source, fault):
    embedded.refuses({"type": "postgres_cdc", "url": "jdbc:postgresql://127.0.0.1/x", "table": "t"} | source, fault)
