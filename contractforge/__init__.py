"""Data contracts that load governed Delta tables. Importing this package loads neither an engine nor Airflow."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from contractforge.errors import ContractError, ContractForgeError, QualityError, TerminalError, TransientError
from contractforge.version import __version__

if TYPE_CHECKING:
    from contractforge.api import ingest, query
    from contractforge.contracts.loading import load_bundle
    from contractforge.results import IngestResult

_LAZY = {"ingest": "api", "query": "api", "load_bundle": "contracts.loading", "IngestResult": "results"}
__all__ = [
    "ContractError",
    "ContractForgeError",
    "IngestResult",
    "QualityError",
    "TerminalError",
    "TransientError",
    "__version__",
    "ingest",
    "load_bundle",
    "query",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
