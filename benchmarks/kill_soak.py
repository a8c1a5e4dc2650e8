"""Kill loads at random moments, run them again, and compare with undisturbed runs.

From the repository's root: python -m benchmarks.kill_soak [KILLS] [SEED]
"""

import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.faults.scenario import MODES, load, outcome, start
from tests.projects import Lab


def last_commit(folder: Path) -> int:
    lab = Lab(folder)
    return lab.delta().transaction_version("contractforge") or 0 if any(lab.path().glob("_delta_log/*.json")) else 0


def timed_load(folder: Path, mode: str, wave: int) -> float:
    began = time.monotonic()
    start(load, folder, mode, wave).join()
    return time.monotonic() - began


def soak(root: Path, kills: int, seed: int) -> Counter[str]:
    chance, seconds, expected = random.Random(seed), {}, {}
    timed_load(root / "warm-up", MODES[0], 1)
    for mode in MODES:
        (root / f"{mode}-0").mkdir()
        for wave in (1, 2):
            folder = shutil.copytree(root / f"{mode}-{wave - 1}", root / f"{mode}-{wave}")
            seconds[mode, wave], expected[mode, wave] = timed_load(folder, mode, wave), outcome(folder)

    found: Counter[str] = Counter()
    while found["kills"] < kills:
        mode, wave = chance.choice(MODES), chance.choice((1, 2))
        folder = shutil.copytree(root / f"{mode}-{wave - 1}", root / "trial")
        process = start(load, folder, mode, wave)
        process.join(chance.uniform(0, seconds[mode, wave]))
        process.kill()
        process.join()
        if process.exitcode == -signal.SIGKILL:
            found["kills"] += 1
            found["after the data commit" if last_commit(folder) == wave else "before the data commit"] += 1
            load(folder, mode, wave)
            same = outcome(folder) == expected[mode, wave]
            found["as undisturbed" if same else "DIFFERENT"] += 1
            if not same:
                print(mode, wave, outcome(folder), expected[mode, wave], sep="\n")
        shutil.rmtree(folder)
    return found


if __name__ == "__main__":
    numbers = [int(argument) for argument in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        result = soak(Path(scratch), *[*numbers, *(200, 1)[len(numbers) :]])
    print(dict(result))
    sys.exit(bool(result["DIFFERENT"]))
