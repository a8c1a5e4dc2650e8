"""Reading text as Spark's casts do. Each reader gives null for text that Spark rejects."""

from __future__ import annotations

from contractforge.sql.types import FLOAT_KINDS, INTEGER_KINDS, Kind, SqlType

from .syntax import duckdb_type, quote_text
from .values import Sql, fail_unsupported, instant, let, listed, wall_clock

_BLANK = r"[\x00-\x20\x7f]*"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_ISO_DATE = r"[1-9]\d{3}-\d\d-\d\d"
_ISO_TIME = r"[ T](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"
_ISO_TIMESTAMP = rf"{_ISO_DATE}(?:{_ISO_TIME}Z?)?"
_ISO_WITH_OFFSET = rf"{_ISO_DATE}{_ISO_TIME}[+-](?:0\d|1[0-4])(?::?[0-5]\d)?"
_DATE = r"([+-]?\d{4,7})(?:-(\d\d?)(?:-(\d\d?)(?:[ T](?s:.*))?)?)?"
_TIMESTAMP = (
    r"([+-]?\d{4,6})(?:-(\d\d?)(?:-(\d\d?)(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))? *([A-Za-z+-].*?)?)?)?)?)?)?"
)
_OFFSET = r"(?:UTC|GMT|UT)?([+-])(?:(\d\d?)(?::(\d\d?)(?::(\d\d))?)?|(\d\d)(\d\d)(\d\d)?)"
# Java knows these zones by name. Other words after a time, such as PM, make the text invalid.
_NAMED_ZONE = (
    r"[A-Za-z]+/[\w/+-]+|[A-Z]{2}T|[A-Z]ST\d[A-Z]DT|GB|GB-Eire|GMT0|NZ|NZ-CHAT|PRC|ROK|W-SU|Cuba|Egypt|Eire|Greenwich|"
    r"Hongkong|Iceland|Iran|Israel|Jamaica|Japan|Kwajalein|Libya|Navajo|Poland|Portugal|Singapore|Turkey|Universal|Zulu"
)
_TIME_ONLY = r"T\d\d?(?::\d.*)?|\d\d?:\d\d?(?::\d\d?(?:[.Z+-].*| *[A-Z]{2}T| *UTC)?)?"


def matches(text: Sql, pattern: str) -> str:
    return f"regexp_full_match({text}, {quote_text(pattern)})"


def groups(text: Sql, pattern: str, names: str) -> str:
    """A struct with one field for each letter in `names`. Groups that took no part are empty or null."""
    return f"regexp_extract({text}, {quote_text(f'^(?:{pattern})$')}, [{listed(map(quote_text, names))}])"


def _trimmed(text: str, pattern: str, blank: str = _BLANK) -> str:
    return f"regexp_extract({text}, {quote_text(f'^{blank}({pattern}){blank}$')}, 1)"


def number_or(digits: str, default: int) -> str:
    return f"coalesce(TRY_CAST({digits} AS INTEGER), {default})"


def offset_seconds(zone: Sql) -> str:
    """The seconds east of UTC that text such as `Z`, `-03:00` or `UTC+1` means. No text means UTC."""

    def total(o: str) -> str:
        hours, minutes, seconds = (number_or(f"concat({o}.{a}, {o}.{b})", 0) for a, b in ("ae", "bf", "cg"))
        length = f"{hours} * 3600 + {minutes} * 60 + {seconds}"
        return (
            f"CASE WHEN {o}.s <> '' AND {minutes} < 60 AND {seconds} < 60 AND {length} <= 64800 "
            f"THEN if({o}.s = '-', -1, 1) * ({length}) END"
        )

    return let(
        lambda z: (
            f"CASE WHEN coalesce({z}, '') IN ('', 'Z', 'UTC', 'GMT', 'UT') THEN 0 "
            f"ELSE {let(total, groups(z, _OFFSET, 'sabcefg'))} END"
        ),
        zone,
    )


def clock_from_parts(day: str, hour: str, minute: str, second: str, fraction: str) -> str:
    micros = f"CAST(rpad(coalesce({fraction}, ''), 6, '0') AS BIGINT)"
    return let(
        lambda h, m, s: (
            f"CASE WHEN {h} < 24 AND {m} < 60 AND {s} < 60 "
            f"THEN TRY({day} + to_microseconds(({h} * 3600 + {m} * 60 + {s})::BIGINT * 1000000 + {micros})) END"
        ),
        hour,
        minute,
        second,
    )


def _day(p: str) -> str:
    return f"make_date(TRY_CAST({p}.y AS INTEGER), {number_or(f'{p}.o', 1)}, {number_or(f'{p}.d', 1)})"


def _date(text: str) -> str:
    general = let(lambda p: f"TRY({_day(p)})", groups(text, _BLANK + _DATE + _BLANK, "yod"))
    return f"CASE WHEN {matches(text, _ISO_DATE)} THEN TRY_CAST({text} AS DATE) ELSE {general} END"


def _clock(text: str, *, zoned: bool) -> str:
    def general(p: str) -> str:
        hour, minute, second = (number_or(f"{p}.{part}", 0) for part in "hms")
        clock = clock_from_parts(_day(p), hour, minute, second, f"{p}.f")
        unknown = f"{p}.z NOT IN ('GMT', 'UTC') AND {matches(f'{p}.z', _NAMED_ZONE)}"
        if zoned:
            unknown += f" OR {matches(text, f'{_BLANK}(?:{_TIME_ONLY}){_BLANK}')}"
        return (
            f"CASE WHEN {unknown} THEN {fail_unsupported('a cast to timestamp of a zone name or a time alone')} "
            f"ELSE {clock} - to_seconds({offset_seconds(f'{p}.z')} * {int(zoned)}) END"
        )

    # DuckDB's cast to TIMESTAMP drops an offset, as Spark's to timestamp_ntz does.
    with_offset = wall_clock(f"TRY_CAST({text} AS TIMESTAMPTZ)") if zoned else f"TRY_CAST({text} AS TIMESTAMP)"
    return (
        f"CASE WHEN {matches(text, _ISO_TIMESTAMP)} THEN TRY_CAST({text} AS TIMESTAMP) "
        f"WHEN {matches(text, _ISO_WITH_OFFSET)} THEN {with_offset} "
        f"ELSE {let(general, groups(text, _BLANK + _TIMESTAMP + _BLANK, 'yodhmsfz'))} END"
    )


def _without_exponent(p: str) -> str:
    digits = f"concat({p}.w, {p}.f)"
    return let(
        lambda point: (
            f"CASE WHEN {p}.e <> '' AND {digits} <> '' THEN concat({p}.s, '0', "
            f"rpad({digits}, greatest({point}, 0), '0'), '.', repeat('0', greatest(-{point}, 0)), "
            f"substring({digits}, greatest({point}, 0) + 1), '0') END"
        ),
        f"CAST(least(greatest(length({p}.w) + TRY_CAST({p}.e AS DOUBLE), -400), 400) AS INTEGER)",
    )


def decimal_from_number(number: Sql, target: SqlType) -> str:
    """Well-formed digits as a decimal, rounded half up. DuckDB misreads some exponents, so they are spelled out."""
    parts = r"([+-]?)(\d*)\.?(\d*)[eE]([+-]?\d+)"
    plain = let(
        lambda x: (
            f"CASE WHEN contains({x}, 'e') OR contains({x}, 'E') "
            f"THEN {let(_without_exponent, groups(x, parts, 'swfe'))} ELSE {x} END"
        ),
        number,
    )
    return f"TRY_CAST({plain} AS {duckdb_type(target)})"


def _floating(text: str, target: SqlType) -> str:
    blank = r"[\x00-\x20]*"
    special = r"(?i:[+-]?inf(?:inity)?|nan)|[+-]NaN"
    number = f"regexp_extract({text}, {quote_text(f'^{blank}(?:({_NUMBER})[dDfF]?){blank}$')}, 1)"
    hexadecimal = matches(text, rf"{blank}[+-]?0[xX][\da-fA-F.]+[pP][+-]?\d+[dDfF]?{blank}")
    name = duckdb_type(target)
    return (
        f"CASE WHEN {matches(text, _NUMBER)} THEN TRY_CAST({text} AS {name}) "
        f"WHEN {hexadecimal} THEN {fail_unsupported('a cast of a hexadecimal fraction')} "
        f"ELSE TRY_CAST({number} || {_trimmed(text, special, blank)} AS {name}) END"
    )


def from_text(text: str, target: SqlType) -> str:
    """SQL that reads text as `target`, or gives null. `text` is repeated, so it must be a plain name."""
    kind = target.kind
    if kind in INTEGER_KINDS:
        plain, padded = matches(text, r"-?\d+"), _trimmed(text, r"[+-]?\d+")
        return f"TRY_CAST(CASE WHEN {plain} THEN {text} ELSE {padded} END AS {duckdb_type(target)})"
    if kind in FLOAT_KINDS:
        return _floating(text, target)
    if kind is Kind.DECIMAL:
        plain, padded = matches(text, r"-?\d+(?:\.\d+)?"), _trimmed(text, _NUMBER, r"[\x00-\x20]*")
        foreign = matches(text, r"\s*[+-]?[\p{Nd}.]*[^\P{Nd}0-9][\p{Nd}.]*\s*")
        return (
            f"CASE WHEN {plain} THEN TRY_CAST({text} AS {duckdb_type(target)}) "
            f"WHEN {foreign} THEN {fail_unsupported('a cast to decimal of digits other than 0 to 9')} "
            f"ELSE {decimal_from_number(padded, target)} END"
        )
    if kind is Kind.BOOLEAN:
        yes, no = (matches(text, f"{_BLANK}(?i:{words}){_BLANK}") for words in ("t|true|y|yes|1", "f|false|n|no|0"))
        return f"CASE WHEN {yes} THEN true WHEN {no} THEN false END"
    if kind is Kind.DATE:
        return _date(text)
    return instant(_clock(text, zoned=True)) if kind is Kind.TIMESTAMP else _clock(text, zoned=False)
