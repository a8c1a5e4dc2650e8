import json

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from tests.projects import outcomes

HEADER = {"header": True}


def test_files_and_a_delta_table_are_read_from_s3(lab, bucket):
    bucket.put("in/a b.csv", "id,v\n1,a\n")
    bucket.put("in/b.csv", "v,id\r\nb,2\r\n")
    bucket.put("in/_SUCCESS", "x")
    bucket.put("inner/c.csv", "id,v\n9,z\n")
    lab.load(bucket.source("in", HEADER, format="csv"))
    options = bucket.options | {"allow_http": "true"}
    write_deltalake(f"s3://{bucket.name}/d", pa.table({"id": ["3"], "v": ["c"]}), storage_options=options)
    lab.load(bucket.source("d", format="delta"))
    assert lab.rows("id", "v") == [("1", "a"), ("2", "b"), ("3", "c")]
    lab.refuses(bucket.source("in/*.json", format="json"), "no file matches")
    assert "hunter2" not in lab.all_evidence_but_quarantine()


def test_s3_serves_as_the_warehouse(lab, bucket, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_STORAGE_OPTIONS", json.dumps(bucket.options))
    contract = {"warehouse": f"s3://{bucket.name}/w", "mode": "upsert", "merge_keys": "id"}
    contract |= {"quality_rules": {"not_null": "v"}, "on_quality_fail": "quarantine"}
    assert ("one load at a time" in str(lab.load([{"id": 1, "v": "a"}], **contract).warnings)) == bool(lab.spark)
    assert outcomes(lab.load([{"id": 1, "v": "b"}, {"id": 2, "v": None}], **contract)) == {
        "updated": 1,
        "quarantined": 1,
    }

    def rows(path):
        table = DeltaTable(f"s3://{bucket.name}/w/main/{path}", storage_options=bucket.options | {"allow_http": "true"})
        return pa.table(table.scan()).to_pylist()

    assert rows("s/t") == [{"id": 1, "v": "b"}]
    assert len(rows("ops/ctrl_ingestion_quarantine")) == 1
    assert not bucket.list("w/_contractforge/scratch/cf_") + bucket.list("w/main/ops/ctrl_ingestion_pending")
    assert not lab.warehouse.exists()


def test_incremental_files_in_s3_load_once_and_a_changed_one_is_reported(embedded, bucket):
    source = bucket.source("in", type="incremental_files", format="json")
    assert embedded.load(source).rows_read == 0
    bucket.put("in/1.json", '{"id": 1}')
    embedded.load(source)
    bucket.put("in/1.json", '{"id": 7}')
    bucket.put("in/0.json", '{"id": 0}')
    assert f"not loaded again: s3://{bucket.name}/in/1.json" in embedded.load(source).warnings[0]
    assert embedded.rows("id") == [(0,), (1,)]


def test_a_missing_bucket_and_an_unknown_scheme_are_named(embedded, bucket):
    embedded.refuses(bucket.source("x", format="json") | {"path": "s3://absent/x"}, "s3://absent")
    embedded.refuses({"type": "json", "path": "hdfs://127.0.0.1/x"}, "hdfs: paths are not supported")
