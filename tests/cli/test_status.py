"""`status`."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from contractforge.steps import lifecycle, status


def only(project, *arguments, exit_status=0):
    [table] = project.json("status", *arguments, status=exit_status)["tables"]
    return table


def test_before_any_load_it_makes_no_warehouse(project):
    project.bundle("a")
    assert (only(project)["load"], only(project)["loaded_at"]) == ("Never run", None)
    assert not project.warehouse.exists()


def test_a_failure_stands_until_a_real_load_succeeds(project):
    project.bundle("a", extra="mode: overwrite\nquality_rules: {not_null: [email]}")
    project.cli("run")
    loaded_at = only(project)["loaded_at"]
    project.write("rows.csv", "id,email,region\n1,,eu\n")
    failed = project.json("run", status=1)["bundles"][0]["ingest"]
    project.write("rows.csv", "id,email,region\n1,a,eu\n")
    project.cli("run", "--dry-run")
    table = only(project, exit_status=1)
    assert (table["load"], table["run_id"], table["loaded_at"]) == ("Failed", failed["run_id"], loaded_at)
    assert failed["error_message"].splitlines()[0] in project.cli("status", status=1).stdout
    project.cli("run")
    versions = project.delta("main.ops.ctrl_ingestion_steps").version()
    assert (only(project)["load"], only(project)["notes"]) == ("Succeeded", [])
    assert project.delta("main.ops.ctrl_ingestion_steps").version() == versions


def test_a_dry_run_neither_causes_nor_clears_a_failed_validation(project):
    good, bad = "mode: overwrite", "mode: overwrite\nselect_columns: [nope]"
    project.bundle("a", extra=good)
    project.cli("run")
    project.bundle("a", extra=bad)
    project.cli("run", "--dry-run", status=2)
    assert only(project)["load"] == "Succeeded"
    project.cli("run", status=2)
    project.bundle("a", extra=good)
    project.cli("run", "--dry-run")
    assert only(project, exit_status=1)["load"] == "Failed"


def test_a_dry_run_that_lacks_its_input_is_not_unfinished(project):
    project.bundle("a")
    project.bundle("b", "{type: table, table: main.s.a}")
    project.cli("run", "--dry-run")
    assert only(project, "-s", "b")["load"] == "Never run"


def test_a_renamed_bundle_says_why_its_table_is_loaded(project):
    project.bundle("a")
    project.cli("run")
    (project.root / "a.ingestion.yaml").rename(project.root / "z.ingestion.yaml")
    assert "under an earlier name" in only(project)["notes"][0]


def test_freshness_goes_by_the_sla(project, monkeypatch):
    project.bundle("a", extra="operations: {freshness_sla_minutes: 60}")
    assert only(project, exit_status=1)["freshness"] == "Stale"
    project.cli("run")
    assert only(project)["freshness"] == "Fresh"
    monkeypatch.setattr(status, "now", lambda: datetime.now(UTC) + timedelta(minutes=61))
    assert only(project, exit_status=1)["notes"] == ["stale: loaded 1 h 1 min ago; SLA 1 h"]


def test_a_killed_run_an_edit_an_invalid_contract_and_a_lost_table_show(project, monkeypatch):
    project.bundle("a", extra="mode: overwrite")
    project.cli("run")
    with monkeypatch.context() as patch:
        patch.setattr(lifecycle, "ingest", lambda *_: pytest.fail("killed"))
        with pytest.raises(pytest.fail.Exception):
            project.cli("run")
    project.bundle("a", extra="mode: overwrite\nselect_columns: [id]")
    table = only(project)
    assert (table["load"], table["notes"][1]) == ("Unfinished", "its contract has changed since the last load")
    shutil.rmtree(project.path("main.s.a"))
    assert only(project, exit_status=1)["load"] == "Missing"
    for text in ("mode: nonsense", "]["):
        project.bundle("a", extra=text)
        assert "a.ingestion.yaml:" in only(project, exit_status=1)["notes"][0]


def test_the_quarantine_counts_each_waiting_row_once(project):
    rules = (
        "mode: upsert\nmerge_keys: id\non_quality_fail: quarantine\nquality_rules: {{accepted_values: {{region: {}}}}}"
    )
    project.bundle("a", extra=rules.format("[eu]"))
    for _ in range(2):
        project.cli("run")
        assert only(project)["rows_in_quarantine"] == 1
    project.bundle("a", extra=rules.format("[eu, us]"))
    project.cli("replay", "a")
    assert only(project)["rows_in_quarantine"] == 0


def test_access_is_compared_with_the_catalog_as_it_is_now(project):
    grants = "mode: overwrite\naccess: {{grants: [{{principal: {}, privileges: [SELECT]}}]}}"
    project.bundle("a", extra=grants.format("team"))
    project.cli("run")
    assert "1 pending" in project.cli("status").stdout
    project.cli("apply-access", "a", "--yes")
    assert "in sync" in project.cli("status").stdout
    project.bundle("a", extra=grants.format("others"))
    assert only(project)["access_pending"] >= 1


def test_progress_and_missing_windows(project):
    project.write("days/1.csv", "id,day\n1,2026-03-01\n2,2026-03-03\n")
    source = "{{type: {}, path: days, options: {{header: true, inferSchema: true}}}}".format
    window = "execution: {window: {column: day, every: 1 day, start: 2026-03-01, end: 2026-03-05}}"
    project.bundle("a", source("csv"), f"mode: replace\n{window}")
    project.bundle("b", source("csv"), "watermark_columns: day")
    project.bundle("c", source("incremental_files, format: csv"))
    assert only(project, "-s", "a")["missing_windows"] == 4
    project.cli("run", "--from", "2026-03-02", "--to", "2026-03-04")
    a, b, c = project.json("status")["tables"]
    assert (a["progress"], a["missing_windows"]) == ("up to 2026-03-04", 2)
    assert a["notes"] == ["missing windows: 2026-03-01 to 2026-03-02, 2026-03-04 to 2026-03-05"]
    assert (b["progress"], c["progress"]) == ("day 2026-03-03", "1 file")


def test_a_table_is_behind_once_its_input_has_other_rows(project):
    project.bundle("a", extra="mode: upsert\nmerge_keys: id\ndetect_deletes: true")
    project.write("b.ingestion.yaml", "source: main.s.a\ntarget: {schema: s, table: b}\nmode: overwrite")
    behind = ["behind: main.s.a changed after this table's last load"]
    project.write("rows.csv", "id,email,region\n1,a,eu\n2,b,eu\n")
    first = project.json("run")["bundles"][0]["ingest"]["run_id"]
    project.cli("run", "a")
    assert only(project, "b")["notes"] == []
    project.write("rows.csv", "id,email,region\n1,a,eu\n")
    project.cli("run", "a")
    assert only(project, "b")["notes"] == behind
    project.cli("run", "b")
    assert only(project, "b")["notes"] == []
    project.cli("restore", "a", "--to-run", first, "--yes")
    assert only(project, "b")["notes"] == behind
    assert only(project, "a")["notes"] == [f"it was restored to run {first} after its last load"]


def test_a_catch_up_misses_no_window_from_before_its_watermark(project):
    project.write("days.csv", f"id,day\n1,{datetime.now(UTC).date() - timedelta(days=2)}\n")
    source = "{type: csv, path: days.csv, options: {header: true, inferSchema: true}}"
    project.bundle("a", source, "watermark_columns: day")
    project.cli("run")
    project.bundle("a", source, "watermark_columns: day\nexecution: {catchup: {every: 1 day}}")
    assert only(project)["missing_windows"] == 0
    project.cli("run")
    assert only(project)["missing_windows"] == 0


def test_a_failed_reload_shows_until_its_window_is_loaded_again(project):
    def reload(day, status=0):
        project.cli("run", "--from", f"2026-03-0{day}", "--to", f"2026-03-0{day + 1}", status=status)

    window = "execution: {window: {column: day, every: 1 day, start: 2026-03-01, end: 2026-03-03}}"
    project.bundle("a", extra=f"mode: replace\nquality_rules: {{not_null: [id]}}\n{window}")
    project.write("rows.csv", "id,day\n1,2026-03-01\n2,2026-03-02\n")
    project.cli("run")
    project.write("rows.csv", "id,day\n,2026-03-01\n2,2026-03-02\n")
    reload(1, status=1)
    reload(2)
    assert only(project)["notes"] == [
        "windows whose reload failed, so their earlier rows stay: 2026-03-01 to 2026-03-02"
    ]
    project.write("rows.csv", "id,day\n1,2026-03-01\n2,2026-03-02\n")
    reload(1)
    assert only(project)["notes"] == []
