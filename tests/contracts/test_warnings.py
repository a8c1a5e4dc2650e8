"""Keys and references that are accepted, and would otherwise be passed over in silence."""

import pytest

from contractforge.contracts.loading import load_bundle

CSV = "{type: csv, path: rows.csv, options: {header: true}, read: %s}"


@pytest.mark.fault(22)
@pytest.mark.parametrize(
    ("source", "key", "ending"),
    [
        ("{type: sql, query: 'SELECT * FROM {{ table_ref:bronze.no_such }}'}", "query", "prod.s.no_such."),
        ("{type: table, table: '{{ table_ref:bronze.ordres }}'}", "table", "prod.s.ordres. Did you mean 'orders'?"),
        ("{type: table, ref: silver.orders}", "ref", "prod.s.orders. Did you mean 'bronze.orders'?"),
    ],
)
def test_a_reference_to_no_bundle_names_the_table_that_it_falls_back_to(project, source, key, ending):
    project.bundle("orders")
    project.bundle("b", source)
    project.write("prod.yaml", "catalogs: {main: prod}")
    [warning] = project.json("validate", "b", "--env", "prod.yaml")["bundles"][0]["warnings"]
    assert warning.startswith(f"b.ingestion.yaml:1: source.{key}: no bundle here loads ")
    assert warning.endswith(f"so it is taken to be the table {ending}")


@pytest.mark.fault(22)
@pytest.mark.parametrize("ref", ["bronze.orders", "{table: other, schema: s}"])
def test_a_reference_that_needs_no_guess_is_quiet(project, ref):
    project.bundle("orders")
    assert load_bundle(project.bundle("b", f"{{type: table, ref: {ref}}}")).warnings == ()


@pytest.mark.fault(23)
@pytest.mark.parametrize(
    ("source", "extra", "key", "hint"),
    [
        (CSV % "{schmea: id int}", "", "source.read.schmea", "Did you mean 'schema'?"),
        (CSV % "{columns: [id]}", "", "source.read.columns", "select_columns"),
        ("{type: sql, query: SELECT 1 AS a, format: csv}", "", "source.format", "no effect"),
        (None, "extensions: {databrick: {}}", "extensions.databrick", "Did you mean 'databricks'?"),
        (None, "extensions: {cluster_columns: id}", "extensions.cluster_columns", "under extensions.databricks"),
        (None, "extensions: {databricks: {zorder: id}}", "extensions.databricks.zorder", "zorder_columns"),
        (None, "runtime_parameters: {day: 1}", "runtime_parameters", "in an environment file"),
        (None, "environment: {evidence: {shema: x}}", "environment.evidence.shema", "Did you mean 'schema'?"),
        (
            None,
            "access: {column_masks: {email: {function: s.f, applies_to: {principals: [a]}}}}",
            "access.column_masks.email.applies_to",
            "runs for everyone",
        ),
    ],
)
def test_a_key_of_a_bundle_that_nothing_reads_draws_a_warning(project, source, extra, key, hint):
    [warning] = load_bundle(project.bundle("a", source, extra)).warnings
    assert warning.field == key
    assert hint in warning.message


@pytest.mark.fault(23)
@pytest.mark.parametrize(
    ("file", "text", "warning"),
    [
        ("project.yaml", "shedule: {}", "shedule: not a key that this product reads; it has no effect. Did you mean"),
        ("project.yaml", "other: 1", "other: not a key that this product reads; it has no effect. The keys here are"),
        ("project.yaml", "parameters: {a: 1}", "parameters: has no effect here; put it in an environment file"),
        ("project.yaml", "warehouse: lake", "warehouse: has no effect here; put it in an environment file"),
        ("project.yaml", "schedule: {queue: a}", "schedule.queue: has no effect"),
        ("project.yaml", "defaults: {mode: {slver: upsert}}", "defaults.mode.slver: applies only to bundles whose"),
        ("dev.yaml", "evidence: {catlog: a}", "evidence.catlog: not a key that this product reads"),
        ("dev.yaml", "secrets: {scope: a}", "secrets: has no effect"),
        ("dev.yaml", "parameters: {databricks: {a: 1}}", "parameters.databricks: has no effect"),
        ("dev.yaml", "{environment: {name: a}, catalogs: {main: b}}", "catalogs: has no effect here; put it under"),
    ],
)
def test_a_key_of_a_project_or_environment_that_nothing_reads_draws_a_warning(project, file, text, warning):
    project.bundle("a")
    project.write("dev.yaml", "name: dev\n_metadata: {a: 1}")
    project.write(file, text)
    [found] = project.json("validate", "--env", "dev.yaml")["warnings"]
    assert found.startswith(f"{file}:1: {warning}")


@pytest.mark.fault(23)
def test_the_python_form_reports_them_too(embedded):
    (embedded.folder / "dev.yaml").write_text("evidence: {shema: audit}")
    [warning] = embedded.load([{"id": 1}], env="dev.yaml").warnings
    assert warning.endswith("Did you mean 'schema'?")
