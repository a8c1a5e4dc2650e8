"""The writes that remove rows, through the redo log of a job."""

from tests.servers.databricks.metastore import ADMIN

GUARDED = """
mode: upsert
merge_keys: id
delete_when: email IS NULL
quality_rules: {references: {columns: [id, email], table: s.known}, max_removed_ratio: 0.1}
"""


def test_a_replace_that_is_made_twice_doubles_nothing_and_a_deletion_follows(project, stand_in, cluster, monkeypatch):
    stand_in.set_up("s")
    project.bundle("a", extra="mode: replace\nreplace_by: region")
    known = project.bundle("known")
    with monkeypatch.context() as patch:
        patch.setenv("DATABRICKS_TOKEN", f"token-of-{ADMIN}")
        project.cli("run", "--engine", "embedded", "--warehouse", stand_in.warehouse)

    project.write("rows.csv", "id,email,region\n3,c@example.org,eu\n4,d@example.org,asia\n")
    cluster.dies_after = "MERGE"
    known.unlink()
    project.cli("run", status=1)
    project.bundle("a", extra=GUARDED)
    project.write("rows.csv", "id,email,region\n2,,\n3,new@example.org,eu\n")
    monkeypatch.setenv("LOGNAME", "ann")
    stopped = project.cli("run", "--accept", "references", status=1).stderr
    assert "id=3, email=<value withheld>" in stopped
    assert "run it again and add --accept max_removed_ratio" in stopped
    done = project.cli("run", "--accept", "references", "--accept", "a:max_removed_ratio")
    assert "id_email_references, max_removed_ratio accepted by ann" in done.stdout
    assert stand_in.rows("id", "email", table="main.s.a") == [("3", "new@example.org"), ("4", "d@example.org")]
    assert {("replace", 1, 0), ("upsert", 0, 1)} <= set(
        stand_in.evidence("runs", "mode", "rows_overwritten", "rows_deleted")
    )
