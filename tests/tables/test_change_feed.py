"""`read.changes` in Spark's catalog, which lists no files."""

import pytest

from tests.followed_table import SOURCE, UPSERT, current
from tests.projects import outcomes


@pytest.mark.spark
def test_the_change_feed_is_used_where_it_covers_the_commits(in_catalog, spark, monkeypatch):
    table = f"{in_catalog.schema}.src"
    source = SOURCE | {"table": table}
    spark.sql(f"CREATE TABLE {table} USING DELTA AS SELECT /*+ COALESCE(1) */ id, 'a' AS v FROM range(4)")
    in_catalog.load(source, **UPSERT)
    spark.sql(f"DELETE FROM {table} WHERE id = 0")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    spark.sql(f"DELETE FROM {table} WHERE id = 1")
    result = in_catalog.load(source, **UPSERT)
    assert (result.changes_note, outcomes(result)) == ("the rows of 2 changed keys", {"deleted": 2})

    spark.sql(f"UPDATE {table} SET id = 9 WHERE id = 2")
    queries, run = [], spark.sql
    monkeypatch.setattr(spark, "sql", lambda text: queries.append(text) or run(text))
    assert outcomes(in_catalog.load(source, **UPSERT)) == {"inserted": 1, "deleted": 1}
    assert current(in_catalog) == [(3, "a"), (9, "a")]
    assert not [text for text in queries if "`src` VERSION AS OF 3" in text]
    assert [text for text in queries if "`src` VERSION AS OF 4" in text]
