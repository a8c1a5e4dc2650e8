"""A corrected file goes through three tables: the files' rows, the current orders, and their totals."""

from tests.projects import outcomes

READ = {"folder_columns": {"day": "date"}, "file_column": "file", "on_changed_file": "reload"}
FILES = {"type": "incremental_files", "path": "in", "format": "csv", "read": READ}
SOURCE = FILES | {"options": {"header": True, "inferSchema": True}}
TYPES = {"id": "int", "n": "int", "op": "string", "shop": "string", "day": "date", "file": "string"}
FEED = {"target_table": "feed", "mode": "replace", "replace_by": "day"}
NEW_COLUMNS = {
    "column_mapping": {"amt": "amount"},
    "columns": {name: {"type": kind} for name, kind in TYPES.items()}
    | {"amount": {"type": "int", "renamed_from": "amt"}},
    "drop_columns": "note",
}
ORDERS = {
    "mode": "upsert",
    "merge_keys": "id",
    "sequence_by": "n",
    "delete_when": "op = 'D'",
    "execution": {"window": {"column": "day", "every": "1 day", "start": "2025-05-01", "end": "2025-05-03"}},
}
TOTALS = {
    "target_table": "totals",
    "mode": "replace",
    "replace_by": "shop",
    "refresh": {"changed_in": "main.s.t", "by": {"shop": "shop"}},
}


def query(text):
    return {"type": "sql", "query": text}


def test_a_correction_with_a_rename_is_backfilled_and_followed(lab):
    def deliver(path, *lines):
        lab.file(f"in/{path}.csv", "\n".join(["id,n,op,shop,amt,note", *lines, ""]))

    def orders(amount, **run):
        return lab.load(query(f"SELECT id, n, op, shop, {amount} AS amount, day FROM main.s.feed"), **ORDERS, **run)

    def totals():
        return lab.load(query("SELECT shop, sum(amount) AS total FROM main.s.t GROUP BY shop"), **TOTALS)

    deliver("day=2025-05-01/a", "1,1,U,north,10,x", "2,1,U,north,20,x", "3,1,U,east,30,x")
    deliver("day=2025-05-01/b", "4,1,U,south,40,x")
    deliver("day=2025-05-02/a", "1,2,D,north,0,x")
    lab.load(SOURCE, **FEED)
    assert outcomes(orders("amt")) == {"inserted": 4, "deleted": 1}
    totals()
    assert lab.rows("shop", "total", table="main.s.totals") == [("east", 30), ("north", 20), ("south", 40)]

    (lab.folder / "in/day=2025-05-01/b.csv").unlink()
    deliver("day=2025-05-01/a", "1,1,U,north,11,x", "2,1,U,north,22,x", "3,1,U,east,33,x", "3,2,D,east,0,x")
    assert lab.load(SOURCE, **FEED, **NEW_COLUMNS).rows_overwritten == 3
    assert set(lab.types("main.s.feed")) == {*TYPES, "amount"}
    assert [row[1:] for row in lab.rows("id", "amount", "file", table="main.s.feed") if row[0] in (2, 4)] == [
        (22, "day=2025-05-01/a.csv"),
        (40, "day=2025-05-01/b.csv"),
    ]

    backfill = orders("amount", window_from="2025-05-01", window_to="2025-05-02")
    assert outcomes(backfill) == {"late_ignored": 1, "updated": 1, "deduplicated": 1, "deleted": 1, "unchanged": 1}
    assert lab.rows("id", "amount") == [(2, 22), (4, 40)]

    assert totals().refresh_note.startswith("2 slices,")
    assert lab.rows("shop", "total", table="main.s.totals") == [("north", 22), ("south", 40)]
