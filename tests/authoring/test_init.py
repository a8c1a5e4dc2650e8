from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from contractforge.governance.likely_pii import suggested_by_name
from contractforge.sql.types import unsupported

EXPECTED = [
    {"id": 1, "full_name": "José", "zip": "01310", "price": 1.5, "day": date(2024, 1, 31)},
    {"id": 2, "full_name": "Ana; B, C", "zip": "99999", "price": 2.0, "day": date(2024, 2, 1)},
]
CLEAN = 'id,Full Name,zip,price,day\n1,José,01310,1.5,2024-01-31\n2,"Ana; B, C",99999,2,2024-02-01\n'
EXPORT = 'id;Full Name;zip;price;day\r\n1;José;01310;1,5;31/01/2024\r\n;;;;\r\n2;"Ana; B, C";99999;2;1/2/2024\r\n'


def init(project, name, content, *flags, status=0):
    (project.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return project.cli("init", name, "--target", "main.s.t", *flags, status=status)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CLEAN, []),
        (f"\ufeffSales, by day\n\n{CLEAN}", []),
        (f"Sales;;;;\r\n;;;;\r\n{EXPORT}".encode("cp1252"), ["--encoding", "windows-1252"]),
        (EXPORT.replace(";", "\t").replace("Ana\t", "Ana;"), []),
    ],
)
def test_the_starter_loads_the_same_table_however_the_file_was_saved(project, content, flags):
    init(project, "a.csv", content, *flags)
    assert "warning" not in project.cli("run").output
    assert project.rows() == EXPECTED


def test_likely_pii_is_only_suggested_and_works_once_uncommented(project):
    init(project, "a.json", '[{"contact": "a@example.org", "userPhone": "1", "shipped": true, "o": {"street": "x"}}]')
    assert "columns" not in project.json("resolve", "t")["annotations"]
    project.edit("t.annotations.yaml", "# columns", "columns")
    project.edit("t.annotations.yaml", "#   ", "  ")
    project.cli("run")
    kinds = [row[:2] for row in project.evidence("annotations", "column_name", "value", "key") if row[2] == "pii_type"]
    assert kinds == [("contact", "email"), ("o", "address"), ("userPhone", "phone")]


def test_names_with_control_characters_or_the_internal_prefix_load(project):
    init(project, "a.csv", "id,a\x80,b\x7f,c\x85d,e\u2028f,__cf_g,{{ h }}\n1,2,3,4,5,6,7\n")
    project.cli("run")
    [row] = project.rows()
    assert list(row.values()) == [1, 2, 3, 4, 5, 6, 7]
    assert (row["a\x80"], row["b\x7f"], row["cf_g"]) == (2, 3, 6)


def test_odd_names_survive_and_the_path_starts_at_the_project(project):
    project.write("project.yaml", "name: shop")
    project.cli("schema", "--out", "schemas")
    pq.write_table(pa.table({"null": [1], "a: b #": ["x"], "a b": [2], "a_b": [3], "__run_id": [4]}), "a.parquet")
    project.cli("init", "a.parquet", "--target", "main.s.t", "--folder", "bronze")
    assert "$schema=../schemas/ingestion.schema.json" in (project.root / "bronze/t.ingestion.yaml").read_text()
    project.cli("run")
    assert project.rows() == [{"null": 1, "a:_b_#": "x", "a_b": 2, "a_b_": 3, "__run_id_": 4}]


def test_what_a_file_leaves_open_is_not_guessed(project):
    init(project, "a.csv", 'day,n,country\n01/02/2024,"1,234",NA\n')
    assert "may be d/M/yyyy or M/d/yyyy" in (project.root / "t.ingestion.yaml").read_text()
    project.cli("run")
    assert project.rows() == [{"day": "01/02/2024", "n": "1,234", "country": "NA"}]


@pytest.mark.parametrize(
    ("name", "content", "status", "message"),
    [
        ("a.csv", "1,a\n2,b\n", 2, "pass --header or --no-header"),
        ("a.csv", "", 2, "holds no rows"),
        ("a.csv", "a,b\n1,2\n3,4\n5\n", 1, "a.csv:4: expected 2 fields"),
        ("a.csv", b"a,b\n1,Jos\xe9\n", 1, "pass --encoding"),
        ("a.xlsx", "x", 1, "is text, not a workbook"),
    ],
)
def test_a_file_that_cannot_be_read_writes_nothing(project, name, content, status, message):
    assert message in init(project, name, content, status=status).stderr
    assert not list(project.root.glob("*.yaml"))


def test_a_bundle_is_never_overwritten(project):
    project.write("t.ingestion.yml", "# mine")
    assert "exists already" in init(project, "a.csv", CLEAN, status=2).stderr


def test_a_header_above_rows_that_end_in_a_separator_is_not_taken_for_a_title(project):
    project.write("p.csv", "name,city\nAnn,Lisbon,\nBob,Porto,\nCy,Faro,\n")
    assert "p.csv:1: the rows end in a separator" in project.cli("init", "p.csv", "--target", "a.b.c", status=2).stderr


def test_a_column_of_an_unsupported_type_is_judged_by_its_name():
    assert suggested_by_name("email", unsupported("variant")) == "email"
