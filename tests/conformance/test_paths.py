"""What a file's path says, in each format."""

import gzip
from datetime import date
from pathlib import Path

from tests.projects import outcomes

READ = {"file_column": "file", "folder_columns": {"day": "date", "shop": "string"}}


def test_a_corrected_file_replaces_its_own_rows_beside_other_archived_and_skipped_files(lab):
    source = {"type": "incremental_files", "path": "in", "format": "csv", "options": {"header": True}}
    source["read"] = READ | {"on_changed_file": "reload"}
    contract = {"mode": "replace", "replace_by": "kind", "filter_expression": "day < '2026-02-01'"}
    plain, odd = "day=2026-01-01/shop=__HIVE_DEFAULT_PARTITION__", "Day=2026-01-02/shop=a%2Fb+é %25"
    lab.file(f"in/{plain}/a.csv", "id,kind\n1,x\n2,y\n3,z\n")
    lab.file(f"in/{odd}/b [1].csv.gz", gzip.compress(b"kind,id\r\nx,4\nw,5\n"))
    lab.file(f"in/{odd}/c.csv", "id,kind\n6,y\n")
    lab.file("in/day=2026-02-01/shop=a/a.csv", b"PAR1\x15")
    lab.load(source, **contract)
    Path(f"in/{odd}/c.csv").unlink()
    lab.file(f"in/{plain}/a.csv", "id,kind\n11,x\n")
    result = lab.load(source, **contract)
    assert (outcomes(result), result.rows_overwritten) == ({"inserted": 2, "already_loaded": 1}, 4)
    assert lab.rows("id", "day", "shop", "file") == [
        ("11", date(2026, 1, 1), None, f"{plain}/a.csv"),
        ("4", date(2026, 1, 2), "a/b+é %", f"{odd}/b [1].csv.gz"),
        ("5", date(2026, 1, 2), "a/b+é %", f"{odd}/b [1].csv.gz"),
        ("6", date(2026, 1, 2), "a/b+é %", f"{odd}/c.csv"),
    ]


def test_a_reloaded_file_leaves_a_later_files_keys_alone(lab):
    source = {"type": "incremental_files", "path": "in", "format": "json", "read": {"on_changed_file": "reload"}}
    for name, rows in (("a", {1: "a", 2: "a"}), ("b", {2: "b"}), ("a", {1: "mended", 2: "mended"})):
        lab.file(f"in/{name}.json", "".join(f'{{"id": {key}, "v": "{value}"}}\n' for key, value in rows.items()))
        lab.load(source, mode="upsert", merge_keys="id")
    assert lab.rows("id", "v") == [(1, "mended"), (2, "b")]
