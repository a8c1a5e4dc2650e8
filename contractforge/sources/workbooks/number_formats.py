"""What a cell's format makes of its number: a date, a time, a duration, or an id with leading zeros."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from contractforge.sources.workbooks.cells import NO_SUCH_DATE, Cell, Padded, Shown

Reading = Callable[[float], Cell]

BUILT_IN = {
    **dict.fromkeys((*range(14, 18), *range(27, 32), *range(34, 37), *range(50, 59), *range(71, 75), 81), "yyyy-mm-dd"),
    **dict.fromkeys((*range(18, 22), 32, 33, 45, 47, 75, 76, 78, 80), "h:mm:ss"),
    **dict.fromkeys((22, 77), "yyyy-mm-dd h:mm"),
    **dict.fromkeys((46, 79), "[h]:mm:ss"),
}
"""The date and time formats that a workbook names only by number. Only their kind matters."""
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?!(?:h+|m+|s+)\])[^\]]*\]|general|standard|am/pm|a/p')
_DAY = 86_400_000
_LONGEST_DURATION = 10_000
"""In days. A larger number under a format such as h:mm is a timestamp whose date is hidden."""


def reading_of(code: str, *, from_1904: bool) -> Reading | None:
    """None for a format that shows a number as a number."""
    first = _LITERALS.sub("", code.lower()).partition(";")[0]
    if "[" in first:
        return _duration
    # In a format with digit placeholders, such as `0.00 USD`, letters are a unit.
    letters = "" if re.search("[#?0]", re.sub(r"s[.,]0+", "s", first)) else first
    has_time = bool(re.search("[hs]", letters))
    if re.search("[dy]", letters) or ("m" in letters and not has_time):
        return partial(_moment, from_1904, has_time)
    if has_time:
        return lambda days: _duration(days) if days < _LONGEST_DURATION else _moment(from_1904, True, days)
    mask = re.sub(r'\[[^\]]*\]|["\\]', "", code).partition(";")[0]
    return partial(_padded, mask) if re.fullmatch(r"0[0 -]*0", mask) else None


def clock(milliseconds: int) -> Shown:
    """A time of day or a duration, such as `36:00:00`."""
    seconds, rest = divmod(abs(milliseconds), 1000)
    text = f"{'-' * (milliseconds < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return Shown(f"{text}.{rest:03}" if rest else text)


def _duration(days: float) -> Cell:
    return clock(round(days * _DAY)) if abs(days) < 1e7 else NO_SUCH_DATE


def _moment(from_1904: bool, has_time: bool, days: float) -> Cell:
    """The 1900 date system counts a nonexistent 29 February 1900, and has no day 0."""
    try:
        day, time = divmod(round(days * _DAY), _DAY)
        if day < 0 or (not from_1904 and day in (0, 60)):
            return NO_SUCH_DATE
        start = (1904, 1, 1) if from_1904 else (1899, 12, 31 if day < 60 else 30)
        date = (datetime(*start) + timedelta(day)).date().isoformat()  # noqa: DTZ001
    except OverflowError:
        return NO_SUCH_DATE
    return Shown(f"{date} {clock(time).text}" if time or has_time else date)


def _padded(mask: str, number: float) -> Cell:
    if not (0 <= number < 2**53 and number == int(number)):
        return number
    digits = list(str(int(number)).zfill(mask.count("0")))
    shown = [digits.pop() if sign == "0" else sign for sign in reversed(mask)]
    return Padded(int(number), "".join([*digits, *reversed(shown)]))
