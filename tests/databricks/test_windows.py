"""All the windows of a run are one job."""


def test_a_job_loads_the_windows_in_the_projects_zone_and_reports_each(project, stand_in):
    stand_in.set_up("s")
    project.write("project.yaml", "name: shop\nschedule: {timezone: Asia/Tokyo}")
    project.write("days/2025-01-01.csv", "id,at\n1,2024-12-31T15:00:00Z\n")
    source = "{type: csv, path: 'days/{{ parameter:window_start }}.csv', options: {header: true, inferSchema: true}}"
    project.bundle("a", source, "mode: replace\nexecution: {window: {column: at, every: 1 day, start: 2025-01-01}}")
    failed = project.cli("run", "--to", "2025-01-03", "--run-key", "k", status=1)
    assert "a [1/2] 2025-01-01: SUCCESS 1 read: 1 inserted" in failed.stderr
    assert "(in the window 2025-01-02)" in failed.stderr

    project.write("days/2025-01-02.csv", "id,at\n2,2025-01-01T15:00:00Z\n")
    result = project.json("run", "--to", "2025-01-03", "--run-key", "k")["bundles"][0]["ingest"]
    assert (result["windows_loaded"], result["window_label"]) == (1, "2025-01-02")
    assert stand_in.rows("id", table="main.s.a") == [(1,), (2,)]
