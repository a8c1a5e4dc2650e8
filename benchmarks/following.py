"""An aggregate that follows its input, with one changed day of 365, against its full recomputation.

ROWS sets the size of the input.
"""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import CONTRACTFORGE, Cost, process, side_by_side, verdict
from benchmarks.orders import run_in_duckdb

ROWS = int(os.environ.get("ROWS", 15_000_000))
_BOOKINGS = f"""
    SELECT n AS booking_id, DATE '2025-01-01' + (n * 365 // {ROWS})::INT AS booked_on,
        (hash(n, 1) % 2000)::INT AS hotel_id, 'guest-' || hash(n, 2) % {ROWS // 3} AS guest,
        ['web', 'app', 'agent', 'phone'][(hash(n, 3) % 4 + 1)::INT] AS channel,
        if(hash(n, 4) % 10 = 0, 'cancelled', 'confirmed') AS status, (hash(n, 5) % 7 + 1)::INT AS nights,
        (hash(n, 6) % 90000 / 100 + 40)::DECIMAL(9, 2) AS amount, md5(n::VARCHAR)[:12] AS reference
    FROM range({ROWS}) AS numbers(n)
"""
_INPUTS = {
    "bookings.parquet": _BOOKINGS,
    "hotels.parquet": "SELECT n::INT AS hotel_id, 'city-' || n % 100 AS city FROM range(2000) AS numbers(n)",
    "corrected.parquet": """
        SELECT * REPLACE ((amount + (booking_id % 10 = 0)::INT)::DECIMAL(9, 2) AS amount) FROM 'bookings.parquet'
        WHERE booked_on = '2025-07-01'
    """,
}
_LOAD = "source: {{type: parquet, path: {0}.parquet}}\ntarget: {{schema: s, table: {0}}}\n{1}\n"
_AGGREGATE = "source: {{type: sql, query_file: {0}.sql}}\ntarget: {{schema: s, table: {0}_{1}}}\n{2}\n"
_MODES = {
    "whole": "mode: overwrite",
    "following": "mode: replace\nreplace_by: day\nrefresh: {changed_in: bookings, by: {day: booked_on}}",
}
_QUERIES = {
    "report": """
        SELECT b.booked_on AS day, h.city, b.channel, count(*) AS bookings, count(DISTINCT b.guest) AS guests,
            count(DISTINCT b.hotel_id) AS hotels, count_if(b.status = 'cancelled') AS cancellations,
            sum(b.nights) AS nights, sum(CASE WHEN b.status = 'confirmed' THEN b.amount END) AS revenue,
            median(b.amount) AS median_amount
        FROM bookings b JOIN hotels h ON b.hotel_id = h.hotel_id
        GROUP BY ALL
    """,
    "sum": "SELECT booked_on AS day, sum(amount) AS revenue FROM bookings GROUP BY booked_on",
}
_WAREHOUSE = ".contractforge/warehouse/main/s"


def run(folder: Path, stem: str) -> Cost:
    return process([*CONTRACTFORGE, "run", stem], folder)


def set_up(folder: Path) -> None:
    """Load the input and the aggregates, keep the warehouse as `unchanged`, and then correct one day."""
    run_in_duckdb("; ".join(f"COPY ({query}) TO '{name}'" for name, query in _INPUTS.items()), folder)
    (folder / "hotels.ingestion.yaml").write_text(_LOAD.format("hotels", "mode: overwrite"))
    (folder / "bookings.ingestion.yaml").write_text(_LOAD.format("bookings", "mode: replace\nreplace_by: booked_on"))
    for name, query in _QUERIES.items():
        (folder / f"{name}.sql").write_text(query)
        for way, keys in _MODES.items():
            (folder / f"{name}_{way}.ingestion.yaml").write_text(_AGGREGATE.format(name, way, keys))
    run(folder, ".")
    keep(folder / ".contractforge", folder / ".unchanged")
    (folder / "corrected.parquet").replace(folder / "bookings.parquet")
    run(folder, "bookings")
    keep(folder / ".contractforge", folder / ".corrected")


def keep(warehouse: Path, copy: Path) -> None:
    """Copy a warehouse. Data files never change, so they are hard-linked."""

    def link_or_copy(source: str, target: str) -> None:
        (os.link if source.endswith(".parquet") else shutil.copy2)(source, target)

    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(warehouse, copy, copy_function=link_or_copy)


def timed(folder: Path, start: str, stem: str) -> Cost:
    keep(folder / start, folder / ".contractforge")
    return run(folder, stem)


def require_equal(folder: Path, name: str) -> None:
    """The following table must equal the overwritten one, after computing one slice."""
    timed(folder, ".corrected", f"{name}_following")
    run(folder, f"{name}_whole")
    check = """
import sys, deltalake, pyarrow
def rows(path): return pyarrow.table(deltalake.DeltaTable(path).scan()).to_pylist()
one, other = (sorted(map(repr, rows(f"{sys.argv[1]}_{way}"))) for way in ("following", "whole"))
assert one == other
assert any(str(run["refresh_note"]).startswith("1 slice,") for run in rows("../ops/ctrl_ingestion_runs"))
"""
    process([sys.executable, "-c", check, name], folder / _WAREHOUSE)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        set_up(folder := Path(scratch))
        for name in _QUERIES:
            require_equal(folder, name)
            cases = {
                f"{name} of {ROWS:,} rows, overwrite": partial(timed, folder, ".corrected", f"{name}_whole"),
                f"{name}, refresh, one changed day": partial(timed, folder, ".corrected", f"{name}_following"),
                f"{name}, refresh, no change (start-up)": partial(timed, folder, ".unchanged", f"{name}_following"),
            }
            whole, one_day, _ = side_by_side(cases)
            if name == "report":
                verdict("one changed day, times its full recomputation", one_day.seconds / whole.seconds, at_most=1 / 3)
            else:
                print(f"one changed day, times its full recomputation: {one_day.seconds / whole.seconds:.2f}\n")


if __name__ == "__main__":
    main()
