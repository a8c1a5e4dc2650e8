"""The writes that remove rows. Their corner cases are in tests/ingestion, on the embedded engine alone."""

import json
from datetime import date

from tests.projects import outcomes
from tests.steps_on import replayed

MAY = [date(2026, 5, day) for day in range(1, 5)]


def test_replace_swaps_the_slices_that_the_batch_holds(lab):
    contract = {
        "mode": "replace",
        "replace_by": ["day", "shop"],
        "select_columns": ["day", "shop", "n"],
        "delete_when": "op = 'D'",
        "quality_rules": {"expressions": [{"name": "small", "expression": "n < 100"}]},
        "on_quality_fail": "quarantine",
    }

    def rows(*values):
        return [{"day": MAY[day], "shop": "a'b", "n": n, "op": "I" if n else "D"} for day, n in values]

    lab.load(rows((0, 1), (0, 2), (0, 500), (1, 3), (2, 4), (3, 5)), **contract)
    result = lab.load(rows((0, 6), (1, None), (2, 700)), **contract)
    assert outcomes(result) == {"inserted": 1, "deleted": 1, "quarantined": 1}
    assert (result["rows_overwritten"], result["slices_replaced"]) == (3, 2)
    assert json.loads(result["slices_json"]) == [
        {"slice": {"day": "2026-05-01", "shop": "a'b"}, "rows_before": 2, "rows_after": 1},
        {"slice": {"day": "2026-05-02", "shop": "a'b"}, "rows_before": 1, "rows_after": 0},
    ]
    assert lab.rows("day", "n") == [(MAY[0], 6), (MAY[2], 4), (MAY[3], 5)]

    replayed(lab, **contract | {"quality_rules": {}})
    assert lab.rows("day", "n") == [(MAY[0], 6), (MAY[2], 700), (MAY[3], 5)]


def test_the_latest_change_of_a_key_wins_and_a_late_one_revives_nothing(lab):
    contract = {"mode": "upsert", "merge_keys": "id", "sequence_by": ["day", "n"], "delete_when": "v IS NULL"}

    def rows(*values):
        return [{"id": key, "day": MAY[day], "n": n, "v": v} for key, day, n, v in values]

    lab.load(rows((1, 0, 9, "a"), (2, 1, 1, "b"), (3, 1, 1, "c"), (4, 1, 10, None)), **contract)
    result = lab.load(
        rows((1, 1, 1, "x"), (1, 1, 2, None), (2, 0, 5, "old"), (3, 1, 2, "new"), (4, 1, 9, "d")), **contract
    )
    assert outcomes(result) == {"deduplicated": 1, "deleted": 1, "late_ignored": 2, "updated": 1}
    assert lab.rows("id", "v") == [(2, "b"), (3, "new")]


def test_detect_deletes_closes_an_absent_key_and_opens_it_when_it_returns(lab):
    contract = {"mode": "historical", "merge_keys": "id", "watermark_columns": "n", "detect_deletes": True}
    rows = [{"id": key, "n": key} for key in (1, 2, 3)]
    lab.load(rows, **contract)
    assert lab.load(rows[1:], **contract)["rows_deleted"] == 1
    assert lab.load(rows, **contract)["rows_inserted"] == 1
    assert lab.rows("id", "is_current") == [(1, False), (1, True), (2, True), (3, True)]
