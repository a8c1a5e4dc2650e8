"""The source's table is altered between loads."""

import pytest

from contractforge.sources.postgres_log import reading, table_read
from tests.projects import outcomes
from tests.sources.followed_table import ITEMS

LOOSE = {"schema_policy": "permissive"}
PARTITIONED = """
    CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE high (v text, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
    INSERT INTO t VALUES (1, 'a'), (11, 'b');
"""


def is_from_the_log(result):
    return "snapshot" not in result.changes_note


def test_columns_come_and_go_within_a_backlog(followed):
    followed.start(f"{ITEMS} ALTER TABLE t ADD gone int, ADD kept int", mode="historical", **LOOSE)
    result = followed.after("""
        INSERT INTO t VALUES (3, 'c', 30, 31); ALTER TABLE t ADD added int; INSERT INTO t VALUES (4, 'd', 40, 41, 42);
        ALTER TABLE t DROP gone; INSERT INTO t VALUES (5, 'e', 51, 52);
    """)
    assert is_from_the_log(result)
    assert "the source has dropped gone" in str(result.warnings)
    followed.assert_mirrored("id", "v", "kept", "added")


def test_what_changes_no_row_takes_no_snapshot(followed):
    followed.start()
    for sql in ("VACUUM FULL t", "ALTER TABLE t ALTER v TYPE varchar, ALTER v SET NOT NULL", "TRUNCATE t"):
        assert is_from_the_log(followed.after(sql)), sql
    followed.assert_mirrored()


def test_a_change_that_is_not_logged_is_found_by_a_new_snapshot(followed):
    followed.start(f"{ITEMS} CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE t ADD m mood DEFAULT 'sad'", **LOOSE)
    for sql, column, cause in (
        ("ALTER TABLE t ADD n int DEFAULT 7", "n", "the column n was added"),
        ("ALTER TABLE t ADD r float8 DEFAULT random()", "r", "the column r was added"),
        ("ALTER TABLE t ALTER n TYPE int USING n + id", "n", "the column n was altered"),
        ("ALTER TABLE t DROP n; ALTER TABLE t ADD n int", "n", "the column n was added"),
        ("ALTER TABLE t RENAME v TO w", "w", "the column v was renamed to w"),
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'", "m", "a label of an enum was renamed or dropped"),
        ("ALTER TABLE t ADD v text", "v", "the column v was added"),  # the target has the former v's values
    ):
        assert followed.after(sql).changes_note == f"a new snapshot, since {cause}"
        followed.assert_mirrored("id", column)
    assert is_from_the_log(followed.after("ALTER TYPE mood ADD VALUE 'new' BEFORE 'glad'"))


def test_a_change_within_a_composite_type_is_found_by_a_new_snapshot(followed):
    followed.start("""
        CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (n int, m mood);
        CREATE TABLE t (id int PRIMARY KEY, v pair); INSERT INTO t VALUES (1, '(7,sad)');
    """)
    followed.after("ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'")
    assert followed.current("v") == [("(7,glad)",)]
    followed.after("ALTER TYPE pair DROP ATTRIBUTE n")
    assert followed.current("v") == [("(glad)",)]


def test_an_edit_of_the_declared_schema_warns_of_the_earlier_rows(followed):
    followed.source = {"read": {"schema": "id int"}}
    followed.start()
    assert "the edit of source.read.schema reaches only" in str(followed.load({"read": {}}).warnings)


def test_a_key_that_a_transform_makes_may_not_be_unique(followed):
    result = followed.start(merge_keys="half", transform={"derive": {"half": "id DIV 2"}})
    assert "a transform makes the key half" in str(result.warnings)


def test_a_history_keeps_the_versions_before_a_new_snapshot(followed):
    followed.start(mode="historical", **LOOSE)
    followed.after("""
        UPDATE t SET v = 'a2' WHERE id = 1; ALTER TABLE t RENAME v TO passing; UPDATE t SET passing = 'a3' WHERE id = 1;
        ALTER TABLE t RENAME passing TO v; ALTER TABLE t ADD n int DEFAULT 7; UPDATE t SET v = 'a4' WHERE id = 1;
    """)
    ones = [(1, "a", None), (1, "a2", None), (1, "a3", None), (1, "a4", 7)]
    assert followed.in_order("id", "v", "n") == [*ones, (2, "b", None), (2, "b", 7)]
    assert followed.load().rows_read == 0


def test_an_append_warns_of_a_change_that_is_not_logged(followed):
    followed.start(mode="append", **LOOSE)
    result = followed.after("ALTER TABLE t ADD n int DEFAULT 7; INSERT INTO t VALUES (3)")
    assert outcomes(result) == {"inserted": 1}
    assert "the column n was added in the source" in str(result.warnings)


def test_a_table_that_is_rewritten_under_its_snapshot_is_read_again(followed, monkeypatch):
    rows, rewrites = table_read.TableRead.rows, ["ALTER TABLE t ALTER v TYPE text USING upper(v)"]

    def after_a_rewrite(self):
        if rewrites:
            followed.run(rewrites.pop())
        return rows(self)

    monkeypatch.setattr(table_read.TableRead, "rows", after_a_rewrite)
    followed.start()
    assert followed.current("id", "v") == [(1, "A"), (2, "B")]


def test_a_table_that_loses_a_column_as_the_load_starts_is_read_again(followed, monkeypatch):
    plan = reading.plan_columns

    def after_a_drop(*given):
        followed.run("ALTER TABLE t DROP IF EXISTS v")
        return plan(*given)

    monkeypatch.setattr(reading, "plan_columns", after_a_drop)
    followed.start()
    assert followed.lab.rows() == [{"id": 1}, {"id": 2}]


def test_a_partitioned_table_is_followed_as_one(followed):
    followed.start(PARTITIONED)
    result = followed.after("""
        UPDATE t SET id = 12 WHERE id = 1; UPDATE t SET v = 'b2' WHERE id = 11; INSERT INTO low VALUES (2, 'c');
        CREATE TABLE next PARTITION OF t FOR VALUES FROM (20) TO (30);
    """)
    assert is_from_the_log(result)
    followed.assert_mirrored()
    assert is_from_the_log(followed.after("INSERT INTO t VALUES (21, 'd')"))
    for sql in (
        "TRUNCATE low",
        "ALTER TABLE t DETACH PARTITION high",
        "ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)",
    ):
        assert "partition" in followed.after(sql).changes_note
        followed.assert_mirrored()
    followed.after("ALTER TABLE t ADD n int DEFAULT 7")
    followed.assert_mirrored("id", "n")


def test_publishing_a_table_with_generated_columns_never_stops_its_writers(followed):
    generated = "ADD twice int GENERATED ALWAYS AS (id * 2) STORED, ADD n int, REPLICA IDENTITY FULL"
    followed.start(f"{ITEMS} ALTER TABLE t {generated}")
    followed.after(
        "UPDATE t SET n = 5; DELETE FROM t WHERE id = 1; ALTER TABLE t RENAME twice TO two; ALTER TABLE t ADD m int"
    )
    assert followed.current("id", "v", "n", "m") == [(2, "b", 5, None)]
    if followed.database.version >= 18:
        followed.run("CREATE PUBLICATION p FOR TABLE t")
        followed.refuses("SET .publish_generated_columns = stored", {"publication": "p"})
        followed.run("ALTER TABLE t ADD thrice int GENERATED ALWAYS AS (id * 3) VIRTUAL")
        followed.refuses("has the virtual column thrice in its replica identity")


def test_a_generated_column_is_left_out_with_a_warning_or_refused(followed):
    result = followed.start(f"{ITEMS} ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) STORED, ADD n int")
    assert "so twice is not loaded" in str(result.warnings)
    followed.after("INSERT INTO t (id, n) VALUES (3, 4)")
    assert list(followed.lab.types()) == ["id", "v", "n"]
    followed.assert_mirrored("id", "n")
    followed.refuses("the log lacks the generated column twice", select_columns=["id", "twice"])


def test_a_column_that_is_no_longer_generated_takes_no_other_columns_values(followed):
    columns = "ADD twice int GENERATED ALWAYS AS (id * 2) STORED, ADD n int"
    followed.start(f"{ITEMS} ALTER TABLE t {columns}", mode="historical", **LOOSE)
    followed.after("INSERT INTO t (id, n) VALUES (3, 4); ALTER TABLE t ALTER twice DROP EXPRESSION")
    unpublished = [(3, None, 4)] * (followed.database.version < 18)
    assert [row for row in followed.in_order("id", "twice", "n") if row[0] == 3] == [*unpublished, (3, 6, 4)]


def test_a_publications_column_list_holds_for_the_snapshot_too(followed):
    followed.needs(15)
    followed.source = {"publication": "p"}
    followed.start(f"{ITEMS} ALTER TABLE t ADD n int; CREATE PUBLICATION p FOR TABLE t (id, n)")
    followed.after("INSERT INTO t VALUES (3, 'hidden', 4)")
    assert list(followed.lab.types()) == ["id", "n"]
    followed.assert_mirrored("id", "n")
    followed.run("ALTER TABLE t REPLICA IDENTITY FULL")
    followed.refuses("has a column list for public.t, so under REPLICA IDENTITY FULL")


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("CREATE TABLE t (id int)", "no replica identity.*REPLICA IDENTITY FULL"),
        ("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE)", "no replica identity"),
        (f"{PARTITIONED} ALTER TABLE low REPLICA IDENTITY NOTHING", "low has no replica identity"),
        ("CREATE UNLOGGED TABLE t (id int PRIMARY KEY)", "is unlogged"),
        ("CREATE VIEW t AS SELECT 1 AS id", "is not a table"),
        (f"{ITEMS} CREATE TABLE child () INHERITS (t)", "tables that inherit from it"),
        ("CREATE TABLE t (id int, n int, PRIMARY KEY (id, n))", "no unique index on id"),
        ("CREATE TABLE t (key int PRIMARY KEY)", "the log has no column 'id'"),
    ],
    ids=range(8),
)
def test_a_table_whose_log_cannot_stand_for_it_is_refused_before_anything_is_made(followed, sql, fault):
    followed.run(sql)
    followed.refuses(fault)
    assert followed.slots() == followed.publications() == []


def test_a_publication_must_give_every_change(followed):
    followed.run(PARTITIONED)
    followed.source = {"publication": "p"}
    followed.refuses('run: CREATE PUBLICATION "p" FOR TABLE public.t WITH')
    for sql, fault in (
        ("CREATE PUBLICATION p WITH (publish = 'insert, update')", "leaves out delete and truncate"),
        ("ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')", "publish_via_partition_root"),
        ("ALTER PUBLICATION p SET (publish_via_partition_root = true)", "lacks public.t.*ADD TABLE"),
        *[("ALTER PUBLICATION p ADD TABLE t WHERE (id > 1)", "has a row filter")] * (followed.database.version >= 15),
    ):
        followed.run(sql)
        followed.refuses(fault)
    assert followed.slots() == []
