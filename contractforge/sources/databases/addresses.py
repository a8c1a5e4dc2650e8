"""Separating the server in a database's URL from the login and the properties, which may hold a password."""

from __future__ import annotations

import re

from contractforge.errors import UsageError

_PLACEHOLDER = r"\{\{[^{}]*\}\}"
_HOST = rf"(?:\[[\w:.%]+\]|[\w.%\\$-]|{_PLACEHOLDER})*(?::(?:\d+|{_PLACEHOLDER}))?"
_PROPERTIES = r"[?;]\s*(?:$|[\w. -]+(?:[=&;]|$))"
_SERVER = re.compile(
    rf"{_HOST}(?:,{_HOST})*"
    rf"(?:/(?:{_PLACEHOLDER}|[^?;@=])*?(?=$|{_PROPERTIES}|[:,]\w+=)|(?=$|{_PROPERTIES}|/\w+=))"
)
"""Hosts and a database. Properties follow `?` or `;`, in Db2's URLs `:`, and in Teradata's `/` or `,`."""


def _parts(url: str) -> tuple[str, str, str]:
    """The scheme with its slashes, the login, and the server. A password may hold any character, also `@`."""
    if not (scheme := re.match(r"[\w:+.-]+://", url)):
        return "", "", re.split(r"[?;]", url)[0].rpartition("@")[2]
    rest = url[scheme.end() :]
    for start in (0, *(sign.end() for sign in re.finditer("@", rest))):
        if server := _SERVER.match(rest, start):
            return scheme[0], rest[:start].removesuffix("@"), server[0]
    return scheme[0], "", ""


def server_of(url: str) -> str:
    scheme, _, server = _parts(url)
    return scheme + server


def require_encoded_password(url: str, signs: str) -> None:
    """The driver would end the password at one of these `signs`, and show the rest in errors as the host."""
    if set(signs) & set(_parts(url)[1].partition(":")[2]):
        raise UsageError("source.url: its password has a character that a URL reserves; give it as auth.password")
