"""Converts between the standard's patterns, which match anywhere in a value, and ours, which match all of it."""

from __future__ import annotations

import re

_FLAGS = re.compile(r"(?:\(\?[is]+\))?")
_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_ANYTHING = r"[\s\S]*"


def _split_flags(pattern: str) -> tuple[str, str]:
    flags = found[0] if (found := _FLAGS.match(pattern)) else ""
    return flags, pattern[len(flags) :]


def _outermost(pattern: str) -> list[str]:
    """The pattern's tokens outside any group, and the brackets of its outermost groups."""
    depth, pieces = 0, []
    for piece in _PIECE.findall(pattern):
        depth -= piece == ")"
        if depth == 0:
            pieces.append(piece)
        depth += piece == "("
    return pieces


def as_search(whole: str) -> str:
    flags, body = _split_flags(whole)
    return f"{flags}^(?:{body})$" if "|" in _outermost(body) else f"{flags}^{body}$"


def as_whole(search: str) -> str:
    flags, body = _split_flags(search)
    pieces = _outermost(body)
    if "|" in pieces:
        return f"{flags}{_ANYTHING}(?:{body}){_ANYTHING}"
    body = body[1:] if pieces[:1] == ["^"] else _ANYTHING + body
    body = body[:-1] if pieces[-1:] == ["$"] else body + _ANYTHING
    is_one_group = body.startswith("(?:") and _outermost(body) == ["(", ")"]
    return flags + ((body[3:-1] if is_one_group else body) or "(?:)")
