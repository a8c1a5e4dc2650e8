import shutil

from tests.projects import REPOSITORY, outcomes
from tests.servers.postgres import PASSWORD, Database


def test_the_examples_corrections_replace_a_day_in_the_feed_and_its_aggregate_and_delete_an_order(project):
    def loads(*options):
        return {each["bundle"]: each["ingest"] for each in project.json("run", *options)["bundles"]}

    def fourth_of_march():
        takings = project.rows("day", "receipts", "takings", table="main.crm_gold.g_till_sales_by_day")
        assert len(takings) == 7
        return next((receipts, str(amount)) for day, receipts, amount in takings if day.day == 4)

    project.copy_example(with_tills=True)
    assert loads()["s_till_sales"]["windows_loaded"] == 7
    assert fourth_of_march() == (4, "34.00")
    assert (1009,) in project.rows("order_id", table="main.crm.s_orders")

    shutil.copytree(project.root / "corrections", project.root / "data", dirs_exist_ok=True)
    corrected = loads("--from", "2026-03-04", "--to", "2026-03-05")
    assert (corrected["s_till_sales"]["rows_overwritten"], outcomes(corrected["s_till_sales"])) == (4, {"inserted": 3})
    assert corrected["g_till_sales_by_day"]["slices_replaced"] == corrected["s_orders"]["rows_deleted"] == 1
    assert fourth_of_march() == (3, "27.75")
    assert (1009,) not in project.rows("order_id", table="main.crm.s_orders")
    assert ("day=2026-03-04/sales.csv",) in project.rows("source_file", table="main.crm.s_till_sales")


def test_the_postgres_example_loads_and_then_reads_only_what_changed(project, postgres_server, monkeypatch):
    ignored = shutil.ignore_patterns(".contractforge")
    shutil.copytree(REPOSITORY / "examples/postgres", project.root, dirs_exist_ok=True, ignore=ignored)
    monkeypatch.setenv("SHOP_DB_PASSWORD", PASSWORD)
    postgres_server.run(f"\\i '{REPOSITORY}/docker/shop.sql'")
    shop = Database(postgres_server.folder, postgres_server.port, "shop")
    for key, value in {"HOST": f"127.0.0.1:{shop.port}", "LOGIN": "shop", "PASSWORD": PASSWORD}.items():
        monkeypatch.setenv(f"CONTRACTFORGE_SECRET_SHOP_DB_{key}", value)

    assert "warning" not in project.cli("run").output
    shop.run("UPDATE order_lines SET quantity = 9, updated_at = '2027-01-01' WHERE line_id = 1")
    assert outcomes(project.json("run")["bundles"][0]["ingest"]) == {"updated": 1, "unchanged": 2}
    [sold] = project.json("query", "SELECT sum(units) AS units FROM main.shop_gold.g_product_sales")
    assert sold["units"] == int(shop.run("SELECT sum(quantity) FROM order_lines"))
