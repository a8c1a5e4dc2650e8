"""A daily feed through a real Airflow: the form, a kill, clearing, and Airflow's own backfill."""

import json
import os
import signal
import threading

import pytest
from playwright.sync_api import expect

from tests.provider.running_airflow import eventually
from tests.ui.deployed import LAYOUT_FAULTS, reads

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ui")]

DAILY = """
    mode: replace
    replace_by: day
    delete_when: is_void
    transform: {cast: {day: date}}
    execution: {window: {column: day, every: 1 day, start: 2026-03-01, end: 2026-03-08}}
"""


def test_a_backfill_goes_on_after_a_kill_and_airflows_backfill_corrects_and_empties_days(deployed, log_in, api):
    sales = {f"2026-03-0{day}": [{"id": 10 * day + n, "is_void": False} for n in range(day)] for day in range(1, 8)}
    is_stuck, may_answer = threading.Event(), threading.Event()

    def answer(request):
        if (day := request.query["day"]) == "2026-03-02" and not is_stuck.is_set():
            is_stuck.set()
            may_answer.wait(120)
        return [row | {"day": day} for row in sales[day]]

    api.answer = answer
    deployed.write("project.yaml", f"name: {deployed.name}\nschedule: {{cron: '0 6 * * *'}}\n")
    deployed.bundle("sales", json.dumps(api.source({"params": {"day": "{{ parameter:window_start }}"}})), DAILY)
    deployed.deploy()
    page, runs = log_in("dev"), f"/dags/{deployed.dag}/dagRuns"
    form = deployed.show(page, f"/dags/{deployed.dag}/contracts/sales/run?from=2026-03-01&to=2026-03-05")
    form.get_by_role("button", name="Start the run").click()

    assert is_stuck.wait(120)
    [run_id] = [run["dag_run_id"] for run in deployed.api.get(runs).json()["dag_runs"]]
    windows = deployed.contract(page, "sales").get_by_role("region", name="Windows")
    expect(windows.get_by_role("status")).to_contain_text("Loading: 1 of 4 windows done")
    os.kill(deployed.api.get(f"{runs}/{run_id}/taskInstances/sales.ingest").json()["pid"], signal.SIGKILL)
    may_answer.set()
    expect(windows.get_by_role("status")).to_contain_text("Stopped after at least 1 of 4 windows")
    expect(windows.locator(".cell b")).to_have_text(list("✓??????"))  # with deletions, rows are counted at the end

    assert deployed.site.ending(deployed.dag, run_id) == "failed"
    deployed.clear(deployed.dag, run_id, "sales.ingest")
    assert deployed.site.ending(deployed.dag, run_id) == "success"
    assert [request.query["day"][-1] for request in api.requests] == list("12234")

    sales["2026-03-03"].pop()
    sales["2026-03-04"] = [{"id": 40, "is_void": True}]
    dates = {"from_date": "2026-03-04T00:00:00Z", "to_date": "2026-03-05T23:00:00Z"}
    # On SQLite, Airflow answers 503 and creates nothing if the scheduler writes meanwhile.
    eventually(lambda: deployed.api.post("/backfills", json={"dag_id": deployed.dag, **dates}).is_success, 30)
    eventually(lambda: [run["state"] for run in deployed.api.get(runs).json()["dag_runs"]] == ["success"] * 3)
    assert deployed.rows("id", table=f"main.{deployed.name}.sales") == [(10,), (20,), (21,), (30,), (31,)]
    frame = deployed.contract(page, "sales")
    expect(windows.locator(".cell b")).to_have_text(list("1220○○○"))
    expect(frame.get_by_role("region", name="Recent loads")).to_contain_text(
        "2026-03-04, 4 rows replaced, 1 row deleted"
    )
    page.set_viewport_size({"width": 390, "height": 900})
    assert frame.locator("main").evaluate(LAYOUT_FAULTS) == []

    page.set_viewport_size({"width": 1280, "height": 900})
    evidence = deployed.evidence(page, deployed.dag, "backfill__2026-03-04T06:00:00+00:00")
    expect(evidence.get_by_role("region", name="Slices")).to_have_text(reads("day 2026-03-03", "3", "2", "1 fewer"))
