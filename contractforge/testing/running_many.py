"""Running the chosen tests in order, in several processes if there are enough tests to repay starting them."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from contractforge.contracts.loading import Loader
from contractforge.errors import UsageError
from contractforge.processes import worker_pool
from contractforge.settings import Settings
from contractforge.testing.outcome import Outcome
from contractforge.testing.suite import Suite, open_tests

_TESTS_FOR_A_PROCESS = 10
_MOST_PROCESSES = 8
Key = tuple[str, str]
"""A test's file and name."""


@dataclass(frozen=True)
class Request:
    path: Path
    env: str | None
    engine: str
    parameters: Mapping[str, str]
    """Defaults for the tests that don't set these parameters themselves."""


def engine_for_tests(asked: str | None) -> str:
    """A project that loads on Databricks is tested on the embedded engine, unless Spark is asked for."""
    if asked is None:
        return "spark" if (Settings().with_environment().engine or "").lower() == "spark" else "embedded"
    if asked.lower() not in ("embedded", "spark"):
        raise UsageError(f"tests run on this machine, so --engine is embedded or spark, and not '{asked}'")
    return asked.lower()


def run_suites(request: Request, loader: Loader, suites: Sequence[Suite], jobs: int | None) -> Generator[Outcome]:
    """An outcome for each test, and one for each invalid tests file."""
    keys = [(suite.file, test.case.name) for suite in suites for test in suite.tests]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    jobs = min(jobs, len(keys)) if jobs else min(cores, _MOST_PROCESSES, len(keys) // _TESTS_FOR_A_PROCESS)
    with ExitStack() as stack:
        if jobs > 1 and request.engine == "embedded":
            outcomes = stack.enter_context(_processes(request, jobs)).map(_run_in_worker, keys)
        else:
            outcomes = map(_open_test_runner(stack, request, loader, suites), keys)
        for suite in suites:
            if suite.problems:
                yield Outcome(suite.stem, Path(suite.file).name, suite.file, None, problems=suite.problems)
            for _ in suite.tests:
                yield next(outcomes)


def _open_test_runner(
    stack: ExitStack, request: Request, loader: Loader, suites: Sequence[Suite]
) -> Callable[[Key], Outcome]:
    from contractforge.testing.runner import open_runner

    runner = stack.enter_context(open_runner(loader, request.engine, request.parameters))
    tests = {(suite.file, test.case.name): (suite.bundle, test) for suite in suites for test in suite.tests}

    def run(key: Key) -> Outcome:
        bundle, test = tests.get(key, (None, None))
        if not (bundle and test):
            raise UsageError(f"{key[0]} or its bundle was edited while the tests ran; run them again")
        return runner.run(bundle, test)

    return run


@contextmanager
def _processes(request: Request, count: int) -> Iterator[ProcessPoolExecutor]:
    try:
        with worker_pool(count, partial(_start_worker, request)) as pool:
            yield pool
    except BrokenExecutor:
        raise UsageError("a process that ran tests has died, perhaps for lack of memory; try --jobs 1") from None


_worker_runner: list[Callable[[Key], Outcome]] = []


def _start_worker(request: Request) -> None:
    stack = ExitStack()
    atexit.register(stack.close)
    _worker_runner.append(_open_test_runner(stack, request, *open_tests(request.path, request.env)))


def _run_in_worker(key: Key) -> Outcome:
    return _worker_runner[0](key)
