import shutil

from tests.projects import REPOSITORY, outcomes
from tests.servers.postgres import PASSWORD, Database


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
