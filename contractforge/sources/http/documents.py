"""A JSON response, and the records in it. Numbers keep all of their digits."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

import msgspec

from contractforge.errors import DataError, suggestion

ABSENT: Any = object()
_DECODER = msgspec.json.Decoder(float_hook=Decimal)
_ENCODER = msgspec.json.Encoder(decimal_format="number")


def parse(text: str, origin: str) -> Any:
    try:
        return _DECODER.decode(text) if text.strip() else None
    except (msgspec.DecodeError, RecursionError):
        kind = "a web page, such as a login form," if text.lstrip().startswith("<") else "something"
        raise DataError(f"{origin} answered with {kind} that is not valid JSON") from None


def _steps(path: str | None) -> list[str]:
    return re.findall(r"[^.\[\]]+", re.sub(r"^\$(?![^.\[])", "", path or ""))


def value_at(document: Any, path: str | None) -> Any:
    """By a dotted path with an optional `$`. What lies below a null is null."""
    steps = _steps(path)
    while steps and document is not None:
        if isinstance(document, dict) and ".".join(steps) in document:  # such as @odata.nextLink
            return document[".".join(steps)]
        step = steps.pop(0)
        if isinstance(document, list) and step == "*" and not steps:
            return document
        if isinstance(document, list) and re.fullmatch(r"-?\d+", step):
            document = document[int(step)] if -len(document) <= int(step) < len(document) else None
        elif isinstance(document, dict) and step in document:
            document = document[step]
        else:
            return ABSENT
    return document


def with_field(document: Any, path: list[str], value: Any) -> Any:
    given = document if isinstance(document, dict) else {}
    return {**given, path[0]: with_field(given.get(path[0]), path[1:], value)} if path else value


def records_at(document: Any, path: str | None, origin: str) -> Any:
    if (found := value_at(document, path)) is ABSENT:
        hint = (
            suggestion(_steps(path)[0], document)
            if isinstance(document, dict) and _steps(path)[0] not in document
            else ""
        )
        raise DataError(f"source.response.records_path: the answer of {origin} has no {path}.{hint}")
    return found


def as_rows(records: Any) -> list[dict[str, Any]]:
    items = records if isinstance(records, list) else [] if records is None else [records]
    return [item if isinstance(item, dict) else {"value": item} for item in items]


def as_lines(rows: list[dict[str, Any]]) -> bytes:
    return _ENCODER.encode_lines(rows)
