"""How a load's cost grows with its rows in each shape, with its table, and with its rules."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import Cost, chosen, side_by_side, verdict
from benchmarks.orders import TABLE
from benchmarks.shapes import FLAT, Shape, our_load, require_equal, shapes

SIZES = {"1.5 million": 1, "15 million": 10}


def whole_load(folder: Path, shape: Shape, mode: str, wave: str, scale: int) -> Cost:
    cost = our_load(folder / str(scale), shape, mode, wave, scale)
    require_equal(folder / str(scale) / TABLE, shape, wave, scale)
    return cost


def rows(shape: Shape) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for case, wave in {"first load": "first", "1.5% changed": "second"}.items():
            load = partial(whole_load, Path(scratch), shape, "hash_diff_upsert", wave)
            small, large = side_by_side({f"{shape.name}, {case}, {n}": partial(load, s) for n, s in SIZES.items()}, 1)
            verdict("ten times the rows, times as long", large.seconds / small.seconds, at_most=12)
            verdict("its peak in GB", large.peak_gb, at_most=3)


def recent_changes(folder: Path, mode: str, scale: int) -> Cost:
    """Load 10,000 recent changes into a copy of the first load's warehouse."""
    shutil.rmtree(copy := folder / "copy", ignore_errors=True)
    shutil.copytree(folder / str(scale), copy, symlinks=True)
    cost = our_load(copy, FLAT, mode, "recent", scale)
    require_equal(copy / TABLE, FLAT, "after-recent", scale)
    return cost


def table(mode: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        side_by_side({f"{mode}, {n}": partial(whole_load, folder, FLAT, mode, "first", s) for n, s in SIZES.items()}, 1)
        cases = {f"10,000 changes into {n}": partial(recent_changes, folder, mode, s) for n, s in SIZES.items()}
        small, large = side_by_side(cases)
        verdict("into ten times the table, times as long", large.seconds / small.seconds, at_most=2)


def rules() -> None:
    def first_load(count: int) -> Cost:
        with tempfile.TemporaryDirectory() as scratch:
            return our_load(Path(scratch), FLAT, "hash_diff_upsert", "first", rules=count)

    few, many = side_by_side({f"{count} rules": partial(first_load, count) for count in (3, 30)})
    verdict("30 rules, times 3", many.seconds / few.seconds, at_most=1.3)


def main() -> None:
    parts = chosen("PARTS", ["rules", "table", "rows"])
    if "rules" in parts:
        rules()
    for mode in ("upsert", "historical") if "table" in parts else ():
        table(mode)
    if "rows" in parts:
        with shapes() as each_shape:
            for shape in each_shape:
                rows(shape)


if __name__ == "__main__":
    main()
