"""Debezium's placeholder for a large value that an update didn't change, and that the database did not log."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Mapping
from hashlib import md5
from typing import Any
from uuid import UUID

PLACEHOLDER = "__debezium_unavailable_value"
_BYTES = PLACEHOLDER.encode()
_AS_BINARY = (b64encode(_BYTES).decode(), _BYTES.hex())
_AS_UUID = str(UUID(bytes=md5(_BYTES, usedforsecurity=False).digest(), version=3))
_FORMS = (
    PLACEHOLDER,
    *_AS_BINARY,
    *([each] for each in (PLACEHOLDER, _AS_BINARY[0], _AS_UUID)),
    list(_BYTES),
    {PLACEHOLDER: PLACEHOLDER},
    f'{{"{PLACEHOLDER}":"{PLACEHOLDER}"}}',
)
_TEXTS = frozenset(each for each in _FORMS if isinstance(each, str))


REASON = " holds Debezium's placeholder for a value that the database did not log"


def reason(name: str) -> str:
    return (
        f"{name}{REASON}; set REPLICA IDENTITY FULL on the table, or have the connector reselect the column, "
        "or leave it out with select_columns"
    )


def is_in(row: Mapping[str, Any]) -> bool:
    try:
        return not _TEXTS.isdisjoint(row.values())
    except TypeError:  # an array or an object is unhashable, so compare one by one
        return any(map(is_unavailable, row.values()))


def is_unavailable(value: Any) -> bool:
    return value in _FORMS
