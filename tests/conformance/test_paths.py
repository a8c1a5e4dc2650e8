"""What a file's path says, in each format."""

import gzip
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import orc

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


def test_each_format_gives_its_rows_their_own_files_columns(lab):
    """The folders have what Hadoop would take for a scheme or a pattern."""
    writers = {"parquet": pq.write_table, "orc": orc.write_table, "text": lambda rows, to: to.write_text("v\n")}
    names = ["at=2026-01-01 10:00/{a,b}.x", "at=2026-01-02T10:00/more/a.x"]
    for kind, write in writers.items():
        for name in names:
            lab.file(f"{kind}/{name}", "")
            write(pa.table({"value": ["v"]}), lab.folder / kind / name)
        read = {"file_column": "file", "folder_columns": {"at": "timestamp"}}
        source = {"type": kind, "path": kind, "read": read, "options": {"recursiveFileLookup": True}}
        lab.load(source, mode="overwrite")
        assert lab.rows("at", "file", "value") == [
            (datetime(2026, 1, day, 10, tzinfo=UTC), name, "v") for day, name in enumerate(names, 1)
        ], kind


def test_encoded_folders_in_s3_and_a_corrected_object(lab, bucket):
    source = bucket.source("in", type="incremental_files", format="json", read=READ | {"on_changed_file": "reload"})
    folder = "day=2026-01-01/shop=a%2Fb+é c"
    for files in ({"a": 1, "b": 2}, {"a": 11}):
        for name, number in files.items():
            bucket.put(f"in/{folder}/{name}.json", f'{{"id": {number}}}')
        lab.load(source, mode="replace", replace_by="day")
    assert lab.rows("id", "shop", "file") == [(11, "a/b+é c", f"{folder}/a.json"), (2, "a/b+é c", f"{folder}/b.json")]


def test_a_reloaded_file_leaves_a_later_files_keys_alone(lab):
    source = {"type": "incremental_files", "path": "in", "format": "json", "read": {"on_changed_file": "reload"}}
    for name, rows in (("a", {1: "a", 2: "a"}), ("b", {2: "b"}), ("a", {1: "mended", 2: "mended"})):
        lab.file(f"in/{name}.json", "".join(f'{{"id": {key}, "v": "{value}"}}\n' for key, value in rows.items()))
        lab.load(source, mode="upsert", merge_keys="id")
    assert lab.rows("id", "v") == [(1, "mended"), (2, "b")]
