"""Numbers."""

from __future__ import annotations

from contractforge.sql.types import (
    BIGINT,
    DOUBLE,
    FLOAT_KINDS,
    INT,
    INTEGER_KINDS,
    MAX_PRECISION,
    NUMBER_KINDS,
    STRING,
    Kind,
    decimal,
)

from ..arithmetic import calculate, negated, number, scaled, unscaled
from ..casts import cast
from ..coercion import bounded, common_type, whole_digits
from ..from_text import decimal_from_number
from ..refusal import refuse
from ..registry import Call, Topic
from ..values import Value, checked, let, typed

topic = Topic("Numbers")

_OPERATORS = {"mod": "%", "try_mod": "%", "try_add": "+", "try_subtract": "-", "try_multiply": "*", "try_divide": "/"}
_MOST_PLACES = 15

for _name in ("sqrt", "cbrt", "exp", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"):
    topic.template(_name, (DOUBLE,), DOUBLE, _name + "({0})")
for _name in ("ln", "log10", "log2"):
    topic.template(_name, (DOUBLE,), DOUBLE, f"CASE WHEN {{0}} > 0 THEN {_name}({{0}}) END")
topic.template("degrees", (DOUBLE,), DOUBLE, "{0} * 57.29577951308232e0")
topic.template("radians", (DOUBLE,), DOUBLE, "{0} * 0.017453292519943295e0")
topic.template("atan2", (DOUBLE, DOUBLE), DOUBLE, "atan2(if({0} = 0, 0, {0}), if({1} = 0, 0, {1}))")
topic.template("pow power", (DOUBLE, DOUBLE), DOUBLE, "if(abs({0}) = 1 AND NOT isfinite({1}), 'nan', pow({0}, {1}))")
topic.template("sign signum", (DOUBLE,), DOUBLE, "if(isnan({0}) OR {0} = 0, {0}, sign({0}))")
topic.template("pi", (), DOUBLE, "pi()")
topic.template("e", (), DOUBLE, "exp(1)")
topic.template("rand random", (), DOUBLE, "random()")
topic.template("bin", (BIGINT,), STRING, "bin({0})")


@topic.scalar("log", 1, 2)
def _log(call: Call) -> Value:
    if len(call.args) == 1:
        return Value(let(lambda x: f"CASE WHEN {x} > 0 THEN ln({x}) END", call.arg(0, DOUBLE)), DOUBLE)
    arguments = call.arg(0, DOUBLE), call.arg(1, DOUBLE)
    return Value(let(lambda b, x: f"CASE WHEN {b} > 0 AND {x} > 0 THEN ln({x}) / ln({b}) END", *arguments), DOUBLE)


@topic.scalar("abs", 1)
def _abs(call: Call) -> Value:
    value = number(call.args[0], call.name)
    if value.type.kind in INTEGER_KINDS:
        return Value(checked(lambda x: f"TRY(abs({x}))", f"abs overflows {value.type}", value), value.type)
    return typed(f"abs({value})", value.type)


@topic.scalar("negative positive", 1)
def _signed(call: Call) -> Value:
    value = number(call.args[0], call.name)
    return negated(value) if call.name == "negative" else Value(value.sql, value.type)


@topic.scalar(" ".join(_OPERATORS), 2)
def _operator(call: Call) -> Value:
    if any(value.type.kind not in (*NUMBER_KINDS, Kind.STRING, Kind.VOID) for value in call.args):
        raise refuse(f"{call.name} of anything but numbers")
    return calculate(_OPERATORS[call.name], *call.args, lenient=call.name.startswith("try_"))


@topic.scalar("pmod", 2)
def _pmod(call: Call) -> Value:
    shared = common_type((value.type for value in call.args), call.name)
    if shared.kind not in (*INTEGER_KINDS, *FLOAT_KINDS):
        raise refuse(f"pmod of {shared}")

    def body(a: str, b: str) -> str:
        divisor = Value(b, shared)

        def adjusted(rest: str) -> str:
            raised = calculate("%", calculate("+", Value(rest, shared), divisor), divisor)
            return f"CASE WHEN {rest} < 0 THEN {raised} ELSE {rest} END"

        return let(adjusted, calculate("%", Value(a, shared), divisor))

    return Value(let(body, *(cast(value, shared) for value in call.args)), shared)


@topic.scalar("floor ceil ceiling", 1)
def _ceil_or_floor(call: Call) -> Value:
    value = number(call.args[0], call.name)
    if value.type.kind is Kind.DECIMAL:
        target = bounded(whole_digits(value.type) + 1, 0) if value.type.scale else value.type
        return typed(f"{call.name}({value})", target)
    if value.type.kind in INTEGER_KINDS:
        return cast(value, BIGINT)
    # Like a cast in Java: NaN gives zero, and a value out of range is clamped.
    sql = let(
        lambda x: (
            f"CASE WHEN isnan({x}) THEN 0 WHEN {x} >= {2**63}e0 THEN {2**63 - 1} WHEN {x} <= -{2**63}e0 "
            f"THEN -{2**63} ELSE CAST({call.name}({x}) AS BIGINT) END"
        ),
        cast(value, DOUBLE),
    )
    return typed(sql, BIGINT)


def _rounded_digits(digits: str, dropped: int, *, half_even: bool) -> str:
    """An integer without its last `dropped` digits, rounded."""
    unit = f"CAST('{10**dropped}' AS HUGEINT)"

    def body(n: str) -> str:
        kept, rest, half = f"(abs({n}) // {unit})", f"(abs({n}) % {unit})", f"({unit} // 2)"
        up = f"{rest} > {half} OR {rest} = {half}" + (f" AND {kept} % 2 = 1" if half_even else "")
        return f"sign({n}) * ({kept} + CAST({up} AS HUGEINT))"

    return let(body, digits)


def _round_exact(value: Value, places: int, *, half_even: bool) -> Value:
    source = value.type
    if source.kind is Kind.DECIMAL:
        whole, scale = whole_digits(source) + 1, min(source.scale, max(places, 0))
        target = bounded(max(whole + scale, 1 - places), scale)
    else:
        target = source
    if places >= source.scale or (places >= 0 and not half_even):
        return cast(value, target)

    def attempt(x: str) -> str:
        digits = _rounded_digits(unscaled(x), source.scale - places, half_even=half_even)
        return scaled(f"{digits} * {10 ** max(-places, 0)}", target)

    return Value(checked(attempt, f"rounding overflows {target}", value), target)


@topic.scalar("round bround", 1, 2)
def _round(call: Call) -> Value:
    value, places, half_even = number(call.args[0], call.name), call.integer(1, 0), call.name == "bround"
    if abs(places) > _MOST_PLACES or value.type.scale - places > MAX_PRECISION:
        raise refuse(f"{call.name} to more than {_MOST_PLACES} places")
    if value.type.kind not in FLOAT_KINDS:
        return _round_exact(value, places, half_even=half_even)
    if places < -3:
        raise refuse(f"{call.name} of a float or double to fewer than -3 places")
    # Spark rounds the number's shortest text, which has at most 17 digits; from 1e20 up there is nothing to round.
    exact = decimal(MAX_PRECISION, max(places, 0) + 17 if half_even or places < 0 else places)
    if half_even and places > 0:
        exact = decimal(MAX_PRECISION, min(exact.scale, 22))
    if half_even and places > 5:
        raise refuse("bround of a float or double to more than 5 places")
    limit = "1e20" if places <= 0 else "1e16"

    def body(x: str) -> str:
        digits = Value(decimal_from_number(f"(CAST(CAST({x} AS DOUBLE) AS VARCHAR))", exact), exact)
        rounded = _round_exact(digits, places, half_even=half_even) if exact.scale != places else digits
        quick = ""
        if exact.scale == places:
            # Short decimals are many times faster, and serve the usual sizes.
            short = decimal(_MOST_PLACES, places)
            small = Value(decimal_from_number(f"(CAST(CAST({x} AS DOUBLE) AS VARCHAR))", short), short)
            quick = f"WHEN abs({x}) < 1e{_MOST_PLACES - 1 - places} THEN {cast(small, value.type)} "
        return f"CASE {quick}WHEN abs({x}) < {limit} THEN {cast(rounded, value.type)} ELSE {x} END"

    return Value(let(body, value), value.type)


@topic.scalar("shiftleft shiftright", 2)
def _shift(call: Call) -> Value:
    target = BIGINT if call.of_kind(0, *INTEGER_KINDS).type == BIGINT else INT
    bits = 64 if target == BIGINT else 32
    value, count = cast(call.args[0], target), f"({call.arg(1, INT)} & {bits - 1})"
    if call.name == "shiftright":
        return typed(f"{value} >> {count}", target)
    # DuckDB raises where Java drops the high bits.
    product = f"CAST({value} AS HUGEINT) * (CAST(1 AS HUGEINT) << {count})"
    return typed(f"(({product} + {2 ** (bits - 1)}) & {2**bits - 1}) - {2 ** (bits - 1)}", target)
