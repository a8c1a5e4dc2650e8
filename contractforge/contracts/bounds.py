"""What the `min` and `max` of a range mean: numbers, times, or text."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_RELATIVE_TIME = re.compile(
    r"(today|now|yesterday|tomorrow|current_?(date|timestamp)|sysdate|getdate)\b.*", re.IGNORECASE
)
_MISSPELLED = re.compile(r"[$€£+-]*\d+([,.' ]\d+)*\s*[%€]?|\d\d?[/-]\d\d?[/-]\d{2,4}|\d{4}-\d\d?-\d\d?([ T].*)?")


def as_number(text: str) -> Decimal | None:
    return Decimal(text.strip()) if _NUMBER.fullmatch(text.strip()) else None


def as_time(text: str, *, is_max: bool = False) -> datetime | None:
    """The bound as a time, in UTC unless it has an offset. As a maximum, a date includes its whole day."""
    text = text.strip()
    try:
        if _DAY.fullmatch(text):
            return datetime.combine(date.fromisoformat(text), time.max if is_max else time.min, UTC)
        moment = datetime.fromisoformat(text) if _DAY.match(text) else None
        return moment and (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        return None


def why_not_text(text: str, other: str | None) -> str | None:
    """An error if a bound that is neither a number nor a time seems meant as one.

    `other` is the range's other bound.
    """
    if _RELATIVE_TIME.fullmatch(text.strip()):
        return f"'{text}' would be compared as text; for a bound that moves, use an expression"
    if _MISSPELLED.fullmatch(text.strip()) or (other and (as_number(other) is not None or as_time(other))):
        return f"'{text}' would be compared as text; write a number as 1234.5, and a time as 2026-01-31"
    return None


def are_reversed(least: str, greatest: str) -> bool:
    if (low := as_number(least)) is not None and (high := as_number(greatest)) is not None:
        return low > high
    start, end = as_time(least), as_time(greatest, is_max=True)
    return start > end if start and end else False
