"""The embedded engine writes a table's files itself. Other readers must find in them what it meant."""

import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from contractforge.delta.files import TableFiles
from contractforge.delta.table import FolderTable
from contractforge.engines.embedded import writes
from contractforge.engines.embedded.engine import EmbeddedEngine
from contractforge.errors import SchemaError
from contractforge.sql import build
from tests.projects import outcomes

pytestmark = pytest.mark.no_shortcuts

UPSERT = {"mode": "upsert", "merge_keys": "id"}
EDGES = {
    "id": [1, 2],
    "tiny": pa.array([-128, None], pa.int8()),
    "day": [date(1500, 1, 1), date(9999, 12, 31)],
    "at": pa.array([datetime(2024, 1, 1, 0, 0, 0, n, UTC) for n in (1, 999_999)], pa.timestamp("us", "UTC")),
    "local": [datetime(2024, 3, 10, 2, 30, 0, 123_456), None],  # noqa: DTZ001
    'a"b.c': ["", "\U0001f600 'x'"],
    "long": ["a" * 300, "z" * 300],
    "amount": pa.array([Decimal("-0.01"), Decimal("12345678901234567890.12")], pa.decimal128(30, 2)),
    "ratio": [float("nan"), 1.0],
    "blob": [b"\x00\xff", b""],
    "flag": [True, False],
}


def test_a_change_rewrites_only_the_files_that_hold_its_rows(embedded):
    for start in (0, 10, 20):
        embedded.load([{"id": start + n, "v": "old", "kept": n} for n in range(3)], **UPSERT)
    before = set(embedded.delta().file_uris())
    changes = [{"id": 0, "v": "old"}, {"id": 11, "v": "new"}, {"id": 99, "v": "new"}]
    assert outcomes(embedded.load(changes, **UPSERT)) == {"unchanged": 1, "updated": 1, "inserted": 1}
    assert (len(before), len(before - set(embedded.delta().file_uris()))) == (3, 1)
    assert [row for row in embedded.rows("v", "id", "kept") if row[0] == "new"] == [("new", 11, 1), ("new", 99, None)]
    assert len(embedded.rows()) == 10


def test_a_merge_that_runs_out_of_memory_is_written_again_by_one_thread(embedded, monkeypatch):
    embedded.load([{"id": 1, "v": "old"}, {"id": 2, "v": "old"}], **UPSERT)
    write_files, threads = writes._write_files, []

    def fail_once(session, table, query):
        written = write_files(session, table, query)
        threads.extend(session.execute("SELECT current_setting('threads')")[0])
        if len(threads) == 1:
            raise duckdb.OutOfMemoryException
        return written

    monkeypatch.setattr(writes, "_write_files", fail_once)
    embedded.load([{"id": 2, "v": "new"}, {"id": 3, "v": "new"}], **UPSERT)
    assert embedded.rows("id", "v") == [(1, "old"), (2, "new"), (3, "new")]
    assert threads[1:] == [1]


def test_the_statistics_let_delta_rs_skip_files_and_lose_no_row(embedded):
    embedded.load(pa.table(EDGES))
    [added] = (a["add"] for a in map(json.loads, (embedded.path() / f"_delta_log/{1:020}.json").open()) if "add" in a)
    assert set(json.loads(added["stats"])["maxValues"]) == {"id", "tiny", "day", "at", "local", 'a"b.c'}
    assert embedded.delta().file_uris(file_pruning_predicate="id > 2") == []
    for condition in ("day = '1500-01-01'", "at > '2024-01-01T00:00:00.999998Z'", "local IS NULL", "tiny = -128"):
        assert pa.table(embedded.delta().scan(predicate=condition)).num_rows == 1, condition


@pytest.mark.spark
def test_spark_finds_every_value_through_those_statistics(embedded, spark):
    embedded.load(pa.table(EDGES))
    rows = spark.read.format("delta").load(str(embedded.path()))
    conditions = [
        "day = DATE'1500-01-01' AND at = TIMESTAMP'2024-01-01 00:00:00.000001' AND tiny = -128 AND isnan(ratio) "
        "AND local = TIMESTAMP_NTZ'2024-03-10 02:30:00.123456' AND `a\"b.c` = '' AND blob = X'00FF' AND flag",
        "day = DATE'9999-12-31' AND at = TIMESTAMP'2024-01-01 00:00:00.999999' AND long > 'zz' AND tiny IS NULL "
        "AND `a\"b.c` > '\U0001f600' AND amount = 12345678901234567890.12",
    ]
    assert [[row.id for row in rows.where(each).collect()] for each in conditions] == [[1], [2]]


@pytest.mark.parametrize(
    "alter",
    [
        lambda table: table.alter.add_constraint({"positive": "id > 0"}),
        lambda table: table.alter.set_table_properties({"delta.enableChangeDataFeed": "true"}),
        lambda table: table.alter.set_table_properties({"delta.appendOnly": "true"}),
    ],
)
def test_a_table_with_rules_of_its_own_is_left_to_delta_rs(embedded, alter):
    embedded.load([{"id": 1}])
    alter(embedded.delta())
    assert not TableFiles(FolderTable(None, embedded.path())).are_writable


def test_a_key_that_another_tool_has_doubled_since_the_last_load_is_refused(embedded):
    embedded.load([{"id": 1, "v": "a"}], **UPSERT)
    write_deltalake(embedded.path(), pa.table({"id": [1], "v": ["b"]}), mode="append")
    embedded.refuses({"type": "parquet", "path": str(embedded.folder / "rows-0.parquet")}, "several rows", **UPSERT)


def test_another_tools_commit_during_a_rewrite_makes_the_load_start_again(embedded, monkeypatch):
    embedded.load([{"id": 1, "v": "a"}], **UPSERT)
    merged = writes._merged

    def with_a_rival(*arguments):
        monkeypatch.setattr(writes, "_merged", merged)
        write_deltalake(embedded.path(), pa.table({"id": [2], "v": ["theirs"]}), mode="append")
        return merged(*arguments)

    monkeypatch.setattr(writes, "_merged", with_a_rival)
    assert outcomes(embedded.load([{"id": 1, "v": "b"}, {"id": 2, "v": "b"}], **UPSERT)) == {"updated": 2}
    assert embedded.rows("id", "v") == [(1, "b"), (2, "b")]


def test_a_key_doubled_by_another_tool_just_before_an_insert_is_refused_by_that_load(embedded, monkeypatch):
    embedded.load([{"id": 1, "v": "a"}], **UPSERT)
    source, statistics = embedded.file("rows.json", '{"id": 2, "v": "a"}'), writes.delta_statistics

    def with_a_rival(*arguments):
        monkeypatch.setattr(writes, "delta_statistics", statistics)
        write_deltalake(embedded.path(), pa.table({"id": [1], "v": ["theirs"]}), mode="append")
        return statistics(*arguments)

    monkeypatch.setattr(writes, "delta_statistics", with_a_rival)
    with pytest.raises(SchemaError, match="several rows"):
        embedded.load(source, **UPSERT)
    assert embedded.rows("id", "v") == [(1, "a"), (1, "theirs")]


def test_a_missing_data_file_is_the_tables_fault_and_not_the_sources(embedded):
    embedded.load([{"id": 1, "v": "a"}], **UPSERT)
    next(embedded.path().glob("*.parquet")).unlink()
    assert type(embedded.refuses([{"id": 1, "v": "b"}], "a file of the table in", **UPSERT)).__name__ == "StorageError"


PARTITIONS = {
    "text": ["a b/%41=é:+*?[x]'\\", "NULL", "..", None],
    "n": [-1, 0, 2**62, None],
    "day": [date(1, 1, 1), date(2024, 2, 29), date(9999, 12, 31), None],
    "at": pa.array([1, 0, 1_700_000_000_999_999, None], pa.timestamp("us", "UTC")),
    "local": pa.array([1, 0, 1_700_000_000_999_999, None], pa.timestamp("us")),
    "amount": pa.array([Decimal("-0.50"), Decimal(0), Decimal("12.25"), None], pa.decimal128(30, 2)),
    "ratio": [0.1, 1e20, float("-inf"), None],
    "flag": [True, False, True, None],
}
PARTITIONED = UPSERT | {"extensions": {"databricks": {"partition_columns": list(PARTITIONS)}}}


def in_partitions(*values):
    return pa.table({"id": [0, 1, 2, 3], **PARTITIONS, "file_index": values})


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def wrote_itself(lab):
    return "contractforgeWrite" in next(lab.delta().history(1))


@pytest.mark.parametrize("first_writer", ["engine", "delta-rs"])
def test_partition_values_of_every_type_survive_a_rewrite(embedded, first_writer):
    if first_writer == "engine":
        embedded.load(in_partitions(*"aaaa"), **PARTITIONED)
    else:
        write_deltalake(embedded.path(), in_partitions(*"aaaa"), partition_by=list(PARTITIONS))
    for values, expected in (("aaaa", {"unchanged": 4}), ("bbbb", {"updated": 4})):
        assert outcomes(embedded.load(in_partitions(*values), **PARTITIONED)) == expected
    assert wrote_itself(embedded)
    names = in_partitions(*"bbbb").column_names
    assert by_id({name: row[name] for name in names} for row in embedded.rows()) == in_partitions(*"bbbb").to_pylist()
    assert len(embedded.delta().vacuum(0, enforce_retention_duration=False, full=True)) == 4


def test_partitions_beyond_the_years_of_four_digits_stay_readable(embedded):
    days = [-800_000, -719_200, 3_000_000]
    contract = UPSERT | {"extensions": {"databricks": {"partition_columns": "day"}}}
    for value in "ab":
        embedded.load(pa.table({"id": days, "day": pa.array(days, pa.date32()), "v": [value] * 3}), **contract)
    assert sorted(pa.table(embedded.delta().scan())["day"].cast(pa.int32()).to_pylist()) == days
    embedded.refuses(pa.table({"id": [1], "day": pa.array([10**9], pa.date32())}), "too far away", **contract)


def test_a_row_moves_to_its_new_partition(embedded):
    contract = UPSERT | {"extensions": {"databricks": {"partition_columns": "p"}}}
    embedded.load([{"id": 1, "p": "a"}, {"id": 2, "p": "a"}, {"id": 3, "p": "c"}], **contract)
    embedded.load([{"id": 1, "p": "b"}], **contract)
    assert embedded.rows("id", "p") == [(1, "b"), (2, "a"), (3, "c")]
    assert next(embedded.delta().history(1))["operationMetrics"]["num_removed_files"] == 1


@pytest.mark.parametrize("sequence", [None, "seq"])
def test_a_history_reads_only_the_files_near_its_keys(embedded, sequence):
    contract = {"mode": "historical", "merge_keys": "id", "scd2_sequence_by": sequence}
    embedded.load([{"id": 1, "seq": 1, "v": "a"}, {"id": 2, "seq": 1, "v": "a"}], **contract)
    [far] = embedded.path().glob("*.parquet")
    content = far.read_bytes()
    far.write_bytes(bytes(len(content)))
    embedded.load([{"id": 8, "seq": 1, "v": "a"}, {"id": 9, "seq": 1, "v": "a"}], **contract)
    changed = embedded.load([{"id": 8, "seq": 1, "v": "a"}, {"id": 9, "seq": 2, "v": "b"}], **contract)
    far.write_bytes(content)
    assert outcomes(changed) == {"updated": 1, "unchanged": 1}
    assert embedded.rows("id", "v", "is_current")[1:] == [
        (2, "a", True),
        (8, "a", True),
        (9, "a", False),
        (9, "b", True),
    ]


@pytest.mark.parametrize("kind", [pa.int8(), pa.int64()])
def test_the_quick_check_of_integer_keys_agrees_with_a_set(kind):
    engine, chance, least = EmbeddedEngine(), random.Random(1), -(2 ** (kind.bit_width - 1))
    values = [None, least, least + 1, -65, -64, -1, *range(65), -least - 1]
    for ids in [values, *(chance.choices(values, k=10) for _ in range(40))]:
        rows = engine.readers.frame(pa.table({"id": pa.array(ids, kind)}))
        keys = build.select(build.columns(["id"]), rows.name)
        assert engine.are_plainly_distinct(keys) == (len(set(ids)) == len(ids))
    engine.release()


def test_a_history_is_written_in_the_order_of_its_keys_and_versions(embedded):
    rows = [{"id": key, "seq": seq, "v": seq} for seq in (2, 0, 1) for key in range(200)]
    embedded.load(rows, mode="historical", merge_keys="id", scd2_sequence_by="seq")
    stored = pa.table(embedded.delta().scan()).select(["id", "seq"]).to_pylist()
    assert stored == [{"id": key, "seq": seq} for key in range(200) for seq in range(3)]


def test_files_that_predate_a_structs_field_are_read_and_rewritten(embedded):
    embedded.load([{"id": n, "s": {"a": n}, "items": [{"x": n}]} for n in (1, 2)], **UPSERT)
    embedded.load([{"id": 3, "s": {"a": 3, "b.c": {"d": "x"}}, "items": [{"x": 3, "y": 1}, None]}], **UPSERT)
    embedded.load([{"id": 1, "s": {"a": 0}, "items": [{"x": 0}]}], **UPSERT)
    assert wrote_itself(embedded)
    assert embedded.rows("id", "s", "items") == [
        (1, {"a": 0, "b.c": None}, [{"x": 0, "y": None}]),
        (2, {"a": 2, "b.c": None}, [{"x": 2, "y": None}]),
        (3, {"a": 3, "b.c": {"d": "x"}}, [{"x": 3, "y": 1}, None]),
    ]
    assert len(embedded.delta().file_uris(file_pruning_predicate="s.a = 3")) == 1


def test_a_nested_field_that_forbids_null_is_left_to_delta_rs(embedded):
    rows = pa.table({"s": pa.array([{"a": 1}], pa.struct([pa.field("a", pa.int64(), nullable=False)]))})
    write_deltalake(embedded.path(), rows)
    files = TableFiles(FolderTable(None, embedded.path()))
    assert (files.are_readable, files.are_writable) == (True, False)


def test_a_timestamp_key_is_found_though_another_writer_cut_its_bound_to_milliseconds(embedded):
    def rows(micros, value):
        return pa.table({"id": pa.array([micros], pa.timestamp("us", "UTC")), "v": [value]})

    for micros in (1999, 5999):
        write_deltalake(embedded.path(), rows(micros, "old"), mode="append")
    for commit in (embedded.path() / "_delta_log").glob("*.json"):
        commit.write_text(commit.read_text().replace("999Z", "Z"))
    embedded.load(rows(1999, "new"), **UPSERT)
    assert embedded.rows("v") == [("new",), ("old",)]


@pytest.mark.parametrize("mode", ["upsert", "overwrite"])
def test_a_file_that_delta_rs_would_fail_to_remove_stops_the_load(embedded, mode):
    write_deltalake(embedded.path(), pa.table({"id": [1], "v": ["a"], "p": ["é"]}), partition_by=["p"])
    (embedded.path() / "p=%C3%A9").rename(embedded.path() / "p=é")
    commit = embedded.path() / f"_delta_log/{0:020}.json"
    commit.write_text(commit.read_text("utf-8").replace("%25C3%25A9", "é"), "utf-8")
    with pytest.raises(SchemaError, match="can't remove"):
        embedded.load([{"id": 1, "v": "b", "p": "é"}], mode=mode, merge_keys="id")
    assert embedded.rows("v") == [("a",)]


@pytest.mark.spark
def test_spark_and_the_engine_rewrite_each_others_partitions_and_nested_columns(embedded, spark):
    def rows(value):
        nested = {
            "s": pa.array([{"at": datetime(2024, 1, 1, tzinfo=UTC), "items": [{"x": value}]}] * 4),
            "m": pa.array([[(value, 1)]] * 4, pa.map_(pa.string(), pa.int64())),
        }
        texts = ["a b/%41=:+*?[x]'\\", "NULL", "..", None]
        return pa.table({"id": [0, 1, 2, 3], **PARTITIONS, "text": texts, **nested})

    def in_spark():
        return spark.read.format("delta").load(str(embedded.path()))

    embedded.load(rows("a"), **PARTITIONED)
    in_spark().write.format("delta").mode("overwrite").save(str(embedded.path()))
    assert outcomes(embedded.load(rows("a"), **PARTITIONED)) == {"unchanged": 4}
    source = embedded.source(rows("b"))
    assert outcomes(embedded.load(source, **PARTITIONED)) == {"updated": 4}
    assert wrote_itself(embedded)
    expected = spark.read.parquet(source["path"])
    texts = [f"string(`{name}`)" for name in expected.columns]
    found = in_spark().where("s.at = TIMESTAMP'2024-01-01'")
    assert found.orderBy("id").selectExpr(*texts).collect() == expected.orderBy("id").selectExpr(*texts).collect()


@pytest.mark.parametrize("is_plain", [True, False], ids=["duckdb", "delta-rs"])
def test_a_text_key_is_found_whatever_bounds_its_file_has(embedded, monkeypatch, is_plain):
    monkeypatch.setattr("contractforge.delta.files._is_plain_parquet", lambda table: is_plain)
    keys = ["", "a'b\\", "a\x00b", "é" * 40, "\U0010ffff" * 70]
    for key in keys:
        write_deltalake(embedded.path(), pa.table({"id": [key], "v": ["a"]}), mode="append")
    assert [embedded.load([{"id": key, "v": "b"}], **UPSERT).rows_updated for key in keys] == [1] * len(keys)
