"""Spark's rules, in ANSI mode, for the type that several values have in common."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from contractforge.errors import SqlError
from contractforge.sql.types import (
    BIGINT,
    DATETIME_KINDS,
    DOUBLE,
    FLOAT_KINDS,
    INTEGER_BITS,
    INTEGER_KINDS,
    MAX_PRECISION,
    NUMBER_KINDS,
    VOID,
    Kind,
    SqlType,
    decimal,
)

_DATETIMES_BY_WIDTH = (Kind.DATE, Kind.TIMESTAMP_NTZ, Kind.TIMESTAMP)
_DECIMAL_DIGITS = {Kind.TINYINT: 3, Kind.SMALLINT: 5, Kind.INT: 10, Kind.BIGINT: 20}


def as_decimal(sql_type: SqlType) -> SqlType:
    return sql_type if sql_type.kind is Kind.DECIMAL else decimal(_DECIMAL_DIGITS[sql_type.kind], 0)


def whole_digits(sql_type: SqlType) -> int:
    exact = as_decimal(sql_type)
    return exact.precision - exact.scale


def bounded(precision: int, scale: int) -> SqlType:
    return decimal(min(precision, MAX_PRECISION), min(scale, MAX_PRECISION))


def _wider_number(left: SqlType, right: SqlType) -> SqlType:
    if left.kind in FLOAT_KINDS or right.kind in FLOAT_KINDS:
        return DOUBLE
    if left.kind in INTEGER_KINDS and right.kind in INTEGER_KINDS:
        return max(left, right, key=lambda found: INTEGER_BITS[found.kind])
    whole = max(whole_digits(left), whole_digits(right))
    scale = min(max(left.scale, right.scale), MAX_PRECISION - whole)
    return decimal(whole + scale, scale)


def wider(left: SqlType, right: SqlType) -> SqlType | None:
    if left == right or right == VOID:
        return left
    if left == VOID:
        return right
    if left.is_nested or right.is_nested:
        if left.kind is not right.kind or [n.lower() for n in left.names] != [n.lower() for n in right.names]:
            return None
        items = tuple(item for pair in zip(left.items, right.items, strict=True) if (item := wider(*pair)))
        return replace(left, items=items) if len(items) == len(left.items) else None
    if Kind.STRING in (left.kind, right.kind):
        other = right if left.kind is Kind.STRING else left
        return BIGINT if other.kind in INTEGER_KINDS else DOUBLE if other.kind in NUMBER_KINDS else other
    if left.kind in NUMBER_KINDS and right.kind in NUMBER_KINDS:
        return _wider_number(left, right)
    if left.kind in DATETIME_KINDS and right.kind in DATETIME_KINDS:
        return max(left, right, key=lambda found: _DATETIMES_BY_WIDTH.index(found.kind))
    return None


def common_type(types: Iterable[SqlType], what: str) -> SqlType:
    found = VOID
    for candidate in types:
        both = wider(found, candidate)
        if both is None:
            raise SqlError(f"{what} can't combine {found} with {candidate}; cast one of them")
        found = both
    return found


def converts_implicitly(source: SqlType, target: SqlType) -> bool:
    """Whether a function that wants `target` accepts `source`."""
    if source in (target, VOID):
        return True
    if source.is_nested or target.is_nested:
        return False
    kinds = {source.kind, target.kind}
    return Kind.STRING in kinds or kinds <= set(NUMBER_KINDS) or kinds <= set(DATETIME_KINDS)
