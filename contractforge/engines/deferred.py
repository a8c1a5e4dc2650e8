"""An engine that is imported and started at its first use, so that a skipped load never starts it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from contractforge.engines.base import Engine


class _Deferred:
    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine(), name)


def deferred(engine: Callable[[], Engine]) -> Engine:
    """`engine` is called at each use, and must give the same engine each time."""
    return cast(Engine, _Deferred(engine))
