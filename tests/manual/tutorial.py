"""Follows the tutorial, with its part in Airflow, from the current folder."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import httpx
import pytest

from contractforge_provider.local.private_airflow import PrivateAirflow
from tests.manual.walkthrough import Walkthrough, assert_printed
from tests.projects import REPOSITORY
from tests.provider.running_airflow import eventually, free_port, heard_of_the_pause

PAGE = "docs/tutorial.md"
REASON = "The analysts report on customers by country"
_SERVE = "contractforge airflow serve\n"


def follow(program, monkeypatch, in_airflow):
    """`program` is the installed command. `in_airflow` is called with the login that `airflow serve` has printed."""
    port, printed = str(free_port()), []

    def on_block(language, text):
        if text == _SERVE:
            with _serving([program, *shlex.split(text)[1:], "--port", port]) as server:
                printed.extend(islice(filter(str.strip, server.stdout), 3))
                in_airflow(dict(line.split() for line in printed))
        elif language == "text":
            assert_printed(text.splitlines(), "".join(printed), _SERVE)

    Walkthrough(PAGE, monkeypatch, {":8080/": f":{port}/"}, program).follow(on_block)


@contextmanager
def _serving(command):
    """Ends the command as Ctrl-C does, and checks that it leaves no process behind."""
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        yield server
        children = subprocess.check_output(["pgrep", "-P", str(server.pid)]).split()
    finally:
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0
    for child in children:
        with suppress(ProcessLookupError):
            os.kill(int(child), 0)
            pytest.fail("a process of Airflow's is left")


def _wait_until_it_can_be_approved(run_id):
    airflow = PrivateAirflow(Path(".contractforge/airflow"), {})
    eventually(lambda: heard_of_the_pause(airflow, run_id))


def approve_through_the_api(login):
    with httpx.Client(base_url=login["Address"].partition("/plugin")[0], trust_env=False, timeout=60) as client:
        token = client.post("/auth/token", json={"username": login["User"], "password": login["Password"]}).json()
        client.headers["Authorization"] = f"Bearer {token['access_token']}"
        page = client.get("/contractforge/").text.replace("<wbr>", "")
        assert [each for each in ("main.crm.customers", "Succeeded", "2 pending") if each not in page] == []

        runs = "/api/v2/dags/contractforge_shop_access_apply/dagRuns"
        request = {"dag_run_id": "grant", "logical_date": None, "conf": {"reason": REASON}}
        client.post(runs, json=request).raise_for_status()
        _wait_until_it_can_be_approved("grant")
        question = f"{runs}/grant/taskInstances/approve/-1/hitlDetails"
        client.patch(question, json={"chosen_options": ["Approve"]}).raise_for_status()
        eventually(lambda: client.get(f"{runs}/grant").json()["end_date"])
        assert client.get(f"{runs}/grant").json()["state"] == "success"


def approve_in_the_browser(browser, login, on_picture=lambda page, name: None):
    """Uses every label that the tutorial has in bold, in its order. `on_picture` is called where it has a picture."""
    from playwright.sync_api import expect

    labels = iter(re.findall(r"\*\*(.+?)\*\*", (REPOSITORY / PAGE).read_text(encoding="utf-8")))

    def named(label):
        assert next(labels) == label
        return label

    page = browser.new_context(color_scheme="light").new_page()
    page.set_default_timeout(120_000)
    frame = page.frame_locator("iframe")
    page.goto(login["Address"])
    page.fill("input[name=username]", login["User"])
    page.fill("input[name=password]", login["Password"])
    page.get_by_role("button", name=named("Sign in")).click()
    page.get_by_role("link", name=named("Contracts")).wait_for()
    table = frame.get_by_role("link", name=named("main.crm.customers"))
    table.wait_for()
    expect(frame.locator("tbody")).to_contain_text(re.compile("Succeeded.*Quarantined.*2 pending", re.S))
    on_picture(page, "contracts")
    table.click()
    frame.get_by_role("region", name=named("Quarantined rows")).get_by_role("row", name="email is null 5").wait_for()

    frame.get_by_role("link", name=named("Apply access")).click()
    frame.get_by_label(named("Reason")).fill(REASON)
    frame.get_by_role("button", name=named("Start the run")).click()
    frame.get_by_text(named("Waiting for approval")).first.wait_for()
    run = page.url.partition("/plugin/")[0]
    frame.get_by_role("link", name=named("Review and answer")).click()
    approve = page.get_by_role("button", name=named("Approve"), exact=True)
    approve.wait_for()
    on_picture(page, "approval")
    _wait_until_it_can_be_approved(unquote(run.rpartition("/")[2]))
    approve.click()
    run_in_the_api = run.replace("/dags/", "/api/v2/dags/").replace("/runs/", "/dagRuns/")
    eventually(lambda: page.request.get(run_in_the_api).json()["end_date"])

    page.get_by_role("link", name=named("Contracts")).click()
    frame.get_by_role("link", name=named("In sync")).wait_for()
    table.click()
    history = frame.get_by_role("region", name=named("Access history"))
    history.get_by_role("row", name=f"SELECT for analysts admin admin {REASON}").wait_for()
    assert list(labels) == []
