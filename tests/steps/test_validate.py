import subprocess
import sys

import pytest


def test_a_column_that_the_source_lacks_is_reported_where_it_is_named(project):
    project.bundle("a", extra="mode: upsert\nmerge_keys: idd")
    project.write("a.annotations.yaml", "columns:\n  emial: {description: x}\n")
    project.write("a.access.yaml", "column_masks:\n  phone: {function: sec.mask}\n")
    found = project.cli("validate", "a", status=2).stderr
    assert "a.annotations.yaml:2: columns.emial: main.s.a has no such column. Did you mean 'email'?" in found
    assert "a.ingestion.yaml:4: merge_keys[0]: main.s.a has no column 'idd'. Did you mean 'id'?" in found
    assert "a.access.yaml:2: column_masks.phone.column: main.s.a has no column 'phone'" in found
    assert not project.warehouse.exists()


def test_columns_are_followed_through_upstream_bundles_and_queries(project):
    project.bundle("a", extra="column_mapping: {email: contact}")
    project.bundle(
        "b", "{type: sql, query: 'SELECT *, 1 AS one FROM s.a'}", "quality_rules: {not_null: [one, contact]}"
    )
    assert project.json("validate", "b")["bundles"][0]["unchecked"] == []
    project.edit("b.ingestion.yaml", "contact]", "email]")
    assert "main.s.b has no column 'email'" in project.cli("validate", "b", status=2).stderr


def test_what_is_unknown_is_unchecked_and_then_checked_before_the_write(project):
    project.bundle("a", "{type: json, path: later.json}", "columns: {id: bigint, email: string}")
    project.bundle("b", "{type: json, path: later.json}", "annotations: {columns: {email: {description: x}}}")
    [unchecked] = project.json("validate", "b")["bundles"][0]["unchecked"]
    assert "email" in unchecked
    assert "no file matches" in unchecked

    project.write("later.json", '{"id": 1}')
    [run] = project.json("run", "a", status=2)["bundles"]
    assert (run["validate"]["status"], run["ingest"]["status"]) == ("SUCCESS", "FAILED")
    assert "columns.email: main.s.a has no such column" in run["ingest"]["error_message"]
    assert not project.path("main.s.a").exists()


def test_sql_beyond_the_embedded_engine_is_refused_there_and_left_to_spark(project):
    project.bundle("a", extra="transform: {derive: {h: xxhash64(id)}}")
    refusal = project.cli("validate", "a", status=2).stderr
    assert "transform.derive.h" in refusal
    assert "xxhash64" in refusal
    assert "spark" in refusal
    project.cli("validate", "a", "--engine", "spark")


def test_declared_columns_are_validated_without_loading_an_engine(project):
    project.bundle("a", "{type: parquet, path: rows.csv}", "columns: {id: int}\nquality_rules: {not_null: id}")
    code = (
        "import sys; from contractforge.cli.main import main\n"
        "try: main(['validate', 'a'])\n"
        "except SystemExit as end: print(end.code, {'duckdb', 'pyarrow', 'deltalake', 'airflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "0 set()"


@pytest.mark.fault(19)
def test_a_property_that_a_folder_cannot_honour_is_refused_before_any_load(project):
    project.bundle("a", extra="extensions: {databricks: {delta_properties: {delta.enableRowTracking: true}}}")
    assert "delta.enableRowTracking" in project.cli("validate", status=2).output
