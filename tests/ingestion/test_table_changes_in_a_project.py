"""`read.changes` beside the commands: validate, a contract's tests, and the manual's recipe."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.followed_table import Followed
from tests.test_docs import blocks

FOLLOWS = "read: {changes: true}"
KEYED = "mode: upsert\nmerge_keys: id\n"


def test_the_manuals_recipe_follows_its_source(project):
    path = project.write("customers.ingestion.yaml", blocks("docs/delta-changes.md", "yaml")[0])
    events = "main.bronze.customer_events"
    write_deltalake(project.path(events), pa.table({"id": [1, 1, 2], "country": ["NL"] * 3, "updated_at": [1, 2, 1]}))
    assert "warning" not in project.cli("validate", path).output
    project.cli("run", path)
    project.delta(events).update(new_values={"country": "BE"}, predicate="id = 2 OR updated_at = 2")
    assert "(the rows of 2 changed keys)" in project.cli("run", path).output
    assert project.rows("id", "updated_at", table="main.silver.customers") == [(1, 1)]


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("type: sql, query: SELECT 1 AS id", "use refresh"),
        ("type: postgres, url: 'postgresql://127.0.0.1/db', table: t", "use type: postgres_cdc"),
        ("type: csv, path: rows.csv", "use type: incremental_files"),
        ("type: table, table: s.t", "the bundle's own target"),
    ],
)
def test_a_source_that_cannot_be_followed_is_refused(project, source, advice):
    project.bundle("t", f"{{{source}, {FOLLOWS}}}", KEYED)
    output = project.cli("validate", status=(1, 2)).output
    assert "source.read.changes" in output
    assert advice in output


def test_the_own_target_is_refused_by_its_path_too(project):
    project.cli("run", project.bundle("t"))
    project.bundle("t", f"{{type: delta, path: .contractforge/warehouse/main/s/t, {FOLLOWS}}}")
    assert "the bundle's own target" in project.cli("run", status=(1, 2)).output


def test_a_ref_is_followed_and_a_shadow_run_moves_nothing(project):
    project.bundle("people", extra="layer: bronze\nmode: overwrite")
    project.bundle("t", f"{{type: table, ref: bronze.people, {FOLLOWS}}}", KEYED)
    project.cli("run")
    project.edit("rows.csv", "2,b@example.org,us\n", "")
    project.cli("run", "people")
    project.cli("run", "t", "--shadow", "trial")
    assert project.json("run", "t")["bundles"][0]["ingest"]["changes_note"] == "the rows of 1 changed key"
    assert project.rows("region") == [("eu",)]


@pytest.mark.parametrize("source", ["type: table, table: s.src", "type: delta, path: elsewhere"])
@pytest.mark.parametrize(("mode", "rows"), [(KEYED, "[{id: 2}, {id: 3}]"), ("", "[{id: 1}, {id: 2}, {id: 3}]")])
def test_a_contracts_test_gives_the_whole_source(project, source, mode, rows):
    Followed(project).add((1, "a"))
    project.bundle("t", f"{{{source}, {FOLLOWS}}}", mode)
    case = "name: n, existing: [{id: 1}, {id: 2}], given: {source: [{id: 2}, {id: 3}]}"
    project.write("t.tests.yaml", f"tests: [{{{case}, expect: {{rows: {rows}}}}}]")
    assert "1 passed" in project.cli("test").output
