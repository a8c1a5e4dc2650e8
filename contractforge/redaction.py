"""Keeping secrets and the data's own values out of what the product reports."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from urllib.parse import quote, quote_plus

from contractforge.airflow_connections import Connections
from contractforge.errors import UsageError

_QUOTED = re.compile(r"""(?<![a-z])['"`‘“].*""", re.S)  # noqa: RUF001
_NUMBER = re.compile(r"(?<![\w(,])[-+]?\d[\w.:+-]*")
# How Java and Rust report a failed system call, after the path.
_SYSTEM_ERROR = re.compile(r"[A-Z][a-z]+(?: [a-z/]+)* \(os error \d+\)$|\([A-Z][a-z]+(?: [a-z/]+)+\)$")
_PARTITION_FOLDER = re.compile(r"/[^/=\s][^/=]*?(?:=|%3D|%253D)|(?:=|%3D)(?=[^/]*/[^\s]*\.parquet)", re.I)


def without_partition_values(message: str) -> str:
    """The first line of an error, up to the value in a path such as `table/email=.../part-0.parquet`."""
    first_line = next(iter(message.strip().splitlines()), "")
    if not (folder := _PARTITION_FOLDER.search(first_line)):
        return first_line
    cause = _SYSTEM_ERROR.search(first_line, max(folder.end(), first_line.rfind(".parquet")))
    is_after_the_path = cause and ".parquet" in first_line[folder.end() :]
    return f"{first_line[: folder.end()]}<value withheld>" + (f": {cause[0]}" if cause and is_after_the_path else "")


def without_values(message: str) -> str:
    """The start of a library's error message, without the quoted text and numbers that may be the data's values."""
    return _NUMBER.sub("<value>", _QUOTED.sub("<value withheld>", without_partition_values(message)))[:300]


def variable_for(scope: str, key: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", f"CONTRACTFORGE_SECRET_{scope}_{key}".upper())


def written_forms(value: str) -> set[str]:
    """The spellings of a value that a message may hold: plain, URL-encoded, JSON-escaped and Python's `repr`."""
    in_urls = quote(value), quote(value, safe=""), quote_plus(value)
    return {value, value.strip(), *in_urls, json.dumps(value)[1:-1], repr(value)[1:-1]} - {""}


class Secrets:
    """Resolves `scope/key` references, and remembers their values so that it can redact them from text."""

    def __init__(
        self, first: Callable[[str, str], str | None] = lambda scope, key: None, connections: Connections | None = None
    ) -> None:
        self._first = first
        self.connections = connections or Connections()
        self._seen: set[str] = set()

    def resolve(self, reference: str) -> str:
        scope, key = reference.split("/")
        value = self._first(scope, key)
        value = os.environ.get(variable_for(scope, key)) if value is None else value
        if value is None:
            raise UsageError(
                f"the secret {reference} is not set: define {variable_for(scope, key)}, "
                f"or in Airflow the connection contractforge_secret_{scope}"
            )
        return self.hide(value)

    def hide(self, value: str) -> str:
        """Redact this value from now on. Also use it for a value derived from a secret, such as an access token."""
        self._seen |= written_forms(value)
        return value

    def redact(self, text: str) -> str:
        for value in sorted(self._seen, key=len, reverse=True):
            text = text.replace(value, "***")
        return text
