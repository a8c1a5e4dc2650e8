"""The process-wide settings under which a project's code runs."""

from __future__ import annotations

import logging
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from copy import copy
from typing import Any, TextIO, cast

from contractforge.redaction import Secrets

_DLT_TELEMETRY = "RUNTIME__DLTHUB_TELEMETRY"
_DLT_AIRFLOW_VARIABLES = "PROVIDERS__ENABLE_AIRFLOW_SECRETS"
_ONE_AT_A_TIME = threading.RLock()


class _Redacting:
    def __init__(self, stream: TextIO, secrets: Secrets) -> None:
        self._stream, self._secrets = stream, secrets

    def write(self, text: str) -> int:
        self._stream.write(self._secrets.redact(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def quiet_surroundings(secrets: Secrets) -> Iterator[None]:
    """Standard output is reserved for a command's JSON, so everything printed goes to standard error, redacted."""
    with _ONE_AT_A_TIME, _dlt_settings(), _descriptor_redirected(), _logs_redacted(secrets):
        stream = cast(TextIO, _Redacting(sys.stderr, secrets))
        with redirect_stdout(stream), redirect_stderr(stream):
            yield


@contextmanager
def _logs_redacted(secrets: Secrets) -> Iterator[None]:
    """A log handler keeps the stream that it was made with, and httpx logs each URL whole."""
    original = logging.getLogRecordFactory()

    def redacted_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = original(*arguments, **keywords)
        with suppress(Exception):  # the handler reports a message that can't be formatted
            whole = logging.Formatter().format(copy(record))
            if (redacted := secrets.redact(whole)) != whole:
                record.msg, record.args, record.exc_info, record.stack_info = redacted, (), None, None
        return record

    logging.setLogRecordFactory(redacted_record)
    try:
        yield
    finally:
        logging.setLogRecordFactory(original)


@contextmanager
def _descriptor_redirected() -> Iterator[None]:
    """Redirects file descriptor 1, for what child processes and compiled libraries print."""
    with ExitStack() as stack:
        with suppress(OSError, ValueError):  # a daemon may have closed its standard streams
            if sys.__stdout__:
                sys.__stdout__.flush()
                stack.callback(os.close, saved := os.dup(1))
                stack.callback(os.dup2, saved, 1)
                stack.callback(sys.__stdout__.flush)
                os.dup2(2, 1)
        yield


@contextmanager
def _dlt_settings() -> Iterator[None]:
    """By default dlt imports Airflow to look for a variable, which takes seconds and creates `~/airflow`."""
    before = {name: os.environ.get(name) for name in (_DLT_TELEMETRY, _DLT_AIRFLOW_VARIABLES)}
    os.environ[_DLT_TELEMETRY] = "false"
    os.environ.setdefault(_DLT_AIRFLOW_VARIABLES, "false")
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
