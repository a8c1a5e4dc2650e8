"""Timing whole processes, and printing the figures."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

REPEATS = int(os.environ.get("REPEATS", 3))
DATA = Path(__file__).parent.parent / "build" / "benchmarks"
# Each has a plain install of its own. Beside Airflow or pandas, dlt and pyarrow would take seconds to import them.
OUR_PYTHON, RIVALS_PYTHON = DATA / "ours/bin/python", DATA / "rivals/bin/python"
CONTRACTFORGE = [OUR_PYTHON, "-m", "contractforge"]


class Cost(NamedTuple):
    seconds: float
    peak_gb: float = 0
    requests: float = 0
    cpu_seconds: float = 0

    def __str__(self) -> str:
        units = ("{:.2f} s", "{:.2f} GB", "{:.0f} requests", "{:.2f} s of CPU")
        return ", ".join(unit.format(value) for unit, value in zip(units, self, strict=True) if value)


def chosen(variable: str, names: list[str]) -> list[str]:
    """All the names, or those that the environment variable lists."""
    listed = os.environ.get(variable, "").replace(",", " ").split()
    if unknown := set(listed) - set(names):
        raise SystemExit(f"{variable} has {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    return listed or names


def process(command: Sequence[str | Path], folder: Path, **variables: str) -> Cost:
    """Run a command and measure it. Exits with the command's output if that fails."""
    environment = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false"} | variables
    with tempfile.TemporaryFile() as output:
        began = time.monotonic()
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.monotonic() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        if child.returncode:
            raise SystemExit(f"{command} ended with {child.returncode}:\n{output.read().decode()[-3000:]}")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e9, cpu_seconds=usage.ru_utime + usage.ru_stime)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def side_by_side(cases: Mapping[str, Callable[[], Cost]], repeats: int = REPEATS) -> list[Cost]:
    """Print and return each case's median cost. The cases take turns, so that a slow minute affects all alike."""
    rounds = [[case() for case in cases.values()] for _ in range(repeats)]
    medians = [median(costs) for costs in zip(*rounds, strict=True)]
    for name, cost in zip(cases, medians, strict=True):
        print(f"  {name:<44} {cost}", flush=True)
    return medians


def verdict(claim: str, value: float, *, at_most: float | None = None, at_least: float | None = None) -> None:
    holds = value <= at_most if at_most is not None else value >= (at_least or 0)
    aim = f"at most {at_most:.3g}" if at_most is not None else f"at least {at_least:.3g}"
    print(f"{claim}: {value:.2f} ({aim}: {'met' if holds else 'NOT MET'})\n", flush=True)
