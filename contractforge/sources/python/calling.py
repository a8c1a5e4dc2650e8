"""Importing a project's function, calling it, and iterating over its result."""

from __future__ import annotations

import asyncio
import inspect
import sys
import threading
from collections.abc import AsyncIterable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from contractforge.errors import UsageError
from contractforge.redaction import Secrets
from contractforge.sources.python.failures import blaming_the_function
from contractforge.sources.python.finding import STATE, Reference
from contractforge.sources.python.importing import project_modules
from contractforge.sources.python.spool import is_a_table, tables_in
from contractforge.sources.python.surroundings import quiet_surroundings
from contractforge.sources.python.values import fields_of

_END = object()


class Call:
    """One run of the function. It changes `state` and `dlt_state` in place."""

    def __init__(self, reference: Reference, arguments: Mapping[str, Any], resource: str | None) -> None:
        self._reference, self._arguments, self._resource = reference, arguments, resource
        self.state: dict[Any, Any] = {}
        self.is_given_state = False
        self.dlt_state: dict[str, Any] = {}
        self.dlt_hints: Mapping[str, Any] = {}
        self._stack, self._thread, self._has_dlt = ExitStack(), threading.current_thread(), False

    def items(self, root: Path, secrets: Secrets) -> Generator[Any, None, None]:
        """What the function yields or returns: rows, lists of rows, and tables."""
        with (
            quiet_surroundings(secrets),
            project_modules(root, self._notice_dlt) as modules,
            blaming_the_function(root, self._reference, secrets),
            self._stack,
        ):
            yield from self._items_of(self._called(modules.function(self._reference)))

    def _notice_dlt(self) -> None:
        """Inject `dlt_state` as soon as dlt is imported, which may be inside the function.

        dlt's contexts are per thread.
        """
        if not self._has_dlt and "dlt" in sys.modules and threading.current_thread() is self._thread:
            from contractforge.sources.python import dlt_resources

            self._has_dlt = True
            self._stack.enter_context(dlt_resources.with_state(self.dlt_state))

    def _called(self, function: Any) -> Any:
        self._notice_dlt()
        if self._has_dlt:
            from contractforge.sources.python import dlt_resources

            if dlt_resources.is_ready_to_run(function):
                if self._arguments:
                    raise UsageError(f"source.arguments: {self._reference} already has its arguments")
                return function
            if dlt_resources.is_a_source_or_resource(function):
                return function(**self._arguments)
        self.is_given_state = STATE not in self._arguments and _takes_state(function)
        return function(**self._arguments, **({STATE: self.state} if self.is_given_state else {}))

    def _items_of(self, result: Any) -> Iterator[Any]:
        if inspect.isawaitable(result) or isinstance(result, AsyncIterable):
            with asyncio.Runner() as runner:
                result = runner.run(_awaited(result)) if inspect.isawaitable(result) else result
                yield from self._items_of(_stepped(runner, result) if isinstance(result, AsyncIterable) else result)
        elif self._has_dlt and (extraction := self._extraction(result)):
            for item in extraction:
                yield from _with_streams_read(item)
            self.dlt_hints = extraction.hints()
        elif self._resource:
            raise UsageError(f"source.resource: {self._reference} is no dlt source")
        elif result is None:
            raise UsageError(f"{self._reference} returned None; yield or return its rows, or [] if it has none")
        elif is_a_table(result) or fields_of(result) is not None or isinstance(result, str | bytes):
            yield from tables_in(result)
        else:
            for item in result if isinstance(result, Iterable) else [result]:
                yield from [item] if type(item) is dict else _with_streams_read(item)

    def _extraction(self, result: Any) -> Any:
        from contractforge.sources.python import dlt_resources

        return dlt_resources.Extraction(result, self._resource) if dlt_resources.is_runnable(result) else None


def _with_streams_read(item: Any) -> Iterator[Any]:
    """Streams are read here, where errors are blamed on the function, since they may run the project's code."""
    if type(item) in (list, tuple) and item and is_a_table(item[0]):
        for each in item:
            yield from tables_in(each)
    else:
        yield from tables_in(item)


def _takes_state(function: Any) -> bool:
    """Whether the function takes the saved state. A parameter such as `state="open"` is an ordinary parameter."""
    parameter = inspect.signature(function).parameters.get(STATE)
    return parameter is not None and (parameter.default in (parameter.empty, None) or type(parameter.default) is dict)


async def _awaited(awaitable: Any) -> Any:
    return await awaitable


def _stepped(runner: asyncio.Runner, items: AsyncIterable[Any]) -> Iterator[Any]:
    iterator = aiter(items)
    while (item := runner.run(_awaited(anext(iterator, _END)))) is not _END:
        yield item
