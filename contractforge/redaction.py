"""Keeping secrets and the data's own values out of what the product reports."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from urllib.parse import quote, quote_plus

from contractforge.errors import UsageError

_QUOTED = re.compile(r"""(?<![a-z])['"`‘“].*""", re.S)  # noqa: RUF001
_NUMBER = re.compile(r"(?<![\w(,])[-+]?\d[\w.:+-]*")


def without_values(message: str) -> str:
    """The start of a library's error, which may go on to quote the value that it stumbled on."""
    first_line = next(iter(message.strip().splitlines()), "")
    return _NUMBER.sub("<value>", _QUOTED.sub("<value withheld>", first_line))[:300]


def variable_for(scope: str, key: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", f"CONTRACTFORGE_SECRET_{scope}_{key}".upper())


class Secrets:
    """Resolves `scope/key` references, and remembers their values so that it can strike them from text."""

    def __init__(self, first: Callable[[str, str], str | None] = lambda scope, key: None) -> None:
        self._first = first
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
        """Also for what a secret was exchanged for, such as a token."""
        self._seen |= {value, value.strip(), quote(value), quote(value, safe=""), quote_plus(value)} - {""}
        return value

    def redact(self, text: str) -> str:
        for value in sorted(self._seen, key=len, reverse=True):
            text = text.replace(value, "***")
        return text
