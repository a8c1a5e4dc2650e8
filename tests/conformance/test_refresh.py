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


@pytest.mark.spark
def test_a_row_that_only_a_deletion_vector_removes_is_seen(spark, embedded):
    table = f"delta.`{embedded.path('main.s.bookings')}`"
    spark.sql(
        f"CREATE TABLE {table} USING DELTA TBLPROPERTIES (delta.enableDeletionVectors = true) AS SELECT"
        " /*+ COALESCE(1) */ id % 3 AS guest, id AS amount, map('bar', 0) AS tips FROM range(6)"
    )
    embedded.load(SOURCE, **REFRESH)
    files = embedded.delta("main.s.bookings").file_uris()
    spark.sql(f"DELETE FROM {table} WHERE amount = 4")
    assert embedded.delta("main.s.bookings").file_uris() == files

    assert embedded.load(SOURCE, **REFRESH).refresh_note.startswith("1 slice,")
    assert embedded.rows("guest", "total") == [(0, 3), (1, 1), (2, 7)]
