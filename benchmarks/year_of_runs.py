"""Whether a load slows down as its control tables grow.

From the repository's root: python -m benchmarks.year_of_runs [RUNS]
"""

import statistics
import sys
import tempfile
import time

import pyarrow as pa

from contractforge import ingest


def seconds_for_run(warehouse: str, day: int) -> float:
    rows = pa.table({"id": [1, 2, 3], "day": [day] * 3, "email": ["a@example.org", "b@example.org", None]})
    began = time.monotonic()
    ingest(
        rows,
        target_table="t",
        warehouse=warehouse,
        run_key=str(day),
        mode="upsert",
        merge_keys="id",
        watermark_columns="day",
        quality_rules={"not_null": "email"},
        on_quality_fail="quarantine",
        annotations={"columns": {"email": {"pii": {"type": "email"}}}},
        operations={"criticality": "low"},
    )
    return time.monotonic() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        times = [seconds_for_run(folder, day) for day in range(int(sys.argv[1]) if sys.argv[1:] else 365)]
    first, last = statistics.median(times[:50]), statistics.median(times[-50:])
    print(f"{len(times)} runs; median of the first 50: {first:.2f} s, of the last 50: {last:.2f} s")
