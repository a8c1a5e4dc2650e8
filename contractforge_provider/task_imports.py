"""Importing what the tasks need, in the process that they are forked from. It starts no thread and opens nothing."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

# A package stands for all of its modules.
_PURE_PYTHON = (
    "contractforge_provider.factory",
    "contractforge_provider.hooks.lookup",
    "contractforge_provider.operators.erased_xcoms",
    "contractforge.backends.choice",
    "contractforge.backends.folder",
    "contractforge.contracts",
    "contractforge.governance",
    "contractforge.ingestion",
    "contractforge.ledger",
    "contractforge.quality",
    "contractforge.sources.databases.kinds",
    "contractforge.sources.files.kinds",
    "contractforge.sources.http.kinds",
    "contractforge.sources.warehouse",
    "contractforge.spark_sql",
    "contractforge.steps",
)
# These import pyarrow, and no task runs them.
_LEFT_OUT = ("contractforge.steps.drop_slot", "contractforge.steps.slot_survey")
_EMBEDDED_ENGINE = (
    "contractforge.delta",
    "contractforge.engines.embedded",
    "contractforge.file_formats",
    "contractforge.sources.files",
)
# pyarrow's allocator, delta-rs's allocator and NumPy's OpenBLAS each start threads when they are loaded.
_ALLOCATOR_OPTIONS = ("JE_ARROW_MALLOC_CONF", "_RJEM_MALLOC_CONF")
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def import_pure_python() -> None:
    for name in _PURE_PYTHON:
        _import_all(name)
    _build_models()


def import_embedded_engine() -> None:
    with _threads_turned_off():
        for name in _EMBEDDED_ENGINE:
            _import_all(name)
        with suppress(ImportError):  # pyarrow imports it at its first conversion of Python values
            import_module("pandas")


def _import_all(name: str) -> None:
    for module in pkgutil.iter_modules(getattr(import_module(name), "__path__", ()), f"{name}."):
        if module.name not in _LEFT_OUT:
            with suppress(ModuleNotFoundError):  # it needs an extra, and a task that uses it says which
                _import_all(module.name)


def _build_models() -> None:
    """Build the pydantic models now. Otherwise every task would build them at their first use."""
    from contractforge.contracts.fields import Model

    waiting = [Model]
    while waiting:
        (model := waiting.pop()).model_rebuild(raise_errors=False)
        waiting += model.__subclasses__()


@contextmanager
def _threads_turned_off() -> Iterator[None]:
    """Set the variables only during the imports, which read them once. A task's subprocesses don't inherit them."""
    before = {name: os.environ.get(name) for name in (*_ALLOCATOR_OPTIONS, _BLAS_THREADS)}
    for name in _ALLOCATOR_OPTIONS:  # other options may be there already: importing polars sets some
        os.environ[name] = ",".join(filter(None, ["background_thread:false", before[name]]))
    os.environ.setdefault(_BLAS_THREADS, "1")
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
