"""Running a machine: a seeded search, or one given walk."""

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test


def explore(machine, number, examples, steps):
    """Raises an AssertionError, with the steps that led to it, at the first difference."""
    chosen = settings(
        max_examples=examples,
        stateful_step_count=steps,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(seed(number)(lambda: machine()), settings=chosen)


def checks(state):
    return [getattr(state, name) for name in dir(state) if name.startswith("the_")]


def walk(machine, steps):
    """Each step is a rule's name and its arguments. Returns what the steps came to."""
    state, before = machine(), machine.seen.copy()
    try:
        for name, *arguments in steps:
            getattr(state, name)(*arguments)
            for check in checks(state):
                check()
    finally:
        state.teardown()
    return set(machine.seen - before)
