"""A query's values as JSON, with nothing rounded or nulled."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any


def to_json(value: Any) -> str:
    """A decimal is written as a number with all of its digits, which `json.dumps` can't do."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_as_key(key)}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, float) and not math.isfinite(value):
        return f'"{json.dumps(value)}"'
    if isinstance(value, date | bytes):
        return json.dumps(value.isoformat() if isinstance(value, date) else value.hex())
    return json.dumps(value, default=str)


def _as_key(key: Any) -> str:
    """Spelt as the same value would be, in quotes."""
    text = to_json(key)
    return text if text.startswith('"') else json.dumps(text)
