"""A backfill of 365 small windows in one process: the time for each, and whether the last are as quick as the first."""

import json
import os
import statistics
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from benchmarks.measuring import OUR_PYTHON, chosen, process, verdict

WINDOWS, ROWS_A_WINDOW, COMPARED = int(os.environ.get("WINDOWS", 365)), 1000, 30
SOURCE = f"""
import duckdb
duckdb.sql('''
    SELECT range AS id, TIMESTAMPTZ '2020-01-01 00:00:00Z' + to_seconds(range * 86400 // {ROWS_A_WINDOW}) AS created_at,
        'customer ' || range % 997 AS customer, (range % 10007 / 100)::DECIMAL(10, 2) AS amount
    FROM range({WINDOWS * ROWS_A_WINDOW})
''').write_parquet("events.parquet")
"""
BACKFILL = f"""
import json, sys, time
from datetime import date, timedelta
from pathlib import Path
import contractforge
clocks = []
start = date(2020, 1, 1)
window = {{"column": "created_at", "every": "1 day", "start": start, "end": start + timedelta({WINDOWS})}}
result = contractforge.ingest(
    {{"type": "parquet", "path": "events.parquet"}},
    target_table="events",
    mode=sys.argv[1],
    **({{"merge_keys": "id"}} if sys.argv[1] == "upsert" else {{}}),
    execution={{"window": window}},
    quality_rules={{"not_null": ["id"]}},
    run_key="backfill",
    on_window=lambda report: clocks.append((time.monotonic(), time.process_time())),
)
assert (result.windows_loaded, result.rows_inserted) == ({WINDOWS}, {WINDOWS * ROWS_A_WINDOW})
Path("clocks.json").write_text(json.dumps(clocks))
"""


def backfill(mode: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, python = Path(scratch), OUR_PYTHON if OUR_PYTHON.exists() else sys.executable
        process([python, "-c", SOURCE], folder)
        cost = process([python, "-c", BACKFILL, mode], folder)
        clocks = json.loads((folder / "clocks.json").read_text())
    print(f"{mode}, {WINDOWS} windows of {ROWS_A_WINDOW:,} rows: {cost}")
    growth = []
    for name, readings in zip(("seconds", "seconds of CPU"), zip(*clocks, strict=True), strict=True):
        each = [later - earlier for earlier, later in pairwise(readings)]
        first, last = statistics.median(each[:COMPARED]), statistics.median(each[-COMPARED:])
        print(f"  {name} for one of the first {COMPARED} windows: {first:.3f}; of the last: {last:.3f}")
        growth.append(last / first)
    verdict("seconds for each window", cost.seconds / WINDOWS, at_most=0.5)
    verdict("the last windows, times as long as the first", growth[0], at_most=1.25)


def main() -> None:
    for mode in chosen("MODES", ["replace", "append", "upsert"]):
        backfill(mode)


if __name__ == "__main__":
    main()
