"""A small source with a row at noon of each day, and a contract that loads it by day."""

from datetime import UTC, datetime

import pyarrow as pa


def at(day, hour=0, month=1):
    return datetime(2025, month, day, hour, tzinfo=UTC)


def events(*days, value="a"):
    """A row for each day of January 2025, whose id is its place in the list. None gives a row without a time."""
    times = pa.array([day and at(day, 12) for day in days], pa.timestamp("us", "UTC"))
    return pa.table(
        {
            "id": pa.array(range(1, len(days) + 1), pa.int64()),
            "at": times,
            "v": pa.array([value] * len(days), pa.string()),
        }
    )


def daily(mode="replace", end="2025-01-04", **window):
    window = {"column": "at", "every": "1 day", "start": "2025-01-01", "end": end, **window}
    return {"mode": mode, "execution": {"window": window}}


def labels(result):
    return [window["label"].removeprefix("2025-01-") for window in result.windows]
