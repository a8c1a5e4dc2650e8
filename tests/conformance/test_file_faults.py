"""Files that an engine would misread, or refuse without saying where."""

import gzip
import io
import json
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from contractforge.errors import SourceUnavailableError, TerminalError
from contractforge.file_formats import csv_files
from contractforge.ingestion import staging
from tests.servers.http import Answer

HEADER = {"header": True}
TRUNCATE = {"truncateNanoseconds": True}
FINE, KEPT = "2024-01-31T10:00:00.3352264Z", datetime(2024, 1, 31, 10, 0, 0, 335226, UTC)
FINE_COUNT = 1_706_695_200_335_226_400
NANOSECONDS = "column 'v' holds a time with nanoseconds.*truncateNanoseconds"


def folder(kind, **source):
    return {"type": kind, "path": "in", **source}


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.mark.fault(14)
def test_every_byte_inside_quotes_is_kept(lab):
    ends = ["\r\n", "\n", "\r"]
    lab.file("in/a.csv", 'id,note\r\na1,"a\r\nb"\r\na2,"c\nd"\r\n')
    lab.file("in/b.csv.gz", gzip.compress(b'id,note\nb1,"a\rb"\r\nb2,"c\n  \r\nd"\rb3,""\nb4,\n'))
    for number, end in enumerate(ends):
        lab.file(f"in/c{number}.csv", f'id,note{end}c{number},"a{end}b"{end}')
    lab.load(folder("csv", options=HEADER))
    expected = {"a1": "a\r\nb", "a2": "c\nd", "b1": "a\rb", "b2": "c\n  \r\nd", "b3": None, "b4": None}
    assert dict(lab.rows("id", "note")) == expected | {f"c{at}": f"a{end}b" for at, end in enumerate(ends)}


@pytest.mark.fault(14)
def test_a_line_break_in_the_first_record_loses_no_rows(lab):
    lab.load(lab.file("a.csv", '1,"a\r\nb"\n2,c\n', options={"header": False}))
    assert lab.rows("_c0", "_c1") == [("1", "a\r\nb"), ("2", "c")]


@pytest.mark.fault(31)
def test_a_line_of_spaces_is_a_blank_line(lab):
    lab.file("in/a.csv", "  \nid,v\n1,a\n   \n2, \n\t")
    lab.file("in/b.csv", 'v\r \r" "\r')
    lab.load(folder("csv", options=HEADER))
    assert lab.rows("id", "v") == [("1", "a"), ("2", " "), (None, " ")]


def test_spaces_after_separators_can_be_ignored(lab):
    source = lab.file("a.csv", 'id, v\n1, " a, b"\n2,  c \n', options=HEADER | {"ignoreLeadingWhiteSpace": True})
    lab.load(source)
    assert lab.rows("id", "v") == [("1", " a, b"), ("2", "c ")]


@pytest.mark.fault(15)
def test_a_csv_replaced_after_its_header_was_read_fails_and_then_loads(lab, monkeypatch):
    source, column_names = lab.file("a.csv", "a,b\n1,2\n", options=HEADER), csv_files.column_names

    def read_then_replace(*arguments):
        names = column_names(*arguments)
        lab.file("a.csv", "b,a\n2,1\n")
        return names

    with monkeypatch.context() as patch:
        patch.setattr(csv_files, "column_names", read_then_replace)
        assert isinstance(lab.refuses(source, r"a\.csv changed while it was read"), SourceUnavailableError)
    lab.load(source)
    assert lab.rows("a", "b") == [("1", "2")]


@pytest.mark.fault(17)
@pytest.mark.parametrize(
    ("name", "content", "declared", "expected"),
    [
        ("a.json", json.dumps({"v": FINE}), "timestamp", KEPT),
        ("a.json", json.dumps({"v": {"a": [FINE]}}), "struct<a:array<timestamp>>", {"a": [KEPT]}),
        ("a.json", json.dumps({"v": {"k": FINE}}), "map<string,timestamp>", [("k", KEPT)]),
        ("a.csv", f"v\n{FINE}\n", "timestamp", KEPT),
    ],
)
def test_nanoseconds_in_text_fail_unless_truncated(lab, name, content, declared, expected):
    options = HEADER if name.endswith("csv") else {}
    source = lab.file(name, content, read={"schema": f"v {declared}"}, options=options)
    lab.refuses(source, rf"{name}:\d: .*{NANOSECONDS}")
    assert not lab.load(source | {"options": options | TRUNCATE}).warnings
    assert lab.rows("v") == [(expected,)]


@pytest.mark.fault(17)
@pytest.mark.parametrize("kind", ["parquet", "int96", "orc"])
def test_nanoseconds_in_a_typed_file_fail_unless_truncated_or_unused(lab, kind):
    times = pa.struct({"a": pa.list_(pa.timestamp("ns", "UTC"))})
    table = pa.table({"id": [1, 2], "v": pa.array([{"a": [FINE_COUNT, None]}, None], times)})
    if kind == "orc":
        orc.write_table(table, "a")
    else:
        pq.write_table(table, "a", use_deprecated_int96_timestamps=kind == "int96")
    source = {"type": "orc" if kind == "orc" else "parquet", "path": "a"}
    lab.refuses(source, f"a: the {NANOSECONDS}")
    assert lab.load(source, select_columns=["id"], target_table="ids").rows_inserted == 2
    lab.load(source | {"options": TRUNCATE})
    [(first,), (second,)] = lab.rows("v")[::-1]
    assert (first["a"][0].replace(tzinfo=UTC), first["a"][1], second) == (KEPT, None, None)


@pytest.mark.fault(17)
def test_parquet_in_nanoseconds_loads_where_no_digit_is_lost(lab):
    lab.load(pa.table({"v": pa.array([FINE_COUNT - 400], pa.timestamp("ns", "UTC"))}))
    assert lab.rows("v") == [(KEPT,)]


@pytest.mark.fault(17)
def test_nanoseconds_in_a_frame_fail_unless_truncated(lab):
    frame = pa.table({"v": pa.array([[("k", -1)]], pa.map_(pa.string(), pa.timestamp("ns", "UTC")))})
    lab.source = lambda rows: rows
    lab.refuses(frame, NANOSECONDS)
    assert not lab.load(frame, source_options=TRUNCATE).warnings
    assert lab.rows("v") == [([("k", datetime(1969, 12, 31, 23, 59, 59, 999999, UTC))],)]


@pytest.mark.fault(17)
def test_nanoseconds_in_parsed_json_fail_unless_truncated(lab):
    source = lab.source([{"v": json.dumps({"a": [FINE]})}])
    shape = {"parse_json": [{"column": "v", "schema": "a array<timestamp>"}]}
    lab.refuses(source, NANOSECONDS, shape=shape)
    lab.load(source | {"options": TRUNCATE}, shape=shape)
    assert lab.rows("v") == [({"a": [KEPT]},)]


@pytest.mark.fault(17)
def test_nanoseconds_in_an_inferred_column_of_times_fail_unless_truncated(embedded):
    options = HEADER | {"inferSchema": True}
    embedded.load(embedded.file("a.csv", "v\n2024-01-31T10:00:00.335226000Z\n", options=options))
    embedded.refuses(source := embedded.file("a.csv", f"v\n{FINE}\n", options=options), NANOSECONDS)
    embedded.load(source | {"options": options | TRUNCATE})
    assert embedded.rows("v") == [(KEPT,), (KEPT,)]


@pytest.mark.fault(17)
def test_nanoseconds_from_an_api_fail_unless_truncated(embedded, api):
    source = {"type": "rest_api", "request": {"url": api.url}, "read": {"schema": "v timestamp"}}
    api.answers(*[Answer(json.dumps([{"v": FINE}]).encode())] * 2)
    embedded.refuses(source, NANOSECONDS)
    embedded.load(source | {"options": TRUNCATE})
    assert embedded.rows("v") == [(KEPT,)]


@pytest.mark.parametrize(("value", "declared"), [("1.239", "decimal(5,2)"), ('"2024-01-01 23:59:00"', "date")])
def test_a_value_inside_an_array_is_neither_rounded_nor_cut(embedded, value, declared):
    source = embedded.file("a.json", f'{{"v": [{value}]}}', read={"schema": f"v array<{declared}>"})
    embedded.refuses(source, r"a\.json:1: .* not a valid")


@pytest.mark.fault(30)
def test_an_unused_key_is_no_obstacle(lab):
    content = '{"id":1,"zipCode":"a","o":{"n":1,"x":1}}\n{"id":2,"zipcode":"b","o":{"n":2,"X":1}}\n'
    lab.refuses(lab.file("a.json", content), "differ only in letter case")
    lab.load(lab.file("a.json", content, read={"schema": "id bigint, o struct<n:bigint>"}))
    assert lab.rows("id", "o") == [(1, {"n": 1}), (2, {"n": 2})]


@pytest.mark.fault(30)
def test_an_unused_column_may_stand_twice_in_a_header(embedded):
    embedded.load(embedded.file("a.csv", "id,x,X\n1,a,b\n", options=HEADER, read={"schema": "id int"}))
    assert embedded.rows() == [{"id": 1}]


@pytest.mark.fault(33)
@pytest.mark.parametrize(
    ("kind", "good", "bad", "line"),
    [
        ("csv", "n,v\n1,a\n", 'v,n\n"a\nb",1\n\nc,2\nd,secret\ne,3\n', 6),
        ("json", '{"n": 1}\n', '[\n {"n": 1},\n {\n  "n": "secret"\n },\n {"n": 2}\n]', 3),
    ],
)
def test_a_bad_value_is_named_by_file_and_line(lab, kind, good, bad, line):
    for name, content in (("a", good), ("b", bad), ("c", good)):
        lab.file(f"in/{name}/part.{kind}", content)
    source = {"type": kind, "path": "in/*/*", "read": {"schema": "n int"}, "options": HEADER if kind == "csv" else {}}
    assert "secret" not in str(lab.refuses(source, rf"^b/part\.{kind}:{line}: .* 'n' .* not a valid int"))


@pytest.mark.fault(33)
def test_the_line_of_a_bad_value_counts_the_title_in_an_archive(embedded):
    embedded.file("in/a.zip", zipped(a="Title\nn,v\n1,é\nx,b\n".encode("cp1252")))
    options = HEADER | {"skipRows": 1, "encoding": "windows-1252"}
    source = folder("incremental_files", format="csv", options=options, read={"schema": "n int"})
    embedded.refuses(source, r"a\.zip:4: .* not a valid int")


@pytest.mark.fault(35)
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", zipped(**{"[Content_Types].xml": "", "xl/workbook.xml": ""}), "is a workbook"),
        ("a.json", b"PAR1\x15\x04", "is a Parquet file"),
        ("a.text", gzip.compress(b"a"), "is a gzip archive"),
        ("a.csv", "id\n1\n".encode("utf-16-le"), "is not .* as in utf-16-le"),
    ],
    ids=["workbook", "parquet", "gzip", "utf-16"],
)
def test_a_binary_file_read_as_text_is_named_for_what_it_is(lab, name, content, cause):
    lab.refuses(lab.file(name, content, options={"encoding": "latin-1"}), f"{name} {cause}")


def zip_with_header_byte(at, value):
    """Python writes neither a password nor Deflate64, so a byte of the member's two headers is set."""
    content = bytearray(zipped(a="id\n1\n"))
    content[at] = content[content.index(b"PK\x01\x02") + at + 2] = value
    return bytes(content)


@pytest.mark.fault(35)
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv.gz", b"id\n1\n", "is not a complete .gz archive"),
        ("a.csv.bz2", b"id\n1\n", "is not a complete .bz2 archive"),
        ("a.json.bz2", b"BZh91AY&SY" + b"\xff" * 64, "is not a complete .bz2 archive"),
        ("a.csv.xz", b"id\n1\n" * 8, "is not a complete .xz archive"),
        ("a.csv.zip", zip_with_header_byte(6, 1), "is protected by a password"),
        ("a.csv.zip", zip_with_header_byte(8, 9), "is packed by a method that is not read"),
    ],
    ids=["gz", "bz2", "damaged bz2", "xz", "password", "deflate64"],
)
def test_an_archive_that_cannot_be_unpacked_is_named_and_not_retried(embedded, name, content, cause):
    embedded.file(f"in/{name}", content)
    assert isinstance(embedded.refuses(folder(name.split(".")[1]), f"{name} {cause}"), TerminalError)


@pytest.mark.fault(35)
def test_a_downloaded_workbook_is_named_for_what_it_is(embedded, api):
    api.answers(Answer(zipped(**{"[Content_Types].xml": "", "xl/workbook.xml": ""})))
    embedded.refuses({"type": "http_csv", "url": f"{api.url}/export", "options": HEADER}, "is a workbook")


def damaged_parquet(lab, start, damage):
    Path("in").mkdir()
    for name in "abc":
        pq.write_table(pa.table({"n": range(500)}), f"in/{name}.parquet")
    content = Path("in/b.parquet").read_bytes()
    lab.file("in/b.parquet", content[:start] + damage + content[start + len(damage) :])
    return folder("parquet")


@pytest.mark.fault(35)
@pytest.mark.parametrize(
    ("start", "damage"), [(4, b"\xff" * 8), (10, b"\x7f"), (40, b"\xff" * 64)], ids=["header", "size", "page"]
)
def test_a_parquet_file_that_cannot_be_decoded_is_named_and_not_retried(lab, start, damage):
    error = lab.refuses(damaged_parquet(lab, start, damage), r"b\.parquet can't be decoded")
    assert isinstance(error, TerminalError)


@pytest.mark.fault(15)
@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_a_file_replaced_just_before_its_rows_are_read_fails(lab, monkeypatch, kind):
    def write(row):
        if kind == "parquet":
            pq.write_table(pa.Table.from_pylist([row]), "a")
        else:
            lab.file("a", json.dumps(row) if kind == "json" else f"{','.join(row)}\n{','.join(row.values())}\n")

    def replace_then_stage(*arguments, stage=staging.stage):
        write({"c": "2", "a": "1"})
        return stage(*arguments)

    write({"a": "1", "b": "2"})
    monkeypatch.setattr(staging, "stage", replace_then_stage)
    lab.refuses({"type": kind, "path": "a", "options": HEADER}, "a changed while it was read")


@pytest.mark.fault(33)
def test_a_value_that_a_cast_fails_on_is_named_by_file_and_line(lab):
    lab.file("in/a.csv", "n\n1\n")
    lab.file("in/b.csv", "n\n2\nx\n3\n")
    cast = {"cast": {"n": "int"}}
    lab.refuses(folder("csv", options=HEADER), r"transform.cast.n: .* is in b\.csv:3", transform=cast)


@pytest.mark.fault(33)
def test_a_value_that_does_not_fit_the_contracts_columns_is_named_by_file_and_line(lab):
    lab.file("in/a.csv", "n\n1\n")
    lab.file("in/b.csv", "n\n2\nx\n3\n")
    source = folder("csv", options=HEADER | {"inferSchema": True})
    lab.refuses(source, r"b\.csv:3: .* 'n' .* not a valid bigint", columns={"n": {"type": "bigint"}})
