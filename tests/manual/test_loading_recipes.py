"""The recipes for loading, each run as it is printed. Each test then tries what its page only says in words."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.manual.walkthrough import Walkthrough
from tests.prerequisites import require


@pytest.fixture
def follow(project, monkeypatch):
    return lambda name: Walkthrough(f"docs/recipes/{name}.md", monkeypatch).follow()


def test_onboarding_a_database(follow, project):
    require(shutil.which("sqlite3"), "needs the sqlite3 command")
    follow("onboard-a-database")
    assert project.rows("id", "email", table="main.bronze.customers") == [
        (1, "one@example.org"),
        (2, "two@example.org"),
    ]
    assert project.rows("id", "total", "note", table="main.bronze.orders") == [
        (10, Decimal("25.50"), None),
        (11, Decimal("45.00"), None),
    ]

    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript("ALTER TABLE orders ADD COLUMN channel TEXT DEFAULT 'web'")
    assert "channel" in project.cli("run", status=(1, 2)).output
    project.edit("bronze/orders.ingestion.yaml", "  note: string\n", "  note: string\n  channel: string\n")
    project.cli("run")
    assert project.rows("id", "channel", table="main.bronze.orders") == [(10, "web"), (11, "web")]


def test_a_daily_file_and_its_correction(follow, project):
    follow("daily-file")
    loaded = [
        (101, date(2026, 3, 1), Decimal("9.50")),
        (102, date(2026, 3, 1), Decimal("24.00")),
        (104, date(2026, 3, 2), Decimal("15.00")),
        (105, date(2026, 3, 3), Decimal("9.50")),
        (106, date(2026, 3, 3), Decimal("15.00")),
    ]
    assert project.rows("receipt", "day", "amount", table="main.shop.sales") == loaded

    shutil.rmtree(project.root / "sales/day=2026-03-02")
    project.write("sales/day=2026-03-03/sales_v2.csv", "receipt,item,amount\n106,tray,15.00\n")
    project.write("sales/day=2026-03-03/_half_copied.csv", "receipt,item,amount\n107,tr")
    project.cli("run")
    assert project.rows("receipt", "day", "amount", table="main.shop.sales") == [*loaded, loaded[-1]]


def test_a_backfill(follow, project):
    follow("backfill")
    loaded = [(1, 10), (2, 25), (3, 40), (4, 15), (5, 30)]
    assert project.rows("order_id", "amount", table="main.shop.orders") == loaded

    project.edit("orders.csv", "\n5,", "\n6,2026-03-30 10:00:00,60\n7,2026-01-30 10:00:00,70\n5,")
    project.edit("orders.ingestion.yaml", "every:", "lookback: 1, every:")
    project.cli("run")
    assert project.rows("order_id", "amount", table="main.shop.orders") == [*loaded, (6, 60)]


def test_a_history(follow, project):
    follow("history")
    table = "main.crm.customer_history"
    assert project.rows("customer_id", "plan", "logins", "valid_to", table=table) == [
        (1, "free", 3, datetime(2026, 3, 1, 8, tzinfo=UTC)),
        (1, "team", 5, None),
        (2, "team", 8, None),
        (3, "free", 1, None),
    ]

    assert "--discard-history" in project.cli("run", "--full-refresh", status=2).output
    project.edit("customers.csv", "3,free,1,2026-03-03 12:00:00\n", "")
    project.edit("customers.ingestion.yaml", "merge_keys:", "detect_deletes: true\nmerge_keys:")
    project.cli("run")
    assert project.rows("customer_id", "is_current", table=table) == [(1, False), (1, True), (2, True), (3, False)]


def test_deletes(follow, project):
    follow("deletes")
    assert project.rows("name", table="main.shop.products") == [("mug",), ("teapot",), ("tray",)]
    assert project.rows("account_id", "plan", table="main.shop.accounts") == [(1, "team")]

    project.write("changes.csv", "change_number,op,account_id,plan\n4,U,2,team\n")
    project.cli("run", "--accept", "max_removed_ratio")
    assert project.rows("name", table="main.shop.products") == [("mug",)]
    assert project.rows("account_id", "plan", table="main.shop.accounts") == [(1, "team")]
