"""Following 10,000 changes of a Delta table with `read.changes`, at two sizes of the table.

ROWS sets the larger size, and the smaller is a tenth of it. The changes are of recent keys, or all over the table.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.following import keep, run, timed
from benchmarks.measuring import Cost, process, side_by_side, verdict
from benchmarks.orders import run_in_duckdb

ROWS = int(os.environ.get("ROWS", 15_000_000))
_INSERTS, _UPDATES, _DELETES = 4_000, 4_000, 2_000
_RECENT_KEYS = 60_000
_BOOKINGS = """
    SELECT n AS booking_id, DATE '2025-01-01' + (hash(n) % 365)::INT AS booked_on, (hash(n, 1) % 2000)::INT AS hotel_id,
        'guest-' || hash(n, 2) % 5000000 AS guest, {status} AS status, (hash(n, 5) % 7 + 1)::INT AS nights,
        (hash(n, 6) % 90000 / 100 + 40)::DECIMAL(9, 2) AS amount, md5(n::VARCHAR)[:12] AS reference
    FROM ({keys}) AS numbers(n, place)
"""
_KEYED = "mode: upsert\nmerge_keys: booking_id\n"
_CONTRACTS = {
    "bookings": f"source: {{type: parquet, path: delivery.parquet}}\n{_KEYED}delete_when: status = 'deleted'\n",
    "follower": f"source: {{type: table, table: s.bookings, read: {{changes: true}}}}\n{_KEYED}",
    "whole": f"source: {{type: table, table: s.bookings}}\n{_KEYED}detect_deletes: true\n",
}
_CHECK = """
import sys, deltalake, duckdb, pyarrow
one, other = (f"read_parquet({deltalake.DeltaTable(name).file_uris()})" for name in ("bookings", "follower"))
assert len({duckdb.execute(f"SELECT count(*), sum(hash(t)) FROM {rows} t").fetchone() for rows in (one, other)}) == 1
runs = pyarrow.table(deltalake.DeltaTable("../ops/ctrl_ingestion_runs").scan()).to_pylist()
last = max(runs, key=lambda run: run["run_ts_utc"])
assert last["rows_written"] == 10_000, last["rows_written"]
open(sys.argv[1], "w").write(last["changes_note"])
"""


def deliver(folder: Path, keys: str, status: str = "'confirmed'") -> None:
    run_in_duckdb(f"COPY ({_BOOKINGS.format(keys=keys, status=status)}) TO 'delivery.parquet'", folder)
    run(folder, "bookings")


def set_up(folder: Path, rows: int) -> None:
    """Keep the warehouse as `.unchanged`, and as `.recent` and `.scattered` with the changes in the source alone."""
    folder.mkdir()
    for stem, text in _CONTRACTS.items():
        (folder / f"{stem}.ingestion.yaml").write_text(f"{text}target: {{schema: s, table: {stem}}}\n")
    deliver(folder, f"SELECT range, 0 FROM range({rows})")
    run(folder, "follower")
    run(folder, "whole")
    keep(folder / ".contractforge", folder / ".unchanged")
    for name, span in (("recent", _RECENT_KEYS), ("scattered", rows)):
        keep(folder / ".unchanged", folder / ".contractforge")
        old = f"SELECT {rows} - 1 - range * {span // (_UPDATES + _DELETES)}, range FROM range({_UPDATES + _DELETES})"
        new = f"SELECT {rows} + range, 1 FROM range({_INSERTS})"
        deliver(folder, f"{old} UNION ALL {new}", "if(place % 3 = 0, 'deleted', 'cancelled')")
        keep(folder / ".contractforge", folder / f".{name}")
        run(folder, "follower")
        process([sys.executable, "-c", _CHECK, folder / "note"], folder / ".contractforge/warehouse/main/s")
        print(f"  {rows:,} rows, {name} changes: read {(folder / 'note').read_text()}", flush=True)


def at_both_sizes(scratch: Path, name: str, start: str, stem: str) -> list[Cost]:
    sizes = (ROWS // 10, ROWS)
    return side_by_side({f"{rows:,} rows, {name}": partial(timed, scratch / str(rows), start, stem) for rows in sizes})


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for rows in (ROWS // 10, ROWS):
            set_up(scratch / str(rows), rows)
        at_both_sizes(scratch, "no change", ".unchanged", "follower")
        for changes in ("recent", "scattered"):
            at_both_sizes(scratch, f"{changes}, detect_deletes", f".{changes}", "whole")
            small, large = at_both_sizes(scratch, f"{changes}, read.changes", f".{changes}", "follower")
            verdict(f"{changes} changes, ten times the rows, times as long", large.seconds / small.seconds, at_most=2)


if __name__ == "__main__":
    main()
