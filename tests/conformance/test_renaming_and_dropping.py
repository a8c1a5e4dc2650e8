from tests.projects import outcomes

BEFORE = {"id": "bigint", "day": "string", "at": "bigint", "name": "string", "note": "string"}
AFTER = {
    "key": {"type": "bigint", "renamed_from": "id"},
    "dt": {"type": "string", "renamed_from": "day"},
    "seen": {"type": "bigint", "renamed_from": "at"},
    "title": {"type": "string", "renamed_from": "name"},
}


def test_a_key_a_partition_and_a_watermark_are_renamed_and_a_column_is_dropped_in_one_commit(lab):
    def contract(key, day, at, **more):
        layout = {"databricks": {"partition_columns": [day]}}
        return {"mode": "hash_diff_upsert", "merge_keys": key, "watermark_columns": at, "extensions": layout, **more}

    rows = [dict(zip(BEFORE, row, strict=True)) for row in [(1, "mon", 1, "a", "x"), (2, "tue", 2, "b", "y")]]
    lab.load(rows, **contract("id", "day", "at", columns=BEFORE, hash_exclude_columns="note"))
    lab.delta().alter.set_column_metadata("name", {"comment": "What it is called."})
    hashes, version = lab.rows("id", "row_hash"), lab.delta().version()

    # The source still has the old names, but for one, and the dropped column.
    rows = [{"title" if name == "name" else name: value for name, value in row.items()} for row in rows]
    mapping = {"id": "key", "day": "dt", "at": "seen"}
    renamed = contract("key", "dt", "seen", columns=AFTER, drop_columns="note", column_mapping=mapping)
    assert outcomes(lab.load(rows, **renamed)) == {"unchanged": 1}
    assert lab.delta().version() == version + 1
    assert list(lab.types()) == [*AFTER, "row_hash"]
    assert lab.rows(*AFTER) == [(1, "mon", 1, "a"), (2, "tue", 2, "b")]
    assert (lab.rows("key", "row_hash"), lab.delta().metadata().partition_columns) == (hashes, ["dt"])
    comments = {field.name: field.metadata.get("comment") for field in lab.delta().schema().fields}
    assert comments["title"] == "What it is called."

    rows += [rows[0] | {"at": 3, "title": "changed"}, rows[1] | {"id": 3}]
    assert outcomes(lab.load(rows, **renamed)) == {"already_loaded": 1, "updated": 1, "inserted": 1}
    assert lab.rows(*AFTER) == [(1, "mon", 3, "changed"), (2, "tue", 2, "b"), (3, "tue", 2, "b")]
    assert lab.evidence("schema_changes", "change_type", "previous_name", "column_name", "applied") == [
        ("drop_column", None, "note", True),
        ("rename_column", "at", "seen", True),
        ("rename_column", "day", "dt", True),
        ("rename_column", "id", "key", True),
        ("rename_column", "name", "title", True),
    ]
