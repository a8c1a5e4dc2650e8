"""The pages through a week of loads, as the engineer on call sees them."""

import os
import re
import signal
import socket

import pytest
from playwright.sync_api import expect

from tests.provider.running_airflow import eventually
from tests.ui.deployed import LAYOUT_FAULTS, reads

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ui")]

CHECKED = """
    mode: overwrite
    on_quality_fail: quarantine
    quality_rules:
      min_rows: 1
      not_null: region
      accepted_values: {region: [eu, us]}
      expressions: [{name: positive, expression: id > 0}]
    annotations: {columns: {who: {pii: {type: name}}}}
    operations: {business_owner: sales-ops, technical_owner: platform, freshness_sla_minutes: 60, runbook_url: "https://example.org/r"}
"""
GOOD = "id,who,region\n1,Ana,eu\n2,Bo,us\n"


@pytest.mark.page_fault(3, 6, 14, 15, 21)
def test_the_latest_attempt_counts_in_whichever_run_and_its_tab_follows_it(deployed, log_in):
    deployed.bundle("a", extra=CHECKED.replace("min_rows: 1", "min_rows: 2"))
    deployed.write("rows.csv", GOOD + "3,Cy,\n")
    deployed.deploy()
    assert deployed.run("monday") == "success"
    deployed.write("rows.csv", GOOD + "3,Cy,\n4,Di,\n5,Ed,Fay Silva\n-6,Gus,eu\n")
    page = log_in("dev")
    frame = deployed.contract(page, "a")
    frame.get_by_role("link", name="Run again").click()
    frame.get_by_role("button", name="Start the run").click()
    expect(frame.locator("details.work > summary")).to_have_text([reads(".a", "Succeeded")], timeout=180_000)

    rejected = deployed.contract(page, "a").get_by_role("region", name="Quarantined rows")
    expect(rejected.locator("table").first.locator("tr:has(td)")).to_have_text(
        [
            reads("region_not_null", "2", "1", "Up 1", "3"),
            reads("positive", "1", "0"),
            reads("region_accepted_values", "1", "0"),
        ]
    )
    expect(rejected.locator("summary")).to_have_text(
        ["region_not_null: 2 of 2", "positive: 1 of 1", "region_accepted_values: 1 of 1"]
    )
    expect(rejected).not_to_contain_text(re.compile("Silva|Gus"))
    charts = frame.locator("figure")
    expect(charts).to_have_text(
        [
            reads("Rows loaded", "6", "3", "0", "3", "6"),
            reads("by rule", "positive"),
            reads("Duration"),
            reads("SLA 1 h"),
        ]
    )
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        assert frame.locator("main").evaluate(LAYOUT_FAULTS) == []

    deployed.write("rows.csv", "id,who,region\n1,Ana,eu\n")
    deployed.clear(deployed.dag, "monday", "a.ingest")
    assert deployed.site.ending(deployed.dag, "monday") == "failed"
    expect(deployed.listed(page, "a")).to_contain_text(
        reads("Failed", "ingest: quality rules stopped the run", "Fresh")
    )
    loads = deployed.contract(page, "a").get_by_role("region", name="Recent loads")
    expect(loads.locator("tr:has(td)")).to_have_text([reads("Failed"), reads("Succeeded", "6", "2", "4")])

    frame.get_by_role("link", name="Last evidence").click()
    expect(frame.get_by_role("alert")).to_contain_text("Ingest failed")
    failed = page.url
    frame.get_by_role("link", name="Accept and run again").click()
    expect(frame.locator("label:has(:checked)")).to_have_text(["min_rows"])
    frame.get_by_role("button", name="Start the run").click()
    expect(frame.locator("details.work > summary")).to_have_text([reads("Succeeded")], timeout=180_000)
    rules = deployed.contract(page, "a").get_by_role("region", name="Quality rules")
    expect(rules).to_have_text(reads("min_rows accepted by dev", "min_rows", "Accepted", "at least 2"))

    page.goto(failed)
    expect(frame.get_by_role("alert")).to_contain_text("Ingest failed")
    deployed.write("rows.csv", GOOD)
    deployed.clear(deployed.dag, "monday", "a.ingest")
    expect(frame.locator("details.work > summary")).to_have_text([reads("Succeeded")], timeout=180_000)
    expect(frame.get_by_role("alert")).to_have_count(0)


@pytest.mark.page_fault(16, 18, 21)
def test_a_source_that_loses_a_column_is_named_with_all_that_it_holds_up(deployed, log_in):
    deployed.bundle("a", extra=CHECKED)
    deployed.write("rows.csv", GOOD)
    deployed.bundle("b", f"{deployed.name}.a")
    deployed.bundle(
        "c", f"{deployed.name}.b", "consumers: {consumers: [{id: billing, owner: finance, grain: id}]}\ngrain: id"
    )
    deployed.command("run")
    deployed.write("rows.csv", "id,who\n1,Ana\n")
    deployed.deploy()
    assert deployed.run("tuesday") == "failed"
    page, cause = log_in("dev"), f"main.{deployed.name}.a"
    frame = deployed.evidence(page, deployed.dag, "tuesday")
    expect(frame.get_by_role("alert").first).to_have_text(
        reads("the likely cause is a change in its source, rows.csv", "Ask the source's owner", "example.org/r")
    )
    expect(frame.locator("details.work").last.locator(".failure")).to_have_text(reads("Held up", cause, "validate:"))

    expect(held_up := deployed.listed(page, "c")).to_contain_text(
        reads("Held up", f"by {cause}", "validate:", "region")
    )
    held_up.locator("small a").click()
    expect(frame.get_by_role("region", name="Recent loads").locator("tr:has(td)")).to_have_text(
        [reads("Failed", "validate:")]
    )
    frame.get_by_role("link", name="Lineage", exact=True).click()
    expect(frame.locator("dl:has-text('depend on it')")).to_have_text(
        reads("depend on it: 2", ".b", "Held up", ".c", "Held up", "affected: 1", "billing finance")
    )
    expect(frame.locator(".node.bad")).to_have_text([reads(cause, "Failed")])
    expect(frame.locator("path.broken")).to_have_count(3)


@pytest.mark.page_fault(4, 5, 19)
def test_an_invalid_contract_keeps_its_intact_facts_and_a_broken_project_its_id(deployed, log_in):
    deployed.bundle("sibling", extra=CHECKED)
    deployed.write("sibling.consumers.yaml", "consumers: [oops")
    deployed.bundle("mode", extra=CHECKED.replace("overwrite", "overwirte"))
    deployed.bundle("unowned")
    deployed.write("unowned.operations.yaml", "steward: [oops")
    deployed.bundle("reader", f"{deployed.name}.sibling", "mode: nope")
    deployed.deploy()
    page = log_in("dev")
    for stem in ("sibling", "mode"):
        expect(deployed.listed(page, stem)).to_contain_text(reads("Invalid", "Stale", "SLA 1 h", "who", "platform"))
    expect(deployed.listed(page, "unowned")).to_contain_text(reads("Not known", "its SLA can't be read", "Not known"))
    frame = deployed.contract(page, "sibling")
    expect(frame.get_by_role("region", name="Contacts")).to_have_text(reads("sales-ops", "platform", "example.org/r"))
    expect(frame.get_by_role("region", name="Lineage and consumers")).to_have_text(
        reads("csv rows.csv", f"main.{deployed.name}.reader", "Its consumers are not known")
    )
    expect(deployed.show(page, f"/?q=Sales-Ops {deployed.name}&show=stale").locator("tbody tr")).to_have_count(2)

    deployed.write("project.yaml", f"name: {deployed.name}\nschedule: {{cron: [")
    deployed.root = deployed.root.rename(
        deployed.root.with_name("moved")
    )  # so that its name can't come from the folder
    deployed.root.with_name(deployed.name).symlink_to(deployed.root)
    deployed.deploy()
    expect(deployed.show(page, f"/?q={deployed.name}").get_by_role("alert")).to_have_text(
        reads(f"The project of {deployed.dag} can't be loaded", "project.yaml:3")
    )
    deployed.write("project.yaml", f"name: {deployed.name}\n")
    deployed.deploy()


def test_a_worker_that_is_killed_is_reported_and_its_write_is_not_known(deployed, log_in):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        source = f"{{type: http_file, url: 'http://127.0.0.1:{silent.getsockname()[1]}/rows.csv', format: csv}}"
        deployed.bundle("a", source, "operations: {alert_on_failure: true, technical_owner: platform}")
        deployed.deploy()
        deployed.site.start(deployed.dag, "killed")
        silent.settimeout(180)
        with silent.accept()[0]:
            task = deployed.api.get(f"/dags/{deployed.dag}/dagRuns/killed/taskInstances/a.ingest").json()
            os.kill(task["pid"], signal.SIGKILL)
    assert deployed.site.ending(deployed.dag, "killed") == "failed"
    alert = eventually(lambda: deployed.alerts.exists() and deployed.alerts.read_text())
    assert reads(".a: ingest failed", "ended without a result", "may have committed", "Owner: platform").search(alert)
    failure = deployed.evidence(log_in("dev"), deployed.dag, "killed").get_by_role("alert")
    expect(failure).to_have_text(reads("Ingest failed", "its worker was lost", "Was data written?", "Not known"))
