"""Aggregate functions, which also work over a window, and the functions that need one."""

from __future__ import annotations

from contractforge.errors import SqlError
from contractforge.sql.types import BIGINT, BOOLEAN, DOUBLE, FLOAT_KINDS, INT, INTEGER_KINDS, Kind, array, decimal

from ..arithmetic import decimal_quotient, number, unscaled
from ..casts import EXACT_DIGITS_OF_DOUBLE, cast
from ..coercion import bounded
from ..comparison import require_comparable, sort_key
from ..refusal import refuse
from ..registry import MANY, Call, Role, Rows, Topic
from ..syntax import duckdb_type
from ..values import Value, checked, listed, typed, unless_null

topic = Topic("Aggregates")
windows = Topic("Windows")


@topic.over_rows("count", 1, MANY)
def _count(call: Call, rows: Rows) -> Value:
    if rows.distinct:
        for value in call.args:
            require_comparable(value.type, "DISTINCT")
    if len(call.args) == 1:
        return Value(rows.gather("count", call.args[0]), BIGINT)
    whole = unless_null(lambda *names: f"row({listed(names)})", *call.args)
    return Value(rows.gather("count", whole), BIGINT)


@topic.over_rows("count_if", 1)
def _count_if(call: Call, rows: Rows) -> Value:
    return Value(rows.gather("count", f"CASE WHEN {call.arg(0, BOOLEAN)} THEN 1 END"), BIGINT)


@topic.over_rows("sum", 1)
def _sum(call: Call, rows: Rows) -> Value:
    value = number(call.args[0], call.name)
    if value.type.kind in FLOAT_KINDS:
        return Value(rows.gather("sum", cast(value, DOUBLE)), DOUBLE)
    target = BIGINT if value.type.kind in INTEGER_KINDS else bounded(value.type.precision + 10, value.type.scale)
    name = duckdb_type(target)
    return Value(
        checked(lambda x: f"TRY_CAST({x} AS {name})", f"sum overflows {target}", rows.gather("sum", value)), target
    )


@topic.over_rows("avg mean", 1)
def _average(call: Call, rows: Rows) -> Value:
    value = number(call.args[0], call.name)
    if value.type.kind is not Kind.DECIMAL:
        return Value(rows.gather("avg", cast(value, DOUBLE)), DOUBLE)
    scale = value.type.scale
    target = bounded(value.type.precision + 4, scale + 4)
    total, count = rows.gather("sum", value), rows.gather("count", value)
    if target.precision <= EXACT_DIGITS_OF_DOUBLE:
        # Spark's optimizer computes short decimals as doubles, which decides how a tie is rounded.
        return cast(Value(f"(CAST({unscaled(total)} AS DOUBLE) / {count} / 1e{scale})", DOUBLE), target)

    def attempt(a: str, b: str) -> str:
        return decimal_quotient(Value(a, decimal(38, scale)), Value(b, decimal(20, 0)), target)

    return Value(checked(attempt, f"{call.name} overflows {target}", total, count), target)


@topic.over_rows("min max", 1)
def _extreme(call: Call, rows: Rows) -> Value:
    value = call.args[0]
    if value.type.is_nested:
        return typed(rows.gather(f"arg_{call.name}", value, sort_key(value, call.name)), value.type)
    return typed(rows.gather(call.name, value), value.type)


@topic.over_rows("min_by max_by", 2)
def _extreme_by(call: Call, rows: Rows) -> Value:
    value, key = call.args
    return typed(
        rows.gather(f"arg_{call.name[:3]}_null", value, sort_key(key, call.name), where=f"{key} IS NOT NULL"),
        value.type,
    )


@topic.over_rows("first first_value any_value last last_value", 1, 2, skips_nulls=True)
def _first(call: Call, rows: Rows) -> Value:
    if rows.distinct:
        raise refuse(f"{call.name} with DISTINCT")
    value, end = call.args[0], "last" if call.name.startswith("last") else "first"
    skips = rows.ignore_nulls or call.flag(1, default=False)
    if not rows.windowed:
        return typed(rows.gather(end, value, where=f"{value} IS NOT NULL" if skips else ""), value.type)
    if rows.filtered:
        raise refuse(f"{call.name} with both FILTER and OVER")
    return typed(rows.gather(f"{end}_value", f"{value}{' IGNORE NULLS' * skips}"), value.type)


@topic.over_rows("collect_list array_agg collect_set", 1)
def _collect(call: Call, rows: Rows) -> Value:
    value = call.args[0]
    items = f"list_filter(coalesce({rows.gather('list', value)}, []), lambda item: item IS NOT NULL)"
    if call.name == "collect_set":
        require_comparable(value.type, call.name)
        items = f"list_distinct({items})"
    return typed(items, array(value.type))


@topic.over_rows("bool_and every bool_or some", 1)
def _logical(call: Call, rows: Rows) -> Value:
    return Value(
        rows.gather("bool_and" if call.name in ("bool_and", "every") else "bool_or", call.arg(0, BOOLEAN)), BOOLEAN
    )


@topic.over_rows("bit_and bit_or bit_xor", 1)
def _bitwise(call: Call, rows: Rows) -> Value:
    return typed(rows.gather(call.name, call.of_kind(0, *INTEGER_KINDS)), call.args[0].type)


@topic.over_rows("stddev std stddev_samp stddev_pop variance var_samp var_pop", 1)
def _spread(call: Call, rows: Rows) -> Value:
    function = ("stddev" if call.name.startswith("std") else "var") + ("_pop" if call.name.endswith("pop") else "_samp")
    return Value(rows.gather(function, call.arg(0, DOUBLE)), DOUBLE)


@topic.over_rows("covar_pop covar_samp", 2)
def _covariance(call: Call, rows: Rows) -> Value:
    return Value(rows.gather(call.name, call.arg(0, DOUBLE), call.arg(1, DOUBLE)), DOUBLE)


@topic.over_rows("median", 1)
@topic.over_rows("percentile", 2)
def _percentile(call: Call, rows: Rows) -> Value:
    fraction = "0.5"
    if call.name == "percentile":
        if not call.nodes[1].is_number:
            raise refuse("percentile unless its argument 2 is a number written out")
        fraction = call.arg(1, DOUBLE).sql
        if not 0 <= call.nodes[1].to_py() <= 1:
            raise SqlError("percentile needs a fraction between 0 and 1")
    return Value(rows.gather("quantile_cont", call.arg(0, DOUBLE), fraction), DOUBLE)


@windows.over_rows("row_number rank dense_rank percent_rank cume_dist", 0, role=Role.WINDOW)
def _rank(call: Call, rows: Rows) -> Value:
    return typed(rows.gather(call.name), DOUBLE if call.name in ("percent_rank", "cume_dist") else INT)


def _positive(call: Call, position: int) -> str:
    if call.integer(position) < 1:
        raise SqlError(f"{call.name} needs a number above zero")
    return str(call.integer(position))


@windows.over_rows("ntile", 1, role=Role.WINDOW)
def _ntile(call: Call, rows: Rows) -> Value:
    return typed(rows.gather("ntile", _positive(call, 0)), INT)


@windows.over_rows("lag lead", 1, 3, role=Role.WINDOW, skips_nulls=True)
def _offset(call: Call, rows: Rows) -> Value:
    value = call.args[0]
    default = f"{call.optional(2, value.type, 'NULL')}{' IGNORE NULLS' * rows.ignore_nulls}"
    return typed(rows.gather(call.name, value, str(call.integer(1, 1)), default), value.type)


@windows.over_rows("nth_value", 2, role=Role.WINDOW, skips_nulls=True)
def _nth_value(call: Call, rows: Rows) -> Value:
    position = f"{_positive(call, 1)}{' IGNORE NULLS' * rows.ignore_nulls}"
    return typed(rows.gather("nth_value", call.args[0], position), call.args[0].type)
