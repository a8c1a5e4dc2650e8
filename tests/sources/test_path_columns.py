"""`file_column` and `folder_columns`, and the folders that a load leaves unread."""

import gzip
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from contractforge.sources.files.folder_values import FolderError, folder_values
from contractforge.sql.types import parse_schema
from tests.projects import outcomes

DAYS = {"folder_columns": {"day": "date"}}
FIRST, SECOND = date(2026, 1, 1), date(2026, 1, 2)


def csv(path="in", kind="csv", **read):
    return {"type": kind, "path": path, "format": "csv", "options": {"header": True, "inferSchema": True}, "read": read}


@pytest.mark.parametrize(
    ("kind", "written", "expected"),
    [
        ("string", "a%2Fb%3D%C3%A9+%25 c", "a/b=é+% c"),
        ("string", "__HIVE_DEFAULT_PARTITION__", None),
        ("int", "", None),
        ("int", "007", "7"),
        ("boolean", "True", "true"),
        ("decimal(5,2)", "-1.5", "-1.50"),
        *[("date", text, "2026-01-31") for text in ("20260131", "2026-1-31", "2026-01-31 00%3A00%3A00")],
        *[("date", "NULL", None), ("string", "NULL", "NULL")],
        ("timestamp", "2026-01-31 23%3A00%3A00+01%3A00", "2026-01-31 22:00:00+00:00"),
        ("timestamp_ntz", "2026-01-31T23", "2026-01-31 23:00:00"),
        *[("string", "%FF", ...), ("tinyint", "128", ...), ("int", "1.0", ...), ("float", "1e39", ...)],
        *[("decimal(3,1)", "1.25", ...), ("decimal(3,1)", "100", ...), ("date", "2026-02-30", ...)],
        *[("date", "2026-01-01 10:00", ...), ("timestamp", "2026-01-01 10:00:00.1234567", ...)],
        ("timestamp_ntz", "2026-01-01 10:00:00Z", ...),
    ],
)
def test_a_folder_gives_its_exact_value_or_none(kind, written, expected):
    columns = parse_schema(f"v {kind}")
    if expected is ...:
        with pytest.raises(FolderError, match="whose v is not"):
            folder_values([f"v={written}"], columns)
    else:
        assert folder_values(["x", f"V={written}"], columns) == (expected,)


def test_typed_folders_in_any_letter_case_and_the_warnings_about_other_folders(embedded):
    embedded.file("in/_N=1.50/At=2026-01-01 10%3A00/hour=3/a.csv", "id\n1\n")
    embedded.file("in/_N=1.50/At=2026-01-01 10%3A00/old/a.csv", "id\n2\n")
    embedded.file("in/_temporary/a.csv", "id\n3\n")
    embedded.file("in/_N=1.50_$folder$", "")
    warnings = embedded.load(csv(folder_columns={"at": "timestamp", "_n": "decimal(3,1)"})).warnings
    assert embedded.rows() == [{"id": 1, "at": datetime(2026, 1, 1, 10, tzinfo=UTC), "_n": Decimal("1.5")}]
    assert "folder name hour=... is not read" in warnings[0]
    assert "the folder old is not read" in warnings[1]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("in/*/*/*.csv", "eu/day=2026-01-01/a[1].csv"),
        ("./in/eu/../eu", "day=2026-01-01/a[1].csv"),
        ("in/eu/day=2026-01-01/a[1].csv", "a[1].csv"),
        ("in/eu/day={{ parameter:day }}", "day=2026-01-01/a[1].csv"),
        ("{{ parameter:root }}/{{ secret:s/region }}/day={{ parameter:day }}", "day=2026-01-01/a[1].csv"),
    ],
)
def test_a_files_name_starts_below_the_fixed_part_of_the_path(embedded, monkeypatch, path, expected):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_S_REGION", "eu")
    embedded.file("in/eu/day=2026-01-01/a[1].csv", "id\n1\n")
    parameters = {"day": "2026-01-01", "root": str(embedded.folder / "in")}
    embedded.load(csv(path, file_column="file", **DAYS), parameters=parameters)
    assert embedded.rows("day", "file") == [(FIRST, expected)]


def test_json_with_decimals_an_empty_file_and_a_column_named_as_duckdbs_own(embedded):
    embedded.file("in/a.json", '{"file_index": 5, "n": 1.10}')
    embedded.file("in/b.json", "")
    embedded.file("in/c.json.gz", gzip.compress(b'{"file_index": 0, "n": 2}'))
    for kind in ("decimal(4,2)", "double"):
        source = {"type": "json", "path": "in", "read": {"file_column": "f", "schema": f"file_index int, n {kind}"}}
        embedded.load(source, mode="overwrite", select_columns=["file_index", "f"])
        assert embedded.rows("file_index", "f") == [(0, "c.json.gz"), (5, "a.json")]


def test_a_fault_names_its_file(embedded):
    good = "in/day=2026-01-01/a.csv"
    embedded.file(good, "id,Day\n1,2026-01-01\n2,\n")
    for name, content, message, more in [
        ("day=soon/a.csv", "id\n1\n", "day=soon/a.csv is in a folder whose day is not a valid date", {}),
        ("b.csv", "id\n1\n", r"b.csv is in no folder named day=\.\.\.", {}),
        ("day=2026-01-01/day=2026-01-02/a.csv", "id\n1\n", "02/a.csv is in two folders named day", {}),
        ("day=2026-01-02/a.csv", "id,day\n1,2026-01-03\n", "02/a.csv has a column day too, with another value", {}),
        ("day=2026-01-02/a.csv", "id,day\n1,2026-01-02 10:00\n", "02/a.csv has a column day too", {}),
        ("day=2026-01-02/a.csv", "id,FILE\n1,x\n", "the files have a column .file. of their own", {}),
        ("day=2026-01-02/a.csv", "id\n1\nx\n", "is in day=2026-01-02/a.csv:3", {"transform": {"cast": {"id": "int"}}}),
    ]:
        embedded.file(f"in/{name}", content)
        embedded.refuses(csv(file_column="file", **DAYS), message, **more)
        (embedded.folder / "in" / name).unlink()
    embedded.refuses(csv(), r"day=\.\.\. is a partition folder; list its column in read.folder_columns")
    embedded.load(csv(**DAYS))
    assert embedded.rows("id", "day") == [(1, FIRST), (2, FIRST)]


def test_folders_that_are_named_by_a_bare_value_fail_the_load_and_a_file_column_reads_them(embedded):
    embedded.file("in/2026-01-01/a.csv", "id\n1\n")
    embedded.refuses(csv(kind="incremental_files", **DAYS), "the folder 2026-01-01 is not read: .* such as day=")
    source = csv(file_column="file")
    source["options"]["recursiveFileLookup"] = True
    embedded.load(source, transform={"derive": {"day": "to_date(substring(file, 1, 10))"}})
    assert embedded.rows("id", "day") == [(1, FIRST)]


def test_only_conjuncts_on_folder_columns_alone_skip_folders(embedded):
    embedded.file("in/day=2026-01-01/a.csv", "id\n1\n2\n")
    embedded.file("in/day=2026-01-02/a.csv", 'id\n"3\n')
    contract = {"parameters": {"day": "2026-01-01"}, "column_mapping": {"day": "sold_on"}, "mode": "overwrite"}
    wanted = "(id > 1 AND (year(sold_on) = 2026 AND sold_on <= {{ parameter:day }}))"
    assert outcomes(embedded.load(csv(**DAYS), filter_expression=wanted, **contract)) == {"filtered": 1, "inserted": 1}
    for more in [
        {"filter_expression": "sold_on = '2026-01-01' OR id = 1"},
        {"filter_expression": wanted, "transform": {"derive": {"sold_on": "date_sub(sold_on, CAST(id AS INT))"}}},
        {"filter_expression": wanted, "transform": {"derive": {"total": "sum(id) OVER ()"}}},
    ]:
        embedded.refuses(csv(**DAYS), "day=2026-01-02/a.csv:2: a quote is not closed", **contract | more)


def test_a_window_and_a_watermark_skip_folders_and_a_missing_one_empties_nothing(embedded):
    embedded.file("in/day=2025-12-31/a.csv", b"PAR1\x15")
    embedded.file("in/day=2026-01-01/a.csv", "id\n1\n")
    window = {"column": "day", "every": "1 day", "start": "2026-01-01", "end": "2026-01-03"}
    contract = {"mode": "replace", "execution": {"window": window}}
    assert "no folder has the wanted day" in str(embedded.load(csv(**DAYS), **contract).warnings)
    Path("in/day=2026-01-01").rename("in/day=2026-01-02")
    again = {"window_from": "2026-01-01", "window_to": "2026-01-02"}
    embedded.refuses(csv(**DAYS), "allow_empty", **contract, **again)
    assert embedded.rows("id", "day") == [(1, FIRST)]

    Path("in/day=2025-12-31").rename("broken")
    embedded.load(csv(**DAYS), target_table="w", watermark_columns="day")
    Path("broken").rename("in/day=2025-12-31")
    embedded.file("in/day=2026-01-03/a.csv", "id\n3\n")
    assert embedded.load(csv(**DAYS), target_table="w", watermark_columns="day").rows_inserted == 1


def test_a_filter_on_a_column_made_of_folders_skips_them_and_a_missing_day_overwrites_nothing(embedded):
    embedded.file("in/y=2026/m=01/d=01/a.csv", "id\n1\n")
    embedded.file("in/y=2026/m=01/d=02/a.csv", b"PAR1\x15")
    source = csv(folder_columns={"y": "int", "m": "string", "d": "int"})
    contract = {"mode": "overwrite", "transform": {"cast": {"m": "int"}, "derive": {"day": "make_date(y, m, d)"}}}
    embedded.load(source, filter_expression="day = '2026-01-01'", **contract)
    embedded.refuses(
        source, "no folder has the wanted y and m and d", filter_expression="day > '2026-02-01'", **contract
    )
    assert embedded.rows("id", "day") == [(1, FIRST)]


@pytest.mark.parametrize("transform", [{}, {"derive": {"day": "to_date(day)"}}])
def test_a_window_on_text_or_on_a_derived_column_skips_folders(embedded, transform):
    embedded.file("in/day=2025-12-31/a.csv", b"PAR1\x15")
    embedded.file("in/day=2026-01-01/a.csv", "id\n1\n")
    window = {"column": "day", "every": "1 day", "start": "2026-01-01", "end": "2026-01-02"}
    source = csv(folder_columns={"day": "string"}, schema="id int")
    embedded.load(source, mode="replace", transform=transform, execution={"window": window})
    assert embedded.rows("id") == [(1,)]


def test_detect_deletes_finds_the_keys_of_skipped_folders(embedded):
    contract = {"mode": "upsert", "merge_keys": "id", "watermark_columns": "day", "detect_deletes": True}
    embedded.file("in/day=2026-01-01/a.csv", "id\n1\n2\n")
    embedded.load(csv(**DAYS), **contract)
    embedded.file("in/day=2026-01-01/a.csv", "id\n1\n")
    embedded.file("in/day=2026-01-02/a.csv", "id\n3\n")
    embedded.load(csv(**DAYS), filter_expression="day = '2026-01-02'", **contract)
    assert embedded.rows("id") == [(1,), (3,)]


def test_a_full_refresh_turns_to_windows_of_a_new_folder_column_though_the_first_has_no_folder(embedded):
    embedded.load([{"id": 0}])
    embedded.file("in/day=2026-01-02/a.csv", "id\n1\n")
    window = {"column": "day", "every": "1 day", "start": "2026-01-01", "end": "2026-01-03"}
    embedded.load(csv(**DAYS), mode="replace", execution={"window": window}, full_refresh=True)
    assert embedded.rows("id", "day") == [(1, SECOND)]


def test_a_skipped_file_is_not_recorded_as_loaded(embedded):
    embedded.file("in/day=2026-01-01/a.csv", "id\n1\n")
    embedded.file("in/day=2026-01-02/a.csv", "id\n2\n")
    source = csv(kind="incremental_files", **DAYS)
    for day in ("2026-01-02", "2026-01-01"):
        assert outcomes(embedded.load(source, filter_expression=f"day = '{day}'")) == {"inserted": 1}
    assert embedded.rows("id", "day") == [(1, FIRST), (2, SECOND)]


def test_an_unchanged_source_is_skipped_until_a_file_is_renamed(embedded):
    embedded.file("in/a.csv", "id\n1\n")
    loads = [embedded.load(csv(file_column="file"), mode="overwrite") for _ in range(2)]
    assert loads[1].repeated_run_id == loads[0].run_id
    Path("in/a.csv").rename("in/b.csv")
    embedded.load(csv(file_column="file"), mode="overwrite")
    assert embedded.rows("file") == [("b.csv",)]


def test_validate_knows_the_columns_and_passes_over_skipped_folders(project):
    project.write("in/day=2026-01-02/a.parquet", "damaged")
    project.write("in/day=2026-01-01/_SUCCESS", "")
    pq.write_table(pa.table({"id": [1]}), project.root / "in/day=2026-01-01/a.parquet")
    read = "read: {file_column: file, folder_columns: {day: date}"
    contract = "mode: replace\nreplace_by: [day, fiel]\nfilter_expression: day < '2026-01-02'"
    for source in (f"path: in, {read}}}", f"path: 's3://b/in', {read}, schema: id bigint}}"):
        project.bundle("a", f"{{type: parquet, {source}}}", contract)
        assert "has no column 'fiel'. Did you mean 'file'?" in project.cli("validate", status=(1, 2)).output


@pytest.mark.parametrize(
    ("read", "contract", "message"),
    [
        ({"folder_columns": {"d": "array<int>"}}, {}, "can't hold array<int>"),
        ({"folder_columns": {"d": "int"}, "file_column": "D"}, {}, "folder_columns has a column 'D' too"),
        ({"schema": "f string", "file_column": "f"}, {}, "read.schema lists 'f' too"),
        ({"on_changed_file": "reload"}, {}, "reload needs a keyed mode or replace"),
        ({}, {"mode": "replace", "replace_by": "d", "watermark_columns": "d"}, "needs all of a file's rows"),
        ({}, {"execution": {"window": {"column": "d", "every": "1 day", "start": "2026-01-01"}}}, "incremental_files"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(embedded, read, contract, message):
    embedded.refuses(csv(kind="incremental_files", **read), message, **contract)


def test_the_values_of_a_folder_column_that_is_pii_stay_out_of_messages_and_evidence(project):
    project.write("in/email=ann%40example.org/a.csv", "id\n1\n")
    source = csv(kind="incremental_files", folder_columns={"email": "string"})
    project.bundle("a", str(source), "mode: replace\nreplace_by: email\nannotations: {columns: {email: {pii: true}}}")
    project.cli("run")
    project.write("in/email=ann%40example.org/a.csv", "id\n22\n")
    project.write("in/email=bob%40example.org/a.csv", "id\n1,2\n")
    output = project.cli("run", status=1).output
    assert "email=<value withheld>/a.csv:2" in output
    assert "example.org" not in output + project.all_evidence_but_quarantine()
