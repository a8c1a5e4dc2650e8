"""Choosing between values, and casts written as functions."""

from __future__ import annotations

from contractforge.errors import SqlError
from contractforge.sql.types import BOOLEAN, DOUBLE, FLOAT, FLOAT_KINDS, INT, STRING, Kind, parse_type

from ..casts import cast, unified
from ..comparison import compare, require_comparable
from ..refusal import refuse
from ..registry import MANY, Call, Topic
from ..syntax import quote_text
from ..values import Value, let, listed, typed

topic = Topic("Conditions and casts")


@topic.scalar("coalesce", 1, MANY)
@topic.scalar("nvl ifnull", 2)
@topic.scalar("zeroifnull", 1)
def _coalesce(call: Call) -> Value:
    values = unified([*call.args, typed("0", INT)] if call.name == "zeroifnull" else call.args, call.name)
    return Value(f"coalesce({listed(values)})", values[0].type)


@topic.scalar("if nvl2", 3)
def _if(call: Call) -> Value:
    test = call.arg(0, BOOLEAN) if call.name == "if" else f"{call.args[0]} IS NOT NULL"
    yes, no = unified(call.args[1:], call.name)
    return Value(f"(CASE WHEN {test} THEN {yes} ELSE {no} END)", yes.type)


@topic.scalar("nullif", 2)
@topic.scalar("nullifzero", 1)
def _nullif(call: Call) -> Value:
    value, other = (*call.args, typed("0", INT))[:2]

    def body(a: str, b: str) -> str:
        return f"CASE WHEN {compare('=', Value(a, value.type), Value(b, other.type))} THEN NULL ELSE {a} END"

    return typed(let(body, value, other), value.type)


@topic.scalar("isnull isnotnull", 1)
def _isnull(call: Call) -> Value:
    return Value(f"({call.args[0]} IS {'NULL' if call.name == 'isnull' else 'NOT NULL'})", BOOLEAN)


@topic.scalar("typeof", 1)
def _typeof(call: Call) -> Value:
    if call.args[0].type.contains(Kind.STRUCT):
        raise refuse("typeof of a struct")
    return Value(quote_text(str(call.args[0].type)), STRING)


@topic.scalar("equal_null", 2)
def _equal_null(call: Call) -> Value:
    return compare("<=>", *call.args)


@topic.scalar("isnan", 1)
def _isnan(call: Call) -> Value:
    return Value(f"coalesce(isnan({call.arg(0, DOUBLE)}), false)", BOOLEAN)


@topic.scalar("nanvl", 2)
def _nanvl(call: Call) -> Value:
    call.of_kind(0, *FLOAT_KINDS)
    target = FLOAT if all(value.type == FLOAT for value in call.args) else DOUBLE
    return Value(let(lambda a, b: f"if(isnan({a}), {b}, {a})", call.arg(0, target), call.arg(1, target)), target)


@topic.scalar("greatest least", 2, MANY)
def _extreme(call: Call) -> Value:
    kinds = {value.type.kind for value in call.args} - {Kind.VOID}
    if Kind.STRING in kinds and len(kinds) > 1:
        raise SqlError(f"{call.name} can't mix strings with other types; cast one of them")
    values = unified(call.args, call.name)
    require_comparable(values[0].type, call.name)
    if values[0].type.is_nested:
        raise refuse(f"{call.name} of arrays or structs")
    return typed(f"{call.name}({listed(values)})", values[0].type)


@topic.scalar("boolean tinyint smallint int bigint float double decimal string binary date timestamp", 1)
def _cast(call: Call) -> Value:
    return cast(call.args[0], parse_type(call.name))
