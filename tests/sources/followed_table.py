"""A PostgreSQL table, and a bundle that follows its log."""

import hashlib
from contextlib import closing

import psycopg2
import pytest

from tests.servers.postgres import PASSWORD

ITEMS = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b');"
DOCUMENTS = "CREATE TABLE t (id int PRIMARY KEY, v text, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;"


def large(letter):
    """Too large for its row, in a column that isn't compressed."""
    return letter + hashlib.sha256(letter.encode()).hexdigest() * 50


def session(database, **options):
    place = {"host": "127.0.0.1", "port": database.port, "dbname": database.name}
    return closing(psycopg2.connect(**place, user="reader", password=PASSWORD, **options))


class Followed:
    def __init__(self, lab, database):
        self.lab, self.database, self.run = lab, database, database.run
        self.source, self.contract = {}, {"mode": "upsert", "merge_keys": "id"}

    def start(self, sql=ITEMS, mode="upsert", **contract):
        self.run(sql)
        self.contract = {"mode": mode} | ({} if mode == "append" else {"merge_keys": "id"}) | contract
        return self.load()

    def needs(self, version):
        if self.database.version < version:
            pytest.skip(f"needs PostgreSQL {version}")

    def written(self, **source):
        return self.database.source(**{"type": "postgres_cdc", "table": "t"} | self.source | source)

    def load(self, source=None, **contract):
        return self.lab.load(self.written(**source or {}), **self.contract | contract)

    def after(self, sql, **contract):
        self.run(sql)
        return self.load(**contract)

    def refuses(self, match, source=None, **contract):
        return self.lab.refuses(self.written(**source or {}), match, **self.contract | contract)

    def in_source(self, *columns):
        with session(self.database) as connection, connection.cursor() as cursor:
            cursor.execute(f"SELECT {', '.join(columns)} FROM t")
            return sorted(cursor.fetchall(), key=repr)

    def current(self, *columns):
        flag = next((name for name in ("is_current", "is_active") if name in self.lab.types()), None)
        return [row[:-1] for row in self.lab.rows(*columns, flag) if row[-1]] if flag else self.lab.rows(*columns)

    def assert_mirrored(self, *columns):
        columns = columns or ("id", "v")
        assert self.current(*columns) == self.in_source(*columns)

    def in_order(self, *columns):
        """A history's versions, or an append's changes."""
        order = ("id", "valid_from") if "valid_from" in self.lab.types() else ("__change_position", "__change_step")
        rows = sorted(self.lab.rows(), key=lambda row: [row[name] for name in (*order, "id")])
        return [tuple(row[name] for name in columns) for row in rows]

    def slots(self, column="slot_name"):
        query = f"SELECT {column} FROM pg_replication_slots WHERE database = current_database() AND NOT temporary"
        return self.run(f"{query} ORDER BY slot_name").split()

    def publications(self):
        return self.run("SELECT pubname FROM pg_publication").split()

    def drop_slots(self):
        self.run(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
            " WHERE database = current_database() AND NOT active"
        )
