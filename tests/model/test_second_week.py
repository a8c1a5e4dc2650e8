"""A short search on every run. `make bench ONLY=second_week` searches for long, and for the faults below."""

import subprocess
import sys

import pytest

from tests.model import reference
from tests.model.machine import SecondWeek, explore
from tests.model.mutations import WITHOUT_FIX

REJECTED = [{"day": 1, "v": "a"}, {"day": 1, "v": "x"}, None]
SHORTEST = {
    2: [("first_load", "append", True, REJECTED), ("load", [(3, "a", True)]), ("put_back", 1, False), ("load", [])],
    3: [("first_load", "overwrite", False, REJECTED), ("rerun", [(2, "y", False)]), ("replay", False)],
    7: [("first_load", "historical", False, REJECTED), ("load_in_mode", "upsert", [(3, "a", False)])],
}


def walk(steps):
    machine = SecondWeek()
    try:
        for name, *arguments in steps:
            getattr(machine, name)(*arguments)
            machine.the_table_is_right()
            machine.the_quarantine_and_the_counts_are_right()
    finally:
        machine.teardown()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_any_week_of_loads_edits_and_mishaps_matches_the_model(seed):
    explore(seed, examples=5, steps=20)


@pytest.mark.parametrize("fault", [pytest.param(fault, marks=pytest.mark.fault(fault)) for fault in SHORTEST])
def test_the_model_fails_once_a_fix_is_taken_out(fault):
    walk(SHORTEST[fault])
    with WITHOUT_FIX[fault](), pytest.raises(AssertionError):
        walk(SHORTEST[fault])


def test_the_model_imports_nothing_of_the_product():
    program = "import runpy, sys; runpy.run_path(sys.argv[1]); print([m for m in sys.modules if 'contractforge' in m])"
    assert subprocess.check_output([sys.executable, "-c", program, reference.__file__], text=True) == "[]\n"
