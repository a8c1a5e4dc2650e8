"""Each check fails and passes, on every engine. A load on Spark is slow, so one load judges many rules."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa

from tests.projects import outcomes

NOW = datetime.now(UTC).replace(microsecond=0)


def results(lab, run_id):
    rows = lab.evidence("quality", "run_id", "rule_name", "status", "failed_count")
    return {name: (status, count) for run, name, status, count in rows if run == run_id}


def test_row_rules_pass_good_rows_and_quarantine_the_others(lab):
    lab.load([{"id": 1, "shop": "a"}, {"id": 2, "shop": "b"}], target_table="customers")
    good = {"customer": 1, "shop": "a", "price": Decimal("0.10"), "share": 0.1, "sku": "AB-1", "at": NOW, "boss": None}
    changes = [
        {},
        dict.fromkeys(good),
        {"price": Decimal("99.99"), "at": datetime(2999, 1, 1, 23, 59, tzinfo=UTC), "sku": "ab-22", "boss": 0},
        {"price": Decimal("0.09")},
        {"share": float("nan")},
        {"at": datetime(2999, 1, 2, tzinfo=UTC)},
        {"sku": "AB-1\n"},
        {"sku": "xAB-1"},
        {"sku": "AB-\N{ARABIC-INDIC DIGIT ONE}"},
        {"customer": 2},
        {"boss": 9},
    ]
    rows = pa.Table.from_pylist([{"id": n} | good | each for n, each in enumerate(changes)])
    rows = rows.set_column(4, "share", rows["share"].cast(pa.float32()))
    rules = {
        "ranges": {
            "price": {"min": 0.095, "max": 1e30},
            "share": {"max": 0.1},
            "at": {"min": date(2020, 1, 1), "max": date(2999, 1, 1)},
            "id": {"min": -0.5},
        },
        "patterns": {"sku": r"(?i)^[A-Z]{2}-\d+$|none", "id": r"\d+"},
        "references": [
            {"columns": ["customer", "shop"], "table": "customers", "to": ["id", "shop"]},
            {"columns": "boss", "table": "t", "to": "id"},
            {"columns": "customer", "table": "s.customers", "to": "id"},
        ],
    }
    result = lab.load(rows, quality_rules=rules, on_quality_fail="quarantine")
    assert outcomes(result) == {"inserted": 3, "quarantined": 8}
    assert lab.rows("id") == [(0,), (1,), (2,)]
    assert results(lab, result.run_id) == {
        "price_range": ("FAILED", 1),
        "share_range": ("FAILED", 1),
        "at_range": ("FAILED", 1),
        "id_range": ("PASSED", 0),
        "sku_pattern": ("FAILED", 3),
        "id_pattern": ("PASSED", 0),
        "customer_shop_references": ("FAILED", 1),
        "boss_references": ("FAILED", 1),
        "customer_references": ("PASSED", 0),
    }


def test_rules_on_the_whole_load_pass_and_then_fail_before_the_commit(lab):
    contract = {
        "mode": "upsert",
        "merge_keys": "id",
        "delete_when": "gone",
        "on_quality_fail": "quarantine",
        "quality_rules": {
            "ranges": {"amount": {"max": 100}},
            "freshness": {"column": "at", "max_age": "1 day"},
            "max_drop_ratio": 0.2,
            "max_removed_ratio": 0.2,
            "max_quarantined_ratio": 0.25,
            "queries": [
                {
                    "name": "balances",
                    "query": "SELECT sum(amount) AS total FROM {{ this }} HAVING sum(amount) <> 0",
                    "message": "the entries don't balance",
                }
            ],
        },
    }
    old = datetime.now(UTC).replace(microsecond=0) - timedelta(days=3)
    amounts = [5, -5, 7, -7]
    rows = [{"id": n, "amount": amount, "at": old if n else NOW, "gone": False} for n, amount in enumerate(amounts)]
    first = lab.load(rows, **contract)
    assert set(results(lab, first.run_id).values()) == {("PASSED", 0)}

    error = lab.refuses([rows[0] | {"gone": True}, rows[1] | {"amount": 101}], "nothing was written", **contract)
    assert str(error).splitlines()[1:] == [
        "  max_drop_ratio: 2 rows were read, 50.0% fewer than the last load (4); at most 20% is allowed",
        "  max_removed_ratio: the load removes 1 of the table's 4 rows (25.0%); at most 20% is allowed",
        "  max_quarantined_ratio: 1 of 2 rows are rejected (50.0%); at most 25% is allowed",
        f"  freshness: the newest at ({old:%Y-%m-%d %H:%M:%S}) is 3 d old; at most 1 day is allowed",
        "  balances: the entries don't balance: the query returns 1 row, and none is allowed, such as total=-5",
    ]
    assert error.rules == ("max_drop_ratio", "max_removed_ratio", "max_quarantined_ratio", "freshness", "balances")
    assert lab.evidence("quarantine") == []
