"""Columns from a file's path, and a corrected file, in a job that reads copies of the project's files."""

from datetime import date


def test_a_correction_beside_an_archived_file_is_made_twice_and_doubles_nothing(project, stand_in, cluster):
    stand_in.set_up("s")
    read = "{folder_columns: {day: date}, file_column: file, on_changed_file: reload}"
    source = f"{{type: incremental_files, path: in, format: csv, options: {{header: true}}, read: {read}}}"
    project.bundle("a", source, "mode: replace\nreplace_by: day")
    project.write("in/day=2026-01-01/a b%25.csv", "id\n1\n2\n")
    archived = project.write("in/day=2026-01-01/b.csv", "id\n3\n")
    project.cli("run")

    archived.unlink()
    project.write("in/day=2026-01-01/a b%25.csv", "id\n11\n")
    cluster.dies_after = "MERGE"
    project.cli("run", status=1)
    assert project.json("run")["bundles"][0]["ingest"]["rows_read"] == 0
    assert stand_in.rows("id", "day", "file", table="main.s.a") == [
        ("11", date(2026, 1, 1), "day=2026-01-01/a b%25.csv"),
        ("3", date(2026, 1, 1), "day=2026-01-01/b.csv"),
    ]
