"""How a load's cost grows with its rows, with its table, and with its rules."""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import Cost, side_by_side, verdict
from benchmarks.orders import TABLE, load, require_equal, wave


def first_load(root: Path, scale: int, rules: int = 3) -> Cost:
    shutil.rmtree(folder := root / f"loaded-{scale}", ignore_errors=True)
    cost = load(folder, wave("first", scale), rules)
    require_equal(folder / TABLE, wave("first", scale))
    return cost


def later_load(root: Path, scale: int, name: str) -> Cost:
    """Into a copy of the first load's warehouse."""
    shutil.rmtree(folder := root / "later", ignore_errors=True)
    shutil.copytree(
        root / f"loaded-{scale}", folder, copy_function=os.link, ignore=shutil.ignore_patterns("*.yaml", "rows.*")
    )
    before = set((folder / TABLE).glob("*.parquet"))
    cost = load(folder, wave(name, scale))
    if name == "second":
        require_equal(folder / TABLE, wave(name, scale))
    else:
        print(f"    wrote {len(set((folder / TABLE).glob('*.parquet')) - before)} files beside {len(before)}")
    return cost


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, sizes = Path(scratch), {"1.5 million": 1, "15 million": 10}
        few, many = side_by_side({f"{n} rules": partial(first_load, root, 1, n) for n in (3, 30)})
        verdict("30 rules, times 3", many.seconds / few.seconds, at_most=1.3)
        for case, run in {"first load": first_load, "second wave": partial(later_load, name="second")}.items():
            small, large = side_by_side({f"{case}, {size}": partial(run, root, n) for size, n in sizes.items()})
            verdict(f"{case} of ten times the rows, times as long", large.seconds / small.seconds, at_most=12)
            verdict("its peak in GB", large.peak_gb, at_most=3)
        cases = {f"10,000 rows into {size}": partial(later_load, root, n, "recent") for size, n in sizes.items()}
        small, large = side_by_side(cases)
        verdict("into ten times the table, times as long", large.seconds / small.seconds, at_most=2)


if __name__ == "__main__":
    main()
