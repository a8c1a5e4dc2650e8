"""A load for a process of its own to run."""

from tests.faults.scenario import kill_at
from tests.projects import Lab


def load(folder, source, contract, kill=None):
    if kill:
        kill_at(*kill)
    Lab(folder).load(source, **contract)
