"""`watermark_lookback`: a duration for a date or time, or a number for a numeric column."""

from __future__ import annotations

import re
from datetime import timedelta
from decimal import Decimal

from pydantic import TypeAdapter

_UNITS = {"s": "seconds", "sec": "seconds", "m": "minutes", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_UNITS |= {form: unit for unit in _UNITS.values() for form in (unit, unit[:-1])}
_AMOUNT = re.compile(r"(?:interval\s+)?(\d{1,18}(?:\.\d+)?)\s*([a-z]*)")


def parse_lookback(text: str) -> timedelta | Decimal:
    match = _AMOUNT.fullmatch(text.strip().lower())
    try:
        if match is None and text.startswith("P"):
            return TypeAdapter(timedelta).validate_python(text)
        if match:
            return timedelta(**{_UNITS[match[2]]: float(match[1])}) if match[2] else Decimal(match[1])
    except (KeyError, ValueError, OverflowError):
        pass
    raise ValueError(f"'{text}' is not a duration such as '2 hours' or '3 days', nor a number")
