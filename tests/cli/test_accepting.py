"""`--accept` on the command line and in the Python form, and the rules' results in a dry run."""

import getpass
import json
import shlex

import pytest

TYPED = "{type: csv, path: rows.csv, options: {header: true, inferSchema: true}}"
TOO_FEW = "mode: overwrite\nquality_rules: {min_rows: 3}"


@pytest.fixture(autouse=True)
def ann(monkeypatch):
    monkeypatch.setenv("LOGNAME", "ann")


def offered(done):
    return [shlex.split(line.partition("and add")[2]) for line in done.stderr.splitlines() if "anyway" in line]


def accepted(project):
    runs = project.evidence("runs", "bundle", "status", "accepted_rules_json", "accepted_by")
    return {(stem, *json.loads(rules), by) for stem, status, rules, by in runs if rules and status == "SUCCESS"}


def test_a_stopped_run_says_what_to_add_and_that_holds_for_one_bundle_and_one_run(project):
    for stem in "ab":
        project.bundle(stem, extra=TOO_FEW)
    for_a, for_b = offered(project.cli("run", status=1))
    assert (for_a, for_b) == (["--accept", "a:min_rows"], ["--accept", "b:min_rows"])

    done = project.cli("run", *for_a, status=1)
    assert "2 read: 2 inserted; min_rows accepted by ann" in done.stdout
    assert (offered(done), accepted(project)) == ([for_b], {("a", "min_rows", "ann")})
    assert offered(project.cli("run", "a", status=1)) == [["--accept", "min_rows"]]


@pytest.mark.parametrize(("name", "stems"), [("MIN_ROWS", "ab"), (" B.min_rows", "b")])
def test_a_name_applies_to_the_bundles_that_have_the_rule(project, name, stems):
    project.bundle("a", extra=TOO_FEW)
    project.bundle("b", extra=TOO_FEW)
    project.bundle("plain")
    report = project.json("run", "--accept", name, status=(0, 1))
    assert [each["bundle"] for each in report["bundles"] if each["status"] == "SUCCESS"] == [*stems, "plain"]
    assert accepted(project) == {(stem, "min_rows", "ann") for stem in stems}


def test_an_unknown_name_stops_the_command_before_anything_runs(project):
    project.bundle("orders", extra=TOO_FEW)
    project.bundle("plain")
    for arguments, message in {
        ("run", "--accept", "min_row"): "no bundle here has the rule 'min_row'. Did you mean 'min_rows'?",
        ("run", "--accept", "order:min_rows"): "Did you mean 'orders:min_rows'?",
        ("run", "--accept", "plain:min_rows"): "plain has no rule 'min_rows'.",
        ("run", "--accept", ""): "Choose from min_rows.",
        ("replay", "orders", "--accept", "grain"): "--accept: orders has no rule 'grain'. Choose from min_rows.",
    }.items():
        assert message in project.cli(*arguments, status=2).stderr
    project.bundle("broken", extra="mode: nope")
    assert "the rules of broken can't be read" in project.cli("run", "--accept", "freshness", status=2).stderr
    assert not project.warehouse.exists()


def test_nothing_is_offered_where_a_check_of_the_keys_failed_too(project):
    project.bundle("a", extra="mode: upsert\nmerge_keys: id\nquality_rules: {min_rows: 3}")
    project.write("rows.csv", "id\n1\n1\n")
    done = project.cli("run", "--json", status=1)
    assert json.loads(done.stdout)["bundles"][0]["ingest"]["stopped_by"] == ["min_rows", "merge_keys_unique"]
    assert offered(done) == []
    project.bundle("a", extra="mode: upsert\nmerge_keys: id\nquality_rules: {not_null: id}")
    project.write("rows.csv", "id,n\n,1\n")
    done = project.cli("run", status=1)
    assert ("id_not_null" in done.stderr, offered(done)) == (True, [])


def test_what_is_offered_can_be_pasted_into_a_shell_and_a_replay_takes_it(project):
    rule = """quality_rules: {expressions: [{name: "it's; $big", expression: id > 1}]}"""
    project.bundle("a", TYPED, f"{rule}\non_quality_fail: quarantine")
    project.cli("run")
    assert "it's; $big accepted by ann" in project.cli("replay", "a", "--accept", "expressions").stdout
    assert project.rows("id", table="main.s.a") == [(1,), (2,)]
    project.bundle("a", TYPED, rule)
    assert offered(project.cli("run", status=1)) == [["--accept", "it's; $big"]]


def test_a_dry_run_lists_each_rule_with_what_it_observed_and_allows(project):
    project.bundle("known", TYPED)
    rules = """
        mode: overwrite
        quality_rules:
          ranges: {id: {min: 0, max: 9}}
          patterns: {region: "[a-z]+"}
          references: {columns: id, table: s.known}
          max_drop_ratio: 0.6
          max_removed_ratio: 0.25
          max_quarantined_ratio: 0
          queries: {name: no_zero, query: "SELECT * FROM {{ this }} WHERE id = 0"}
    """
    project.bundle("a", TYPED, rules)
    assert "a can't be tried until main.s.known is loaded" in project.cli("run", "--dry-run").stderr
    project.cli("run", "known")
    assert "max_drop_ratio: PASSED, observed no comparison" in project.cli("run", "a", "--dry-run").stdout
    project.cli("run", "a")
    project.write("rows.csv", "id,email,region\n1,a@example.org,eu\n")
    done = project.cli("run", "a", "--dry-run", "--accept", "max_removed_ratio")
    for line in (
        "id_range: PASSED, observed 0 rows failing; allowed 0 to 9",
        "region_pattern: PASSED, observed 0 rows failing; allowed values like [a-z]+",
        "id_references: PASSED, observed 0 rows failing; allowed values in main.s.known (id)",
        "max_drop_ratio: PASSED, observed 50% fewer rows; allowed at most 60%",
        "max_quarantined_ratio: PASSED, observed 0% quarantined; allowed at most 0%",
        "no_zero: PASSED, observed 0 rows; allowed no rows",
        "max_removed_ratio: ACCEPTED, ",
    ):
        assert f"    rule {line}" in done.stdout
    assert "max_removed_ratio accepted by ann" in done.stdout

    rules = project.json("run", "a", "--dry-run", status=1)["bundles"][0]["ingest"]["rules"]
    [failed] = [(each["observed"], each["allowed"]) for each in rules if each["status"] == "FAILED"]
    assert failed == ("50% removed", "at most 25%")
    assert len(project.rows(table="main.s.a")) == 2


def test_doctor_finds_that_a_table_which_rules_read_is_missing(project):
    project.bundle("a", extra="quality_rules: {references: {columns: id, table: s.gone}}")
    failed = [each for each in project.json("doctor", status=1)["findings"] if each["status"] == "FAILED"]
    assert [(each["subject"], "it is read by a" in each["message"]) for each in failed] == [("main.s.gone", True)]


def test_the_python_form_accepts_as_the_user_even_one_without_a_name(embedded, monkeypatch):
    contract = {"quality_rules": {"min_rows": 2}}
    error = embedded.refuses([{"id": 1}], "min_rows", **contract)
    assert error.__notes__ == ["To let one run pass anyway, call again with accept=['min_rows']"]
    embedded.refuses([{"id": 1}], "accept: t has no rule 'min'", accept="min", **contract)
    result = embedded.load([{"id": 1}], accept="min_rows", **contract)
    assert (result.accepted_rules, result.accepted_by) == (["min_rows"], "ann")

    monkeypatch.setattr(getpass, "getuser", lambda: {}["uid not found"])
    assert embedded.load([{"id": 2}], accept=["min_rows"], **contract).accepted_by.startswith("uid ")


def test_a_run_of_windows_names_what_any_of_them_failed_or_accepted(embedded):
    window = {"column": "day", "every": "1 day", "start": "2026-03-01", "end": "2026-03-04", "stop_on_failure": False}
    contract = {"mode": "replace", "execution": {"window": window}, "transform": {"cast": {"day": "date"}}}
    contract["quality_rules"] = {"not_null": "id", "ranges": {"id": {"min": 0}}}
    rows = [{"id": id, "day": f"2026-03-0{day}"} for day, id in enumerate([None, -1, 1], 1)]
    with pytest.raises(Exception, match="1 more failed") as caught:
        embedded.load(rows, **contract)
    assert caught.value.result.stopped_by == ["id_not_null", "id_range"]

    result = embedded.load(rows, accept=["not_null", "ranges"], window_from="2026-03-01", **contract)
    assert result.summary().endswith("id_not_null, id_range accepted by ann")
    assert [rule["status"] for rule in result.records["quality"] if rule["failed_count"]] == ["ACCEPTED"] * 2
