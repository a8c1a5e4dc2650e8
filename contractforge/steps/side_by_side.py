"""`run --jobs`: bundles that don't depend on each other load at the same time, each in a worker process."""

from __future__ import annotations

import signal
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from graphlib import TopologicalSorter
from multiprocessing.queues import SimpleQueue
from typing import Any

from contractforge.context import RunContext
from contractforge.errors import ContractChangedError, TransientError, UsageError
from contractforge.processes import SPAWNING, worker_pool
from contractforge.steps.lifecycle import BundleRun, Dependencies, run_steps
from contractforge.steps.run_request import OpenRun, RunRequest, open_run
from contractforge.unexpected import bugs_as_internal_errors
from contractforge.windows.reports import WindowReport

_POLL_SECONDS = 0.2


_Answer = dict[str, Any]
"""The fields of a `BundleRun`, except for its entry."""


def require_parallel(opened: OpenRun) -> None:
    capabilities = opened.workspace.capabilities
    if capabilities.runs_spark and not capabilities.submits_jobs:
        raise UsageError("--jobs would start a Spark session for each process, and one already uses every core")


def run_side_by_side(
    opened: OpenRun,
    context: RunContext,
    jobs: int,
    on_start: Callable[[str], None],
    on_window: Callable[[str, WindowReport], None],
) -> Generator[BundleRun]:
    """The bundles' runs, in the order in which they end."""
    graph, dependencies = opened.graph, Dependencies(opened.graph, context)
    order, reports = TopologicalSorter(graph.upstream), SPAWNING.SimpleQueue()
    order.prepare()
    options = {name: value for name, value in vars(context).items() if name != "secrets"}
    ready: list[str] = []
    running: dict[Future[_Answer], BundleRun] = {}
    with worker_pool(min(jobs, len(graph.entries)), partial(_set_up_worker, opened.request, reports)) as pool:
        while order.is_active():
            ready += sorted(order.get_ready())
            while ready and len(running) < jobs:
                run = dependencies.begin(ready.pop(0))
                if run.waits_for:
                    order.done(run.entry.stem)
                    yield dependencies.end(run)
                    continue
                on_start(run.entry.stem)
                digest = run.entry.bundle.digest if run.entry.bundle else None
                with _deaths_as_errors([run, *running.values()]):
                    running[pool.submit(_run_in_worker, run.entry.stem, digest, options)] = run
            done, _ = wait(running, _POLL_SECONDS, FIRST_COMPLETED)
            while not reports.empty():
                on_window(*reports.get())
            for future in sorted(done, key=lambda each: each.exception() is not None):
                with _deaths_as_errors(list(running.values())):
                    answer = future.result()
                run = replace(running.pop(future), **answer)
                order.done(run.entry.stem)
                yield dependencies.end(run)


@contextmanager
def _deaths_as_errors(running: list[BundleRun]) -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        stems = ", ".join(run.entry.stem for run in running)
        raise TransientError(
            f"a process has died, perhaps for lack of memory, which stopped {stems}. A load commits all of its rows "
            "or none; run again with fewer --jobs"
        ) from None


_worker: list[tuple[Callable[[], OpenRun], SimpleQueue[tuple[str, WindowReport]]]] = []
_interrupts: list[int] = []


def _note_interrupts() -> None:
    """Between loads, a Ctrl-C is kept for the next load, which the command may have sent already."""
    signal.signal(signal.SIGINT, lambda number, _: _interrupts.append(number))


def _set_up_worker(request: RunRequest, reports: SimpleQueue[tuple[str, WindowReport]]) -> None:
    _note_interrupts()
    _worker.append((cache(partial(open_run, request)), reports))


def _run_in_worker(stem: str, digest: str | None, options: dict[str, Any]) -> _Answer:
    [(opening, reports)] = _worker
    signal.signal(signal.SIGINT, signal.default_int_handler)  # so that Ctrl-C stops a load, and cancels its job
    try:
        if _interrupts:
            raise KeyboardInterrupt
        with bugs_as_internal_errors():
            opened = opening()
            entry = opened.graph.entries.get(stem)
            if entry is None or (entry.bundle and entry.bundle.digest) != digest:
                raise ContractChangedError(f"the contract of {stem} was edited after this run began; run it again")
            run = BundleRun(entry)
            with opened.workspace:
                context = replace(RunContext(**options), on_window=lambda report: reports.put((stem, report)))
                run_steps(run, opened.loader, opened.workspace, context)
    finally:
        _note_interrupts()
    return {name: value for name, value in vars(run).items() if name != "entry"}
