"""The examples in the README and the manual, run as they are printed."""

import re
import shutil

import contractforge_provider
from tests.manual.walkthrough import Walkthrough
from tests.projects import REPOSITORY


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(encoding="utf-8"), re.S)


def test_the_readmes_contract_loads(project):
    project.write("contracts/customers.ingestion.yaml", blocks("README.md", "yaml")[0])
    project.write("contracts/data/customers.csv", "customer_id,email\n1,a@example.org\n2,\n")
    project.cli("run", "contracts")
    [run] = project.json("query", "SELECT * FROM main.ops.ctrl_ingestion_runs")
    assert (run["rows_inserted"], run["rows_quarantined"]) == (1, 1)


def test_the_python_example_and_the_recipe_for_adopting_a_table_run(project, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_ENGINE", "embedded")
    exec(blocks("docs/commands.md", "python")[0], {})
    project.write("rows.csv", "customer_id,email,updated_at\n1,new@example.org,2024-01-02\n")
    source = "{type: csv, path: rows.csv, options: {header: true, inferSchema: true}}"
    project.cli(
        "run", project.write("more.ingestion.yaml", f"source: {source}\ntarget: {{schema: crm, table: customers}}")
    )
    project.cli("run", project.write("fix.ingestion.yaml", blocks("docs/loading.md", "yaml")[2]))
    assert project.rows("email", table="main.crm.customers") == [("b@example.org",), ("new@example.org",)]


def test_the_watermark_example_loads_a_changed_row_once(embedded, project):
    path = project.write("log.ingestion.yaml", blocks("docs/loading.md", "yaml")[1])
    for status in ("open", "paid"):
        order = {"order_id": 1, "order_date": 20260101, "status": status}
        embedded.load([order], target_schema="shop", target_table="orders", mode="overwrite")
        project.cli("run", path, "--warehouse", embedded.warehouse)
    assert embedded.rows("status", table="main.shop.order_log") == [("open",)]


def test_the_access_example_and_the_evidence_queries_run_on_the_example_project(project):
    project.copy_example().write("silver/s_customers.access.yaml", blocks("docs/access.md", "yaml")[0])
    project.cli("run")
    for query in blocks("docs/evidence.md", "sql"):
        assert project.json("query", query)


def test_the_spark_sql_examples_give_the_printed_answers(project, monkeypatch):
    Walkthrough("docs/spark-sql.md", monkeypatch).follow()


def test_the_airflow_example_builds_its_dags(project, monkeypatch, tmp_path):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "airflow"))
    shutil.copytree(project.copy_example().root, tmp_path / "contracts")
    (tmp_path / "dags").mkdir()
    built, build = [], contractforge_provider.build_dags
    monkeypatch.chdir(tmp_path / "dags")
    monkeypatch.setattr(contractforge_provider, "build_dags", lambda *a, **k: built.extend(build(*a, **k)))
    exec(blocks("docs/airflow.md", "python")[0], {})
    assert [dag.dag_id for dag in built] == [
        f"contractforge_crm{end}" for end in ("", "_access_apply", "_freshness", "_erase")
    ]
    assert built[1].get_task("approve").assigned_users == [{"id": "security", "name": "security"}]


def test_the_alert_example_mails_the_owner_with_text_that_stays_text(project, monkeypatch, tmp_path):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "airflow"))
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier
    from airflow.sdk import DAG

    from contractforge_provider.alerts import Alert, notify

    sent, names = [], {}
    monkeypatch.setattr(SmtpNotifier, "notify", lambda mail, context: sent.append((mail.to, mail.html_content)))
    monkeypatch.setattr(contractforge_provider, "build_dags", lambda *_, **given: names.update(given))
    exec(blocks("docs/airflow.md", "python")[1], {})
    for owner in ("a", "b"):
        alert = Alert(kind="failure", table="t", bundle="t", title="T", message="<{{ 1 }}>", url="u", owner=owner)
        notify(names["notifier"], {"dag": DAG("any")}, alert)
    assert sent == [(f"{who}@example.org", f"<pre>T\n&lt;{{{{ 1 }}}}&gt;\nOwner: {who}\nu</pre>") for who in "ab"]


def test_every_link_in_the_manual_leads_somewhere():
    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], page.name


def test_the_recipes_for_replacing_and_deleting_run(embedded, project):
    lines, changes, accounts = (
        project.write(f"{n}.ingestion.yaml", text) for n, text in enumerate(blocks("docs/replacing.md", "yaml"))
    )
    project.write("order_lines.csv", "order_id,line\n7,1\n7,2\n7,3\n8,1\n")
    project.cli("run", lines)
    project.write("order_lines.csv", "order_id,line\n7,1\n7,2\n")
    assert blocks("docs/replacing.md", "text")[0] in project.cli("run", lines, "--dry-run").output

    project.write(
        "customer_changes.csv", "customer_id,email,change_number,op\n1,,3,D\n1,a@example.org,1,I\n2,b@example.org,2,I\n"
    )
    project.cli("run", changes)
    assert project.rows("customer_id", table="main.crm.customers") == [(2,)]

    for ids in ([1, 2], [2]):
        rows = [{"account_id": key, "updated_at": key} for key in ids]
        embedded.load(rows, target_schema="crm", target_table="accounts", mode="overwrite")
        project.cli("run", accounts, "--warehouse", embedded.warehouse)
    assert embedded.rows("account_id", table="main.silver.accounts") == [(2,)]


def test_the_daily_commands_run_on_the_example_project(project, monkeypatch):
    project.copy_example()
    Walkthrough("docs/commands.md", monkeypatch).follow()
    assert (project.root / "customers.parquet").exists()
