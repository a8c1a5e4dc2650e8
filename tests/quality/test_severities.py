"""`severities`, and letting one run past a rule."""

import json

from tests.projects import outcomes

ROWS = [{"id": 1, "n": 5, "m": 5}, {"id": 2, "n": 50, "m": 5}, {"id": 3, "n": 5, "m": 50}]
RANGES = {"ranges": {"n": {"max": 9}, "m": {"max": 9}}}


def test_a_results_name_wins_over_its_key(embedded):
    rules = RANGES | {"min_rows": 9, "severities": {"Ranges": "warn", "M_range": "quarantine", "min_rows": "WARN"}}
    assert outcomes(embedded.load(ROWS, quality_rules=rules, on_quality_fail="quarantine"))["quarantined"] == 1
    assert embedded.evidence("quality", "rule_name", "status", "severity") == [
        ("m_range", "FAILED", "quarantine"),
        ("min_rows", "WARNED", "warn"),
        ("n_range", "WARNED", "warn"),
    ]
    rules = RANGES | {"severities": {"n_range": "abort"}}
    assert embedded.refuses(ROWS, "n is not at most 9", quality_rules=rules, on_quality_fail="warn").rules == (
        "n_range",
    )


def test_an_accepted_rule_is_recorded_and_holds_for_that_run_alone(embedded):
    source = embedded.source(ROWS)
    contract = {"mode": "overwrite", "quality_rules": RANGES | {"min_rows": 1}, "on_quality_fail": "quarantine"}
    embedded.load(source, **contract)
    result = embedded.load(source, accept=["n_range", "min_rows"], **contract)
    assert outcomes(result) == {"inserted": 2, "quarantined": 1}
    assert ("n_range", "ACCEPTED") in embedded.evidence("quality", "rule_name", "status")
    [(accepted, who)] = [row for row in embedded.evidence("runs", "accepted_rules_json", "accepted_by") if row[0]]
    assert (json.loads(accepted), bool(who)) == (["n_range"], True)
    assert outcomes(embedded.load(source, **contract)) == {"inserted": 1, "quarantined": 2}


def test_nothing_lets_a_null_or_a_repeated_key_into_the_table(embedded):
    keyed = {"mode": "upsert", "merge_keys": "id"}
    rules = {"not_null": "id", "queries": [{"name": "merge_keys_unique", "query": "SELECT 1"}]}
    embedded.refuses([*ROWS, {"id": None}], "id is null", quality_rules=rules, accept=["not_null"], **keyed)
    embedded.refuses(ROWS * 2, "duplicate keys", quality_rules=rules, accept=["merge_keys_unique"], **keyed)
    rules = {"not_null": "id", "severities": {"not_null": "warn"}}
    result = embedded.load([*ROWS, {"id": None}], quality_rules=rules, on_quality_fail="warn", **keyed)
    assert outcomes(result) == {"inserted": 3, "quarantined": 1}


def test_a_unique_key_that_only_warns_does_not_say_which_rows_are_loaded(embedded):
    contract = {"watermark_columns": "n", "quality_rules": {"unique_key": "id", "severities": {"unique_key": "warn"}}}
    embedded.load(ROWS[:1], **contract)
    embedded.load([ROWS[0], ROWS[0] | {"m": 6}], **contract)
    assert embedded.rows("m") == [(5,), (6,)]


def test_a_missing_required_column_can_warn_or_be_accepted(embedded):
    rules = {"required_columns": "x", "max_null_ratio": {"n": "5%"}}
    embedded.refuses(ROWS, "the rows lack x", quality_rules=rules)
    assert embedded.load(ROWS, quality_rules=rules, accept=["required_columns"]).rows_inserted == 3
    result = embedded.load(ROWS, quality_rules=rules | {"severities": {"required_columns": "warn"}})
    assert result.warnings == ["required_columns: the rows lack x"]
