"""Rules that read other bundles' tables: the order of running, PII, impact and following aggregates."""

from datetime import UTC, datetime

from tests.test_docs import blocks

TYPED = "{type: csv, path: %s.csv, options: {header: true, inferSchema: true}}"


def order(project, *options):
    return [each["bundle"] for each in project.json("run", *options)["bundles"]]


def refers(table, more=""):
    return f"quality_rules: {{references: [{{columns: id, table: {table}}}]{more}}}"


def test_the_manuals_example_gives_the_manuals_message(project):
    header, today = "order_id,customer_id,sku,amount,ordered_on\n", datetime.now(UTC).date()
    project.write("customers.csv", "id,credit\n1,500\n")
    project.write(
        "z.ingestion.yaml",
        f"source: {TYPED % 'customers'}\ntarget: {{schema: shop, table: customers}}\nmode: overwrite",
    )
    project.write("orders.ingestion.yaml", blocks("docs/checks.md", "yaml")[0])
    project.write("orders.csv", header + "".join(f"{n},{1 + n // 3},AB-1,10,{today}\n" for n in range(4)))
    assert order(project) == ["z", "orders"]
    assert project.rows("order_id", table="main.shop.orders") == [(0,), (1,), (2,)]
    project.write("orders.csv", f"{header}1,1,AB-1,900,{today}\n")
    [_, failed] = project.json("run", status=1)["bundles"]
    assert failed["ingest"]["error_message"] == blocks("docs/checks.md", "text")[0].strip()


def test_a_referenced_table_is_found_by_its_layer_and_loaded_first(project):
    project.bundle("a", extra=refers("silver.z"))
    project.bundle(
        "b", extra="quality_rules: {queries: [{name: q, query: 'SELECT 1 FROM {{ table_ref:silver.z }} LIMIT 0'}]}"
    )
    project.bundle("z", extra="layer: silver")
    assert "main.s.z" in project.cli("run", "--dry-run").output
    assert order(project) == ["z", "a", "b"]
    assert order(project, "--shadow", "trial") == ["z", "a", "b"]


def test_tables_that_reference_each_other_load_with_a_warning(project):
    project.bundle("a", extra=refers("b"))
    project.bundle("b", extra=refers("a"))
    assert "a waits for this bundle" in project.cli("validate").output
    assert "main.s.a does not exist" in project.cli("run", status=1).output
    assert order(project, "--accept", "references") == order(project) == ["b", "a"]


def test_validation_checks_a_reference_before_any_load_and_impact_counts_it(project):
    project.bundle("a", extra="quality_rules: {references: [{columns: region, table: z, to: regio}]}")
    project.bundle("z", extra="mode: overwrite")
    assert "main.s.z has no column regio. Did you mean 'region'?" in project.cli("validate", status=2).output
    project.edit("a.ingestion.yaml", "to: regio", "to: region")
    project.cli("run")
    project.edit("z.ingestion.yaml", "mode: overwrite", "mode: overwrite\ndrop_columns: region")
    assert "region" in project.cli("impact", ".", status=1).output


def test_a_message_withholds_pii_from_upstream_and_under_any_name(project):
    project.write("people.csv", "id,code,born\n1,SECRET1,1984-02-03\n")
    project.bundle("a", TYPED % "people", "annotations: {columns: {code: {pii: {type: other}}}}")
    project.bundle("b", "{type: table, table: s.a}", "column_mapping: {code: token}")
    rules = """
        merge_keys: [id, key]
        mode: upsert
        transform: {derive: {key: lower(token)}}
        on_quality_fail: warn
        quality_rules:
          patterns: {key: x}
          ranges: {born: {min: 2000-01-01}}
          references: [{columns: key, table: a, to: code}]
          freshness: {column: born, max_age: 1 day}
          queries:
            - {name: aliased, query: 'SELECT id, x FROM (SELECT id, upper(key) AS x FROM {{ this }})'}
            - {name: unnamed, query: 'SELECT upper(key), string(born) FROM {{ this }}'}
            - {name: by_position, query: "SELECT 'a' AS x UNION ALL SELECT code FROM a"}
            - {name: renamed, query: 'SELECT * FROM (SELECT key FROM {{ this }}) AS t(x)'}
    """
    project.bundle("c", "{type: table, table: s.b}", rules)
    output = project.cli("run", "--json", status=1).output
    assert "such as id=1, key=<value withheld>" in output
    assert "such as id=1, x=<value withheld>" in output
    everything = (output + project.all_evidence_but_quarantine()).lower()
    assert "secret1" not in everything
    assert "1984-" not in everything


def test_a_following_aggregate_takes_in_a_late_parent_and_is_judged_when_nothing_changes(project):
    project.write("regions.csv", "region\neu\n")
    project.bundle("regions", TYPED % "regions", "mode: upsert\nmerge_keys: region")
    project.bundle("people", extra="mode: upsert\nmerge_keys: id")
    following = """
        mode: replace
        replace_by: region
        refresh: {changed_in: s.people, by: {region: region}}
        on_quality_fail: quarantine
        quality_rules:
          references: [{columns: region, table: regions}]
          queries: [{name: agreed, query: 'SELECT 1 FROM {{ this }}, s.veto'}]
          severities: {agreed: warn}
    """
    project.bundle(
        "sums", "{type: sql, query: 'SELECT region, count(*) AS n FROM s.people GROUP BY region'}", following
    )
    project.cli("run")
    project.write("regions.csv", "region\neu\nus\n")
    project.cli("run")
    assert project.rows("region", table="main.s.sums") == [("eu",), ("us",)]
    project.bundle("veto")
    assert "agreed: the query returns 4 rows" in project.cli("run").output
