"""Replacing one day of orders, in a table of 1.5 million rows and in one of 15 million."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import CONTRACTFORGE, Cost, process, side_by_side, verdict
from benchmarks.orders import TABLE, require_equal, run_in_duckdb, wave
from benchmarks.scaling import SIZES

_CONTRACT = """
source: {type: parquet, path: rows.parquet}
target: {schema: tpch, table: orders}
mode: replace
replace_by: o_orderdate
"""
_DAY = "o_orderdate = DATE '1995-03-15'"
_CORRECTED = f"""
    SELECT * REPLACE ((o_totalprice + 1)::DECIMAL(15, 2) AS o_totalprice) FROM 'first.parquet'
    WHERE {_DAY} AND o_orderkey % 10 <> 1
"""


def load(folder: Path, file: Path) -> Cost:
    folder.mkdir(exist_ok=True)
    (folder / "orders.ingestion.yaml").write_text(_CONTRACT)
    (folder / "rows.parquet").unlink(missing_ok=True)
    (folder / "rows.parquet").symlink_to(file)
    return process([*CONTRACTFORGE, "run", "orders"], folder)


def made(name: str, query: str, scale: int) -> Path:
    if not (file := wave("first", scale).with_name(f"{name}.parquet")).exists():
        run_in_duckdb(f"COPY ({query}) TO '{file.name}'", file.parent)
    return file


def one_day(folder: Path, scale: int) -> Cost:
    """Replace one day in a copy of the first load's warehouse. That load's source is sorted by key, not by day."""
    shutil.rmtree(copy := folder / "copy", ignore_errors=True)
    shutil.copytree(folder / str(scale), copy, symlinks=True)
    cost = load(copy, made("one-day", _CORRECTED, scale))
    expected = made("after-one-day", f"FROM 'first.parquet' WHERE NOT {_DAY} UNION ALL FROM 'one-day.parquet'", scale)
    require_equal(copy / TABLE, expected)
    return cost


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        side_by_side(
            {f"first load, {n}": partial(load, folder / str(s), wave("first", s)) for n, s in SIZES.items()}, 1
        )
        small, large = side_by_side({f"one day in {n}": partial(one_day, folder, s) for n, s in SIZES.items()})
        verdict("in ten times the table, times as long", large.seconds / small.seconds, at_most=2)


if __name__ == "__main__":
    main()
