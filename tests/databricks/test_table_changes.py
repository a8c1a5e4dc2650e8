"""`read.changes` in a job, which has no delta-rs and so asks SQL for a table's versions, by name or by path."""

from tests.followed_table import Followed


def test_a_job_follows_a_table_by_its_path_and_by_its_name(project, stand_in):
    stand_in.set_up("s")
    source = Followed(project).add((1, "a"), (2, "a"))
    keyed = "mode: upsert\nmerge_keys: id"
    project.bundle("first", f"{{type: delta, path: '{source.path}', read: {{changes: true}}}}", keyed)
    project.bundle("t", "{type: table, table: s.first, read: {changes: true}}", keyed)
    project.cli("run")
    source.delete("id = 1")
    assert [each["ingest"]["changes_note"] for each in project.json("run")["bundles"]] == [
        "the rows of 1 changed key"
    ] * 2
    assert stand_in.rows("id", table="main.s.t") == [(2,)]


def test_postgresqls_log_is_refused_before_a_job_and_the_engines_that_read_it_are_named(project, stand_in):
    stand_in.set_up("s")
    source = "{type: postgres_cdc, url: 'postgresql://127.0.0.1:1/shop', table: orders}"
    project.bundle("t", source, "mode: upsert\nmerge_keys: id")
    assert "load the table on the embedded or the spark engine" in project.cli("validate", status=2).output
