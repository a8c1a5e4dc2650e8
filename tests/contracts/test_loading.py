import json
import shutil

import pytest

from contractforge import ContractError, load_bundle
from contractforge.contracts.graph import build_graph
from contractforge.contracts.loading import Loader

CONNECTION = """
source:
  type: connector
  connector: postgres
  options: {url: "jdbc:postgresql://db/shop", driver: org.postgresql.Driver}
  auth: {type: basic, username: shop, password: "{{ secret:shop/password }}"}
  read: {fetchsize: 1000, columns: [a, b]}
"""


def errors(path, env=None):
    with pytest.raises(ContractError) as caught:
        load_bundle(path, env)
    return [str(problem) for problem in caught.value.problems]


def test_all_of_a_bundles_errors_come_at_once_with_file_line_and_field(project):
    project.bundle("a", extra="mode: upsert\nschema_polcy: strict\nfilter_expression: id >", folder="silver")
    project.write("silver/a.annotations.yaml", "columns:\n  email:\n    pii: {type: e-mail}\n")
    project.write("silver/a.access.yml", "access:\n  grants:\n    - {principal: x, privileges: [SELEKT]}\n")
    assert sorted(errors("silver/a")) == [
        "silver/a.access.yml:3: access.grants[0].privileges[0]: 'SELEKT' is not a table privilege. "
        "Did you mean 'SELECT'?",
        "silver/a.annotations.yaml:3: columns.email.pii.type: 'e_mail' is not one of address, bank_account, "
        "birth_date, "
        "credit_card, device_id, document, email, financial, health, ip_address, name, national_id, other, phone, ssn, "
        "tax_id, unknown. Did you mean 'email'?",
        "silver/a.ingestion.yaml:3: mode: upsert needs merge_keys: the columns that identify a row",
        "silver/a.ingestion.yaml:4: schema_polcy: unknown key. Did you mean 'schema_policy'?",
        "silver/a.ingestion.yaml:5: filter_expression: not valid Spark SQL near '>' (line 1)",
    ]


def test_a_source_is_deep_merged_over_its_connection(project):
    project.write("connections/db.yaml", CONNECTION)
    source = (
        "{type: connection, connection_path: 'project://connections/db.yaml', table: public.p, read: {columns: [c]}}"
    )
    assert load_bundle(project.bundle("a", source, folder="bronze")).resolved["source"] == {
        "type": "connector",
        "connector": "postgres",
        "connection": "project://connections/db.yaml",
        "table": "public.p",
        "options": {"url": "jdbc:postgresql://db/shop", "driver": "org.postgresql.Driver"},
        "auth": {"type": "basic", "username": "shop", "password": "{{ secret:shop/password }}"},
        "read": {"fetchsize": 1000, "columns": ["c"]},
    }


@pytest.mark.parametrize(
    "reference", ["../db.yaml", "/etc/db.yaml", "project://../db.yaml", "link.yaml", "..\\db.yaml"]
)
def test_a_connection_path_stays_inside(project, reference):
    outside = project.write("db.yaml", CONNECTION)
    path = project.bundle("a", f"{{type: connection, connection_path: '{reference}', table: t}}", folder="bronze")
    (path.parent / "link.yaml").symlink_to(outside)
    [error] = errors(path)
    assert error.startswith("bronze/a.ingestion.yaml:1: source.connection_path:")


def test_a_connection_file_holds_neither_targets_nor_passwords(project):
    project.write("db.yaml", CONNECTION.replace('"{{ secret:shop/password }}"', "hunter2") + "mode: append\n")
    found = errors(project.bundle("a", "{type: connection, connection_path: db.yaml, table: t}"))
    assert [error.split(": ")[:2] for error in found] == [["db.yaml:7", "mode"], ["db.yaml:5", "source.auth.password"]]
    assert "hunter2" not in str(found)


def test_defaults_fill_gaps_only_and_an_adapter_overlays_them(project):
    project.write(
        "project.yaml",
        """
        defaults:
          catalog: lake
          schemas: {silver: clean, default: raw}
          mode: {silver: overwrite}
          operations: {ownership: {technical_owner: platform, steward: sam}, tags: {a: 1}}
          adapters: {databricks: {catalog: unity}}
        """,
    )
    text = "source: x\nlayer: silver\ntarget: {table: A}\noperations: {steward: inline}\n"
    project.write("a.ingestion.yaml", text)
    project.write("a.operations.yaml", "operations: {technical_owner: mine}\ntags: {b: NO}\ntarget: {table: a}\n")
    project.write("contracts/databricks/b.ingestion.yaml", "source: x\ntarget: {table: b}\n")
    first, second = load_bundle("a"), load_bundle("contracts/databricks/b")
    assert (str(first.target), first.ingestion.mode) == ("lake.clean.a", "overwrite")
    assert first.resolved["operations"] == {"technical_owner": "mine", "steward": "sam", "tags": {"a": "1", "b": "NO"}}
    assert (str(second.target), second.ingestion.mode) == ("unity.raw.b", "append")


def test_an_environment_renames_catalogs_everywhere(project):
    project.write("project.yaml", "environments: {dev: dev.yaml, prod: prod.yaml}\n")
    project.write("dev.yaml", "catalogs: {main: dev}\n")
    project.write("prod.yaml", "not: [read")
    project.bundle("up")
    query = "SELECT * FROM {{ table_ref:bronze.up }} JOIN s.two JOIN other.s.three"
    bundle = load_bundle(project.bundle("a", f"{{type: sql, query: '{query}'}}"), "dev")
    assert [str(name) for name in (bundle.target, *bundle.reads)] == [
        "dev.s.a",
        "dev.s.two",
        "dev.s.up",
        "other.s.three",
    ]
    assert bundle.evidence_home == ("dev", "ops")
    assert "several environments (dev, prod)" in project.cli("run", "up", status=2).stderr
    assert not project.warehouse.exists()


def test_a_table_ref_to_no_bundle_swaps_the_layer_in_the_schema(project):
    project.write(
        "a.ingestion.yaml",
        "source: {type: table, ref: bronze.x}\nlayer: silver\ntarget: {schema: crm_silver, table: a}",
    )
    assert load_bundle("a").resolved["source"]["table"] == "main.crm_bronze.x"


@pytest.mark.parametrize(
    ("source", "extra", "message"),
    [
        (None, "transform: {derive: {x: explode(a)}}", "changes the number of rows"),
        (None, "operations: {steward: a, ownership: {steward: b}}", "is given twice"),
        (None, "watermark_columns: born\nannotations: {columns: {born: {pii: true}}}", "born is PII"),
        ("{type: delta_share}", "", "delta_share sources are not supported yet"),
        (None, "mode: custom:mine", "custom: modes are not supported yet"),
        (None, "transform: {custom: {name: x}}", "transform.custom: custom transforms are not supported yet"),
        (None, "execution: {window: x}", "execution.window: expected keys and values"),
        ("{type: csv, path: 'in/{{ ds }}.csv'}", "", "Jinja is not rendered"),
        ("{type: csv, path: a.csv, query: x}", "", "a csv source has no such key"),
        ("{type: sql, query: DELETE FROM t}", "", "read-only query"),
        ("{type: sql, query: \"SELECT * FROM read_csv('/etc/passwd')\"}", "", "reads tables by name"),
        ("'../../x'", "", "source.table"),
        (None, "transform: {cast: {id: integr}}", "'integr' is not a"),
        (None, "access: {mode: ignore, access_policy: {mode: apply}}", "disagrees with the other mode"),
        (None, "annotations: {target: {table: other}}", "disagrees with the ingestion's target"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(project, source, extra, message):
    [error] = errors(project.bundle("a", source, extra))
    assert message in error


def test_keys_without_effect_warn(project):
    bundle = load_bundle(
        project.bundle("a", "{type: csv, path: rows.csv, options: {delimeter: ';'}}", "merge_keys: id")
    )
    assert [warning.field for warning in bundle.warnings] == [
        "source.options.delimeter",
        "source.options.header",
        "merge_keys",
    ]


def test_the_digest_follows_the_content_and_not_the_place_or_the_comments(project, tmp_path):
    digest = load_bundle(project.bundle("a")).digest
    shutil.copytree(project.root, tmp_path / "elsewhere")
    assert load_bundle(tmp_path / "elsewhere/a").digest == digest
    assert load_bundle(project.bundle("a", extra="# a remark\nmode: append")).digest == digest
    assert load_bundle(project.bundle("a", extra="mode: overwrite")).digest != digest


def test_bundles_are_ordered_by_what_they_read_by_steps_and_by_shared_targets(project):
    steps = "execution_order:\n- {name: one, contracts: {x: c.ingestion.yaml}}\n"
    project.write(
        "project.yaml", steps + "- {name: two, contracts: {x: b.ingestion.yaml}, depends_on: [one, export]}\n"
    )
    project.bundle("a", "s.b")
    project.bundle("b")
    project.bundle("c")
    project.write("d.ingestion.yaml", "source: s.elsewhere\ntarget: {schema: s, table: c}\n")
    graph = build_graph(Loader("."))
    assert graph.upstream == {"a": {"b"}, "b": {"c"}, "c": set(), "d": {"c"}}
    assert graph.external["b"] == {"export"}
    assert graph.only({"a", "c"}).upstream == {"a": {"c"}, "c": set()}


def test_cycles_equal_stems_and_stray_siblings_break_only_their_own_bundles(project):
    project.bundle("a", "s.b")
    project.bundle("b", "s.a")
    project.bundle("twin", folder="x")
    project.bundle("twin", folder="y")
    project.bundle("fine")
    project.write("stray.access.yaml", "grants: []\n")
    problems = {stem: " ".join(map(str, entry.problems)) for stem, entry in build_graph(Loader(".")).entries.items()}
    assert "a -> b -> a" in problems["a"]
    assert "a -> b -> a" in problems["b"]
    assert problems["twin"].startswith("x/twin.ingestion.yaml: y/twin.ingestion.yaml has the same name")
    assert "there is no stray.ingestion.yaml" in problems["stray"]
    assert problems["fine"] == ""


def test_a_control_table_is_no_target(project):
    [error] = errors(
        project.write("a.ingestion.yaml", "source: s.x\ntarget: {schema: ops, table: ctrl_ingestion_runs}")
    )
    assert "names a control table" in error


def test_a_misspelt_sibling_warns(project):
    project.bundle("a")
    project.write("a.acess.yaml", "grants: []")
    assert (
        "a.acess.yaml: is not read: 'acess' is no part of a bundle. Did you mean 'access'?"
        in project.cli("validate", "a").stderr
    )


def test_a_json_contract_may_escape_any_character(project):
    project.bundle("a")
    project.write("a.annotations.json", json.dumps({"table": {"description": "\U0001f600 \\ud83d"}}, indent="\t"))
    assert load_bundle("a").annotations.table.description == "\U0001f600 \\ud83d"
