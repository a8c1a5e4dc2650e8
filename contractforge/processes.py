"""A pool of worker processes that ends with the command."""

from __future__ import annotations

import atexit
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

SPAWNING = multiprocessing.get_context("spawn")
"""delta-rs can't be used after a fork."""


@contextmanager
def worker_pool(count: int, set_up: Callable[[], None]) -> Iterator[ProcessPoolExecutor]:
    """Each worker calls `set_up` once. The workers ignore Ctrl-C, which the command handles."""
    pool = ProcessPoolExecutor(count, SPAWNING, _start_worker, (set_up,))
    try:
        # The pool starts a worker on demand, and may then not watch for its death until some other task ends.
        for _ in range(count):
            pool.submit(int)
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(set_up: Callable[[], None]) -> None:
    gc.set_threshold(200_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    atexit.register(gc.freeze)
    set_up()


def _end_with_the_command() -> None:
    """A worker of a command that was killed would wait for its next task for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
