"""Importing contracts that were written elsewhere."""

import json
import re
import textwrap

import pytest
import yaml

from contractforge.contracts.loading import load_bundle
from tests.projects import REPOSITORY


@pytest.fixture(autouse=True)
def _one_project(project):
    project.write("project.yaml", "name: shop\n")


def import_text(project, body, *arguments, version="v3.2.0", status=0):
    heading = f"apiVersion: {version}\nkind: DataContract\nid: shop\nversion: 1.0.0\nstatus: active\n"
    project.write("shop.odcs.yaml", heading + textwrap.dedent(body))
    report = project.json("import", "shop.odcs.yaml", "--folder", "new", *arguments, status=status)
    assert not [line for line in report.get("to_say", ()) if line.startswith("fix ")]
    return report


def give_rows(project, stem, rows, extra=""):
    """Give the bundle a source, with the schema of the example in its comment."""
    path = project.root / f"new/{stem}.ingestion.yaml"
    lines = path.read_text().splitlines()
    if lines[0].startswith("#"):
        example = yaml.safe_load("\n".join(line[2:] for line in lines[1:] if line.startswith("#")))
        source = {"type": "jsonl", "path": f"{stem}.jsonl", "read": example["source"]["read"]}
        path.write_text(f"source: {json.dumps(source)}\n{extra}\n{path.read_text()}")
    project.write(f"{stem}.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def failed_rules(project):
    return {name for name, status in project.evidence("quality", "rule_name", "status") if status != "PASSED"}


def test_each_constraint_sets_aside_the_rows_that_break_it(project):
    report = import_text(
        project,
        r"""
        schema:
          - name: t
            properties:
              - {name: id, logicalType: integer, primaryKey: true}
              - {name: must, logicalType: string, required: yes, physicalType: varchar(3)}
              - {name: n, logicalType: integer, logicalTypeOptions: {minimum: 0.5, maximum: 10, multipleOf: 2}}
              - name: price
                logicalType: number
                physicalType: numeric(6,2)
                logicalTypeOptions: {exclusiveMinimum: 0, maximum: 9.90}
              - {name: step, logicalType: number, logicalTypeOptions: {multipleOf: 0.1}}
              - {name: day, logicalType: date, logicalTypeOptions: {minimum: 2026-01-01, exclusiveMaximum: 2027-01-01}}
              - {name: order, logicalType: string, logicalTypeOptions: {minLength: 3, pattern: '\d{2}'}}
              - {name: land, logicalType: string, enum: [{value: NO}, {value: "it's"}]}
              - name: note
                logicalType: string
                quality:
                  - {metric: missingValues, arguments: {missingValues: ["", "it's n/a"]}, mustBe: 0}
                  - {metric: invalidValues, arguments: {pattern: ^a}, mustBe: 0, severity: warning}
              - name: lines
                logicalType: array
                logicalTypeOptions: {maxItems: 2, uniqueItems: true}
                items:
                  logicalType: object
                  properties: [{name: qty, logicalType: integer, required: true, logicalTypeOptions: {minimum: 1}}]
        """,
    )
    assert report["not_enforced"] == []
    edge = {"n": 10, "price": 9.9, "step": 0.3, "day": "2026-01-01", "order": "x12y", "land": "NO", "note": "warned"}
    good = [{}, edge, {"lines": [{"qty": 1}, {"qty": 2}], "land": "it's"}]
    bad = {
        "must": [None, "four"],
        "n": [0, 12, 3],
        "price": [0, 9.91],
        "step": [0.35],
        "day": ["2025-12-31", "2027-01-01"],
        "order": ["12", "a1b2"],
        "land": ["no"],
        "note": ["it's n/a"],
        "lines": [[{"qty": 0}], [{"qty": None}], [{"qty": 1}] * 2, [{"qty": 1}, {"qty": 2}, {"qty": 3}]],
    }
    rows = [*good, *({name: value} for name, values in bad.items() for value in values)]
    rows = [{"id": at, "must": "x", **row} for at, row in enumerate(rows)]
    project.cli("run", give_rows(project, "t", rows, "on_quality_fail: quarantine"))
    assert project.rows("id", table="main.bronze.t") == [(0,), (1,), (2,)]
    assert project.evidence("runs", "rows_quarantined") == [(len(rows) - 3,)]


def test_metrics_and_queries_judge_the_whole_table_by_each_operator(project):
    # The rows hold 1, 1, 2 and null.
    measures = {
        "metric: nullValues": 1,
        "metric: nullValues, unit: percent": 25,
        "metric: missingValues, arguments: {missingValues: [null, 2, n/a]}": 2,
        "metric: invalidValues, arguments: {validValues: [2]}, unit: percent": 50,
        "metric: duplicateValues": 1,
        "metric: rowCount": 4,
        "type: sql, query: 'SELECT sum({property}) FROM ${object};'": 4,
        """type: sql, query: 'SELECT max(t."a b"::int) FROM public.t'""": 2,
    }
    operators = {  # the offsets from the observed value that pass and that fail
        "mustBe": (0, 1),
        "mustNotBe": (1, 0),
        "mustBeGreaterThan": (-1, 0),
        "mustBeGreaterOrEqualTo": (0, 1),
        "mustBeLessThan": (1, 0),
        "mustBeLessOrEqualTo": (0, -1),
        "mustBeBetween": (0, 1),
        "mustNotBeBetween": (1, 0),
    }
    entries = [
        f"{{name: {outcome}_{key}, severity: warning, {measure}, "
        f"{key}: {[value + offset, 99] if 'Between' in key else value + offset}}}"
        for (measure, value), (key, offsets) in zip(measures.items(), operators.items(), strict=True)
        for outcome, offset in zip(("passes", "fails"), offsets, strict=True)
    ]
    entries.append("{name: passes_flag, type: sql, query: 'SELECT count(*) > 3 FROM {object}', mustBe: true}")
    column = f"{{name: a b, logicalType: integer, quality: [{', '.join(entries)}]}}"
    assert import_text(project, f"schema: [{{name: t, properties: [{column}]}}]")["not_enforced"] == []
    project.cli("run", give_rows(project, "t", [{"a b": value} for value in (1, 1, 2, None)]))
    assert failed_rules(project) == {f"fails_{key}" for key in operators}


def test_keys_relationships_and_latency_stop_a_bad_load(project):
    report = import_text(
        project,
        """
        schema:
          - name: orders
            properties:
              - {name: id, logicalType: integer, primaryKey: true}
              - {name: code, logicalType: string, unique: true}
              - {name: buyer, logicalType: integer, relationships: [{to: schema/p/properties/k}]}
              - {name: parent, logicalType: integer, relationships: [{to: orders.id}]}
              - {name: at, logicalType: timestamp}
          - id: p
            name: People
            properties:
              - {id: k, name: key, logicalType: integer}
              - {name: last, logicalType: integer, relationships: [{to: orders.id}, {to: elsewhere.id}]}
        slaProperties: [{property: latency, value: 100, unit: y, element: orders.at}]
        """,
    )
    assert [line.partition(": ")[2] for line in report["not_enforced"]] == [
        "orders depends on People, so neither could be loaded first",
        "elsewhere.id is not a column of an imported table",
    ]
    good = {"id": 1, "code": "a", "buyer": 7, "parent": 1, "at": "2026-01-01T00:00:00"}
    give_rows(project, "people", [{"key": 7}])
    path = give_rows(project, "orders", [good])
    project.cli("run", "new")
    edits = {"code_unique": {"id": 2}, "buyer_references": {"buyer": 8}, "parent_references": {"parent": 3}}
    for rule, edit in (edits | {"freshness": {"at": "1901-01-01T00:00:00"}}).items():
        give_rows(project, "orders", [good | edit])
        assert rule in project.cli("run", path, status=1).output
    assert project.rows("id", "buyer", table="main.bronze.orders") == [(1, 7)]


def test_version_3_0_with_its_own_forms_and_governance(project):
    report = import_text(
        project,
        """
        schema:
          - name: t
            properties:
              - name: n
                logicalType: integer
                physicalType: WIDE
                classification: restricted
                logicalTypeOptions: {minimum: 1, exclusiveMinimum: true, maximum: 5, exclusiveMaximum: false}
                quality: [{rule: validValues, validValues: [2, 3]}, {rule: nullCheck}, {rule: oddCheck}]
        team: [{username: ana, role: Owner, comment: since May}, {username: sam, role: Owner, dateOut: 2026-01-01}]
        roles: [{role: readers, access: read}]
        slaProperties: [{property: latency, value: 2, unit: h}, {property: frequency, value: 24, unit: hours}]
        """,
        version="v3.0.2",
    )
    assert report["changed"] == ["t.n: the type WIDE is stored as bigint"]
    assert report["not_enforced"] == ["t.n: the rule 'oddCheck': oddCheck is not a metric of the standard"]
    assert report["to_say"][0].startswith("the source of t")
    bundle = load_bundle(path := give_rows(project, "t", [{"n": 2}])).resolved
    assert bundle["quality_rules"] == {
        "not_null": ["n"],
        "accepted_values": {"n": ["2", "3"]},
        "expressions": [{"name": "n_exclusiveMinimum", "expression": "n IS NULL OR n > 1"}],
        "ranges": {"n": {"max": "5"}},
    }
    assert bundle["annotations"]["columns"] == {"n": {"pii": {"sensitivity": "restricted"}}}
    assert bundle["operations"] == {
        "business_owner": "ana",
        "expected_frequency": "daily",
        "freshness_sla_minutes": 120,
    }
    assert bundle["access"] == {"mode": "validate_only", "grants": [{"principal": "readers", "privileges": ["SELECT"]}]}
    project.cli("run", path)
    assert "validate_only" in project.cli("apply-access", path, "--yes", status=(1, 2)).output


def test_odd_names_stay_names_and_what_cannot_run_is_listed(project):
    report = import_text(
        project,
        """
        schema:
          - name: ../../My Table.v2
            properties:
              - {name: a.b, logicalType: string, logicalTypeOptions: {pattern: '(?<=a)b', minLength: 1}}
              - {name: "x`y; --", logicalType: string, enum: [{value: "{{ secret:a/b }}"}], unique: true}
              - {name: __run_id, logicalType: integer, quality: [{metric: invalidValues, mustBe: 0}]}
              - {name: A.B}
            quality:
              - {type: sql, query: "DROP TABLE {object}", mustBe: 0}
              - {type: sql, query: "SELECT count(*) FROM other", mustBe: 0}
              - {type: sql, query: "SELECT nothing FROM {object}", mustBe: 0}
              - {type: sql, query: "SELECT count(*) FROM {object} WHERE 1 > ${LIMIT}", mustBe: 0}
              - {type: custom, engine: soda, implementation: x}
              - {type: text, description: Looks right.}
          - name: my table/v2
          - name: ..
        """,
    )
    assert report["bundles"] == ["new/my_table_v2", "new/my_table_v2_2", "new/table"]
    assert len(report["not_enforced"]) == 9
    project.cli("run", give_rows(project, "my_table_v2", [{"a.b": "1", "x`y; --": "2", "__run_id": 3, "A.B_2": "4"}]))
    names = ("a.b", "x`y_--", "__run_id_2", "A.B_2")
    assert project.rows(*names, table="main.bronze.my_table_v2") == [("1", "2", 3, "4")]


SERVERS = """
    servers:
      - {server: files, type: local, path: "data/{object}.csv", format: csv}
      - {server: db, type: postgres, host: "${HOST}", port: 5432, database: "${DB:-shop}", schema: sales}
    schema: [{name: t, properties: [{name: id, logicalType: integer}]}]
    """


def test_the_user_says_what_the_servers_are(project):
    assert "--servers-as source|target" in str(import_text(project, SERVERS)["to_say"])
    assert "files, db" in import_text(project, SERVERS, "--servers-as", "source", status=2)["error_message"]
    import_text(project, SERVERS, "--force", "--servers-as", "target", "--server", "db")
    assert str(load_bundle(give_rows(project, "t", [])).target) == "shop.sales.t"
    import_text(project, SERVERS, "--force", "--servers-as", "source", "--server", "db")
    source = load_bundle("new/t").ingestion.source
    assert (source.url, source.table) == ("jdbc:postgresql://{{ parameter:HOST }}:5432/shop", "sales.t")
    import_text(project, SERVERS, "--force", "--servers-as", "source", "--server", "files", "--target", "main.s")
    project.write("data/t.csv", "id\n5\n")
    project.cli("run", "new")
    assert project.rows("id") == [(5,)]


@pytest.mark.parametrize("name", ["t.ingestion.yaml", "t.access.yml"])
def test_nothing_is_written_over_a_users_file(project, name):
    mine = project.write(f"new/{name}", "# mine\n")
    assert name in import_text(project, "schema: [{name: a}, {name: t}]", status=2)["error_message"]
    assert (list(mine.parent.iterdir()), mine.read_text()) == ([mine], "# mine\n")


@pytest.mark.parametrize(
    ("version", "body", "message"),
    [
        ("v2.2.2", "dataset: []", ":1: apiVersion: this is version 2 of the standard"),
        ("v4.0.0", "", "'v4.0.0' can't be imported"),
        ("v3.1.0", "schema: []", ":6: schema: the contract has no table"),
        ("v3.1.0", "schema: [{name: t, properties: [{name: a, requird: true}]}]", "Did you mean 'required'?"),
        ("v3.1.0", "schema: [{name: t, properties: [{name: a, logicalType: text}]}]", "'text' is not one of"),
        ("v3.1.0", "schema: [{name: t, quality: [{metric: rowCount}]}]", "needs an operator such as mustBe"),
        ("v3.0.0", "schema: [{properties: []}]", ":6: schema[0]: 'name' is a required property"),
        ("v3.0.0", "schema: [", "not valid YAML"),
    ],
)
def test_a_file_that_cannot_be_imported_says_why(project, version, body, message):
    assert message in import_text(project, body, version=version, status=2)["error_message"]
    assert not (project.root / "new").exists()


def test_the_manuals_example_prints_what_it_shows_and_enforces_its_rules(project):
    blocks = dict(
        re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs/odcs.md").read_text(encoding="utf-8"), re.S)[::-1]
    )
    project.write("orders.odcs.yaml", blocks["yaml"])
    project.write("data/orders.csv", "order_id,amount\n1,9.50\n")
    arguments = blocks["sh"].splitlines()[0].split()[1:]
    assert project.cli(*arguments).output == blocks["text"]
    project.cli("run", "sales")
    project.write("data/orders.csv", "order_id,amount\n2,0\n")
    assert "amount_exclusiveMinimum" in project.cli("run", "sales", status=1).output
    assert project.rows("order_id", table="main.sales.orders") == [(1,)]


def test_the_forms_that_the_standards_later_examples_use(project):
    report = import_text(
        project,
        """
        schema:
          - name: t
            id: "urn:t"
            tags: [{domain: sales}]
            spatialExtent: {}
            quality:
              - {name: ranges, metric: rowCount, mustBeGreaterThan: 1, mustBeLessThan: 5, severity: info}
              - {type: custom, engine: contractforge, implementation: {ranges: [1]}}
            properties:
              - {name: a, logicalType: map, physicalType: "MAP<STRING, INT>", map: {key: {}, value: {}}}
              - {name: b, logicalType: geometry, tags: [{pii: true}]}
              - {name: c, logicalType: integer, logicalTypeOptions: {minimum: 5, maximum: 1}}
              - {name: d, logicalType: date, physicalType: time}
        """,
    )
    assert [line.rpartition(": ")[2] for line in report["not_enforced"]] == [
        "expected keys and values",
        "min is above max, so no value could pass",
    ]
    bundle = load_bundle(give_rows(project, "t", [])).resolved
    assert [each["type"] for each in bundle["columns"].values()] == ["map<string,int>", "string", "bigint", "string"]
    assert bundle["quality_rules"]["severities"] == {"ranges_2": "warn"}
    assert bundle["annotations"] == {"table": {"tags": {"domain": "sales"}}, "columns": {"b": {"pii": {}}}}


def test_a_value_is_never_rounded_into_its_column(project):
    import_text(project, "schema: [{name: t, properties: [{name: n, logicalType: integer}]}]")
    path = project.root / "new/t.ingestion.yaml"
    path.write_text(f"source: {{type: jsonl, path: t.jsonl}}\n{path.read_text()}")
    project.write("t.jsonl", '{"n": 2.0}\n')
    project.json("run", "new")
    project.write("t.jsonl", '{"n": 2.0}\n{"n": 1.5}\n')
    assert "transform.cast.n: a value is not a valid bigint, or would be" in str(project.json("run", "new", status=1))


def test_reserved_names_and_databases_own_types_give_a_valid_bundle(project):
    import_text(
        project,
        """
        schema:
          - name: t
            properties:
              - {name: __cf_x, logicalType: integer, physicalType: bigint unsigned}
              - {name: ns, logicalType: array, physicalType: "int4[]"}
              - {name: s, logicalType: object, properties: [{name: select, logicalType: boolean}]}
              - {name: blank, logicalType: object, properties: [{name: "", logicalType: string}]}
        """,
    )
    path = give_rows(project, "t", [{"__cf_x": 2**64 - 1, "ns": [1], "s": {"select": True}}])
    types = {name: column.type for name, column in load_bundle(path).ingestion.columns.items()}
    assert types == {"cf_x": "decimal(20,0)", "ns": "array<int>", "s": "struct<`select`:boolean>", "blank": "string"}
    project.json("run", "new")
