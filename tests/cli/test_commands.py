import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

PII = (
    "SELECT target_table, column_name, key, value, status, annotation_ts_utc "
    "FROM main.ops.ctrl_ingestion_annotations WHERE annotation_type = 'pii'"
)
DEFERRED = (
    "SELECT target_table, access_type, principal, privilege, column_name, function_name, status, error_message, "
    "access_ts_utc FROM main.ops.ctrl_ingestion_access WHERE status <> 'APPLIED'"
)


def test_the_example_loads_leaves_evidence_and_changes_no_row_the_second_time(project):
    project.copy_example()
    tables = [bundle["target_table"] for bundle in project.json("run")["bundles"]]
    first = {table: project.rows(table=table) for table in tables}
    pii = {(row["target_table"], row["column_name"], row["key"], row["value"]) for row in project.json("query", PII)}
    assert ("main.crm.s_customers", "email", "sensitivity", "restricted") in pii
    deferred = [row for row in project.json("query", DEFERRED) if row["target_table"] == "main.crm.s_customers"]
    assert sorted(row["access_type"] for row in deferred) == ["column_mask", "grant", "grant", "row_filter"]
    assert {row["status"] for row in deferred} == {"DEFERRED"}
    assert len(project.evidence("quarantine")) == 4
    total = project.cli("query", "SELECT sum(revenue) AS total FROM main.crm_gold.g_revenue_by_region", "--json").stdout
    assert total == '[{"total": 11210.64}]\n'

    project.cli("run")
    assert {table: project.rows(table=table) for table in tables} == first


def test_a_broken_bundle_stops_only_its_dependants(project):
    project.write("broken.ingestion.yaml", "source: [oops\ntarget: {schema: s, table: raw}")
    project.bundle("after", "s.raw")
    project.bundle("other")
    report = project.json("run", status=2)
    assert {each["bundle"]: each["status"] for each in report["bundles"]} == {
        "broken": "FAILED",
        "after": "UPSTREAM_FAILED",
        "other": "SUCCESS",
    }
    assert project.evidence("errors", "bundle", "error_type") == [("broken", "ContractError")]


def test_a_failed_run_exits_1(project):
    project.bundle("a", extra="quality_rules: {min_rows: 3}")
    assert "min_rows: 2 rows, and 3 are required" in project.cli("run", "a.ingestion.yaml", status=1).stderr


def test_resolve_shows_which_columns_identify_a_row_and_which_are_compared(project):
    project.bundle("a", extra="mode: scd1_hash_diff\nhash_keys: id\nhash_exclude_columns: region")
    resolved = project.json("resolve-bundle", "a")
    assert (resolved["mode"], resolved["identity_columns"]) == ("hash_diff_upsert", ["id"])
    assert resolved["compared_columns"] == {"all_except": ["id", "region"]}


def test_query_finds_the_warehouse_from_above_a_contracts_folder(project, monkeypatch, tmp_path):
    project.bundle("a")
    project.cli("run")
    project.root.rename(tmp_path / "contracts")
    monkeypatch.chdir(tmp_path)
    assert project.json("query", "SELECT count(*) AS n FROM main.s.a") == [{"n": 2}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["query", "DROP TABLE main.s.a"], "read-only"),
        (["query", "SELECT * FROM main.s.nothing"], "there is no table main.s.nothing"),
        (["query", "SELECT * FROM a"], "not a three-part name"),
        (["query", "SELECT * FROM read_text('project.yaml')"], "reads tables by name"),
        (["query", "SELECT getenv('HOME')"], "getenv"),
        (["validate", "aa"], "neither a bundle nor a folder"),
        (["run", "--engine", "embeded"], "Did you mean 'embedded'"),
        (["run", "--env", "prod"], "neither an environment nor a file"),
    ],
)
def test_a_mistake_exits_2_with_a_message(project, arguments, message):
    project.bundle("a")
    assert message in project.json(*arguments, status=2)["error_message"]


def test_a_terminal_shows_progress_and_a_pipe_does_not(project):
    project.bundle("a")
    assert project.cli("run").stderr == ""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "contractforge", "run", "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while more := os.read(ours, 4096):
            shown += more
    assert b"a (0 of 1 done)" in shown
    assert json.loads(process.communicate()[0])["status"] == "SUCCESS"


@pytest.mark.parametrize("arguments", [["--help"], ["validate", "a"]])
def test_help_and_validating_declared_columns_load_no_engine(project, arguments):
    project.bundle("a", "{type: parquet, path: rows.parquet}", "columns: {id: {type: bigint}}")
    pq.write_table(pa.table({"id": [1]}), project.root / "rows.parquet")
    command = [sys.executable, "-X", "importtime", "-m", "contractforge", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imported
    assert not re.search(r"\| +(duckdb|pyarrow|deltalake|pyspark|airflow)$", imported, re.M)


@pytest.mark.parametrize("folder", ["a[1]", "feature%2Fx", "a|b"])
def test_a_warehouse_path_that_delta_rs_would_misread_is_refused(project, folder):
    project.bundle("a")
    assert "Choose another warehouse folder" in project.cli("run", "--warehouse", folder, status=(1, 2)).stderr


def test_a_deleted_current_folder_is_a_usage_error(tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    ended = subprocess.run([sys.executable, "-m", "contractforge", "run"], capture_output=True, text=True, check=False)
    assert ended.returncode == 2
    assert ended.stderr == "the current folder has been deleted; cd to one that exists, and try again\n"
