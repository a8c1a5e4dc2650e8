"""Literals, with the types that Spark gives them."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from decimal import Decimal

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.dialect import number_suffix
from contractforge.sql.types import (
    BIGINT,
    BINARY,
    DOUBLE,
    FLOAT,
    INT,
    INTEGER_BITS,
    MAX_PRECISION,
    SMALLINT,
    TINYINT,
    decimal,
)

from .values import Value, typed

_INTEGER_TYPES = {"": (INT, BIGINT), "Y": (TINYINT,), "S": (SMALLINT,), "L": (BIGINT,)}


def number_literal(node: exp.Literal, sign: str = "") -> Value:
    digits, suffix = sign + node.name, number_suffix(node)
    if not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", digits, re.ASCII):
        raise SqlError(f"'{digits}' is not a number")
    out_of_range = SqlError(f"the number {digits}{suffix} is out of range")
    if suffix in ("F", "D") or (not suffix and "e" in digits.lower()):
        if math.isinf(float(digits)):
            raise out_of_range
        return typed(f"'{digits}'", FLOAT if suffix == "F" else DOUBLE)
    if digits.lstrip("-").isdigit():
        for candidate in _INTEGER_TYPES.get(suffix, ()):
            limit = 2 ** (INTEGER_BITS[candidate.kind] - 1)
            if -limit <= int(digits) < limit:
                return replace(typed(str(int(digits)), candidate), literal=int(digits))
    plain = format(Decimal(digits), "f")
    whole, _, fraction = plain.lstrip("-").partition(".")
    precision = max(len(whole.lstrip("0")) + len(fraction), 1)
    if precision > MAX_PRECISION or suffix not in ("", "BD"):
        raise out_of_range
    return typed(f"'{plain}'", decimal(precision, len(fraction)))


def binary_literal(node: exp.HexString) -> Value:
    if not re.fullmatch("[0-9a-fA-F]*", node.name):
        raise SqlError(f"X'{node.name}' is not hexadecimal")
    return Value(f"unhex('{node.name}')", BINARY)
