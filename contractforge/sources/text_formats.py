"""What a text value can be read as, and the type that holds a set of such formats.

Each format has a plain spelling: a pattern whose match proves the format, and which every engine's own cast reads
as Spark does. Nearly all values in real files are plain, and one pattern is far cheaper than the general rules.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import IntFlag, auto
from functools import cache, reduce
from operator import and_, or_

from sqlglot import exp

from contractforge.sql import build, types
from contractforge.sql.types import Kind, SqlType


class Format(IntFlag):
    INT = auto()
    EXACT_AS_DOUBLE = auto()
    BIGINT = auto()
    LONG_INTEGER = auto()
    FRACTION = auto()
    BOOLEAN = auto()
    DATE = auto()
    TIMESTAMP = auto()
    TEXT = auto()
    NANOSECONDS = auto()


NO_FORMAT = Format(0)
_SMALL = Format.INT | Format.EXACT_AS_DOUBLE
_NARROWEST_FIRST = {
    types.INT: Format.INT,
    types.BIGINT: _SMALL | Format.BIGINT,
    types.decimal(38, 0): _SMALL | Format.BIGINT | Format.LONG_INTEGER,
    types.DOUBLE: _SMALL | Format.FRACTION,
    types.BOOLEAN: Format.BOOLEAN,
    types.DATE: Format.DATE,
    types.TIMESTAMP: Format.DATE | Format.TIMESTAMP,
}
MAX_FRACTION_DIGITS = 17

_DAY_OF_ANY_YEAR = "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_LEAP_YEAR = "[1-9][0-9](?:0[48]|[2468][048]|[13579][26])|(?:[2468][048]|[13579][26])00"
_DATE = f"(?:[1-9][0-9]{{3}}-(?:{_DAY_OF_ANY_YEAR})|(?:{_LEAP_YEAR})-02-29)"
_ZONE = "Z|[-+](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?"
_TIME = rf"[T ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{{1,6}}0{{0,3}})?(?:{_ZONE})?)?"
_IN_TEXT_ONLY = "/B-DG-KM-QV-Yb-dg-km-qv-z"
"""Characters that no number, time, `true` or `false` has."""


def narrowest(seen: Format) -> SqlType:
    return next((found for found, held in _NARROWEST_FIRST.items() if seen and seen in held), types.STRING)


def implied(seen: Format) -> Format:
    """The formats that every candidate type for `seen` also holds, so that such values can't change the type."""
    holding = [held for held in _NARROWEST_FIRST.values() if seen in held]
    return reduce(and_, holding) if holding else NO_FORMAT


def compatible(seen: Format) -> Format:
    """The formats that can share a type other than string with `seen`."""
    return reduce(or_, (held for held in _NARROWEST_FIRST.values() if seen in held), NO_FORMAT)


def _signed_integer(bits: int) -> str:
    greatest = str(2 ** (bits - 1) - 1)
    as_long = [
        f"{greatest[:at]}[{int(at == 0)}-{int(digit) - 1}][0-9]{{{len(greatest) - at - 1}}}"
        for at, digit in enumerate(greatest)
        if digit != "0"
    ]
    return f"0|-?(?:[1-9][0-9]{{0,{len(greatest) - 2}}}|{'|'.join(as_long)}|{greatest})|-{2 ** (bits - 1)}"


def _fraction(point: str) -> str:
    most = MAX_FRACTION_DIGITS
    from_one = (f"[1-9][0-9]{{{whole - 1}}}{point}[0-9]{{1,{most - whole}}}" for whole in range(1, most))
    return f"-?(?:0{point}0{{0,9}}[0-9]{{1,{most}}}|{'|'.join(from_one)})(?:[eE][-+]?[0-9]{{1,2}})?"


@cache
def plain_spellings(decimal_separator: str) -> Mapping[Format, str]:
    """The first pattern that matches a whole value gives its format, where no `dateFormat` or the like applies."""
    if decimal_separator not in ".,":  # any other character may be a part of another format
        return {}
    return {
        Format.INT: _signed_integer(32),
        Format.EXACT_AS_DOUBLE: "-?[1-9][0-9]{0,14}",
        Format.BIGINT: _signed_integer(64),
        Format.LONG_INTEGER: "-?[1-9][0-9]{0,37}",
        Format.FRACTION: _fraction(re.escape(decimal_separator)),
        Format.BOOLEAN: "true|false|True|False|TRUE|FALSE",
        Format.DATE: _DATE,
        Format.TIMESTAMP: _DATE + _TIME,
        Format.TEXT: f"0[0-9]+|[^{_IN_TEXT_ONLY}]*[{_IN_TEXT_ONLY}].*",
    }


def spelling_of_any(formats: Format, spellings: Mapping[Format, str]) -> str | None:
    return "|".join(pattern for each, pattern in spellings.items() if each in formats) or None


def spelling_of_type(to: SqlType, decimal_separator: str) -> str | None:
    """A pattern for plain values that the type holds without rounding."""
    spellings = plain_spellings(decimal_separator)
    if to.kind is Kind.DECIMAL and spellings:
        whole = f"[0-9]{{1,{to.precision - to.scale}}}" if to.precision > to.scale else "0"
        return f"-?{whole}" + (f"(?:{re.escape(decimal_separator)}[0-9]{{1,{to.scale}}})?" if to.scale else "")
    return spelling_of_any(_NARROWEST_FIRST.get(to, NO_FORMAT), spellings)


def is_spelled(text: exp.Expr, pattern: str) -> exp.Expr:
    return build.matches(text, rf"\A(?:{pattern})\z")
