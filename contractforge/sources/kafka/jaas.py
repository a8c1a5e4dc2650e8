"""The user and password in a JAAS text, which is how Java's client takes them."""

from __future__ import annotations

import re

from contractforge.contracts.placeholders import PLACEHOLDER

_VALUE = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?:\{\{[^{}]*\}\}|[^\s;"'])+"""
_OPTION = re.compile(rf"([\w.]+)\s*=\s*({_VALUE})", re.S)
_ENTRY = re.compile(
    rf"\s*([\w.$]+)\s+(?:required|requisite|sufficient|optional)((?:\s+[\w.]+\s*=\s*(?:{_VALUE}))*)[\s;]*"
)
_MODULES = ("PlainLoginModule", "ScramLoginModule")
_FORM = 'write it as ...PlainLoginModule required username="..." password="{{ secret:scope/key }}";'


def is_one_placeholder(text: str) -> bool:
    return bool(PLACEHOLDER.fullmatch(text.strip()))


def _unquoted(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value[1:-1], flags=re.S) if value[0] in "\"'" else value


def login(text: str) -> tuple[str, str]:
    """The module may be in any package, such as Databricks' `kafkashaded`. Raises ValueError, quoting nothing."""
    if not (entry := _ENTRY.fullmatch(text)):
        raise ValueError(_FORM)
    if entry[1].rpartition(".")[2] not in _MODULES:
        raise ValueError(f"only {' and '.join(_MODULES)} are supported")
    options = {name: _unquoted(value) for name, value in _OPTION.findall(entry[2])}
    if options.keys() != {"username", "password"}:
        raise ValueError(f"takes a username, a password and no other option; {_FORM}")
    return options["username"], options["password"]
