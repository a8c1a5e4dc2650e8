"""What each kind of change in PostgreSQL's log does to the target."""

import random

import pytest

from contractforge.sources.postgres_log import table_read
from tests.projects import outcomes
from tests.sources.followed_table import DOCUMENTS, ITEMS, Followed, large, session

CHANGES = """
    INSERT INTO t VALUES (3, 'c'), (4, NULL); UPDATE t SET v = 'a2' WHERE id = 1; DELETE FROM t WHERE id = 2;
    UPDATE t SET id = 5 WHERE id = 3;
    BEGIN; UPDATE t SET v = 'never' WHERE id = 1; ROLLBACK;
    BEGIN; UPDATE t SET v = 'passing' WHERE id = 1; UPDATE t SET v = '' WHERE id = 1; COMMIT;
"""
A, B, C = map(large, "abc")
TWO_DOCUMENTS = f"{DOCUMENTS} INSERT INTO t VALUES (1, 'a', '{A}'), (2, 'b', '{B}');"


@pytest.mark.parametrize("mode", ["upsert", "hash_diff_upsert", "snapshot_reconcile_soft_delete"])
def test_a_keyed_mode_mirrors_the_table(followed, mode):
    assert followed.start(mode=mode).changes_note == "a snapshot"
    followed.after(CHANGES)
    assert followed.current("id", "v") == [(1, ""), (4, None), (5, "c")]
    assert followed.load().rows_read == 0


def test_a_history_has_every_committed_version(followed):
    followed.start(mode="historical")
    followed.after(CHANGES)
    assert followed.in_order("id", "v") == [(1, "a"), (1, "a2"), (1, ""), (2, "b"), (3, "c"), (4, None), (5, "c")]
    followed.assert_mirrored()


def test_an_append_has_the_changes_themselves(followed):
    followed.start(mode="append")
    followed.after(f"{CHANGES} TRUNCATE t")
    assert followed.in_order("__change", "__change_step", "id", "v") == [
        *[("snapshot", 0, 1, "a"), ("snapshot", 0, 2, "b"), ("insert", 0, 3, "c"), ("insert", 1, 4, None)],
        *[("update", 0, 1, "a2"), ("delete", 0, 2, None), ("delete", 0, 3, None), ("insert", 1, 5, "c")],
        *[("update", 0, 1, "passing"), ("update", 1, 1, ""), ("truncate", 0, None, None)],
    ]


def test_a_batch_of_messages_may_end_anywhere(followed, monkeypatch):
    followed.start(mode="append")
    whole = table_read.query_batches

    def one_by_one(*arguments, **keywords):
        yield from (batch.slice(at, 1) for batch in whole(*arguments, **keywords) for at in range(batch.num_rows))

    monkeypatch.setattr(table_read, "query_batches", one_by_one)
    followed.after(CHANGES)
    assert [step for (step,) in followed.in_order("__change_step")] == [0, 0, 0, 1, 0, 0, 0, 1, 0, 1]
    assert len(set(followed.lab.rows("__change_position", "__changed_at"))) == 6


@pytest.mark.spark
def test_spark_reads_the_snapshot_and_the_log(tmp_path, spark, followed):
    followed.lab.spark = spark
    followed.start(TWO_DOCUMENTS, mode="historical")
    followed.after("UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET v = 'c' WHERE id = 3; DELETE FROM t WHERE id = 2")
    assert followed.in_order("id", "v", "body") == [(1, "a", A), (2, "b", B), (3, "a", A), (3, "c", A)]
    followed.assert_mirrored()


def test_only_the_tables_own_changes_count_in_a_shared_publication(followed):
    followed.source = {"publication": "All Tables"}
    followed.start(f'{ITEMS} CREATE TABLE u (id int PRIMARY KEY); CREATE PUBLICATION "All Tables" FOR ALL TABLES')
    assert outcomes(followed.after("INSERT INTO u VALUES (7); INSERT INTO t VALUES (3); TRUNCATE u")) == {"inserted": 1}
    followed.after("BEGIN; TRUNCATE u, t; INSERT INTO t VALUES (2, 'again'); COMMIT")
    assert followed.current("id", "v") == [(2, "again")]


def test_an_open_transaction_is_loaded_whole_once_it_commits(followed):
    followed.start()
    with session(followed.database) as slow, slow.cursor() as cursor:
        cursor.execute("INSERT INTO t VALUES (3, 'early')")
        assert outcomes(followed.after("INSERT INTO t VALUES (4, 'meanwhile')")) == {"inserted": 1}
        slow.commit()  # its commit record may start exactly at the position
    assert outcomes(followed.load()) == {"inserted": 1}
    followed.assert_mirrored()


def test_a_commit_that_has_not_been_flushed_is_loaded(followed):
    followed.start()
    with session(followed.database, options="-c synchronous_commit=off") as hasty, hasty.cursor() as cursor:
        cursor.execute("DELETE FROM t WHERE id = 1")
        hasty.commit()
        assert outcomes(followed.load()) == {"deleted": 1}


def test_a_key_outside_the_replica_identity_needs_the_whole_old_row(followed):
    followed.run(f"{ITEMS} CREATE UNIQUE INDEX ON t (v)")
    followed.contract["merge_keys"] = "v"
    followed.refuses("lacks v, which the key needs.*ALTER TABLE public.t REPLICA IDENTITY FULL")
    followed.after("ALTER TABLE t REPLICA IDENTITY FULL")
    followed.after("UPDATE t SET v = 'c' WHERE id = 1; DELETE FROM t WHERE id = 2")
    followed.assert_mirrored()
    followed.run("ALTER TABLE t REPLICA IDENTITY DEFAULT; DELETE FROM t; ALTER TABLE t REPLICA IDENTITY FULL")
    followed.refuses("logged while the table's replica identity lacked a column of the key")


@pytest.mark.parametrize("mode", ["upsert", "historical"])
def test_keys_may_overlap_within_a_transaction_under_a_deferred_constraint(followed, mode):
    table = "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text);"
    followed.start(f"{table} ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a'), (2, 'b')", mode)
    for statements in (
        "UPDATE t SET id = id + 1",
        "INSERT INTO t VALUES (2, 'passing'), (3, 'b'); DELETE FROM t WHERE xmin = pg_current_xact_id()::xid",
        "INSERT INTO t VALUES (2, 'new'); UPDATE t SET v = 'old' WHERE v = 'a'; DELETE FROM t WHERE v = 'old'",
        "INSERT INTO t VALUES (7, 'x'); SET CONSTRAINTS ALL IMMEDIATE; TRUNCATE t; INSERT INTO t VALUES (3, 'b')",
    ):
        followed.after(f"BEGIN; {statements}; COMMIT")
        followed.assert_mirrored()


def test_a_large_value_comes_from_the_old_row_an_earlier_change_or_the_target(followed):
    followed.start(TWO_DOCUMENTS, mode="historical")
    followed.after(f"""
        UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET v = 'a2' WHERE id = 3; UPDATE t SET body = '{C}' WHERE id = 3;
        UPDATE t SET id = 4 WHERE id = 3; UPDATE t SET v = 'a3' WHERE id = 4; UPDATE t SET v = 'b2' WHERE id = 2;
        ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET v = 'b3' WHERE id = 2; DELETE FROM t;
    """)
    assert followed.in_order("id", "v", "body") == [
        *[(1, "a", A), (2, "b", B), (2, "b2", B), (2, "b3", B)],
        *[(3, "a", A), (3, "a2", A), (3, "a2", C), (4, "a2", C), (4, "a3", C)],
    ]


def test_a_large_value_that_the_target_lacks_comes_from_the_source(followed):
    followed.start(TWO_DOCUMENTS, transform={"derive": {"body": "upper(body)"}})
    followed.after(f"""
        UPDATE t SET v = 'a2' WHERE id = 1; UPDATE t SET id = 3 WHERE id = 1; INSERT INTO t VALUES (1, 'new', '{C}');
        UPDATE t SET v = 'b2' WHERE id = 2; UPDATE t SET body = '{C}' WHERE id = 2;
    """)
    assert followed.current("id", "v", "body") == [(1, "new", C.upper()), (2, "b2", C.upper()), (3, "a2", A.upper())]


@pytest.mark.parametrize("edit", [{"select_columns": ["id", "v"]}, {"transform": {"derive": {"body": "upper(body)"}}}])
def test_a_large_value_is_not_taken_from_what_an_earlier_contract_left(followed, edit):
    followed.start(f"{DOCUMENTS} INSERT INTO t VALUES (1, 'a', '{large('a')}')")
    followed.after(f"UPDATE t SET body = '{large('b')}'", **edit)
    followed.after("UPDATE t SET v = 'c'")
    assert followed.current("v", "body") == [("c", large("b"))]


def test_a_large_value_is_not_taken_from_a_write_after_the_reads_end(followed, monkeypatch):
    followed.start(TWO_DOCUMENTS, mode="append")
    rows = table_read.TableRead.rows

    def after_a_write(self):
        followed.run(f"UPDATE t SET body = '{C}' WHERE id = 1")
        return rows(self)

    monkeypatch.setattr(table_read.TableRead, "rows", after_a_write)
    followed.after("UPDATE t SET v = 'a2' WHERE id = 1")
    assert followed.in_order("v", "body")[2:] == [("a2", A)]


def test_a_large_value_that_is_gone_stops_an_append_unless_it_may_be_skipped(followed):
    followed.start(TWO_DOCUMENTS, mode="append")
    followed.run(f"UPDATE t SET v = v || '2'; UPDATE t SET body = '{C}' WHERE id = 1")
    followed.refuses("1 of the changes left a large value of body alone.*on_lost_value.*REPLICA IDENTITY FULL")
    assert "those changes are not loaded" in str(followed.load({"on_lost_value": "skip"}).warnings)
    assert followed.in_order("v", "body")[2:] == [("b2", B), ("a2", C)]


def test_a_large_value_that_is_not_selected_is_not_needed(followed):
    followed.start(TWO_DOCUMENTS, mode="append", select_columns=["v"])
    followed.after("UPDATE t SET v = 'a2' WHERE id = 1; DELETE FROM t WHERE id = 1")
    assert followed.lab.rows("__change", "v")[::3] == [("delete", None), ("update", "a2")]


@pytest.mark.parametrize("seed", range(2))
def test_random_changes_of_large_values_give_the_versions_that_a_trigger_saw(followed, seed):
    chance = random.Random(seed)
    audit = """
        CREATE TABLE seen (id int, v text, body text);
        CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO seen VALUES (new.id, new.v, new.body); RETURN new; END';
        CREATE TRIGGER see AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION see();
    """
    followed.start(DOCUMENTS + audit, mode="historical")
    for wave in range(3):
        statements = []
        for at in range(60):
            key, other, v = chance.randrange(6), chance.randrange(6), f"'{wave}.{at}'"
            body = chance.choice(["NULL", "'small'", *[f"'{large(f'{wave}.{at}')}'"] * 4])
            statements += chance.choices(
                [
                    f"INSERT INTO t VALUES ({key}, {v}, {body}) ON CONFLICT DO NOTHING",
                    f"UPDATE t SET v = {v} WHERE id = {key}",
                    f"UPDATE t SET v = {v}, body = {body} WHERE id = {key}",
                    f"UPDATE t SET v = {v}, id = {other} WHERE id = {key} AND {other} NOT IN (SELECT id FROM t)",
                    f"DELETE FROM t WHERE id = {key}",
                    "TRUNCATE t",
                ],
                [12, 16, 4, 12, 4, 1],
            )
        followed.after(";".join(statements))
        followed.assert_mirrored("id", "v", "body")
    followed.run("ALTER TABLE t RENAME TO was; ALTER TABLE seen RENAME TO t")
    assert followed.lab.rows("id", "v", "body") == followed.in_source("id", "v", "body")


def test_two_bundles_follow_one_table(followed):
    other = Followed(followed.lab, followed.database)
    followed.start()
    other.load(target_table="u")
    followed.after(CHANGES)
    other.load(target_table="u")
    assert followed.lab.rows("id", "v", table="main.s.u") == followed.in_source("id", "v")
    assert len(followed.slots()) == len(followed.publications()) == 2
