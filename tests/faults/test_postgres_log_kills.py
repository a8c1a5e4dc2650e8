"""Loads of PostgreSQL's log are killed, and race, while a writer keeps writing."""

import itertools
import os
import random
import signal
import threading
from contextlib import contextmanager

import pytest

from tests.faults.scenario import kill_at, start
from tests.faults.test_exactly_once import KILLS, exit_codes
from tests.servers.postgres import PASSWORD
from tests.sources.followed_table import DOCUMENTS, Followed, large, session

pytestmark = pytest.mark.slow
KILLS = [
    ("contractforge.sources.postgres_log.table_read.TableRead.rows",),
    *(kill for moment, kill in KILLS.items() if "quarantine" not in moment),
    ("contractforge.ingestion.progress.position.SourcePosition.acknowledge",),
]
TABLES = f"""
    {DOCUMENTS} ALTER TABLE t ADD n int;
    INSERT INTO t SELECT id, 'first', '{large("a")}', -id FROM generate_series(1, 30) AS id;
    CREATE TABLE seen (id int, n int);
    CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO seen VALUES (new.id, new.n); RETURN new; END';
    CREATE TRIGGER see AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION see();
"""


@contextmanager
def writing(database):
    """Each statement numbers the row that it writes, and a transaction ends with a row that stays."""
    stop, chance, numbers, failures = threading.Event(), random.Random(1), itertools.count(1), []

    def statement(key):
        n = next(numbers)
        return chance.choice(
            [
                f"INSERT INTO t VALUES ({key}, 'new', '{large(str(n))}', {n}) ON CONFLICT DO NOTHING",
                f"UPDATE t SET n = {n} WHERE id = {key}",
                f"UPDATE t SET n = {n}, id = {100 + n} WHERE id = {key}",
                f"DELETE FROM t WHERE id = {key}",
            ]
        )

    def write():
        try:
            with session(database, options="-c log_statement=none") as connection, connection.cursor() as cursor:
                while not stop.wait(0.01):
                    statements = list(map(statement, chance.sample(range(1, 40), 2)))
                    n = next(numbers)
                    cursor.execute(";".join([*statements, f"INSERT INTO t (id, n) VALUES ({-n}, {n})"]))
                    connection.commit()
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert not failures


def load(followed, kill=None):
    os.environ["CONTRACTFORGE_SECRET_DB_PASSWORD"] = PASSWORD
    if kill:
        kill_at(*kill)
    followed.load()


@pytest.fixture(params=["upsert", "historical", "append"])
def followed(embedded, database, request):
    followed = Followed(embedded, database)
    is_append = request.param == "append"
    followed.run(TABLES + "ALTER TABLE t REPLICA IDENTITY FULL" * is_append)
    followed.contract = {"mode": request.param} | ({} if is_append else {"merge_keys": "id"})
    yield followed
    followed.drop_slots()


def assert_nothing_lost_or_doubled(followed):
    columns, mode = ("id", "v", "body", "n"), followed.contract["mode"]
    if mode != "append":
        followed.assert_mirrored(*columns)
    else:
        replayed = {}
        for change, *row in followed.in_order("__change", *columns):
            assert (row[0] in replayed) == (change in ("update", "delete"))
            replayed[row[0]] = tuple(row)
            if change == "delete":
                del replayed[row[0]]
        assert sorted(replayed.values(), key=repr) == followed.in_source(*columns)
    if mode == "upsert":
        return
    rows = [row for row in followed.lab.rows() if row.get("__change") != "delete"]
    time = "valid_from" if mode == "historical" else "__change_position"
    first = min(row[time] for row in rows)
    later = sorted(row["n"] for row in rows if row[time] != first)
    assert len(later) > 10
    assert later == list(map(int, followed.run(f"SELECT n FROM seen WHERE n >= {later[0]} ORDER BY n").split()))
    before = followed.run(f"SELECT coalesce(max(n), -1) FROM seen WHERE n < {later[0]}")
    assert max(row["n"] for row in rows if row[time] == first) == int(before)


def test_killed_loads_lose_and_double_nothing(followed):
    """The first load is killed twice before it commits, and once after."""
    with writing(followed.database):
        for kill in (*KILLS[:3], *KILLS):
            assert exit_codes([start(load, followed, kill)]) == [-signal.SIGKILL], kill
    followed.load()
    assert_nothing_lost_or_doubled(followed)


def test_two_loads_at_once_lose_and_double_nothing(followed):
    with writing(followed.database):
        for _ in range(2):
            assert exit_codes([start(load, followed), start(load, followed)]) == [0, 0]
    followed.load()
    assert_nothing_lost_or_doubled(followed)
