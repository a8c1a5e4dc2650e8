"""Windows beside keyed modes, other bundles, the quarantine, quality rules and edits of the contract."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from contractforge import ContractForgeError
from contractforge.context import RunContext
from contractforge.contracts.loading import bundle_from_values
from contractforge.contracts.project import Project
from contractforge.settings import Settings
from contractforge.steps.ingest import ingest
from contractforge.workspace import Workspace
from tests.projects import outcomes
from tests.windows.feed import at, daily, events, labels

TWO_DAYS = {"end": "2025-01-03"}
FIRST_DAY = {"window_to": "2025-01-02"}
CSV = "{type: csv, path: rows.csv, options: {header: true, inferSchema: true}}"


def changes(*values):
    """One key, with a value on each day."""
    return pa.table({"id": [1] * len(values), "at": events(*range(1, len(values) + 1))["at"], "v": values})


def test_an_upsert_never_leaves_a_key_with_an_earlier_windows_values(embedded):
    contract = daily("upsert", **TWO_DAYS) | {"merge_keys": "id"}
    embedded.load(changes("old", "new"), **contract, window_from="2025-01-02")
    embedded.refuses(changes("old", "new"), "1 of this window's rows would undo .* Add sequence_by: at", **contract)
    assert embedded.load(changes("old", "new"), **contract, window_from="2025-01-01").warnings == []
    late = embedded.load(changes("corrected", "new"), **contract, **FIRST_DAY, sequence_by="at")
    assert (outcomes(late), embedded.rows("v")) == ({"late_ignored": 1}, [("new",)])


@pytest.mark.parametrize("mode", ["upsert", "historical"])
def test_an_earlier_window_revives_no_deleted_key(embedded, mode):
    contract = daily(mode, **TWO_DAYS) | {"merge_keys": "id", "delete_when": "v = 'gone'"}
    embedded.load(changes("old", "gone"), **contract)
    embedded.refuses(changes("old", "gone"), "a key that a later window may have deleted", **contract, **FIRST_DAY)


def test_a_history_takes_windows_out_of_order_only_with_a_sequence(embedded):
    rows, contract = changes("old", "new"), daily("historical", **TWO_DAYS) | {"merge_keys": "id"}
    ordered = contract | {"scd2_sequence_by": "at", "scd2_effective_from_column": "at"}
    embedded.load(rows, **ordered, window_from="2025-01-02")
    embedded.refuses(rows, "Add scd2_sequence_by: at", **contract, window_from="2025-01-01")
    embedded.load(rows, **ordered)
    assert outcomes(embedded.load(rows, **ordered, window_from="2025-01-01")) == {"unchanged": 2}
    assert embedded.rows("v", "valid_to") == [("new", None), ("old", at(2, 12))]


def test_a_window_does_not_replace_the_rows_of_another_bundle(project):
    def bundle(stem, start, end):
        window = f"{{column: at, every: 1 day, start: 2025-01-0{start}, end: 2025-01-0{end}}}"
        project.bundle(stem, CSV, f"mode: replace\nexecution: {{window: {window}}}")
        project.edit(f"{stem}.ingestion.yaml", f"table: {stem}", "table: t")
        return f"{stem}.ingestion.yaml"

    project.write("rows.csv", "id,at\n1,2025-01-01\n2,2025-01-02\n")
    project.cli("run", bundle("a", 1, 2))
    project.cli("run", bundle("b", 2, 3))
    project.cli("run", "a.ingestion.yaml", "--from", "2025-01-01")
    refused = project.cli("run", bundle("b", 1, 3), status=(1, 2))
    assert "replacing 2025-01-01 to 2025-01-02 would also remove the rows that a loaded" in refused.output
    assert project.rows("id") == [(1,), (2,)]


def test_a_replay_brings_back_no_row_of_a_replaced_window_and_completes_a_kept_one(project):
    rules = "quality_rules: {accepted_values: {v: [a]}}\non_quality_fail: quarantine"
    window = "{column: at, every: 1 day, start: 2025-01-01, end: 2025-01-04, timezone: Asia/Tokyo}"
    project.bundle("t", CSV, f"mode: replace\nexecution: {{window: {window}}}\n{rules}")

    def deliver(*rows):
        """Each at 01:00 in Tokyo, which in UTC is the day before."""
        lines = (f"{key},2025-01-0{key // 10}T01:00:00+09:00,{value}\n" for key, value in rows)
        project.write("rows.csv", "id,at,v\n" + "".join(lines))

    deliver((10, "a"), (11, "b"), (20, "a"), (21, "b"), (30, "a"))
    project.cli("run")
    deliver((22, "a"), (31, "b"))
    dry = project.cli("run", "--from", "2025-01-02", "--dry-run").stdout
    assert "1 overwritten; at 2025-01-01 15:00:00Z to 2025-01-02 15:00:00Z would lose 1 and get 1" in dry
    assert "the stored rows stay" in project.cli("run", "--from", "2025-01-02").output
    assert project.rows("id") == [(10,), (22,), (30,)]
    project.edit("t.ingestion.yaml", "[a]", "[a, b]")
    project.cli("replay", "t.ingestion.yaml")
    assert project.rows("id") == [(10,), (11,), (22,), (31,)]


def test_an_empty_source_empties_no_window_and_rules_judge_each_window(embedded):
    contract = daily(**TWO_DAYS, lookback=1)
    early = embedded.load(events(1), **contract)
    assert [each[:60] for each in early.warnings] == ["window 2025-01-02: a window without rows counts as loaded; t"]
    embedded.refuses(events(1, 1), r"(?s)min_rows.*window 2025-01-02", **contract, quality_rules={"min_rows": 1})
    for source in (events(), events(2), embedded.file("nothing.json", "[]")):
        embedded.refuses(source, "has no rows, and the table would lose the 1", **contract, **FIRST_DAY)
    emptied = embedded.load(events(), **contract, **FIRST_DAY, allow_empty=True)
    assert (emptied.rows_overwritten, embedded.rows("id")) == (1, [])


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_each_row_is_held_once_after_edits_of_the_time_zone_the_length_and_the_start(embedded, mode):
    """New York's clocks go back on 2 November 2025."""
    times = [datetime(2025, 11, day, hour, tzinfo=UTC) for day in (1, 2, 3) for hour in (0, 3, 4, 5, 6, 23)]
    rows, window = pa.table({"id": range(len(times)), "at": times}), {"start": "2025-11-02", "end": "2025-11-03"}
    for edit, first, last in [
        ({}, 6, 11),
        ({"timezone": "America/New_York"}, 6, 14),
        ({"every": "1 week", "start": "2025-11-01", "end": "2025-11-04"}, 2, 17),
    ]:
        window |= edit
        embedded.load(rows, **daily(mode, **window))
        assert sorted(embedded.rows("id")) == [(key,) for key in range(first, last + 1)], edit


def test_listed_windows_load_by_their_labels_and_leave_their_gaps(embedded):
    listed = [
        {"start": "2025-01-03", "end": "2025-01-05", "label": "sale"},
        {"start": "2025-01-01", "end": "2025-01-02"},
        {"start": "2999-01-01", "end": "2999-01-02"},
    ]
    contract = {"mode": "replace", "execution": {"window": {"column": "at", "windows": listed}}}
    derived = {"transform": {"derive": {"period": "{{ parameter:window_label }}"}}}
    assert labels(embedded.load(events(1, 2, 3, 4), **contract, **derived)) == ["01", "sale"]
    assert embedded.rows("id", "period") == [(1, "2025-01-01"), (3, "sale"), (4, "sale")]


def test_a_cleared_run_that_had_failed_loads_its_own_window_again(embedded):
    contract = daily(**TWO_DAYS, stop_on_failure=False) | {"quality_rules": {"min_rows": 1}}
    with pytest.raises(ContractForgeError, match="in the window 2025-01-01"):
        embedded.load(events(2), **contract, run_key="k")
    contract |= {"source": embedded.source(events(1, 2, value="b")), "target": {"schema": "s", "table": "t"}}
    with Workspace(embedded.folder, Settings("embedded", embedded.warehouse)) as workspace:
        cleared = RunContext(run_key="k", reloads_last_window=True)
        ingest(bundle_from_values("t", contract, Project(embedded.folder)), workspace, cleared)
    assert embedded.rows("v") == [("b",), ("b",)]
