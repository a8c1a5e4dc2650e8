"""The fixed cost of a run: 1,000 rows, in a new warehouse and in one that has seen 2,000 runs."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import DATA, OUR_PYTHON, REPEATS, Cost, process, side_by_side, verdict
from benchmarks.orders import load, wave, write_contract

EARLIER_RUNS = int(os.environ.get("EARLIER_RUNS", 2000))
AGEING = """
import sys, duckdb
from contractforge.cli.main import main
for number in range(int(sys.argv[2])):
    duckdb.sql(f"SELECT * REPLACE ({number}::INT AS o_shippriority) FROM '{sys.argv[1]}'").write_parquet("rows.parquet")
    try:
        main(["run", "orders", "--run-key", str(number)])
    except SystemExit as ending:
        assert not ending.code
"""


def aged(folder: Path, runs: int) -> Path:
    """A project that has been run `runs` times, with every row changed in each run."""
    if not (folder / "aged").exists():
        write_contract(folder, None)
        process([sys.executable, "-c", AGEING, wave("small"), str(runs)], folder)
        (folder / "aged").touch()
    return folder


def change_every_row(folder: Path) -> None:
    change = "SELECT * REPLACE (o_shippriority + 1 AS o_shippriority) FROM 'rows.parquet'"
    rewrite = (
        f"import duckdb, pyarrow.parquet as pq; pq.write_table(duckdb.sql({change!r}).to_arrow_table(), 'rows.parquet')"
    )
    process([sys.executable, "-c", rewrite], folder)


def changing_load(folder: Path) -> Cost:
    change_every_row(folder)
    return load(folder, None)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        imports, first, young, old = side_by_side(
            {
                "importing duckdb, pyarrow and deltalake": partial(
                    process, [OUR_PYTHON, "-c", "import duckdb, pyarrow, deltalake"], Path(scratch)
                ),
                "a first run": lambda: load(Path(tempfile.mkdtemp(dir=scratch)), wave("small")),
                "a later run": partial(changing_load, aged(Path(scratch, "young"), 2)),
                f"a run after {EARLIER_RUNS:,}": partial(
                    changing_load, aged(DATA / f"{EARLIER_RUNS}-runs", EARLIER_RUNS)
                ),
            },
            3 * REPEATS,
        )
    verdict("a first run, in seconds", first.seconds, at_most=2 * imports.seconds + 1)
    verdict("a later run, in seconds", young.seconds, at_most=2 * imports.seconds + 1)
    verdict("after the earlier runs, times as long", old.seconds / young.seconds, at_most=1.1)


if __name__ == "__main__":
    main()
