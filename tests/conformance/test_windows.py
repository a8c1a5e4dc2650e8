"""Windows give one table on every engine. The corner cases are in tests/windows."""

from datetime import UTC, datetime

import pyarrow as pa

from tests.projects import outcomes


def test_days_of_a_time_zone_are_loaded_once_and_then_one_again(lab):
    """In New York, 9 March 2025 has 23 hours, and ends at 04:00 in UTC."""
    times = [
        datetime(2025, 3, day, hour, minute, tzinfo=UTC) for day, hour, minute in [(9, 4, 59), (10, 3, 59), (10, 4, 0)]
    ]
    window = {
        "column": "at",
        "every": "1 day",
        "start": "2025-03-08",
        "end": "2025-03-10",
        "timezone": "America/New_York",
    }
    contract = {"mode": "replace", "execution": {"window": window}, "on_quality_fail": "quarantine"}

    first = lab.load(pa.table({"id": [1, 2, 3, 4], "at": [*times, None]}), **contract)
    assert outcomes(first) == {"inserted": 2, "quarantined": 1, "already_loaded": 1}
    assert (first.windows_loaded, lab.rows("id")) == (2, [(1,), (2,)])

    again = lab.load(pa.table({"id": [11, 12, 13], "at": times}), **contract, window_from="2025-03-09")
    assert (outcomes(again), again.rows_overwritten) == ({"inserted": 1}, 1)
    assert lab.rows("id") == [(1,), (12,)]
    assert lab.evidence("runs", "window_label") == [("2025-03-08",), ("2025-03-09",), ("2025-03-09",)]

    # The table's key 12 is from the second day.
    keyed = contract | {"mode": "upsert", "merge_keys": "id", "window_to": "2025-03-09"}
    lab.refuses(pa.table({"id": [12], "at": times[:1]}), "would undo a change of their key", **keyed)
