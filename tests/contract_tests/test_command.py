"""What `contractforge test` and `validate` report."""

import json
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from contractforge.contracts.loading import load_bundle
from contractforge.sql.types import parse_schema
from contractforge.testing.diff import compare
from contractforge.testing.values import Unquoted
from tests.projects import REPOSITORY
from tests.test_docs import blocks

JSON = "{type: jsonl, path: absent.jsonl}"
GOOD = "{name: good, given: {source: [{id: 1}]}, expect: {inserted: 1}}"


def test_the_examples_tests_pass_and_fit_the_json_schema(project):
    found = project.copy_example(with_tills=True, with_tests=True).json("test")
    assert {each["bundle"] for each in found["tests"]} >= {"s_orders", "s_customers", "g_revenue_by_region"}
    validator = jsonschema.Draft7Validator(json.loads((REPOSITORY / "schemas/tests.schema.json").read_text()))
    for file in project.root.rglob("*.tests.yaml"):
        validator.validate(json.loads(json.dumps(yaml.safe_load(file.read_text()), default=str)))
    assert not validator.is_valid({"tests": [{"name": "a", "expect": {"row": []}}]})


def test_the_manuals_example_passes_and_shows_that_diff_after_an_edit(project):
    contract, tests = blocks("docs/testing.md", "yaml")[:2]
    project.write("orders.ingestion.yaml", contract)
    project.write("orders.tests.yaml", tests)
    project.cli("test", "orders.tests.yaml")
    project.edit("orders.ingestion.yaml", "lower: true", "upper: true")
    project.edit("orders.ingestion.yaml", "not_null: [status]", "not_null: [id]")
    assert project.cli("test", "orders", status=1).output == blocks("docs/testing.md", "text")[0]


@pytest.mark.parametrize(
    ("expected", "found", "lines"),
    [
        ([{"id": 1}, {"id": 1, "n": Unquoted("1.50")}], [(1, "1.5"), (1, "2")], []),
        ([{"id": 1}], [(1, "1"), (1, "1")], ["+ unexpected {id: 1}"]),
        ([{"id": 1}, {"id": 1}], [(1, "1")], ["- missing    {id: 1}"]),
        ([{"ID": 1, "n": None}], [(1, "0")], ["~ changed    {id: 1}: n is 0.00, expected null"]),
        (
            [{"id": 1, "n": 1.004}],
            [(1, "1")],
            ["~ changed    {id: 1}: n is 1.00, expected 1.004 (no valid decimal(5,2))"],
        ),
        ([{"n": 2}], [(1, "1")], ["- missing    {n: 2.00}", "+ unexpected {id: 1, n: 1.00}"]),
        ([], [(1, None)], ["+ unexpected {id: 1, n: null}"]),
    ],
)
def test_rows_are_compared_in_any_order_with_their_duplicates(expected, found, lines):
    rows = [{"id": key, "n": n} for key, n in found]
    assert list(compare(expected, rows, parse_schema("id int, n decimal(5,2)"), ["id"]).lines()) == lines


def test_a_load_must_fail_for_the_named_reason(tested):
    tests = """
    - {name: key, given: {source: &bad [{id: 1}]}, expect: {fails: not_null}}
    - {name: result, existing: [{id: 7}], given: {source: *bad}, expect: {fails: STATUS_not_null, rows: [{id: 7}]}}
    - {name: another rule, given: {source: *bad}, expect: {fails: unique_key}}
    - {name: another error, given: {source: [{id: x, status: a}]}, expect: {fails: not_null}}
    - {name: no failure, given: {source: &good [{id: 1, status: a}]}, expect: {fails: not_null}}
    - {name: unexpected, given: {source: *bad}, expect: {rows: []}}
    - {name: misspelt, given: {source: *good}, expect: {rows: [{staus: a}], breaks: {not_null: 1}}}
    """
    contract = "quality_rules: {not_null: status, unique_key: id}\ntransform: {cast: {id: int}}"
    found = {name: each["message"] for name, each in tested(JSON, contract, tests, status=1).items()}
    assert found["key"] is found["result"] is None
    assert found["another rule"].startswith("expected the load to fail on unique_key, and it failed otherwise:")
    assert "not a valid int" in found["another error"]
    assert found["no failure"].startswith("expected the load to fail on not_null, and it succeeded")
    assert found["unexpected"].startswith("the load failed:\n  quality rules stopped the run")
    assert "broken 0 times, expected 1\nthe table has no column 'staus'. Did you mean 'status'?" in found["misspelt"]


@pytest.mark.parametrize(
    ("test", "error"),
    [
        ("{name: a, given: {source: []}, expect: {}}", "3: tests[1].expect: this expects nothing"),
        ("{name: a, given: {source: []}}", "3: tests[1].expect: this key is required"),
        (
            "{name: a, given: {source: []}, expect: {row: []}}",
            "3: tests[1].expect.row: unknown key. Did you mean 'rows'?",
        ),
        ("{name: a, expect: {read: 0}}", "3: tests[1].given: the load reads the source; give its rows"),
        ("{name: a, given: {source: {id: 1}}, expect: {read: 1}}", "3: tests[1].given.source: expected a list of rows"),
        ("{name: a, given: {source: [1]}, expect: {read: 1}}", "3: tests[1].given.source[0]: expected keys and values"),
        ("{name: a, given: {source: no.csv}, expect: {read: 0}}", "3: tests[1].given.source: 'no.csv' does not exist"),
        (
            "{name: a, given: {source: [], x: []}, expect: {read: 0}}",
            "3: tests[1].given.x: the load reads no such table",
        ),
        (
            "{name: a, given: {source: []}, expect: {fails: min_row}}",
            "3: tests[1].expect.fails: the contract has no rule",
        ),
        (GOOD, "3: tests[1].name: another test has this name"),
        ("{name: a", "4: not valid YAML"),
    ],
)
def test_an_invalid_file_is_reported_by_line_and_leaves_the_bundle_alone(project, test, error):
    digest = load_bundle(path := project.bundle("t")).digest
    project.write("t.tests.yaml", f"tests:\n  - {GOOD}\n  - {test}\n")
    for command in ("test", "validate"):
        assert f"t.tests.yaml:{error}" in project.cli(command, status=2).output
    assert load_bundle(path).digest == digest


def test_a_broken_or_stray_tests_file_stops_no_load_and_no_other_test(project):
    project.bundle("orders"), project.bundle("other")
    project.write("order.tests.yml", f"tests: [{GOOD}]")
    project.write("orders.tests.json", "{")
    project.write("other.tests.yaml", f"tests: [{GOOD}]")
    project.cli("run", "orders")
    errors = project.json("validate", status=2)["test_errors"]
    assert [(each["file"], each["line"]) for each in errors] == [("order.tests.yml", 1), ("orders.tests.json", 2)]
    assert "no order.ingestion.yaml beside this file. Did you mean 'orders'?" in errors[0]["message"]
    assert project.cli("test", status=2).output.endswith("1 passed, 2 invalid\n")
    assert project.json("test", "order.tests.yml", status=2)["invalid"] == 1
    project.cli("validate", "other")
    project.edit("other.ingestion.yaml", "target", "targt")
    assert "other.ingestion.yaml:2: targt: unknown key" in project.cli("test", "other", status=2).output


def test_a_missing_table_and_a_value_that_its_column_cannot_hold_are_errors_of_the_file(tested, project):
    project.bundle("up", JSON, "columns: {id: int}")
    source, test = "{type: sql, query: SELECT * FROM main.s.up}", "- {name: a, given: {%s}, expect: {read: 1}}"
    for given, error in [
        ("", "tests[0].given: the load reads main.s.up; give its rows or a file under 'bronze.up'"),
        ("up: [{id: 1.5}]", "tests[0].given.up[0].id: 1.5 is not a valid int"),
        ("up: [{idd: 1}]", "tests[0].given.up[0].idd: main.s.up has no such column. Did you mean 'id'?"),
    ]:
        [found] = tested(source, "", test % given, status=2).values()
        assert found["message"].startswith(f"t.tests.yaml:2: {error}")


def test_a_path_without_tests_and_a_name_that_matches_none_say_so(project):
    project.bundle("t")
    project.write("t.test.yaml", f"tests: [{GOOD}]")
    said = project.cli("test", "t", status=2).output
    assert "no tests in t: write them in t.tests.yaml" in said
    assert "t.test.yaml: is not read: 'test' is no part of a bundle. Did you mean 'tests'?" in said
    project.write("t.tests.yaml", f"tests: [{GOOD}, {GOOD.replace('good', 'bad').replace(': 1}}', ': 2}}')}]")
    assert [each["name"] for each in project.json("test", "--name", "GOO")["tests"]] == ["good"]
    assert "no test's name holds 'god'. Did you mean 'good'?" in project.cli("test", "-k", "god", status=2).output
    assert "embedded or spark" in project.cli("test", "--engine", "databricks", status=2).output


def test_junit_is_valid_xml_whatever_the_text_and_in_order_from_several_processes(tested, project):
    tests = rf"""
    - {{name: "<a> & \"b\" \x01 ]]>", given: {{source: [{{id: "\uFFFE<"}}]}}, expect: {{rows: [{{id: é}}]}}}}
    - {GOOD}
    """
    tested(JSON, "", tests, "--junit", "out/tests.xml", "--jobs", 2, status=1)
    root = ElementTree.parse(project.root / "out/tests.xml").getroot()
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["2", "1", "0"]
    failed, passed = root.iter("testcase")
    assert (failed.get("name"), failed.get("line"), len(passed)) == ('<a> & "b" \\x01 ]]>', "2", 0)
    assert failed.find("failure").text.startswith('- missing    {id: "é"}\n+ unexpected {id: "\\ufffe<"}')
    project.cli("test", "absent", "--junit", "out/tests.xml", status=2)
    assert not (project.root / "out/tests.xml").exists()
