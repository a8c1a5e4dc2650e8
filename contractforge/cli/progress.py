"""Showing on standard error that long work is still going on."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import click

from contractforge.durations import spoken

SECONDS_BETWEEN_LINES = 60.0


@contextmanager
def working(what: str | Callable[[], str]) -> Iterator[None]:
    """On a terminal, a spinner with the time so far. In a log, a line each minute."""
    started = time.monotonic()

    def text() -> str:
        return f"{what if isinstance(what, str) else what()}: {spoken(timedelta(seconds=time.monotonic() - started))}"

    with _spinner(text) if sys.stderr.isatty() else _lines(text):
        yield


@contextmanager
def _spinner(text: Callable[[], str]) -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")

    def updated() -> Spinner:
        spinner.update(text=Text(text()))
        return spinner

    with Live(get_renderable=updated, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield


@contextmanager
def _lines(text: Callable[[], str]) -> Iterator[None]:
    has_ended = threading.Event()

    def report() -> None:
        while not has_ended.wait(SECONDS_BETWEEN_LINES):
            click.echo(f"Still working. {text()}", err=True)

    (thread := threading.Thread(target=report, daemon=True)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
