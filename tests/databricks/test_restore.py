"""A restore is planned on the SQL warehouse, and written by a job. The loads around it are embedded, to save time."""

import pytest

from contractforge import load_bundle
from contractforge.context import RunContext
from contractforge.errors import ConflictError
from contractforge.steps.restore import restore
from contractforge.workspace import Workspace
from tests.servers.databricks.metastore import ADMIN

FEED = "mode: upsert\nmerge_keys: id\nwatermark_columns: n\nsequence_by: n\ndelete_when: email IS NULL\n"


def test_a_deletion_is_undone_though_the_job_dies_and_what_cannot_be_undone_is_refused(project, stand_in, monkeypatch):
    def load(rows):
        project.write("rows.csv", rows)
        with monkeypatch.context() as patch:
            patch.setenv("DATABRICKS_TOKEN", f"token-of-{ADMIN}")
            done = project.json("run", "--engine", "embedded", "--warehouse", stand_in.warehouse)
        return done["bundles"][0]["ingest"]["run_id"]

    def back_to(run_id, *flags, status=0):
        return project.json("restore", "a", "--to-run", run_id, *flags, status=status)

    def refusal(run_id):
        return project.cli("restore", "a", "--to-run", run_id, "--yes", status=1).stderr

    def rows():
        return stand_in.rows("id", "email", "note", table="main.s.a")

    stand_in.set_up("s")
    project.bundle("a", extra=FEED)
    first = load("id,email,n\n1,a,1\n2,b,1\n")
    deleting = load("id,email,n,note\n2,,5,\n3,c,5,new\n")
    stand_in.sql("ALTER TABLE main.s.a ALTER COLUMN email SET TAGS ('kept' = 'yes')")

    stand_in.sql("CREATE FUNCTION main.security.hide(v STRING) RETURN '***'")
    stand_in.sql("ALTER TABLE main.s.a ALTER COLUMN email SET MASK main.security.hide")
    assert "because it has a mask on email" in refusal(first)
    stand_in.sql("ALTER TABLE main.s.a ALTER COLUMN email DROP MASK")

    def agree_too_late(plan):
        assert ([run["run_id"] for run in plan.runs_undone], plan.alterations) == ([deleting], ["note stays, as null"])
        assert (plan.rows_now, plan.rows_lost, plan.rows_returning) == (2, 1, 1)
        stand_in.delta("main.s.a").delete("id = '1'")
        return "me"

    with pytest.raises(ConflictError, match="changed after this was shown"):
        restore(load_bundle(project.root / "a"), Workspace(project.root), RunContext(), first, agree_too_late)

    stand_in.delta("main.s.a").alter.set_column_metadata("email", {"comment": "Theirs."})
    stand_in.jobs.runner.dies_after = "WRITE insert `main`.`ops`.`ctrl_ingestion_commits`"
    assert "without a result" in refusal(first)
    assert rows() == [("3", "c", "new")]
    again = back_to(first, "--dry-run")
    assert (again["rows_lost"], again["rows_returning"], "was unfinished" in again["warnings"][0]) == (0, 0, True)
    assert rows() == [("1", "a", None), ("2", "b", None)]
    assert stand_in.delta("main.s.a").schema().fields[1].metadata["comment"] == "Theirs."
    assert stand_in.sql("SELECT column_name, tag_value FROM main.information_schema.column_tags") == [["email", "yes"]]

    # Both the undone watermark and the undone tombstone would have kept this change out.
    project.bundle("a", extra=FEED + "columns: {id: string, email: string, n: string}\ndrop_columns: note")
    load("id,email,n\n2,changed,3\n")
    assert stand_in.rows("id", "email", table="main.s.a") == [("1", "a"), ("2", "changed")]
    assert "(note was dropped)" in refusal(deleting)
