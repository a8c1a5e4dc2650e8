"""Trying again after losing a race for a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from contractforge.errors import ConflictError
from contractforge.unexpected import panics_as_errors

P = ParamSpec("P")
T = TypeVar("T")
ATTEMPTS = 10


def on_conflict(action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run an action that opens the table afresh, until no other writer gets in first."""
    retrying = Retrying(
        retry=retry_if_exception_type(ConflictError),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_random_exponential(multiplier=0.1, max=3),
        reraise=True,
    )
    with panics_as_errors():
        return retrying(action, *args, **kwargs)
