"""`read.changes` with the source and the warehouse in an object store."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

import contractforge
from tests.followed_table import SOURCE, UPSERT


@pytest.mark.parametrize("object_store", ["bucket"], indirect=True)
@pytest.mark.slow
def test_a_table_in_s3_is_followed_by_its_path_and_by_its_name(lake):
    by_path = lake.store.source("w/main/s/outside", format="delta", read={"changes": True})

    def notes():
        return [
            contractforge.ingest(rows, warehouse=lake.url, target_schema="s", target_table=name, **UPSERT).changes_note
            for rows, name in ((by_path, "src"), (SOURCE, "t"))
        ]

    rows = pa.table({"id": [1, 2, 3], "v": ["a"] * 3})
    write_deltalake(str(lake.root / "main/s/outside"), rows, storage_options=dict(lake.root.options))
    notes()
    lake.delta("s/outside").delete("id = 1")
    assert notes() == ["the rows of 1 changed key"] * 2
    lake.delta("s/outside").update(new_values={"v": "b"}, predicate="id = 2")
    for name in ("s/outside", "s/src"):
        lake.delta(name).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert notes() == [
        "all rows, because the source's files of the version that was last read are gone",
        "the rows of 1 changed key",
    ]
    assert notes() == ["no row has changed"] * 2
    assert sorted((row["id"], row["v"]) for row in lake.rows("s/t")) == [(2, "b"), (3, "a")]
