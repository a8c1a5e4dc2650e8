"""Ranges, patterns and references, beyond what the conformance suite holds."""

import re
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from contractforge.contracts.whole_value import whole_value_pattern
from tests.projects import outcomes
from tests.steps_on import replayed

QUARANTINING = {"on_quality_fail": "quarantine"}
TO_CUSTOMERS = {"references": [{"columns": "customer", "table": "customers", "to": "id"}]}
ORDERS = {"mode": "upsert", "merge_keys": "id", "quality_rules": TO_CUSTOMERS, **QUARANTINING}
STAFF = ORDERS | {"quality_rules": {"references": [{"columns": "boss", "table": "t", "to": "id"}], "not_null": "pay"}}


def customers(lab, *ids):
    lab.load([{"id": each} for each in ids], target_table="customers", mode="overwrite")


def test_a_range_is_exact_in_every_type(embedded):
    most = Decimal("9" * 38)
    cases = {
        "big": (pa.int64(), 2**63 - 2, 2**63 - 1, {"max": 2**63 - 2}),
        "tiny": (pa.int8(), 127, -1, {"min": -0.5, "max": 1000}),
        "long": (pa.decimal128(38), most, Decimal("9" * 37 + "8"), {"min": str(most)}),
        "infinite": (pa.float64(), 1e308, float("inf"), {"max": "1e308"}),
        "number_text": (pa.string(), "9", "ten", {"min": 1, "max": 10}),
        "day_text": (pa.string(), "2026-01-31T23:00:00Z", "2026-02-01", {"max": "2026-01-31"}),
        "day": (pa.date32(), date(1, 1, 2), date(1, 1, 1), {"min": "0001-01-02", "max": "9999-12-31"}),
        "letter": (pa.string(), "b'", "d", {"min": "a", "max": "c'; --"}),
    }
    rows = pa.table({name: pa.array([good, bad], kind) for name, (kind, good, bad, _) in cases.items()})
    rules = {"ranges": {name: case[3] for name, case in cases.items()}}
    assert outcomes(embedded.load(rows, quality_rules=rules, **QUARANTINING)) == {"inserted": 1, "quarantined": 1}
    assert embedded.evidence("quarantine", "rule_name") == [(",".join(f"{name}_range" for name in cases),)]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"ranges": {"id": {}}}, "ranges.id: give min, max or both"),
        ({"ranges": {"id": {"min": 10, "max": 9}}}, "min is above max"),
        ({"ranges": {"id": {"min": "1,000"}}}, "ranges.id.min: id is bigint, and '1,000' is not a number"),
        ({"ranges": {"day": {"max": "31/01/2026"}}}, "day is date, and '31/01/2026' is not a time"),
        ({"ranges": {"idd": {"min": 1}}}, "Did you mean 'id'"),
        ({"patterns": {"share": "1"}}, "a pattern is for text"),
        ({"patterns": {"id": "(?=1)1"}}, "lookaround.*would not mean the same on every engine"),
        ({"patterns": {"id": "[[:digit:]]"}}, "differs between the engines"),
        ({"patterns": {"id": "1)|(2"}}, "not a valid regular expression"),
        ({"references": {"columns": ["id", "day"], "table": "t", "to": "id"}}, "columns names 2 and to names 1"),
        ({"references": {"columns": "id", "table": "t", "to": "idd"}}, "has no column idd. Did you mean 'id'"),
        ({"references": {"columns": "id", "table": "t", "to": "day"}}, "id is bigint, and main.s.t.day is date"),
        ({"references": {"columns": "id", "table": "nowhere"}}, "main.s.nowhere does not exist; load it first"),
        ({"references": [{"columns": "id", "table": "t"}] * 2}, "another rule is named 'id_references'"),
        ({"freshness": {"column": "id", "max_age": "1 day"}}, "id is bigint, and not a date or a time"),
        ({"freshness": {"column": "day", "max_age": 3}}, "'3' is not a duration"),
        ({"max_drop_ratio": 50}, "for a percentage, write 50%"),
        ({"ranges": {"text": {"max": "current_date()"}}}, "for a bound that moves, use an expression"),
        ({"ranges": {"text": {"max": "1,000"}}}, "ranges.text.max: '1,000' would be compared as text"),
        ({"ranges": {"text": {"min": "31/01/2026"}}}, "would be compared as text"),
        ({"ranges": {"text": {"min": 0, "max": "10k"}}}, "'10k' would be compared as text"),
        ({"min_rows": 1, "severities": {"min_row": "warn"}}, "no such rule. Did you mean 'min_rows'"),
        ({"min_rows": 1, "severities": {"min_rows": "quarantine"}}, "has no row to quarantine"),
        ({"queries": {"name": "q", "query": "DELETE FROM {{ this }}"}}, "queries.0.query|queries\\[0\\].query"),
        ({"queries": {"name": "q", "query": "SELECT idd FROM {{ this }}"}}, "unknown column 'idd'"),
        ({"queries": {"name": "q", "query": "SELECT 1 FROM {{ self }}"}}, "use {{ this }}"),
        ({"queries": {"name": "q", "query": "SELECT {{ secret:a/b }}"}}, "secret placeholder can't be used here"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_with_its_cause(embedded, rules, message):
    embedded.refuses([{"id": 1, "day": date(2026, 1, 1), "share": 0.5, "text": "a"}], message, quality_rules=rules)


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [("a|b", "b", "ab"), ("^a$", "a", "a\n"), (r"[$\]]\$", "]$", "]"), (r"a\\$", "a\\", "a\\$"), ("(?s).", "\n", "")],
)
def test_a_pattern_is_for_the_whole_value(pattern, matching, other):
    anchored = whole_value_pattern(pattern).replace(r"\z", r"\Z")
    assert re.search(anchored, matching)
    assert not re.search(anchored, other)


def test_an_order_waits_for_its_customer_and_a_replay_looks_again(embedded):
    customers(embedded, 1)
    orders, contract = [{"id": 1, "customer": 1}, {"id": 2, "customer": 7}], ORDERS | {"watermark_columns": "id"}
    assert outcomes(embedded.load(orders, **contract)) == {"inserted": 1, "quarantined": 1}
    [message] = [text for (text,) in embedded.evidence("quality", "message") if text]
    assert message == "customer is not in main.s.customers (1 of 2 rows), such as id=2, customer=7"
    assert outcomes(replayed(embedded, **contract)) == {"quarantined": 1}
    customers(embedded, 1, 7)
    assert outcomes(replayed(embedded, **contract)) == {"inserted": 1}
    assert embedded.rows("id") == [(1,), (2,)]


def test_an_unchanged_source_is_skipped_only_while_the_referenced_table_is_unchanged(embedded):
    customers(embedded, 1)
    orders = embedded.source([{"id": 1, "customer": 1}, {"id": 2, "customer": 7}])
    first = embedded.load(orders, **ORDERS)
    assert embedded.load(orders, **ORDERS).repeated_run_id == first.run_id
    customers(embedded, 1, 7)
    assert outcomes(embedded.load(orders, **ORDERS)) == {"unchanged": 1, "inserted": 1}


def test_text_matches_a_number_as_it_is_spelled_and_a_repeated_parent_doubles_no_row(embedded):
    customers(embedded, 7, 7)
    rows = [{"id": n, "customer": text} for n, text in enumerate(["7", "007", "007", None])]
    assert outcomes(embedded.load(rows, **ORDERS)) == {"inserted": 2, "quarantined": 2}


def test_a_deletion_needs_no_parent(embedded):
    contract = ORDERS | {"merge_keys": ["id", "customer"], "delete_when": "gone"}
    customers(embedded, 1)
    embedded.load([{"id": 1, "customer": 1, "gone": False}], **contract)
    customers(embedded, 2)
    assert outcomes(embedded.load([{"id": 1, "customer": 1, "gone": True}], **contract)) == {"deleted": 1}


def test_rows_under_a_rejected_row_of_the_same_table_are_rejected_with_it(embedded):
    def staff(*rows):
        return [dict(zip(("id", "boss", "pay"), row, strict=True)) for row in rows]

    first = embedded.load(staff((1, 1, 9), (2, 1, None), (3, 2, 9), (4, 3, 9), (5, 6, 9), (6, 5, 9)), **STAFF)
    assert outcomes(first) == {"inserted": 3, "quarantined": 3}
    assert outcomes(embedded.load(staff((2, 1, 9)), **STAFF)) == {"inserted": 1}
    assert outcomes(replayed(embedded, **STAFF))["inserted"] == 2
    # An overwrite takes the stored rows away.
    assert outcomes(embedded.load(staff((7, 1, 9), (8, 8, 9)), **STAFF | {"mode": "overwrite"}))["quarantined"] == 1


@pytest.mark.parametrize(
    "slices",
    [
        {"replace_by": "day"},
        {"execution": {"window": {"column": "day", "every": "1 day", "start": "2020-01-01", "end": "2020-01-03"}}},
    ],
    ids=["replace_by", "window"],
)
def test_a_row_that_the_load_replaces_is_no_parent(embedded, slices):
    def staff(*rows):
        return [{"id": id, "boss": boss, "day": date(2020, 1, day), "pay": 1} for id, boss, day in rows]

    contract = {"mode": "replace", "quality_rules": STAFF["quality_rules"], **slices, **QUARANTINING}
    embedded.load(staff((1, 1, 1), (2, 1, 2), (3, 2, 2)), **contract)
    again = {"window_from": "2020-01-02"} if "execution" in slices else {}
    embedded.load(staff((3, 2, 2), (4, 1, 2)), **contract, **again)
    assert embedded.rows("id") == [(1,), (4,)]


def test_a_file_in_which_a_referencing_column_is_all_null_passes(embedded):
    customers(embedded, Decimal(1))
    embedded.load([{"id": 1, "customer": Decimal(1)}], **ORDERS)
    assert outcomes(embedded.load(embedded.file("a.jsonl", '{"id": 2, "customer": null}'), **ORDERS)) == {"inserted": 1}
    embedded.refuses([{"id": 3, "customer": "1"}], "cast one to the other", **ORDERS)


def test_a_rule_on_a_column_that_is_yet_to_arrive_lets_an_empty_source_pass(embedded):
    customers(embedded, 1)
    embedded.load([{"id": 1}])
    rules = TO_CUSTOMERS | {"ranges": {"n": {"min": 0}}, "patterns": {"n": "1"}, "not_null": "n"}
    rules |= {"unique_key": "n", "max_null_ratio": {"n": 0}}
    rules |= {"accepted_values": {"n": [1]}, "expressions": [{"name": "e", "expression": "n > 0"}]}
    assert embedded.load(embedded.file("empty.jsonl", ""), quality_rules=rules).rows_read == 0


def test_text_of_the_wrong_form_is_shown_unless_the_table_has_pii(embedded):
    rows, contract = (
        [{"id": 1, "sku": "A. Sample", "who": None}],
        {"grain": "id", "quality_rules": {"patterns": {"sku": "x"}}},
    )
    embedded.refuses(rows, "such as id=1, sku=A. Sample", **contract)
    embedded.refuses(rows, "(?m)such as id=1$", annotations={"columns": {"who": {"pii": {"type": "name"}}}}, **contract)
