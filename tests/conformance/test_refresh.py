"""`refresh` on each engine. The corner cases are in tests/ingestion/test_following.py."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

SOURCE = {"type": "sql", "query": "SELECT guest, sum(amount + tips['bar']) AS total FROM bookings GROUP BY guest"}
REFRESH = {"mode": "replace", "replace_by": "guest", "refresh": {"changed_in": "bookings", "by": {"guest": "guest"}}}


def test_changed_slices_are_replaced_and_no_text_value_is_in_a_logged_query(lab, monkeypatch):
    tips = pa.array([[("bar", 1)]] * 4, pa.map_(pa.string(), pa.int64()))
    rows = pa.table({"guest": ["Ada", "Ada", "Grace", "Linus"], "amount": [1, 2, 3, 4], "tips": tips})
    write_deltalake(lab.path("main.s.bookings"), rows, partition_by=["guest"])
    lab.load(SOURCE, **REFRESH)
    lab.delta("main.s.bookings").delete("amount IN (2, 3)")
    queries = []
    if lab.spark:
        run = lab.spark.sql
        monkeypatch.setattr(lab.spark, "sql", lambda text: queries.append(text) or run(text))

    result = lab.load(SOURCE, **REFRESH)
    assert result.refresh_note == "2 slices, in which rows of main.s.bookings have changed"
    assert lab.rows("guest", "total") == [("Ada", 2), ("Linus", 5)]
    assert bool(queries) == bool(lab.spark)
    assert not [text for text in queries if "Ada" in text or "Grace" in text]

    lab.delta("main.s.bookings").update({"amount": "9"}, predicate="amount = 4")
    lab.delta("main.s.bookings").vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "can no longer be compared" in lab.load(SOURCE, **REFRESH).refresh_note
    assert lab.rows("guest", "total") == [("Ada", 2), ("Linus", 10)]


@pytest.mark.spark
def test_changes_that_leave_the_files_as_they_are_are_seen(spark, embedded):
    table = f"delta.`{embedded.path('main.s.bookings')}`"
    spark.sql(
        f"CREATE TABLE {table} USING DELTA TBLPROPERTIES (delta.enableDeletionVectors = true,"
        " delta.columnMapping.mode = 'name') AS SELECT"
        " /*+ COALESCE(1) */ id % 3 AS guest, map('bar', 0) AS tips, id AS amount FROM range(6)"
    )
    embedded.load(SOURCE, **REFRESH)
    files = embedded.delta("main.s.bookings").file_uris()
    spark.sql(f"DELETE FROM {table} WHERE amount = 4")
    assert embedded.delta("main.s.bookings").file_uris() == files

    assert embedded.load(SOURCE, **REFRESH).refresh_note.startswith("1 slice,")
    assert embedded.rows("guest", "total") == [(0, 3), (1, 1), (2, 7)]

    spark.sql(f"ALTER TABLE {table} DROP COLUMN amount")
    spark.sql(f"ALTER TABLE {table} ADD COLUMN amount BIGINT")
    assert embedded.load(SOURCE, **REFRESH).refresh_note.startswith("3 slices,")
    assert embedded.rows("guest", "total") == [(0, None), (1, None), (2, None)]
