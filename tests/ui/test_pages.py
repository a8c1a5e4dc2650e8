import json
import re
from urllib.parse import quote

import httpx
import pytest
from playwright.sync_api import expect

from tests.provider.running_airflow import eventually, heard_of_the_pause
from tests.ui.conftest import SCRIPT
from tests.ui.deployed import LAYOUT_FAULTS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ui")]

RUN = quote("manual__2026-01-01T00:00:00+00:00")
ROUTES = {
    "/": "/?q=people",
    "/access": "/access?q=people",
    "/access.csv": "/access.csv",
    "/lineage": "/lineage?table=main.s.orders",
    "/dags/{dag_id}/contracts/{group}/{action}": "/dags/contractforge_shop/contracts/people/run",
    "/dags/{dag_id}/contracts/{group}": "/dags/contractforge_shop/contracts/people",
    "/dags/{dag_id}/evidence": f"/dags/contractforge_shop/evidence?run_id={RUN}",
}


def get(site, user, path):
    return site.clients[user].get(f"{site.address}/contractforge{path}")


def text_of(answer):
    return answer.text.replace("<wbr>", "")


def test_from_a_failed_task_to_its_cause_its_owner_and_its_runbook(site, log_in):
    page = log_in("dev")
    page.goto(f"{site.address}/dags/contractforge_shop/runs/{RUN}/tasks/orders.ingest")
    page.get_by_role("link", name="Evidence").click()
    failure = page.frame_locator("iframe").get_by_role("alert")
    for text in ("Ingest failed", "2 rows, and 100 are required", "No data was written", "data-platform", "critical"):
        expect(failure).to_contain_text(text)
    page.context.route("**/runbook", lambda route: route.fulfill(body="the runbook"))
    with page.context.expect_page() as opened:
        failure.get_by_role("link", name="/runbook").click()
    expect(opened.value.locator("body")).to_have_text("the runbook")

    links = site.clients["dev"].get(f"/dags/contractforge_shop/dagRuns/{RUN}/taskInstances/orders.ingest/links").json()
    assert links["extra_links"]["Runbook"] == "http://127.0.0.1:9/runbook"
    page.goto(str(httpx.URL(site.address).join(links["extra_links"]["Evidence"])))
    expect(failure).to_contain_text("Ingest failed")


def test_the_list_leads_to_a_contract_whose_text_stays_text_and_whose_pii_is_hidden(site, log_in):
    page = log_in("dev", color_scheme="dark")
    page.goto(site.address + "/")
    asked = []
    page.on("request", lambda request: asked.append(request.url) if request.frame != page.main_frame else None)
    page.get_by_role("link", name="Contracts").click()
    frame = page.frame_locator("iframe")
    expect(frame.locator("tbody tr").first).to_contain_text(re.compile("main.s.orders.*Failed.*Stale", re.S))
    expect(frame.get_by_text("Page 1 of 3")).to_be_visible()
    expect(frame.locator("html")).to_have_css("color-scheme", "dark")
    frame.get_by_role("searchbox").fill("PII Phone shop")
    frame.get_by_role("button", name="Search").click()
    expect(frame.locator("tbody tr")).to_have_count(1)
    frame.get_by_role("link", name="main.s.people").click()

    expect(frame.locator("header")).to_contain_text(SCRIPT)
    quarantined = frame.get_by_role("region", name="Quarantined rows")
    expect(quarantined.get_by_role("row", name="region is not").get_by_role("cell")).to_have_text(
        [re.compile("region"), "3", "hidden", "hidden", "hidden"]
    )
    expect(frame.get_by_role("link", name="main.s.orders")).to_be_visible()
    expect(frame.get_by_text("javascript:top.hacked=true", exact=True)).to_be_visible()
    expect(frame.locator("a[href^=javascript]")).to_have_count(0)
    frame.get_by_role("link", name="Last evidence").click()
    expect(frame.locator(".sum")).to_have_text("3 read = 2 inserted + 1 quarantined")
    expect(frame.get_by_role("row", name="billing")).to_contain_text("finance")
    expect(frame.get_by_text("none → 3")).to_be_visible()
    assert page.evaluate("window.hacked") is None
    assert all(url.startswith(f"{site.address}/contractforge/") for url in asked)
    stored = [path.read_text() for path in site.folder.glob("xcom-*")]
    assert any('"rows_quarantined": 1' in text for text in stored), "results go through the custom XCom backend"
    assert not any("555-01" in text for text in stored)
    assert (
        "555-01"
        not in site.clients["dev"]
        .get(
            f"/dags/contractforge_shop/dagRuns/{RUN}/taskInstances/people.ingest/xcomEntries/contractforge_report:people"
        )
        .raise_for_status()
        .text
    )


def test_a_plan_approved_in_the_browser_shows_who_asked_and_who_approved(site, log_in):
    site.start(dag_id := "contractforge_shop_access_apply", "grant", reason="ticket 7")
    eventually(lambda: heard_of_the_pause(site.airflow, "grant"))
    page = log_in("sec")
    page.goto(f"{site.address}/dags/{dag_id}/runs/grant/plugin/contractforge-run")
    frame = page.frame_locator("iframe")
    expect(frame.get_by_role("row", name="SELECT for analysts")).to_contain_text("Pending")
    frame.get_by_role("link", name="Review and answer").click()
    page.get_by_role("button", name="Approve").click()
    assert site.ending(dag_id, "grant") == "success"

    page.goto(f"{site.address}/dags/{dag_id}/runs/grant/plugin/contractforge-run")
    expect(frame.locator("dl")).to_have_text(re.compile(r"Requested by\s*dev\s*Approved by\s*sec\s*Reason\s*ticket 7"))
    frame.get_by_role("link", name="Contract", exact=True).click()
    expect(frame.get_by_role("row", name="SELECT for analysts").get_by_role("cell")).to_have_text(
        [re.compile("UTC"), "Granted", "SELECT for analysts", "dev", "sec", "ticket 7"]
    )
    expect(frame.get_by_text("In sync")).to_be_visible()


def test_every_route_refuses_the_anonymous_and_the_unpermitted(site, monkeypatch, tmp_path):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    from contractforge_provider.ui.routes import app

    assert {route.path for route in app.routes} == set(ROUTES)
    for path in ROUTES.values():
        assert "main.s.people" in text_of(get(site, "dev", path))
        assert httpx.get(f"{site.address}/contractforge{path}", trust_env=False).status_code == 401
        for user in ("outsider", "no_xcoms"):
            answer = get(site, user, path)
            assert (answer.status_code, "main.s.people" in text_of(answer)) == (403 if "/dags" in path else 200, False)
    assert "main.s.t000" in text_of(get(site, "outsider", "/?q=large"))
    for path in ("/dags/~/contracts/people", f"/dags/~/evidence?run_id={RUN}", "/openapi.json"):
        assert "main.s.people" not in text_of(get(site, "outsider", path))
    assert "no ContractForge evidence" in get(site, "dev", "/dags/contractforge_large/evidence?run_id=none").text


@pytest.mark.page_fault(17)
def test_the_notifier_hears_of_the_failure_the_quarantine_and_once_of_the_stale_table(site, log_in):
    for name in ("first", "second"):
        site.start("contractforge_shop_freshness", name)
        assert site.ending("contractforge_shop_freshness", name) == "failed"
    quarantine, failure, lapse = map(json.loads, (site.folder / "alerts").read_text().splitlines())
    assert quarantine.startswith("main.s.people: 1 of 3 rows quarantined\nregion_accepted_values")
    assert failure.startswith("main.s.orders: ingest failed\nquality rules stopped the run")
    assert f"{site.address}/dags/contractforge_shop/runs/{RUN}/tasks/orders.ingest/plugin/" in failure
    assert "main.s.orders has never been loaded, and its SLA is 1 h" in lapse
    for text in (failure, lapse):
        assert "Owner: data-platform\nCriticality: critical\nRunbook: http://127.0.0.1:9/runbook" in text

    page = log_in("dev")
    page.goto(f"{site.address}/dags/contractforge_shop_freshness/runs/second/tasks/check/plugin/contractforge-task")
    expect(page.frame_locator("iframe").get_by_role("alert")).to_have_text(
        re.compile("Past its freshness SLA.*main.s.orders has never been loaded.*data-platform.*:9/runbook", re.S)
    )


def test_openlineage_gets_the_inputs_the_output_its_schema_and_the_rules(site):
    events = map(json.loads, (site.folder / "lineage").read_text().splitlines())
    ended = {event["job"]["name"]: event for event in events if event["eventType"] != "START"}
    [source], [table] = (ended["contractforge_shop.people.ingest"][side] for side in ("inputs", "outputs"))
    assert re.fullmatch(r"postgres://127.0.0.1:\d+ d\w+\.people", f"{source['namespace']} {source['name']}")
    rules = {
        each["assertion"]: each["success"] for each in source["inputFacets"]["dataQualityAssertions"]["assertions"]
    }
    assert (rules["region_accepted_values"], rules["merge_keys_unique"]) == (False, True)
    assert [field["name"] for field in table["facets"]["schema"]["fields"]] == ["id", "contact", "region", "note"]
    assert table["outputFacets"]["outputStatistics"]["rowCount"] == 2
    assert ended["contractforge_shop.orders.ingest"]["inputs"][0]["name"] == table["name"]


@pytest.mark.page_fault(20)
@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark")])
def test_no_page_scrolls_sideways_or_breaks_a_word(site, log_in, width, scheme):
    page = log_in("dev", color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    for path in [path for path in ROUTES.values() if ".csv" not in path]:
        page.goto(f"{site.address}/plugin/contractforge/team/airflow/contractforge{path}")
        main = page.frame_locator("iframe").locator("main")
        expect(main).to_contain_text("main.s.people")
        assert main.evaluate(LAYOUT_FAULTS) == [], path
        expect(page.frame_locator("iframe").locator("html")).to_have_css("color-scheme", scheme)


@pytest.mark.page_fault(20)
def test_on_a_phone_a_tasks_evidence_fills_the_window(site, log_in):
    page = log_in("dev")
    page.set_viewport_size({"width": 390, "height": 900})
    page.goto(f"{site.address}/dags/contractforge_shop/runs/{RUN}/tasks/orders.ingest/plugin/contractforge-task")
    expect(page).to_have_url(re.compile("/plugin/contractforge/.*/evidence"))
    expect(page.frame_locator("iframe").get_by_role("alert")).to_be_in_viewport(ratio=0.9)


def test_the_keyboard_leads_from_the_list_through_the_lineage_to_a_neighbourhood(site, log_in):
    page = log_in("dev")
    page.goto(f"{site.address}/contractforge/")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("Lineage")
    expect(page.get_by_text("those nearest to main.s.orders")).to_be_visible()
    page.get_by_role("searchbox").fill("S.T007")
    page.keyboard.press("Enter")
    expect(page.locator(".node")).to_have_text([re.compile("csv rows.csv"), re.compile("main.s.t007")])


@pytest.mark.page_fault(21)
def test_odd_addresses_get_a_page_and_a_contract_survives_a_reload(site, log_in):
    for path in ("/?page=0", "/?page=x", f"/?page={'9' * 5000}", "/access?page=-1"):
        assert "Page 1 of" in get(site, "dev", path).text
    incomplete = get(site, "dev", "/dags/contractforge_shop/evidence")
    assert (incomplete.status_code, "address is incomplete" in incomplete.text) == (400, True)
    page = log_in("dev")
    page.goto(f"{site.address}/dags/contractforge_shop/runs/{RUN}/tasks/people.ingest/plugin/contractforge-task")
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Contract", exact=True).click()
    expect(frame.get_by_role("heading", level=1)).to_have_text("main.s.people")
    page.reload()
    expect(frame.get_by_role("heading", level=1)).to_have_text("main.s.people")


def test_someone_who_may_only_read_cannot_start_a_run_from_the_form(site, log_in):
    page = log_in("watcher")
    page.goto(f"{site.address}/contractforge{ROUTES['/dags/{dag_id}/contracts/{group}/{action}']}")
    page.get_by_role("button", name="Start the run").click()
    expect(page.get_by_role("alert")).to_have_text("No run was started. You may not trigger this DAG.")
