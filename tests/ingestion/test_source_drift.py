"""Columns and struct fields that stop arriving, or start to."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.projects import outcomes

UPSERT = {"mode": "upsert", "merge_keys": "id"}


def changes(lab):
    return lab.evidence("schema_changes", "change_type", "column_name")


@pytest.mark.fault(16)
def test_a_renamed_column_is_reported_until_it_is_mapped(lab):
    lab.load([{"id": 1, "amount": 10}], **UPSERT)
    for _ in range(2):
        assert lab.load([{"id": 1, "total_amount": 20}], **UPSERT).warnings == [
            "the source no longer has amount, so it is null in new rows, and updated rows keep its old value. "
            "If it was renamed to total_amount, add column_mapping: {total_amount: amount}"
        ]
    assert changes(lab) == [("add_column", "total_amount"), ("missing_column", "amount")]
    mapped = lab.load([{"id": 1, "total_amount": 20}], **UPSERT, column_mapping={"total_amount": "amount"})
    assert (lab.rows("amount"), mapped.warnings) == ([(20,)], [])


@pytest.mark.fault(16)
def test_a_column_that_stops_is_recorded_though_no_row_changes_and_again_if_it_stops_again(embedded):
    for row in ({"id": 1, "v": "a"}, {"id": 1}, {"id": 1, "v": "a"}, {"id": 1}):
        result = embedded.load([row], **UPSERT)
        assert (len(result.warnings), result.rows_updated) == ("v" not in row, 0)
    assert changes(embedded) == [("missing_column", "v")] * 2


@pytest.mark.fault(16)
def test_a_field_that_stops_inside_a_struct_or_an_array_is_reported(embedded):
    embedded.load([{"id": 1, "pay": {"amount": 1, "unit": "eur"}, "lines": [{"n": 1, "sku": "a"}]}])
    for _ in range(2):
        result = embedded.load([{"id": 1, "pay": {"total_amount": 1, "unit": "eur"}, "lines": [{"n": 1}]}])
        assert "no longer has pay.amount, so it is null. If it was renamed to pay.total_amount" in result.warnings[0]
    assert changes(embedded) == [
        ("add_field", "pay"),
        ("missing_column", "lines.sku"),
        ("missing_column", "pay.amount"),
    ]


@pytest.mark.fault(16)
def test_another_bundles_columns_and_an_empty_source_draw_no_warning(project):
    project.bundle("a", extra="select_columns: [id, email]")
    project.write("b.ingestion.yaml", (project.root / "a.ingestion.yaml").read_text().replace("email", "region"))
    for _ in range(2):
        assert [each["ingest"]["warnings"] for each in project.json("run")["bundles"]] == [[], []]


@pytest.mark.fault(34)
def test_a_struct_gains_the_fields_that_appear_without_a_rewrite(lab):
    def records(*listed):
        return lab.file("a.jsonl", "\n".join(map(json.dumps, listed)))

    described = {"columns": {"user": {"description": "Kept."}}}
    lab.load(records({"id": 1, "user": {"name": "a"}, "lines": [{"n": 1}]}), annotations=described)
    files = set(lab.delta().file_uris())
    later = records({"id": 2, "user": {"age": 3, "name": "b"}, "lines": [{"n": 2, "box": {"w": 1}}]})
    lab.refuses(later, "schema_policy strict adds no field", schema_policy="strict")
    assert lab.load(later).warnings == []
    assert lab.rows("id", "user", "lines") == [
        (1, {"name": "a", "age": None}, [{"n": 1, "box": None}]),
        (2, {"name": "b", "age": 3}, [{"n": 2, "box": {"w": 1}}]),
    ]
    assert files < set(lab.delta().file_uris())
    assert {field.name: field.metadata for field in lab.delta().schema().fields}["user"] == {"comment": "Kept."}


@pytest.mark.fault(34)
@pytest.mark.parametrize("mode", ["upsert", "hash_diff_upsert", "historical"])
def test_a_new_field_changes_only_the_rows_that_have_it(embedded, mode):
    embedded.load([{"id": key, "user": {"name": "a"}} for key in (1, 2)], mode=mode, merge_keys="id")
    later = [{"id": 1, "user": {"name": "a", "age": 3}}, {"id": 2, "user": {"name": "a", "age": None}}]
    counts = [outcomes(embedded.load(later, mode=mode, merge_keys="id")) for _ in range(2)]
    assert counts == [{"updated": 1, "unchanged": 1}, {"unchanged": 2}]


@pytest.mark.fault(34)
@pytest.mark.spark
def test_a_struct_gains_a_field_in_a_spark_catalog(embedded, spark):
    embedded.spark = spark
    for line in ({"n": 1}, {"n": 2, "odd-name": "a"}):
        embedded.load([{"lines": [line]}], warehouse="catalog:", target_schema="drift")
    found = spark.sql("SELECT lines FROM drift.t ORDER BY lines[0].n").toArrow().to_pylist()
    assert found == [{"lines": [{"n": 1, "odd-name": None}]}, {"lines": [{"n": 2, "odd-name": "a"}]}]


def test_the_structs_in_a_map_go_by_name_too(embedded):
    for names in ("ab", "ba"):
        kind = pa.map_(pa.string(), pa.struct([(name, pa.string()) for name in names]))
        embedded.load(pa.table({"m": pa.array([[("k", {"a": "1", "b": "2"})]], kind)}))
    assert embedded.rows("m") == [([("k", {"a": "1", "b": "2"})],)] * 2


@pytest.mark.fault(16)
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_rename_between_the_files_of_one_load_is_reported(embedded, kind):
    for number, name in enumerate(("amount", "total_amount")):
        embedded.file(f"in/{number}", f"id,{name}\n1,2\n" if kind == "csv" else json.dumps({"id": 1, name: 2}), kind)
        if kind == "parquet":
            pq.write_table(pa.table({"id": [1], name: [2]}), f"in/{number}")
    [warning] = embedded.load(
        {"type": kind, "path": "in", "options": {"header": True} if kind == "csv" else {}}
    ).warnings
    assert "1 lacks amount, which 0 has, so that is null in its rows. If it was renamed to total_amount" in warning


@pytest.mark.fault(30)
def test_keys_that_select_columns_leaves_out_may_differ_only_in_case(lab):
    lab.load(lab.file("a.jsonl", '{"id": 1, "zipCode": "a"}\n{"id": 2, "zipcode": "b"}'), select_columns="id")
    assert lab.rows() == [{"id": 1}, {"id": 2}]
