"""`query`, and `contractforge.query`."""

import csv
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import contractforge
from contractforge.cli import querying
from contractforge.querying.files import write_file
from tests.test_docs import blocks

VALUES = """SELECT 9007199254740993 AS big, CAST('0.000000010' AS decimal(38, 9)) AS small,
    CAST('12345678901234567890.12' AS decimal(38, 2)) AS money, CAST('NaN' AS double) AS nan, 0.1D AS tenth,
    '=1+1' AS formula, '' AS empty, CAST(NULL AS string) AS absent, 'a,"b"\\nü' AS quoted, true AS flag,
    DATE '2026-03-01' AS day, TIMESTAMP '2026-03-01 10:00:00.000001' AS at, unhex('00ff') AS bytes,
    array(1, NULL) AS list, map('k', 1.50) AS pairs, named_struct('x', DATE '2026-03-01') AS record"""


def ids(count):
    pq.write_table(pa.table({"id": pa.arange(0, count)}), file := Path("../ids.parquet").resolve())
    source = {"type": "parquet", "path": str(file)}
    contractforge.ingest(source, target_schema="s", target_table="ids", engine="embedded")
    return "main.s.ids"


@pytest.fixture
def loaded(project):
    project.bundle("a", extra="mode: overwrite\nannotations: {columns: {email: {description: Where to write}}}")
    project.cli("run")
    project.write("rows.csv", "id,email,region\n3,c@example.org,eu\n")
    project.cli("run")
    return project


def test_files_hold_the_values_as_they_are(project):
    for name in ("rows.csv", "rows.JSONL", "new/rows.parquet"):
        assert project.cli("query", VALUES, "--out", name).stdout == f"Wrote 1 row to {name}\n"
    text = Path("rows.csv").read_text(encoding="utf-8")
    assert ',"",,' in text  # an empty text, and then a null
    assert list(csv.reader(text.splitlines(keepends=True)))[1] == [
        *("9007199254740993", "0.000000010", "12345678901234567890.12", "nan", "0.1", "=1+1", "", "", 'a,"b"\nü'),
        *("true", "2026-03-01", "2026-03-01 10:00:00.000001Z", "00ff", "[1, null]", '{"k": 1.50}'),
        '{"x": "2026-03-01"}',
    ]
    assert list(json.loads(Path("rows.JSONL").read_bytes(), parse_float=Decimal).values()) == [
        *(9007199254740993, Decimal("1e-8"), Decimal("12345678901234567890.12"), "NaN", Decimal("0.1"), "=1+1", ""),
        *(None, 'a,"b"\nü', True, "2026-03-01", "2026-03-01T10:00:00.000001+00:00", "00ff", [1, None]),
        *({"k": Decimal("1.50")}, {"x": "2026-03-01"}),
    ]
    [row] = pq.read_table("new/rows.parquet").to_pylist()
    assert (row["money"], row["day"]) == (Decimal("12345678901234567890.12"), date(2026, 3, 1))
    assert (row["at"], row["bytes"]) == (datetime(2026, 3, 1, 10, 0, 0, 1, UTC), b"\0\xff")


def test_a_float_keeps_its_digits_and_a_maps_key_is_spelt_as_a_value(project):
    sql = """SELECT f, array(named_struct('m', map('k', f)), NULL) AS deep, map(true, 1) AS flags,
        map(unhex('ff'), 1) AS bytes, map(0.00000001, 1) AS small
        FROM (VALUES (0.1F), (CAST('-inf' AS float)), (NULL)) AS t(f)"""
    project.cli("query", sql, "--out", "rows.jsonl")
    rows = list(map(json.loads, Path("rows.jsonl").read_text().splitlines()))
    assert list(rows[0].values()) == [0.1, [{"m": {"k": 0.1}}, None], {"true": 1}, {"ff": 1}, {"0.00000001": 1}]
    assert [row["f"] for row in rows] == [row["f"] for row in project.json("query", sql)] == [0.1, "-Infinity", None]
    assert project.cli("query", "SELECT unhex('00ff') AS b").stdout.split()[-1] == "00ff"


def test_an_interval_from_spark_keeps_its_unit(tmp_path):
    write_file(pa.table({"took": [timedelta(seconds=90)]}).to_reader(), tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text().split() == ['"took"', '"0:01:30"']


def test_a_type_that_parquet_lacks_is_refused(project):
    assert "cast that column" in project.cli("query", "SELECT map() AS m", "--out", "m.parquet", status=2).stderr


def test_no_rows_still_give_the_columns(project):
    for name in ("rows.csv", "rows.parquet", "rows.jsonl"):
        assert project.json("query", f"SELECT * FROM ({VALUES}) WHERE false", "--out", name)["rows"] == 0
    assert Path("rows.csv").read_text().startswith('"big","small"')
    assert (pq.read_table("rows.parquet").num_columns, Path("rows.jsonl").read_text()) == (16, "")


def test_rows_are_written_in_order_and_in_batches(project):
    project.cli("query", f"SELECT id FROM {ids(300_000)} ORDER BY id DESC", "--out", "ids.parquet")
    assert pq.ParquetFile("ids.parquet").num_row_groups > 1
    assert pq.read_table("ids.parquet")["id"].to_pylist() == list(range(299_999, -1, -1))


def test_a_query_that_fails_part_way_leaves_the_earlier_file(project):
    project.write("ids.csv", "earlier")
    query = f"SELECT CAST(CASE WHEN id < 2900000 THEN '1' ELSE 'a secret' END AS int) AS n FROM {ids(3_000_000)}"
    said = project.cli("query", query, "--out", "ids.csv", status=1).stderr
    assert "secret" not in said
    assert "--out" not in said
    assert [(path.name, path.read_text()) for path in project.root.glob("*ids*")] == [("ids.csv", "earlier")]


def test_a_terminal_gets_the_first_rows_and_the_count_and_a_pipe_gets_all(project, monkeypatch):
    query = f"SELECT id, '\\u001b[2J' AS text FROM {ids(1_234)}"
    piped = project.cli("query", query).stdout
    assert (len(piped.splitlines()), "\\x1b[2J" in piped) == (1236, True)
    monkeypatch.setattr(querying, "_is_a_terminal", lambda: True)
    shown = project.cli("query", query).stdout.splitlines()
    assert (len(shown), shown[-1]) == (103, "The first 100 of 1,234 rows. --out FILE writes them all")
    assert len(project.json("query", query)) == 1234


def test_a_terminal_that_is_too_narrow_gets_a_block_for_each_row(project, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "40")
    columns = ", ".join(f"n AS column_{number}" for number in range(30))
    shown = project.cli("query", f"SELECT {columns} FROM (VALUES (1), (2)) AS t(n)").stdout
    assert [line.split() for line in shown.splitlines()[29:32]] == [["column_29", "1"], [], ["column_0", "2"]]
    assert len(project.cli("query", "SELECT 1 AS a, 2 AS b").stdout.splitlines()) == 3


def test_show_tables(loaded):
    (loaded.warehouse / "main/s/not a table").mkdir()
    (loaded.warehouse / "main/s/empty").mkdir()
    (loaded.warehouse / ".DS_Store").touch()
    listed = loaded.json("query", "show tables;")
    assert {"table": "main.ops.ctrl_ingestion_runs", "bundle": None} in listed
    assert loaded.json("query", "SHOW TABLES IN main.s") == [{"table": "main.s.a", "bundle": "a"}] == listed[-1:]
    assert len(loaded.json("query", "SHOW TABLES IN main LIKE '*_runs|a'")) == 2


def test_describe_and_earlier_versions(loaded):
    assert loaded.json("query", "DESCRIBE TABLE Main.S.`a`")[1] == {
        "col_name": "email",
        "data_type": "string",
        "comment": "Where to write",
    }
    second, first = [each for each in loaded.json("query", "DESCRIBE HISTORY main.s.a") if each["run_id"]]
    assert {(first["run_id"],), (second["run_id"],)} == set(loaded.evidence("runs", "run_id"))
    both = f"SELECT t.id, n.id AS now FROM main.s.a VERSION AS OF {first['version']} t, main.s.a n ORDER BY 1"
    assert loaded.json("query", both) == [{"id": "1", "now": "3"}, {"id": "2", "now": "3"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["SELECT * FROM main.s.a VERSION AS OF 99"], "main.s.a has no version 99; its latest is"),
        (["SELECT * FROM main.s.a TIMESTAMP AS OF '2026-01-01'"], "DESCRIBE HISTORY lists them"),
        (["SELECT * FROM main.s.a VERSION AS OF 1", "--as", "ann"], "takes no VERSION AS OF"),
        (["DESCRIBE main.s.b"], "there is no table main.s.b"),
        (["SHOW TABLES IN s"], "there is no table in s; SHOW TABLES IN takes a catalog"),
        (["SHOW GRANTS"], "expected a query, SHOW TABLES"),
        (["SELECT 1 AS n, 2 AS n"], "give one an alias"),
        (["SELECT 1", "--out", "rows.xlsx"], "end 'rows.xlsx' in .csv, .jsonl or .parquet"),
        (["SELECT 1", "--out", "rows.csv/rows.csv"], "can't be written"),
    ],
)
def test_refusals(loaded, arguments, message):
    assert message in loaded.cli("query", *arguments, status=2).stderr


def test_a_vacuumed_version_is_an_error_and_not_an_empty_file(loaded):
    loaded.cli("maintain", "--vacuum-hours", "0")
    failed = loaded.cli("query", "SELECT * FROM main.s.a VERSION AS OF 1", "--out", "old.csv", status=1)
    assert "vacuumed" in failed.stderr
    assert not Path("old.csv").exists()


def test_the_python_form_gives_an_arrow_table_on_each_engine(lab):
    lab.load([{"id": 1, "at": datetime(2026, 3, 1, tzinfo=UTC)}])
    lab.load([{"id": 2, "at": None}], mode="overwrite")
    place = {"warehouse": lab.warehouse, "spark": lab.spark}
    found = contractforge.query("SELECT id, at FROM main.s.t VERSION AS OF 1", **place)
    assert found.to_pylist() == [{"id": 1, "at": datetime(2026, 3, 1, tzinfo=UTC)}]
    assert contractforge.query("SHOW TABLES IN main.s", **place)["table"].to_pylist() == ["main.s.t"]


def test_the_manuals_query_for_a_spreadsheet_leaves_no_formula(project):
    project.write("c.csv", 'name\n=1+1\n+1\n-1\n@a\n"\t=1"\nAda\n')
    project.write(
        "c.ingestion.yaml",
        "source: {type: csv, path: c.csv, options: {header: true}}\ntarget: {schema: crm, table: customers}",
    )
    project.cli("run")
    project.cli("query", blocks("docs/commands.md", "sql")[0], "--out", "safe.csv")
    assert sorted(row[0] for row in csv.reader(Path("safe.csv").read_text().splitlines())) == [
        "'\t=1",
        "'+1",
        "'-1",
        "'=1+1",
        "'@a",
        "Ada",
        "name",
    ]
