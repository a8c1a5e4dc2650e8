import json
from datetime import UTC, datetime

from contractforge.errors import QualityError
from tests.projects import outcomes

AT = datetime(2024, 1, 1, 2, 3, 4, 567891, UTC)
ROWS = [
    {"id": 1, "email": "a@example.org", "kind": "NO", "at": AT},
    {"id": 2, "email": None, "kind": "other", "at": AT},
    {"id": 3, "email": "c@example.org", "kind": None, "at": AT},
]
RULES = {"not_null": "email", "accepted_values": {"kind": ["NO", "SE"]}}


def test_quarantine_keeps_each_rejected_row_whole_with_every_rule_it_broke(lab):
    rules = RULES | {
        "required_columns": "id",
        "min_rows": 3,
        "unique_key": ["id", "kind"],
        "max_null_ratio": {"kind": 0.1, "email": 0.5},
        "expressions": [{"name": "has_kind", "expression": "length(kind) > 0", "severity": "warn"}],
    }
    result = lab.load(ROWS, quality_rules=rules, on_quality_fail="quarantine")
    assert (outcomes(result), result.quality_status) == ({"inserted": 2, "quarantined": 1}, "QUARANTINED")
    [(broken, payload, run_id)] = lab.evidence("quarantine", "rule_name", "record_payload", "run_id")
    assert (broken, run_id) == ("email_not_null,kind_accepted_values", result.run_id)
    assert json.loads(payload) == {"id": 2, "email": None, "kind": "other", "at": "2024-01-01T02:03:04.567891Z"}
    assert lab.evidence("quality", "rule_name", "status", "failed_count") == [
        ("email_max_null_ratio", "PASSED", 0),
        ("email_not_null", "FAILED", 1),
        ("has_kind", "WARNED", 1),
        ("kind_accepted_values", "FAILED", 1),
        ("kind_max_null_ratio", "WARNED", 1),
        ("min_rows", "PASSED", 0),
        ("required_columns", "PASSED", 0),
        ("unique_key", "PASSED", 0),
    ]
    assert not list(lab.warehouse.glob("main/ops/*pending*"))


def test_by_default_a_broken_rule_stops_the_run_and_leaves_evidence(lab):
    error = lab.refuses(ROWS, "email_not_null: email is null", quality_rules=RULES)
    assert isinstance(error, QualityError)
    assert (error.result["status"], error.result["rows_read"]) == ("FAILED", 3)
    assert lab.evidence("runs", "status", "quality_status", "write_committed") == [("FAILED", "FAILED", False)]
    assert lab.evidence("errors", "step", "error_type") == [("ingest", "QualityError")]
    assert lab.evidence("state", "last_status") == [("FAILED",)]
    assert lab.evidence("quarantine") == []


def test_warn_writes_the_rows(lab):
    result = lab.load(ROWS, quality_rules=RULES, on_quality_fail="warn")
    assert (outcomes(result), result.quality_status) == ({"inserted": 3}, "WARNED")


def test_abort_rules_stop_the_run_whatever_on_quality_fail_says(lab):
    rules = {
        "min_rows": 4,
        "unique_key": "at",
        "expressions": [{"name": "small", "expression": "id < 3", "severity": "abort"}],
    }
    lab.refuses(
        ROWS, "(?s)min_rows: 3 rows.*small: .*unique_key: 1 duplicate", quality_rules=rules, on_quality_fail="warn"
    )


def test_a_missing_required_column_is_a_recorded_quality_failure(lab):
    lab.refuses(ROWS, "required_columns: the rows lack phone", quality_rules={"required_columns": ["ID", "phone"]})
    assert lab.evidence("quality", "rule_name", "status") == [("required_columns", "FAILED")]


def test_a_rule_is_not_computed_on_rows_that_the_filter_dropped(lab):
    rules = {"expressions": [{"name": "ratio", "expression": "10 / n > 1"}]}
    assert outcomes(lab.load([{"n": 0}, {"n": 2}], filter_expression="n <> 0", quality_rules=rules)) == {
        "filtered": 1,
        "inserted": 1,
    }


def test_loading_again_under_one_run_key_quarantines_no_row_twice(lab):
    contract = {
        "mode": "upsert",
        "merge_keys": "id",
        "quality_rules": RULES,
        "on_quality_fail": "quarantine",
        "run_key": "k",
    }
    lab.load(ROWS, **contract)
    assert lab.load([*ROWS, ROWS[1] | {"id": 4}], **contract).status == "SUCCESS"
    assert [json.loads(payload)["id"] for (payload,) in lab.evidence("quarantine", "record_payload")] == [2, 4]
