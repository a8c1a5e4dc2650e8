"""`read.changes` on each engine. The corner cases are in tests/ingestion/test_table_changes_*.py."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.followed_table import HISTORY, SOFT, SOURCE, UPSERT, Followed, current
from tests.projects import outcomes


def test_an_upsert_reads_the_changed_keys_alone_and_logs_none_of_their_text(lab, monkeypatch):
    contract = UPSERT | {"merge_keys": "v", "filter_expression": "id > 0"}
    source = Followed(lab).add((1, "Ada"), (2, "Grace"), (3, "Linus"), (4, "Edsger"))
    assert lab.load(SOURCE, **contract).changes_note == "all rows, because this is the first load"
    source.delete("id = 1").add((5, "Barbara")).delta.update({"id": "0"}, predicate="id = 3")
    source.delta.update({"id": "20"}, predicate="id = 2")
    queries = []
    if lab.spark:
        run = lab.spark.sql
        monkeypatch.setattr(lab.spark, "sql", lambda text: queries.append(text) or run(text))

    result = lab.load(SOURCE, **contract)
    assert result.changes_note == "the rows of 4 changed keys"
    assert outcomes(result) == {"inserted": 1, "updated": 1, "deleted": 2, "filtered": 1}
    assert current(lab) == [(20, "Grace"), (4, "Edsger"), (5, "Barbara")]
    assert not [text for text in queries if "Ada" in text or "Grace" in text]

    source.set("Alan", "id = 4").vacuum()
    assert lab.load(SOURCE, **contract).changes_note.endswith("the version that was last read are gone")
    assert current(lab) == [(20, "Grace"), (4, "Alan"), (5, "Barbara")]


def test_a_history_by_path_goes_back_with_its_source(lab):
    source, contract = Followed(lab), HISTORY | {"scd2_sequence_by": "seq"}
    by_path = {"type": "delta", "path": str(source.path), "read": {"changes": True}}
    source.add((1, "a", 1), (1, "b", 2), (2, "a", 1), (3, "a", 1))
    lab.load(by_path, **contract)
    source.delete("v = 'b' OR id = 2")
    assert outcomes(lab.load(by_path, **contract)) == {"updated": 1, "deleted": 1}
    assert current(lab) == [(1, "a"), (3, "a")]
    source.delta.restore(0)
    assert outcomes(lab.load(by_path, **contract)) == {"updated": 1, "inserted": 1, "unchanged": 1}
    versions = sorted(lab.rows(), key=lambda row: (row["id"], row["valid_from"], row["is_current"], row["seq"]))
    assert [(row["id"], row["v"], row["changed_columns"], row["is_current"]) for row in versions] == [
        *[(1, "a", None, False), (1, "b", "v", False), (1, "a", "v", False), (1, "b", "v", True)],
        *[(2, "a", "DELETE", False), (2, "a", None, True), (3, "a", None, True)],
    ]


def test_the_snapshot_mode_follows_a_key_that_is_derived(lab):
    contract = SOFT | {"merge_keys": "k", "transform": {"derive": {"k": "concat('k', id)"}}}
    source = Followed(lab).add((1, "a"), (2, "a"), (3, "a"))
    lab.load(SOURCE, **contract)
    source.delete("id = 1").set("b", "id = 2")
    result = lab.load(SOURCE, **contract)
    assert (outcomes(result), result.rows_deactivated) == ({"updated": 1}, 1)
    assert lab.rows("k", "v", "is_active") == [("k1", "a", False), ("k2", "b", True), ("k3", "a", True)]


def test_an_append_gains_each_copy_once_even_if_the_source_is_made_anew(lab):
    source = Followed(lab).add((1, "a"), (2, "a"))
    lab.load(SOURCE)
    source.add((1, "a"), (1, "a")).delete("id = 2")
    result = lab.load(SOURCE)
    assert result.changes_note == "the 2 rows that the source has gained"
    assert result.warnings[0].startswith("the source has lost or changed 1 row, and an append keeps")
    source.add((1, "a"), (3, "a")).remake()
    assert outcomes(lab.load(SOURCE)) == {"inserted": 2, "already_loaded": 3}
    assert lab.rows("id") == [*[(1,)] * 4, (2,), (3,)]


def test_an_append_keeps_the_sign_of_a_zero(lab):
    for rows in ([(1.0, [1.0])], [(0.0, [0.0]), (-0.0, [0.0]), (0.0, [-0.0])]):
        written = pa.table(dict(zip(("f", "fs"), zip(*rows, strict=True), strict=True)))
        write_deltalake(Followed(lab).path, written, mode="append")
        lab.load(SOURCE)
    assert repr(lab.rows("f", "fs")) == "[(-0.0, [0.0]), (0.0, [-0.0]), (0.0, [0.0]), (1.0, [1.0])]"


@pytest.mark.spark
def test_deletion_vectors_and_a_column_renamed_in_place_are_followed(spark, embedded):
    table = f"delta.`{embedded.path('main.s.src')}`"
    spark.sql(
        f"CREATE TABLE {table} USING DELTA TBLPROPERTIES (delta.enableDeletionVectors = true,"
        " delta.columnMapping.mode = 'name') AS SELECT /*+ COALESCE(1) */ id, 'a' AS v FROM range(4)"
    )
    embedded.load(SOURCE, **UPSERT)
    embedded.load(SOURCE, target_table="log")
    spark.sql(f"DELETE FROM {table} WHERE id = 2")
    assert outcomes(embedded.load(SOURCE, **UPSERT)) == {"deleted": 1}
    assert embedded.load(SOURCE, target_table="log").rows_read == 0

    spark.sql(f"ALTER TABLE {table} RENAME COLUMN v TO w")
    spark.sql(f"INSERT INTO {table} VALUES (9, 'b')")
    assert embedded.load(SOURCE, **UPSERT).changes_note == "all rows, because the source has other columns than before"
    assert current(embedded, "id", "v", "w") == [(0, None, "a"), (1, None, "a"), (3, None, "a"), (9, None, "b")]
    assert outcomes(embedded.load(SOURCE, target_table="log", column_mapping={"w": "v"})) == {"inserted": 1}
