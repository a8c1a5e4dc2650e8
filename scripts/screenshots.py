"""Takes the manual's screenshots from the example project and the tutorial, each in a private Airflow.

It needs Chromium.

python -m scripts.screenshots            writes docs/images/
python -m scripts.screenshots FOLDER     also writes every page there, wide and narrow, light and dark
"""

import shutil
import sys
import tempfile
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page

from contractforge_provider.local.private_airflow import PrivateAirflow
from tests.manual import tutorial
from tests.projects import REPOSITORY, Project
from tests.provider.running_airflow import eventually, heard_of_the_pause, running
from tests.servers.chromium import chromium

DAG, ACCESS_DAG = "contractforge_crm", "contractforge_crm_access_apply"
PAGES = "/plugin/contractforge/contractforge"
ADDRESSES = {
    "contracts": f"{PAGES}/",
    "contract": f"{PAGES}/dags/{DAG}/contracts/s_customers",
    "calendar": f"{PAGES}/dags/{DAG}/contracts/s_till_sales",
    "lineage": f"{PAGES}/lineage",
    "access": f"{PAGES}/access",
    "evidence": f"/dags/{DAG}/runs/thursday/tasks/b_customers.validate/plugin/contractforge-task",
    "run": f"/dags/{DAG}/runs/thursday/plugin/contractforge-run",
    "slices": f"/dags/{DAG}/runs/wednesday/tasks/s_till_sales.ingest/plugin/contractforge-task",
    "plan": f"/dags/{ACCESS_DAG}/runs/change/plugin/contractforge-run",
    "approval": f"/dags/{ACCESS_DAG}/runs/change/tasks/approve/required_actions",
    "form": f"{PAGES}/dags/{DAG}/contracts/s_customers/apply",
}
Size = tuple[int, int]
IN_THE_MANUAL = {
    "contracts": (1280, 830),
    "contract": (1280, 1160),
    "calendar": (1280, 850),
    "lineage": (1400, 620),
    "access": (1280, 750),
    "evidence": (1440, 700),
}
IN_THE_TUTORIAL = {"contracts": (1280, 480), "approval": (1440, 640)}


def save(page: Page, size: Size, file: str) -> None:
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.wait_for_timeout(3000)
    page.screenshot(path=file)


def shoot(browser: Browser, address: str, sizes: dict[str, Size], file: str, scheme: str) -> None:
    page = browser.new_context(color_scheme=scheme).new_page()
    page.goto(address)
    for field in ("username", "password"):
        page.fill(f"input[name={field}]", "admin")
    page.click("button[type=submit]")
    page.get_by_role("link", name="Contracts").wait_for()
    for name, size in sizes.items():
        page.goto(address + ADDRESSES[name])
        (
            page.get_by_text("Destructive").first
            if name == "approval"
            else page.frame_locator("iframe").locator("main")
        ).wait_for(state="attached")
        save(page, size, file.format(name))


def parsed_again(api) -> None:
    before = api.get(f"/dags/{DAG}").json()
    api.put(f"/parseDagFile/{before['file_token']}").raise_for_status()
    eventually(lambda: api.get(f"/dags/{DAG}").json()["last_parsed_time"] != before["last_parsed_time"])


def a_longer_season(project: Project) -> None:
    """The pop-up shop stays open until mid-April, and one day's file has an amount that is no number."""
    project.edit("silver/s_till_sales.ingestion.yaml", "2026-03-09", "2026-04-20")
    for number in range(42):
        day = date(2026, 3, 9) + timedelta(days=number)
        sales = [f"{1000 * (number + 6) + each},mug,9.50" for each in range(20 + number * 37 % 60 + 9 * day.weekday())]
        sales += ["1,mug,free"] * (day == date(2026, 4, 14))
        project.write(f"data/tills/day={day}/sales.csv", "\n".join(["receipt,item,amount", *sales, ""]))


def a_week(project: Project, airflow: PrivateAirflow, api) -> None:
    """A load, a corrected day, a backfill that fails, a source that loses a column, and a change of access."""

    def run(name: str, conf: dict[str, str] | None = None) -> None:
        body = {"dag_run_id": name, "logical_date": None, "conf": conf}
        api.post(f"/dags/{DAG}/dagRuns", json=body).raise_for_status()
        eventually(lambda: api.get(f"/dags/{DAG}/dagRuns/{name}").json()["end_date"], 600)

    eventually(lambda: api.get(f"/dags/{ACCESS_DAG}").is_success)
    run("tuesday")
    project.cli("apply-access", project.root, "--yes")
    shutil.copytree(project.root / "corrections", project.root / "data", dirs_exist_ok=True)
    run("wednesday", {"from": "2026-03-04", "to": "2026-03-05"})
    a_longer_season(project)
    project.edit("data/customers.csv", "Region", "Territory")
    parsed_again(api)
    run("thursday")
    project.edit("gold/g_revenue_by_region.ingestion.yaml", "principal: finance", "principal: controllers")
    body = {
        "dag_run_id": "change",
        "logical_date": None,
        "conf": {"reason": "Finance has moved to the controllers' group"},
    }
    api.post(f"/dags/{ACCESS_DAG}/dagRuns", json=body).raise_for_status()
    eventually(lambda: heard_of_the_pause(airflow, "change"))


def shoot_the_tutorial(browser: Browser) -> None:
    def on_picture(page: Page, name: str) -> None:
        save(page, IN_THE_TUTORIAL[name], f"{REPOSITORY}/docs/images/tutorial-{name}.png")

    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.chdir(scratch)
        clicks = partial(tutorial.approve_in_the_browser, browser, on_picture=on_picture)
        tutorial.follow(Path(sys.executable).with_name("contractforge"), patch, clicks)


def shoot_the_example(browser: Browser) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch, "crm")).copy_example(with_tills=True)
        airflow = PrivateAirflow(Path(scratch, "airflow"), {"warehouse": str(project.warehouse)})
        code = f"# An Airflow DAG\nfrom contractforge_provider import build_dags\nbuild_dags({str(project.root)!r})"
        (airflow.dags_folder / "project.py").write_text(code)
        airflow.migrate()
        with running(airflow, {"admin": "admin"}) as clients:
            a_week(project, airflow, clients["admin"])
            address = str(clients["admin"].base_url).removesuffix("/api/v2/")
            shoot(browser, address, IN_THE_MANUAL, f"{REPOSITORY}/docs/images/{{}}.png", "light")
            for folder in sys.argv[1:]:
                for width, scheme in [(1280, "light"), (1280, "dark"), (390, "light"), (390, "dark")]:
                    heights = dict.fromkeys(ADDRESSES, 1100 if width > 400 else 1900) | {
                        "contract": 2000 if width > 400 else 3800
                    }
                    sizes = {name: (width, height) for name, height in heights.items()}
                    shoot(browser, address, sizes, f"{folder}/{{}}-{width}-{scheme}.png", scheme)


if __name__ == "__main__":
    with chromium() as launched:
        shoot_the_tutorial(launched)
        shoot_the_example(launched)
