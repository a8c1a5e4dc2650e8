"""One Airflow for the pages' tests, as Compose has it: PostgreSQL for metadata and as a source, and LocalExecutor."""

import json
import shutil
import zlib
from functools import cache
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from contractforge_provider.local.private_airflow import PrivateAirflow
from tests.prerequisites import require
from tests.projects import REPOSITORY, Project
from tests.provider.running_airflow import eventually, running
from tests.servers.chromium import chromium
from tests.servers.postgres import PASSWORD
from tests.ui.deployed import Deployed

expect.set_options(timeout=60_000)
SCRIPT = "<script>top.hacked = true</script>"
ERASURE_KEY = "a key for the tests alone"
USERS = {"dev": "admin", "sec": "user", "outsider": "viewer", "watcher": "viewer", "no_xcoms": "viewer"}
PEOPLE = f"""
description: "{SCRIPT}"
mode: upsert
merge_keys: id
watermark_columns: id
on_quality_fail: quarantine
quality_rules: {{accepted_values: {{region: [eu, us]}}}}
annotations: {{columns: {{contact: {{description: "{SCRIPT}", pii: {{type: phone}}}}}}}}
operations: {{runbook_url: "javascript:top.hacked=true", alert_on_quality_fail: true, freshness_sla_minutes: 600}}
access: {{grants: [{{principal: analysts, privileges: SELECT}}]}}
consumers: {{consumers: [{{id: billing, owner: finance, fields: [{{name: id, type: integer}}]}}]}}
"""
ORDERS = """
quality_rules: {{min_rows: 100}}
operations:
  technical_owner: data-platform
  criticality: critical
  runbook_url: "{runbook}"
  alert_on_failure: true
  freshness_sla_minutes: 60
"""
DAG_FILE = """# An Airflow DAG
import json
from airflow.sdk import BaseNotifier
from contractforge_provider import build_dags

class ToFile(BaseNotifier):
    template_fields = ("text",)
    text = "{{{{ contract_alert }}}}"

    def notify(self, context):
        with open({alerts!r}, "a") as file:
            print(json.dumps(self.text), file=file)

build_dags({shop!r}, notifier=ToFile(), source_connections=["shop_db"])
build_dags({large!r})
"""


@pytest.fixture(scope="package")
def site(postgres_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shop, large, source = Project(folder / "shop"), Project(folder / "large"), postgres_server.new_database()
    source.run(
        "CREATE TABLE people (id int, contact text, region text, note text); INSERT INTO people VALUES "
        f"(1, '555-0101', 'eu', null), (2, '555-0102', 'us', null), (3, '555-0103', '{SCRIPT}', 'call 555-0103')"
    )
    large.write("project.yaml", "name: large")
    for number in range(120):
        large.bundle(f"t{number:03}")

    airflow = PrivateAirflow(folder / "airflow", {"warehouse": str(shop.warehouse)})
    server = f"reader:{quote(PASSWORD, safe='')}@127.0.0.1:{source.port}"
    airflow.environment |= {
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{server}/{postgres_server.new_database().name}",
        "PGDATESTYLE": "ISO",
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__AUTH_MANAGER": "tests.ui.auth_manager.PerDag",
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(
            {"type": "file", "log_file_path": str(folder / "lineage"), "append": True}
        ),
        "AIRFLOW_CONN_SHOP_DB": f"postgres://{server}/{source.name}",
        "AIRFLOW__CORE__XCOM_BACKEND": "tests.ui.xcom_backend.InFiles",
        "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "1",
        "AIRFLOW__DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL": "1",
        "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.4",
        "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
        "CONTRACTFORGE_SECRET_ERASURE_KEY": ERASURE_KEY,
        "XCOM_FOLDER": str(folder),
        "PYTHONPATH": str(REPOSITORY),
    }
    airflow.migrate()
    places = {"shop": shop.root, "large": large.root, "alerts": folder / "alerts"}
    shop.bundle("people", "{type: postgres, conn_id: shop_db, table: people}", PEOPLE)
    shop.bundle("orders", "s.people", ORDERS.format(runbook="http://127.0.0.1:9/runbook"))
    (airflow.dags_folder / "project.py").write_text(DAG_FILE.format(**{key: str(at) for key, at in places.items()}))

    with running(airflow, USERS, prefix="/team/airflow") as clients:

        def start(dag_id, name, **conf):
            body = {"dag_run_id": name, "logical_date": None, "conf": conf}
            clients["dev"].post(f"/dags/{dag_id}/dagRuns", json=body).raise_for_status()

        def ending(dag_id, name):
            return eventually(
                lambda: (run := clients["dev"].get(f"/dags/{dag_id}/dagRuns/{name}").json())["end_date"] and run
            )["state"]

        eventually(lambda: clients["dev"].get("/dags/contractforge_large_access_apply").is_success)
        start("contractforge_shop", "manual__2026-01-01T00:00:00+00:00")
        assert ending("contractforge_shop", "manual__2026-01-01T00:00:00+00:00") == "failed"
        address = str(clients["dev"].base_url).removesuffix("/api/v2/")
        yield SimpleNamespace(
            address=address, clients=clients, start=start, ending=ending, shop=shop, folder=folder, airflow=airflow
        )


@pytest.fixture(scope="package")
def browser():
    require(shutil.which("chromium"), "needs Chromium")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="package")
def cookies_of(site, browser):
    """Each user goes through Airflow's login form once."""

    @cache
    def cookies(name):
        with browser.new_context() as context:
            page = context.new_page()
            page.set_default_timeout(60_000)
            page.goto(site.address + "/")
            page.fill("input[name=username]", name)
            page.fill("input[name=password]", name)
            page.click("button[type=submit]")
            page.get_by_role("link", name="Contracts").wait_for()
            return context.cookies()

    return cookies


@pytest.fixture
def log_in(browser, cookies_of):
    """Gives a blank page in a new window, where that user is logged in."""
    contexts = []

    def as_user(name, width=1280, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 900}, **options))
        contexts[-1].add_cookies(cookies_of(name))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        return page

    yield as_user
    for context in contexts:
        context.close()


@pytest.fixture
def deployed(site, request):
    """A project of this test's own, in the same Airflow."""
    return Deployed(site, f"p{zlib.crc32(request.node.name.encode()):x}")
