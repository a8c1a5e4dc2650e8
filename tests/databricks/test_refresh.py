"""`refresh` in a job, where tables are known by name and a masked one has no versions."""

from tests.servers.databricks.metastore import ADMIN


def test_a_job_compares_versions_until_a_mask_hides_them(project, stand_in, monkeypatch):
    stand_in.set_up("s")
    project.write("functions/f.sql", "CREATE FUNCTION security.keep(v STRING) RETURN v")
    project.bundle(
        "people", extra="mode: overwrite\naccess: {writer_exempt: true, column_masks: {email: security.keep}}"
    )
    refresh = "mode: replace\nreplace_by: region\nrefresh: {changed_in: people, by: {region: region}}"
    project.bundle("t", "{type: sql, query_file: t.sql}", refresh)
    project.write("t.sql", "SELECT region, sum(id) AS total FROM people GROUP BY region")

    def as_admin(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("DATABRICKS_TOKEN", f"token-of-{ADMIN}")
            project.cli(*arguments)

    def load_people():
        as_admin("run", "people", "--engine", "embedded", "--warehouse", stand_in.warehouse)

    def note():
        return project.json("run", "t")["bundles"][0]["ingest"]["refresh_note"]

    load_people()
    assert note().startswith("all slices")
    project.edit("rows.csv", "2,b@example.org,us", "5,b@example.org,asia")
    load_people()
    assert note().startswith("2 slices")
    assert stand_in.rows("region", "total", table="main.s.t") == [("asia", 5), ("eu", 1)]
    as_admin("apply-access", "people", "--yes")
    assert note().startswith("all slices, because main.s.people has no versions to compare")
