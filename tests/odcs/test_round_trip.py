"""Exporting bundles and importing them again."""

import json
import re
from importlib.resources import files

import pytest
import yaml
from jsonschema import Draft201909Validator

from contractforge.contracts.graph import build_graph
from contractforge.contracts.loading import Loader, load_bundle
from contractforge.odcs.patterns import as_search, as_whole
from tests.projects import Project

STANDARD = json.loads(files("open_data_contract_standard").joinpath("schema.json").read_bytes())
TYPED = "{type: csv, path: rows.csv, options: {header: true}, read: {schema: 'id int, email string, region string'}}"
VARIED = {
    "rules": """
        on_quality_fail: warn
        columns: {id: INT, email: {type: varchar(40), nullable: false}, region: {type: string, unit: code}}
        grain: [ID]
        quality_rules:
          required_columns: id
          min_rows: 0
          unique_key: [email, region]
          not_null: [Region, id]
          accepted_values: {region: [eu, "NO", "010", "1e3", null, EU], id: [1, 2]}
          max_null_ratio: {email: 0.07}
          ranges: {id: {max: 9.50, min: 0}}
          patterns: {email: "(?i)a|b@.*", region: "[a-z]{2}"}
          references: [{columns: id, table: s.plain, name: known}, {columns: [id, email], table: main.s.history}]
          max_drop_ratio: 30%
          max_removed_ratio: 0.00001
          expressions:
            - {name: a rule, expression: "id > 0 -- why", severity: abort, message: "two\\nlines "}
            - {name: bound, expression: "region <> '{{ parameter:region }}'"}
          queries: [{name: none, query: "SELECT * FROM {{this}} WHERE id < 0;"}]
          severities: {ranges: abort, none: warn}
        annotations:
          table: {tags: {"a:b": c, empty: ""}, deprecated: {since: 2026-01-01, replacement: plain}}
          columns: {EMAIL: {pii: true, aliases: [mail]}, id: {pii: false}, region: {}}
        operations: {owners: [b, a], expected_frequency: ad_hoc, freshness_sla_minutes: 90}
        access: {mode: ignore, grants: [{principal: ops, privileges: [MANAGE]}, {principal: w, privileges: INSERT}]}
        """,
    "plain": "annotations: {}\nowner: someone\ndomain: sales\ntags: [x]",
    "history": "mode: historical\nmerge_keys: id\nextensions: {databricks: {partition_columns: region}}",
    "windowed": """
        transform: {derive: {day: "DATE '2026-01-01'", parts: "named_struct('a b', array(1.5F), 'm', map(1, 'x'))"}}
        mode: replace
        execution: {window: {column: day, every: 1 day, start: 2026-01-01, timezone: UTC}}
        quality_rules: {freshness: {column: day, max_age: 48 hours}, ranges: {day: {min: 2020-01-01}}}
        """,
}


def resolved(folder, env=None):
    return {stem: entry.require().resolved for stem, entry in build_graph(Loader(folder, env)).entries.items()}


def exported(project, *arguments):
    text = project.cli("export", *arguments, "--format", "odcs").stdout
    Draft201909Validator(STANDARD).validate(yaml.safe_load(text))
    return text


def imported(project, contract, *arguments):
    file = project.root.parent / "contract.yaml"
    file.write_text(contract if isinstance(contract, str) else yaml.safe_dump(contract, sort_keys=False))
    return project.json("import", file, "--folder", project.root.parent / "copy", *arguments)


def columns_of(contract):
    return {column["name"]: column for column in contract["schema"][0]["properties"]}


def test_the_example_gives_the_same_contracts_and_tables(project):
    project.copy_example(with_tills=True).edit("silver/s_till_sales.ingestion.yaml", "2026-03-09", "2026-03-03")
    text = exported(project)
    assert str(project.root) not in text
    report, copy = imported(project, text), Project(project.root.parent / "copy")
    assert (report["not_carried"], report["changed"], report["not_enforced"]) == ([], [], [])
    assert f"bronze/b_orders: put its data at {copy.root}/data/orders.jsonl" in str(report["to_say"])
    assert json.dumps(resolved(copy.root)) == json.dumps(resolved(project.root))
    assert (copy.root / "functions/security.sql").read_text() == (project.root / "functions/security.sql").read_text()

    imported(project, text, "--data-root", project.root, "--force")
    for each in (project, copy):
        each.cli("run", each.root)
    for bundle in resolved(project.root).values():
        name = "{catalog}.{schema}.{table}".format(**bundle["target"])
        columns = [column for column in project.types(name) if column not in ("ingestion_ts_utc", "__run_id")]
        assert copy.types(name) == project.types(name)
        assert copy.rows(*columns, table=name) == project.rows(*columns, table=name) != []
    assert exported(project) == text


@pytest.mark.parametrize("out", ["all.json", "each"])
def test_varied_bundles_come_back_equal_in_every_environment(project, out, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_DB_PASSWORD", "hunter2")
    environments = "environments: {dev: env/dev.yaml, prod: env/prod.yaml}"
    project.write("project.yaml", f"name: shop\nschedule: {{timezone: Asia/Tokyo}}\n{environments}")
    project.write("env/dev.yaml", "name: dev")
    project.write("env/prod.yaml", "catalogs: {main: prod}\nparameters: {region: eu}\nsecrets: {key: hunter2}")
    for stem, extra in VARIED.items():
        project.bundle(stem, TYPED, extra, folder="in here")
    login = "{type: basic, username: u, password: '{{ secret:db/password }}'}"
    source = f"{{type: postgres, url: 'jdbc:postgresql://127.0.0.1:1/d', table: t, auth: {login}}}"
    project.bundle("remote", source, "mode: upsert\nmerge_keys: id\nquality_rules: {ranges: {n: {min: 1}}}")
    report = project.json("export", "--env", "prod", "--out", out := project.root.parent / out)
    assert [each[:24] for each in report["warnings"]] == ["remote: only the columns", "remote: id, n: the type "]
    assert not any("hunter2" in (project.root / file).read_text() for file in report["files"])
    report = project.json("import", out, "--folder", copy := project.root.parent / "copy")
    assert (report["not_carried"], report["changed"], report["not_enforced"]) == ([], [], [])
    for env in ("dev", "prod"):
        assert json.dumps(resolved(copy, env)) == json.dumps(resolved(project.root, env))


def test_rules_and_governance_are_in_the_standards_own_fields(project):
    for stem, extra in VARIED.items():
        project.bundle(stem, TYPED, extra.replace("on_quality_fail: warn", ""))
    contract = yaml.safe_load(exported(project, "rules"))
    columns = columns_of(contract)
    assert columns["id"]["logicalTypeOptions"] == {"minimum": 0, "maximum": 9.5}
    assert (columns["id"]["primaryKey"], columns["id"]["relationships"][0]["to"]) == (True, "plain.id")
    assert columns["email"]["logicalTypeOptions"] == {"pattern": "(?i)^(?:a|b@.*)$"}
    assert (columns["email"]["required"], columns["email"]["classification"]) == (True, "internal")
    assert columns["region"]["quality"][1]["arguments"] == {"validValues": ["eu", "NO", "010", "1e3", None, "EU"]}
    assert contract["slaProperties"] == [{"property": "latency", "value": 90, "unit": "minutes", "element": "rules"}]
    assert contract["roles"] == [{"role": "w", "access": "write"}]
    history = columns_of(yaml.safe_load(exported(project, "history")))
    assert [name for name, column in history.items() if column.get("primaryKey")] == ["id", "valid_from"]


def test_a_missing_source_gives_way_to_the_stored_table(project):
    project.cli("run", project.bundle("t", "{type: csv, path: rows.csv, options: {header: true, inferSchema: true}}"))
    (project.root / "rows.csv").unlink()
    columns = columns_of(yaml.safe_load(exported(project)))
    assert [(name, each["logicalType"]) for name, each in columns.items()] == [
        ("id", "integer"), ("email", "string"), ("region", "string"),
    ]  # fmt: skip


@pytest.mark.parametrize("declared", ["", "columns: {id: INT, email: string, region: {type: string, unit: code}}"])
def test_edits_of_the_standards_fields_win(project, declared):
    rules = """
        mode: upsert
        merge_keys: id
        quality_rules:
          accepted_values: {ID: [1, 2]}
          expressions: [{name: old, expression: id > 0, severity: abort}, {name: kept, expression: id < 9}]
          severities: {accepted_values: warn}
        access: {grants: [{principal: a, privileges: [SELECT, MANAGE]}]}
        """
    project.bundle("t", TYPED, f"{rules}{declared}")
    contract = yaml.safe_load(exported(project))
    table, columns = contract["schema"][0], columns_of(contract)
    columns["email"] |= {"required": True, "primaryKey": True, "logicalTypeOptions": {"pattern": "@"}}
    columns["id"]["quality"][0] |= {"arguments": {"validValues": [1, 3]}, "severity": "error"}
    table["properties"][2] = {"name": "age", "logicalType": "integer", "description": "In years."}
    table["quality"] = [table["quality"][1] | {"query": table["quality"][1]["query"].replace("9", "5")}]
    contract["roles"].append({"role": "b", "access": "read"})
    assert not any(line.startswith("fix") for line in imported(project, contract)["to_say"])
    bundle = load_bundle(project.root.parent / "copy/t").resolved
    assert list(bundle["columns"]) == ["id", "email", "age"]
    assert (bundle["columns"]["email"]["nullable"], bundle["merge_keys"]) == (False, ["id", "email"])
    assert bundle["quality_rules"] == {
        "accepted_values": {"ID": ["1", "3"]},
        "expressions": [{"name": "kept", "expression": "id < 5"}],
        "patterns": {"email": r"[\s\S]*@[\s\S]*"},
        "severities": {"accepted_values": "warn", "id_accepted_values": "abort"},
    }
    assert bundle["annotations"] == {"columns": {"age": {"description": "In years."}}}
    assert bundle["access"] == {
        "mode": "validate_only",
        "grants": [
            {"principal": "a", "privileges": ["SELECT", "MANAGE"]},
            {"principal": "b", "privileges": ["SELECT"]},
        ],
    }


def test_required_on_a_predicted_column_becomes_a_rule_and_declares_nothing(project):
    project.bundle("t", extra="quality_rules: {not_null: id}")
    contract = yaml.safe_load(exported(project))
    columns_of(contract)["email"]["required"] = True
    del columns_of(contract)["id"]["quality"]
    imported(project, contract)
    bundle = load_bundle(project.root.parent / "copy/t").resolved
    assert (bundle["quality_rules"], "columns" in bundle) == ({"not_null": ["id", "email"]}, False)


def test_an_export_replaces_only_an_earlier_export(project):
    path = project.bundle("t")
    for _ in range(2):
        project.cli("export", "--out", "t.odcs.yaml")
    assert "in the way" in project.cli("export", "--out", path, status=2).output
    assert path.read_text().startswith("source:")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bundle: t", "bundle: ../t", "not a path inside the folder"),
        ("      project.yaml:", "      dag.py: x\n      project.yaml:", "no project's setting or function"),
        ("format: 1", "format: 2", "later release"),
    ],
)
def test_damaged_custom_properties_are_refused(project, old, new, message):
    project.bundle("t")
    project.write("t.odcs.yaml", exported(project).replace(old, new))
    assert message in project.cli("import", "t.odcs.yaml", "--folder", "new", status=2).output
    assert not (project.root / "new").exists()


@pytest.mark.parametrize(
    "pattern", ["b", "^a", "c$", "^a|c$", "^(a|b)$", "^(?:a)|(?:c)$", r"a\$", "[|^]$", "(?i)^A", ""]
)
def test_a_pattern_accepts_the_same_values_either_way(pattern):
    for value in ("", "a", "b", "abc", "cba", "a$x", "x\nb", "|", "ax"):
        assert bool(re.fullmatch(as_whole(pattern), value)) == bool(re.search(pattern, value))
        assert bool(re.search(as_search(pattern), value)) == bool(re.fullmatch(pattern, value))
