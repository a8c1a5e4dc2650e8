"""Arithmetic on numbers, with Spark's result types, rounding and errors."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

from contractforge.errors import SqlError
from contractforge.sql.types import (
    BIGINT,
    DOUBLE,
    FLOAT_KINDS,
    INTEGER_KINDS,
    MAX_PRECISION,
    NUMBER_KINDS,
    STRING,
    VOID,
    Kind,
    SqlType,
    decimal,
)

from .casts import cast
from .coercion import as_decimal, common_type, whole_digits
from .refusal import refuse
from .syntax import duckdb_type
from .values import Sql, Value, checked, fail, fail_unsupported, let, typed, unless_null

_MIN_SCALE = 6
_DIVIDING = ("/", "%", "div")


def number(value: Value, what: str) -> Value:
    if value.type in (STRING, VOID):
        return cast(value, DOUBLE)
    if value.type.kind not in NUMBER_KINDS:
        raise SqlError(f"{what} needs a number, not {value.type}")
    return value


def negated(value: Value) -> Value:
    value = number(value, "'-'")
    if value.type.kind in INTEGER_KINDS:
        return Value(checked(lambda x: f"TRY(-{x})", f"'-' overflows {value.type}", value), value.type)
    return Value(f"(-{value})", value.type)


def _decimal_operand(value: Value) -> Value:
    if value.type.kind in INTEGER_KINDS and isinstance(value.literal, int) and value.type.kind is not Kind.TINYINT:
        return typed(value, decimal(len(str(abs(value.literal))), 0))
    return cast(value, as_decimal(value.type))


def _decimal_result(operator: str, left: SqlType, right: SqlType) -> SqlType:
    scale = max(left.scale, right.scale)
    if operator == "*":
        scale = left.scale + right.scale
        whole = whole_digits(left) + whole_digits(right) + 1
    elif operator == "/":
        scale = max(_MIN_SCALE, left.scale + right.precision + 1)
        whole = whole_digits(left) + right.scale
    elif operator == "%":
        whole = min(whole_digits(left), whole_digits(right))
    else:
        whole = max(whole_digits(left), whole_digits(right)) + 1
    if whole + scale <= MAX_PRECISION:
        return decimal(whole + scale, scale)
    return decimal(MAX_PRECISION, max(MAX_PRECISION - whole, min(scale, _MIN_SCALE)))


def unscaled(value: Sql) -> str:
    """A decimal's digits as an integer."""
    return f"CAST(replace(CAST({value} AS VARCHAR), '.', '') AS HUGEINT)"


def scaled(digits: str, target: SqlType) -> str:
    unit = f"CAST('{'0.' + '1'.zfill(target.scale) if target.scale else 1}' AS DECIMAL(38,{target.scale}))"
    return f"TRY_CAST(TRY_CAST({digits} AS DECIMAL(38,0)) * {unit} AS {duckdb_type(target)})"


def _power_of_ten(exponent: int) -> str:
    return f"CAST('{10**exponent}' AS HUGEINT)"


def decimal_quotient(left: Value, right: Value, target: SqlType) -> str:
    """Long division, rounded half up, since DuckDB divides decimals as doubles. Null if the digits don't fit."""
    shift = target.scale + right.type.scale - left.type.scale
    step = max(MAX_PRECISION - right.type.precision, _MIN_SCALE)

    def continued(quotient: str, rest: str, divisor: str, places: int) -> str:
        if places <= 0:
            return f"{quotient} + CAST({rest} >= {divisor} - {rest} AS HUGEINT)"
        ten = _power_of_ten(min(step, places))
        return let(
            lambda q, r: continued(q, r, divisor, places - step),
            f"{quotient} * {ten} + {rest} * {ten} // {divisor}",
            f"{rest} * {ten} % {divisor}",
        )

    def signed(a: str, b: str) -> str:
        size = let(
            lambda n, d: continued(f"({n} // {d})", f"({n} % {d})", d, shift),
            f"abs({a})",
            f"abs({b}) * {_power_of_ten(max(-shift, 0))}",
        )
        return f"sign({a}) * sign({b}) * {size}"

    return f"TRY({scaled(let(signed, unscaled(left), unscaled(right)), target)})"


def _rounded_product(left: str, right: str, dropped: int, target: SqlType) -> str:
    """The product without its last `dropped` digits. It is computed in halves, since the whole may pass 38 digits."""
    low, high, both = (_power_of_ten(size) for size in (dropped // 2, dropped - dropped // 2, dropped))

    def total(top: str, first: str, second: str, bottom: str) -> str:
        rest = f"{first} % {high} * {low} + {second} % {low} * {high} + {bottom}"
        return f"{top} + {first} // {high} + {second} // {low} + ({rest} + {both} // 2) // {both}"

    def signed(a: str, b: str) -> str:
        halves = product(
            (f"(abs({a}) // {low})", f"(abs({a}) % {low})"), (f"(abs({b}) // {high})", f"(abs({b}) % {high})")
        )
        return f"sign({a}) * sign({b}) * {let(total, *(f'{x} * {y}' for x, y in halves))}"

    return f"TRY({scaled(let(signed, unscaled(left), unscaled(right)), target)})"


def _decimal_attempt(operator: str, left: SqlType, right: SqlType, target: SqlType) -> Callable[[str, str], str]:
    if operator == "/":
        return lambda a, b: decimal_quotient(Value(a, left), Value(b, right), target)
    if operator == "*":
        dropped = left.scale + right.scale - target.scale
        if dropped >= MAX_PRECISION:
            raise refuse(f"the product of {left} and {right}")
        if dropped:
            return lambda a, b: _rounded_product(a, b, dropped, target)
        first, second = (f"DECIMAL(38,{side.scale})" for side in (left, right))
    else:
        first = second = f"DECIMAL(38,{max(left.scale, right.scale)})"
    if operator == "div":
        return lambda a, b: f"TRY(CAST({unscaled(f'{a}::{first}')} // {unscaled(f'{b}::{second}')} AS BIGINT))"
    return lambda a, b: f"TRY(CAST(CAST({a} AS {first}) {operator} CAST({b} AS {second}) AS {duckdb_type(target)}))"


def _operands(operator: str, left: Value, right: Value) -> tuple[Value, Value]:
    kinds = {left.type.kind, right.type.kind}
    if not kinds <= {*NUMBER_KINDS, Kind.STRING, Kind.VOID} or (Kind.STRING in kinds and not kinds & set(NUMBER_KINDS)):
        raise SqlError(f"'{operator}' needs numbers, not {left.type} and {right.type}")
    shared = common_type([left.type, right.type], f"'{operator}'")
    if shared.kind is Kind.DECIMAL:
        first, second = (cast(side, shared) if side.type == VOID else _decimal_operand(side) for side in (left, right))
        return first, second
    if operator == "div":
        if shared.kind in FLOAT_KINDS:
            raise SqlError(f"'div' needs whole numbers or decimals, not {shared}")
        shared = BIGINT
    left, right = cast(left, shared), cast(right, shared)
    return (cast(left, DOUBLE), cast(right, DOUBLE)) if operator == "/" or shared == VOID else (left, right)


def calculate(operator: str, left: Value, right: Value, *, lenient: bool = False) -> Value:
    """`lenient` gives null for overflow and division by zero, as try_add and the other try_ functions do."""
    safe_divisor = isinstance(right.literal, int) and right.literal > 0
    left, right = _operands(operator, left, right)
    target = left.type
    symbol = "//" if operator == "div" else operator
    overflow = "NULL" if lenient else fail(f"'{operator}' overflows {target}")
    exact: Callable[[str, str], str] | None = None
    if target.kind is Kind.DECIMAL:
        target = BIGINT if operator == "div" else _decimal_result(operator, left.type, right.type)
        if target.kind is Kind.DECIMAL and target.precision < MAX_PRECISION and operator in ("+", "-", "*"):
            widened = typed(left, decimal(target.precision, left.type.scale))
            return typed(f"{widened} {operator} {right}", target)
        exact = _decimal_attempt(operator, left.type, right.type, target)
        # Spark has more than 38 digits for intermediate results, so it might have an answer even for try_add.
        overflow = fail_unsupported(
            f"a decimal '{operator}' that overflows {target} or needs over 38 digits on the way"
        )
    elif safe_divisor if operator in _DIVIDING else target.kind in FLOAT_KINDS:
        return Value(f"({left} {symbol} {right})", target)

    def body(a: str, b: str) -> str:
        result = f"{a} {symbol} {b}"
        if exact or target.kind in INTEGER_KINDS:
            result = f"coalesce({exact(a, b) if exact else f'TRY({result})'}, {overflow})"
        if operator == "%" and target.kind in INTEGER_KINDS:
            result = f"CASE WHEN {b} = -1 THEN 0 ELSE {result} END"
        if operator not in _DIVIDING:
            return result
        return f"CASE WHEN {b} = 0 THEN {'NULL' if lenient else fail('division by zero')} ELSE {result} END"

    return typed(unless_null(body, left, right), target)
