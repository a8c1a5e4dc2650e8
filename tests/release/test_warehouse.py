"""A warehouse that the release wrote, with `write_warehouse.py`, carries on under today's code."""

import os
import tarfile
from pathlib import Path

import pytest

from tests.projects import outcomes

THIRD_WAVE = "id,day,v\n1,1,a\n2,2,b\n4,2,x\n5,2,c\n6,3,c\n"


@pytest.fixture
def released(project, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_DB_NAME", "shop")
    with tarfile.open(Path(__file__).with_name("warehouse.tar.xz")) as archive:
        archive.extractall(project.root, filter="data")
    for path in project.root.rglob("*"):  # so that no log is old enough to expire
        os.utime(path)
    return project


def load(project, stem, *arguments):
    return project.json("run", stem, *arguments)["bundles"][0]["ingest"]


def rows(project, stem, *columns):
    return project.rows("id", "v", *columns, table=f"main.s.{stem}")


def lift_the_rule(project, stem):
    project.edit(f"{stem}.ingestion.yaml", "[a, b, c]", "[a, b, c, x]")


def test_every_mode_carries_on_and_replays_what_the_release_rejected(released):
    first, more = [(1, "a"), (2, "a"), (3, "a")], [(4, "x"), (5, "c"), (6, "c")]
    current = [(1, "a"), (2, "b"), (3, "a"), *more]
    expected = {
        "appended": ({"already_loaded": 3, "inserted": 2}, sorted([*first, (2, "b"), *more])),
        "overwritten": ({"quarantined": 1, "inserted": 4}, [(1, "a"), (2, "b"), *more]),
        "upserted": ({"already_loaded": 3, "inserted": 2}, current),
        "hashed": ({"unchanged": 2, "quarantined": 1, "inserted": 2}, current),
        "history": ({"unchanged": 2, "quarantined": 1, "inserted": 2}, sorted([*current, (2, "a")])),
        "snapshot": ({"unchanged": 2, "quarantined": 1, "inserted": 2}, current),
    }
    released.write("rows.csv", THIRD_WAVE)
    for stem, (counts, table) in expected.items():
        result = load(released, stem, "--run-key", "wave-3")
        assert (outcomes(result), result["warnings"]) == (counts, []), stem
        lift_the_rule(released, stem)
        released.cli("replay", stem)
        assert rows(released, stem) == table, stem
    assert [row for row in rows(released, "history", "is_current") if not row[2]] == [(2, "a", False)]
    assert [row for row in rows(released, "snapshot", "is_active") if not row[2]] == [(3, "a", False)]
    assert released.delta("main.s.hashed").metadata().description == "Kept."


def test_run_keys_digests_and_restores_still_hold(released):
    assert load(released, "appended", "--run-key", "wave-2")["status"] == "SKIPPED"
    runs = released.evidence("runs", "bundle", "run_key", "run_id", "contract_digest")
    [(run_id, digest)] = [run[2:] for run in runs if run[:2] == ("appended", "wave-1")]
    released.cli("restore", "appended", "--to-run", run_id, "--yes")
    result = load(released, "appended", "--run-key", "wave-2")
    assert (outcomes(result), result["contract_digest"]) == (
        {"already_loaded": 1, "inserted": 1, "quarantined": 1},
        digest,
    )
    released.cli("maintain", "--vacuum-hours", "0")
    assert outcomes(load(released, "appended")) == {"already_loaded": 3}


def test_the_rows_of_a_rerun_that_the_release_did_not_quarantine_twice_are_replayed_once(released):
    lift_the_rule(released, "overwritten")
    released.cli("replay", "overwritten")
    assert rows(released, "overwritten") == [(1, "a"), (2, "b"), (4, "x")]


@pytest.mark.fault(4)
def test_loaded_files_stay_loaded_even_where_a_secret_was_struck_from_the_name(released):
    assert ("inbox/***_2.csv",) in released.evidence("files", "path")
    released.edit("files.ingestion.yaml", ", nullValue: '{{ secret:db/name }}'", "")
    released.write("inbox/other_2.csv", "id,day,v\n9,9,a\n")
    assert [outcomes(load(released, "files")) for _ in range(2)] == [{"inserted": 1}, {}]


def test_a_load_that_was_killed_after_its_commit_is_completed(released):
    assert ("killed",) not in released.evidence("quarantine", "bundle")
    assert load(released, "killed", "--run-key", "wave-2")["status"] == "SKIPPED"
    assert (rows(released, "killed"), outcomes(load(released, "killed"))) == (
        rows(released, "appended"),
        {"already_loaded": 3},
    )
    assert released.evidence("quarantine", "bundle").count(("killed",)) == 1
    assert not list(released.warehouse.glob("main/ops/*pending*"))


def test_applied_access_is_in_sync_and_a_saved_plan_applies(released):
    def standing(stem):
        result = released.json("run", stem)["bundles"][0]["validate_access"]
        return result["in_sync"], result["pending"], result["drifted"]

    assert (standing("hashed"), standing("history")) == ((1, 0, 0), (0, 1, 0))
    released.cli("apply-access", "history", "--plan", "plan.json", "--yes")
    assert standing("history") == (1, 0, 0)
