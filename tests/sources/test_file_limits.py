"""How long and how deep a record may be on the embedded engine."""

import json
import subprocess
import sys

import pytest

LOAD_AND_MEASURE = """
import re, contractforge
for schema in (None, open("schema").read()):
    source = {"type": "json", "path": "a.json", "read": {"schema": schema}}
    contractforge.ingest(source, target_schema="s", target_table="u" if schema else "t", warehouse="warehouse")
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def nested(depth, wrap=lambda value: {"a": value}):
    return wrap(nested(depth - 1, wrap)) if depth else 1


@pytest.mark.fault(29)
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_deep_record_loads_within_the_memory_limit(embedded, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_MEMORY_LIMIT", "500MB")
    record = {"lists": nested(20, lambda value: [value]), "v": nested(20)}
    embedded.file("a.json", json.dumps(record))
    embedded.file("schema", f"v {'struct<a:' * 20}int{'>' * 20}")
    peak_kib = subprocess.run([sys.executable, "-c", LOAD_AND_MEASURE], check=True, capture_output=True).stdout
    assert int(peak_kib) * 1024 < 500_000_000
    assert embedded.rows() == [record]
    assert embedded.rows(table="main.s.u") == [{"v": record["v"]}]


@pytest.mark.fault(29)
def test_a_record_past_the_depth_limit_is_refused_and_loads_as_text(embedded):
    source = embedded.file("a.json", f'{{"id": 1}}\n{json.dumps({"id": 2, "v": nested(41)})}\n')
    embedded.refuses(source, r"a\.json:2: 'v' is nested more than 40 levels deep.*declare it as string")
    embedded.load(source | {"read": {"schema": "id int, v string"}})
    assert json.loads(embedded.rows("id", "v")[1][1]) == nested(41)
    embedded.refuses(embedded.file("b.json", '{"v":' * 5000 + "1" + "}" * 5000), r"b\.json:1: .* more than 40 levels")


@pytest.mark.fault(29)
def test_a_cast_inside_very_many_arrays_is_refused(embedded):
    content = json.dumps({"v": nested(20, lambda value: [value])})
    source = embedded.file("a.json", content, read={"schema": f"v {'array<' * 20}int{'>' * 20}"})
    embedded.refuses(source, "inside so many arrays")


@pytest.mark.fault(32)
@pytest.mark.parametrize(
    ("name", "start", "piece", "count", "end", "limit"),
    [
        ("a.csv", "id,v\n1,a\n2,", "x", 9_000_000, "\n", 8),
        ("a.csv", 'id,v\n1,a\n2,"', "x" * 99 + "\n", 400_000, '"\n', 8),
        ("a.json", '{"v": "a"}\n\n{"v": "', "x", 140_000_000, '"}\n', 64),
    ],
    ids=["one line", "many lines", "json"],
)
def test_a_long_record_is_named_with_the_limit(embedded, name, start, piece, count, end, limit):
    source = embedded.file(name, start + piece * count + end, options={"header": True})
    embedded.refuses(source, f"{name}:3: the record is longer than {limit} MiB")
    (embedded.folder / name).unlink()
