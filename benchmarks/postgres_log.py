"""A backlog of a million changes in PostgreSQL's log, beside two bare clients that only read it.

The first fetches the messages with psycopg2, through the function that a load calls, and looks at none of them. The
second also splits each message into its values' texts, in plain Python. Neither converts or writes anything. Half of
the changes are inserts, four tenths updates and a tenth deletions. ROWS sets their number, and BATCH how many a
transaction has.
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.following import keep
from benchmarks.measuring import CONTRACTFORGE, Cost, process, side_by_side, verdict
from tests.servers import postgres

ROWS, BATCH = int(os.environ.get("ROWS", 1_000_000)), int(os.environ.get("BATCH", 10))
LIMIT_GB, SMALL_LIMIT_GB = 1, 0.256
_TABLE = """
    CREATE TABLE orders (
        id bigint PRIMARY KEY, customer bigint, status varchar(1), total decimal(15, 2), day date,
        priority varchar(15), clerk varchar(15), changed timestamptz, comment varchar(79)
    );
    CREATE PUBLICATION orders FOR TABLE orders;
"""
_INSERT = """
    INSERT INTO orders SELECT n, n * 7919 % 150000, substr('FOP', n::int % 3 + 1, 1), n * 7919 % 50000000 / 100.0,
        DATE '1992-01-01' + n::int % 2400, n % 5 || '-PRIORITY', 'Clerk#' || n % 1000, clock_timestamp(), md5(n::text)
    FROM generate_series({0}::bigint, {1}) AS n
"""
_UPDATE = "UPDATE orders SET total = total + 1, changed = clock_timestamp() WHERE id BETWEEN {0} AND {1}"
_DELETE = "DELETE FROM orders WHERE id BETWEEN {0} AND {1}"
_BARE = """
import struct, sys, psycopg2
def texts(message, at):
    found, at = [], at + 2
    for _ in range(struct.unpack_from("!H", message, at - 2)[0]):
        if message[at] == 116:
            end = at + 5 + struct.unpack_from("!I", message, at + 1)[0]
            found.append(message[at + 5:end].decode())
            at = end
        else:
            found.append(None)
            at += 1
    return found
cursor = psycopg2.connect(sys.argv[1]).cursor("messages")
cursor.execute("SELECT data FROM pg_logical_slot_peek_binary_changes("
    "'backlog', NULL, NULL, 'proto_version', '1', 'publication_names', 'orders')")
while messages := cursor.fetchmany(20000):
    if sys.argv[2] == "decode":
        rows = [texts(each, 6) for each in (bytes(data) for (data,) in messages) if each[0] in b"IUD"]
"""
_CHECK = """
import sys, deltalake, duckdb
rows = deltalake.DeltaTable(".contractforge/warehouse/main/s/orders").scan()
found = "|".join(map(str, duckdb.sql(sys.argv[1].replace("orders", "rows")).fetchall()[0]))
assert found == sys.argv[2], found
"""
_DIGEST = "SELECT count(*), sum(id), sum(total), sum(length(comment)), max(day) FROM orders"


def in_transactions(statement: str, first: int, count: int) -> str:
    one = statement.format("at", f"least(at + {BATCH - 1}, {first + count - 1})")
    return f"DO $$ BEGIN FOR at IN {first}..{first + count - 1} BY {BATCH} LOOP {one}; COMMIT; END LOOP; END $$;"


def load(folder: Path, limit_gb: float = LIMIT_GB) -> Cost:
    variables = {
        "CONTRACTFORGE_SECRET_DB_PASSWORD": postgres.PASSWORD,
        "CONTRACTFORGE_MEMORY_LIMIT": f"{limit_gb * 1000:.0f}MB",
    }
    return process([*CONTRACTFORGE, "run", "orders"], folder, **variables)


def set_up(database: postgres.Database, folder: Path) -> None:
    """Load the snapshot, keep the warehouse and the slot as they are then, and write the backlog."""
    half = ROWS // 2
    database.run(_TABLE + _INSERT.format(1, half))
    keys = {"url": f"{database.url}?sslmode=disable", "table": "orders", "slot": "orders", "publication": "orders"}
    source = json.dumps(database.source(type="postgres_cdc", **keys))
    contract = f"source: {source}\ntarget: {{schema: s, table: orders}}\nmode: upsert\nmerge_keys: id\n"
    (folder / "orders.ingestion.yaml").write_text(contract)
    print(f"  the snapshot of {half:,} rows: {load(folder)}")
    keep(folder / ".contractforge", folder / ".before")
    database.run("SELECT pg_copy_logical_replication_slot('orders', 'backlog')")
    updates = ROWS * 4 // 10
    parts = ((_INSERT, half + 1, half), (_UPDATE, 1, updates), (_DELETE, updates + 1, ROWS // 10))
    database.run("".join(in_transactions(*part) for part in parts) + "VACUUM orders; CHECKPOINT")


def load_backlog(database: postgres.Database, folder: Path, limit_gb: float) -> Cost:
    keep(folder / ".before", folder / ".contractforge")
    database.run(
        "SELECT pg_drop_replication_slot('orders'); SELECT pg_copy_logical_replication_slot('backlog', 'orders')"
    )
    cost = load(folder, limit_gb)
    process([sys.executable, "-c", _CHECK, _DIGEST, database.run(f"SET DateStyle = ISO; {_DIGEST}")], folder)
    return cost


def bare(database: postgres.Database, folder: Path, work: str) -> Cost:
    address = f"host=127.0.0.1 port={database.port} dbname={database.name} user=reader sslmode=disable"
    return process([CONTRACTFORGE[0], "-c", _BARE, address, work], folder, PGPASSWORD=postgres.PASSWORD)


def main() -> None:
    with postgres.server() as database, tempfile.TemporaryDirectory() as scratch:
        set_up(database, folder := Path(scratch))
        ours, _, fetching, decoding = side_by_side(
            {
                f"{ROWS:,} changes within {LIMIT_GB} GB": partial(load_backlog, database, folder, LIMIT_GB),
                f"within {SMALL_LIMIT_GB} GB": partial(load_backlog, database, folder, SMALL_LIMIT_GB),
                "psycopg2, fetching the messages": partial(bare, database, folder, "fetch"),
                "psycopg2, fetching and splitting them": partial(bare, database, folder, "decode"),
            }
        )
    verdict("the load, times fetching the messages", ours.seconds / fetching.seconds, at_most=3)
    verdict("the load, times fetching and splitting them", ours.seconds / decoding.seconds, at_most=3)
    verdict("peak GB", ours.peak_gb, at_most=LIMIT_GB)


if __name__ == "__main__":
    main()
