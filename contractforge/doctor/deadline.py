"""A time limit for a read-only call, independent of its library's own timeouts."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import TypeVar

from contractforge.errors import TransientError

T = TypeVar("T")


class NoAnswerError(TransientError):
    """A call was still waiting when its time was up."""


def within(seconds: float, call: Callable[[], T]) -> T:
    """Raise NoAnswerError after `seconds`. The call goes on in a daemon thread, so it must not write anything."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    if not wait([outcome], seconds).done:
        raise NoAnswerError(f"no answer within {seconds:g} seconds")
    return outcome.result()
