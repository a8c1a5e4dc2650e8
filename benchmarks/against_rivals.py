"""Three loads of 1.5 million rows, beside dlt and a bare delta-rs MERGE."""

import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.measuring import REPEATS, RIVALS_PYTHON, Cost, median, process, verdict
from benchmarks.orders import TABLE, load, require_equal, wave

RIVALS = {"dlt": "with_dlt.py", "bare MERGE": "bare_merge.py"}
CASES = {"first load": ("first", 2), "second wave": ("second", 2), "nothing changed": ("second", 4)}


def one_load(who: str, case: str, folder: Path) -> Cost:
    file = wave(CASES[case][0])
    if who in RIVALS:
        table = folder / "lake/tpch/orders"
        cost = process([RIVALS_PYTHON, Path(__file__).parent / "rivals" / RIVALS[who], file], folder)
    else:
        table = folder / TABLE
        before = set(table.glob("*.parquet"))
        cost = load(folder, file)
        assert (set(table.glob("*.parquet")) == before) == (case == "nothing changed")
    require_equal(table, file)
    return cost


def main() -> None:
    costs: dict[str, dict[str, list[Cost]]] = defaultdict(lambda: defaultdict(list))
    for who in ["contractforge", *RIVALS] * REPEATS:
        with tempfile.TemporaryDirectory() as folder:
            for case in CASES:
                costs[case][who].append(one_load(who, case, Path(folder)))
    for case, (_, aim) in CASES.items():
        medians = {who: median(each) for who, each in costs[case].items()}
        print(*(f"  {who:<44} {cost}" for who, cost in medians.items()), sep="\n")
        verdict(f"{case}, times dlt's speed", medians["dlt"].seconds / medians["contractforge"].seconds, at_least=aim)


if __name__ == "__main__":
    main()
