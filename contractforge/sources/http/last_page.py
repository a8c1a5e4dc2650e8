"""Fields that APIs commonly use to signal more pages. They reveal pagination that ended too early."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

_ENVELOPES = {"meta", "metadata", "responsemetadata", "pagination", "paging", "page", "pageinfo", "links", "cursors"}
_MORE = {"hasmore", "hasnext", "hasnextpage", "hasmorepages", "moreresults", "morerecords"}
_NEXT = re.compile(r"(odata|hydra)?next(link|url|cursor|token|page|pagetoken|pageurl|recordsurl)?")
_TOTALS = {"total", "totalcount", "totalresults", "totalrecords", "totalitems", "totalelements", "odatacount"}


def _fields(block: Any, above: str = "") -> Iterator[tuple[str, str, Any]]:
    """For each field outside the records: its dotted path, its name as lower-case letters only, and its value."""
    for key, value in block.items() if isinstance(block, dict) else ():
        name = re.sub(r"[^a-z]", "", key.lower())
        yield f"{above}{key}", name, value
        if name in _ENVELOPES:
            yield from _fields(value, f"{above}{key}.")


def more_flag(blocks: Sequence[Any]) -> str | None:
    """The field that says there are more records, such as `has_more: true`."""
    fields = (field for block in blocks for field in _fields(block))
    return next((path for path, name, value in fields if name in _MORE and value is True), None)


def next_field(document: Any) -> str | None:
    """The field that points to a next page, such as `@odata.nextLink`."""
    for path, name, value in _fields(document):
        if _NEXT.fullmatch(name) and (any(value.values()) if isinstance(value, dict) else value):
            return path
    return None


def stated_total(document: Any) -> tuple[str, int] | None:
    return next(((path, n) for path, name, n in _fields(document) if name in _TOTALS and type(n) is int), None)


def reports_an_error(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    has_failed = any(document.get(key) is False for key in ("ok", "success")) or document.get("status") == "error"
    return has_failed or bool(document.get("errors") or document.get("error"))
