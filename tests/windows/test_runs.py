"""Runs of many windows: which load, and what an interruption, a race or an edit leaves."""

import json
from dataclasses import replace

import pytest

import contractforge
from contractforge.context import RunContext
from contractforge.contracts.loading import Loader
from contractforge.ingestion.writer import Writer
from contractforge.results import IngestResult
from contractforge.steps.ingest import ingest
from contractforge.steps.windowed_result import Totals
from contractforge.windows.spans import Window
from contractforge.workspace import Workspace
from tests.projects import outcomes
from tests.test_docs import blocks
from tests.windows.feed import at, daily, events, labels

NO_THREES = {"quality_rules": {"expressions": [{"name": "r", "expression": "id != 3", "severity": "abort"}]}}


def interrupt(report):
    raise KeyboardInterrupt


def test_a_run_loads_what_has_ended_and_the_lookback_and_goes_on_under_its_key(embedded):
    contract = daily(lookback=1)
    assert labels(embedded.load(events(1, 2, 3), **contract, run_time=at(3, 5))) == ["01", "02"]
    later = {**contract, "run_key": "k"}
    with pytest.raises(KeyboardInterrupt):
        embedded.load(events(1, 2, 3, value="b"), **later, on_window=interrupt)
    assert labels(embedded.load(events(1, 2, 3, value="c"), **later)) == ["03"]
    assert embedded.rows("v") == [("a",), ("b",), ("c",)]
    assert labels(embedded.load(events(1, 2, 3), **later)) == ["03"], "a finished key loads again"


def test_a_failed_window_is_left_for_the_next_run(embedded):
    with pytest.raises(contractforge.ContractForgeError, match=r"\(in the window 2025-01-02\)") as caught:
        embedded.load(events(1, 3, 2), **daily(stop_on_failure=False), **NO_THREES)
    result = caught.value.result
    assert (result.status, result.windows_loaded, result.windows_failed, result.rows_inserted) == ("FAILED", 2, 1, 2)
    assert [run_id for run_id, status in embedded.evidence("runs", "run_id", "status") if status == "FAILED"] == [
        result.run_id
    ]
    stopped = embedded.refuses(events(1, 3, 2), "stopped the run", **daily(), **NO_THREES, window_from="2025-01-02")
    assert (stopped.result.windows_failed, stopped.result.windows_left) == (1, 1)
    assert labels(embedded.load(events(1, 3, 2), **daily())) == ["02"]
    assert embedded.load(events(), **daily()).skip_reason == "no window is due; the last has ended"


def test_an_append_loads_no_row_twice_in_a_race_by_request_or_after_an_edit(embedded, monkeypatch):
    rows, write = events(1, 2, 3), Writer.write

    def write_after_a_rival(*arguments, **options):
        monkeypatch.setattr(Writer, "write", write)
        embedded.load(rows, **daily("append", end="2025-01-02"))
        return write(*arguments, **options)

    monkeypatch.setattr(Writer, "write", write_after_a_rival)
    raced = embedded.load(rows, **daily("append", end="2025-01-03"), run_key="k")
    assert (raced.status, raced.windows_skipped, raced.windows_loaded) == ("SUCCESS", 1, 1)
    assert "already appended under this run key" in embedded.load(rows, **daily("append"), run_key="k").skip_reason
    message = "has loaded 2025-01-02 to 2025-01-03, .* Not yet loaded: 2025-01-03 to 2025-01-04"
    embedded.refuses(rows, message, **daily("append"), window_from="2025-01-02")
    assert labels(embedded.load(rows, **daily("append", every="1 week"))) == ["03"]
    assert embedded.rows("id") == [(1,), (2,), (3,)]
    embedded.refuses(rows, "the loaded windows are of at", **daily("append", column="b"), column_mapping={"at": "b"})


def test_an_append_stops_at_rows_from_before_it_had_windows(embedded):
    embedded.load(events(1))
    embedded.refuses(events(1), "has 1 rows from 2025-01-01 to 2025-01-02 that were not loaded as a", **daily("append"))


def test_a_full_refresh_is_tried_first_and_any_later_run_completes_it(embedded):
    embedded.load(events(1, 2, 3), **daily())
    refresh = {**daily(), "full_refresh": True, "run_time": at(2)}
    embedded.refuses(events(1, 2, 3), "in the window 2025-01-03; the table is as it was", **refresh, **NO_THREES)
    embedded.refuses(events(), "a full refresh found no rows", **refresh)
    with pytest.raises(KeyboardInterrupt):
        embedded.load(events(2, 3, value="b"), **refresh, on_window=interrupt)
    assert embedded.rows("id", "v") == [(1, "b")]
    assert labels(embedded.load(events(2, 3, value="b"), **daily(), run_time=at(1))) == ["01", "03"]
    assert embedded.rows("id", "v") == [(1, "b"), (2, "b")]


def test_a_keyed_window_that_is_loaded_again_quarantines_once_and_has_its_own_idempotency_key(embedded):
    rows = events(1, 2, 1).set_column(0, "id", [[1, 2, None]])
    contract = daily("upsert", end="2025-01-03") | {"merge_keys": "id", "on_quality_fail": "quarantine"}
    embedded.load(rows, **contract, idempotency_key="load", idempotency_policy="fail_if_success")
    assert outcomes(embedded.load(rows, **contract, window_to="2025-01-02")) == {"unchanged": 1, "already_loaded": 1}
    skipping = {"idempotency_key": "load", "idempotency_policy": "skip_if_success", "window_from": "2025-01-02"}
    assert embedded.load(rows, **contract, **skipping).status == "SKIPPED"


def test_a_catchup_starts_at_the_watermark_and_takes_rows_that_joined_its_window(embedded):
    contract = {"watermark_columns": "at", "execution": {"catchup": {"every": "1 day", "end": "2025-01-04"}}}
    embedded.refuses(events(1), "needs a start, since no watermark is stored yet", **contract)
    embedded.load(events(1, 2), watermark_columns="at")
    caught_up = embedded.load(events(1, 2, 2, 3, 4), **contract)
    assert (labels(caught_up), outcomes(caught_up)) == (["02", "03"], {"inserted": 2, "already_loaded": 1})
    assert embedded.rows("id") == [(1,), (2,), (3,), (4,)]
    contract["execution"]["catchup"] |= {"start": "2025-01-05", "end": "2025-01-06"}
    assert "leaves out 2025-01-03T12:00 to 2025-01-05" in embedded.load(events(4, 5), **contract).warnings[0]


def test_the_recipe_loads_march_again_and_a_restore_takes_windows_back(project):
    page = "docs/windows.md"
    project.write("orders.ingestion.yaml", blocks(page, "yaml")[0].replace("01}", "01, end: 2026-04-01}"))
    project.write("orders.csv", blocks(page, "csv")[0])
    assert "orders [3/3] 2026-03-01: SKIPPED a dry run" in project.cli("run", "orders", "--dry-run").stderr
    assert not project.path("main.shop.orders").exists()
    loaded = project.json("run", "orders")["bundles"][0]["ingest"]
    project.edit("orders.csv", "2,2026-03-05 14:30:00,25\n", "")
    dry, real = (project.cli(*line.split()[1:]) for line in blocks(page, "sh")[0].splitlines())
    assert "would lose 2 and get 1" in dry.stdout
    assert "the same command goes on with --run-key backfill-" in real.stderr
    assert project.rows("order_id", table="main.shop.orders") == [(1,), (3,)]

    project.cli("restore", "orders", "--to-run", loaded["windows"][1]["run_id"], "--yes")
    bundle = Loader(project.root / "orders").single().require()
    backfill = RunContext(run_time=at(1).replace(year=2026, month=3), reloads_last_window=True, reloads_only=True)
    with Workspace(project.root) as workspace:
        assert ingest(bundle, workspace, backfill).window_label == "2026-02-01"
        cleared = replace(backfill, run_id="cleared", run_time=None, reloads_only=False)
        assert labels(ingest(bundle, workspace, cleared)) == ["2026-03-01"]


def test_too_many_windows_are_refused_and_the_most_give_a_small_result(embedded):
    embedded.refuses(events(1), "more than 10,000 windows", **daily(every="1 hour", start="1990-01-01"))
    totals, known = Totals(10_000), {"bundle": "t", "target_table": "main.s.t", "run_id": "r", "contract_digest": "d"}
    for number in range(10_000):
        failure = {"error_type": "DataError", "error_message": "x" * 999} if number == 7 else {}
        result = IngestResult(**known, **failure, status="FAILED" if failure else "SUCCESS", warnings=[str(number)])
        result.window_start = result.window_end = at(1)
        totals.add(Window(at(1), at(2), str(number)), result)
    summed = totals.result([])
    assert (summed.windows_loaded, summed.windows[0]["label"], summed.windows[-1]["label"]) == (9_999, "7", "9999")
    assert len(json.dumps(summed.as_json())) < 32_000
