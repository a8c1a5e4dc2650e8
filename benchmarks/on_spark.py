"""The second wave in a warm Spark session, beside a hand-written Delta MERGE."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.measuring import Cost, side_by_side, verdict
from benchmarks.orders import TABLE, require_equal, wave, write_contract
from contractforge.context import RunContext
from contractforge.contracts.graph import build_graph
from contractforge.contracts.loading import Loader
from contractforge.engines.spark.launch import start_session
from contractforge.settings import Settings
from contractforge.steps.lifecycle import run_bundles
from contractforge.workspace import Workspace

SETTINGS = Settings("spark", spark_conf={"spark.driver.memory": "4g"})
Load = Callable[[Path, Path], None]


def by_contract(folder: Path, file: Path) -> None:
    write_contract(folder, file)
    loader, workspace = Loader(folder), Workspace(folder, SETTINGS, start_session(SETTINGS))
    assert [run.status for run in run_bundles(loader, build_graph(loader), workspace, RunContext())] == ["SUCCESS"]


def by_hand(folder: Path, file: Path) -> None:
    spark = start_session(SETTINGS)
    if not (folder / TABLE).exists():
        return spark.read.parquet(str(file)).write.format("delta").save(str(folder / TABLE))
    differs = " OR ".join(f"NOT t.{name} <=> s.{name}" for name in spark.read.parquet(str(file)).columns)
    spark.sql(
        f"MERGE INTO delta.`{folder / TABLE}` t USING parquet.`{file}` s ON t.o_orderkey = s.o_orderkey "
        f"WHEN MATCHED AND ({differs}) THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    return None


def second_wave(root: Path, load: Load) -> Cost:
    if not (loaded := root / load.__name__).exists():
        load(loaded, wave("first"))
    folder = Path(tempfile.mkdtemp(dir=root), "project")
    shutil.copytree(loaded, folder, copy_function=os.link, ignore=shutil.ignore_patterns("*.yaml", "rows.*"))
    began = time.monotonic()
    load(folder, wave("second"))
    seconds = time.monotonic() - began
    require_equal(folder / TABLE, wave("second"))
    return Cost(seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cases = {
            load.__name__.replace("_", " "): partial(second_wave, Path(scratch), load)
            for load in (by_hand, by_contract)
        }
        for warm_up in cases.values():
            warm_up()
        theirs, ours = side_by_side(cases)
    verdict("on Spark, times a hand-written MERGE", ours.seconds / theirs.seconds, at_most=1.5)


if __name__ == "__main__":
    main()
