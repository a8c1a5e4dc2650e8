"""Operators and the other expressions that have syntax of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.types import BOOLEAN, DATETIME_KINDS, INTEGER_KINDS, type_from_node

from .arithmetic import calculate, negated
from .calls import CALL_NODES, WrittenCall, translate_call, written_call
from .casts import cast, from_plain_text, implicit, unified
from .columns import member, resolve, subscript
from .comparison import comparable, compare
from .intervals import date_arithmetic, read_interval, shifted
from .literals import binary_literal, number_literal
from .refusal import refuse
from .scope import Relation, Scope
from .values import Value, let, listed, null, require_repeatable, text, typed

OPERATORS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.NullSafeEQ: "<=>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.IntDiv: "div",
    exp.And: "AND",
    exp.Or: "OR",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseXor: "^",
}

# Syntax that means a function: its name, and the node's arguments in that function's order.
SPELLED_CALLS: dict[type[exp.Expr], tuple[str, tuple[str, ...]]] = {
    exp.DPipe: ("concat", ("this", "expression")),
    exp.RegexpLike: ("rlike", ("this", "expression")),
    exp.Substring: ("substring", ("this", "start", "length")),
    exp.StrPosition: ("position", ("substr", "this", "position")),
    exp.Overlay: ("overlay", ("this", "expression", "from_", "for_")),
    exp.BitwiseLeftShift: ("shiftleft", ("this", "expression")),
    exp.BitwiseRightShift: ("shiftright", ("this", "expression")),
    exp.CurrentDate: ("current_date", ()),
    exp.CurrentTimestamp: ("current_timestamp", ()),
}

_Handler = Callable[[Any, Scope], Value]
_HANDLERS: dict[type[exp.Expr], _Handler] = {}


def translate_expression(node: exp.Expr, scope: Scope) -> Value:
    handler = _HANDLERS.get(type(node))
    if handler is None:
        raise refuse(f"{type(node).__name__.upper()} in this position")
    read_before = len(scope.used)
    value = handler(node, scope)
    if key := scope.keys.get(value.sql):
        del scope.used[read_before:]
        return replace(value, sql=key.sql)
    return value


def condition(node: exp.Expr, scope: Scope, what: str) -> Value:
    return implicit(translate_expression(node, scope), BOOLEAN, what)


def _handles(*kinds: type[exp.Expr]) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


def _sides(node: exp.Expr, scope: Scope) -> tuple[Value, Value]:
    return translate_expression(node.this, scope), translate_expression(node.expression, scope)


def _call(name: str, arguments: list[exp.Expr | None], scope: Scope) -> Value:
    given = [argument for argument in arguments if argument is not None]
    return translate_call(WrittenCall(name, given), scope, translate_expression)


@_handles(exp.Literal, exp.RawString, exp.HexString, exp.Boolean, exp.Null)
def _literal(node: exp.Expr, scope: Scope) -> Value:
    if isinstance(node, exp.Null):
        return null()
    if isinstance(node, exp.Boolean):
        return Value("true" if node.this else "false", BOOLEAN, bool(node.this))
    if isinstance(node, exp.HexString):
        return binary_literal(node)
    return number_literal(node) if isinstance(node, exp.Literal) and not node.is_string else text(node.name)


@_handles(exp.Paren, exp.Pos)
def _paren(node: exp.Expr, scope: Scope) -> Value:
    value = translate_expression(node.this, scope)
    # To Spark `+3` is no longer a literal, which shows in the precision of a decimal result.
    return replace(value, literal=None) if isinstance(node, exp.Pos) else value


@_handles(exp.Column, exp.Identifier)
def _column(node: exp.Column | exp.Identifier, scope: Scope) -> Value:
    if node.is_star:
        raise refuse("* in this position")
    return resolve([part.name for part in node.parts] if isinstance(node, exp.Column) else [node.name], scope)


@_handles(exp.Dot)
def _dot(node: exp.Dot, scope: Scope) -> Value:
    if not isinstance(node.expression, exp.Identifier):
        raise refuse("a qualified function name, or * after an expression")
    return member(translate_expression(node.this, scope), node.expression.name)


@_handles(exp.Bracket)
def _bracket(node: exp.Bracket, scope: Scope) -> Value:
    if len(node.expressions) != 1:
        raise SqlError("[] takes exactly one index or key")
    return subscript(translate_expression(node.this, scope), translate_expression(node.expressions[0], scope))


@_handles(exp.Cast, exp.TryCast)
def _cast(node: exp.Cast, scope: Scope) -> Value:
    if node.args.get("plain"):  # set by build.plain_cast, and never by the parser
        return from_plain_text(translate_expression(node.this, scope), type_from_node(node.to))
    # sqlglot reads an ordinary CAST as TryCast too, and sets `safe` only for TRY_CAST.
    return cast(translate_expression(node.this, scope), type_from_node(node.to), lenient=bool(node.args.get("safe")))


@_handles(*CALL_NODES)
def _function(node: exp.Expr, scope: Scope) -> Value:
    return translate_call(written_call(node), scope, translate_expression)


@_handles(*SPELLED_CALLS)
def _spelled_call(node: exp.Expr, scope: Scope) -> Value:
    name, keys = SPELLED_CALLS[type(node)]
    return _call(name, [node.args.get(key) for key in keys], scope)


@_handles(exp.Trim)
def _trim(node: exp.Trim, scope: Scope) -> Value:
    name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.text("position").upper(), "trim")
    return _call(name, [node.expression, node.this], scope)


@_handles(exp.Extract)
def _extract(node: exp.Extract, scope: Scope) -> Value:
    return _call("extract", [exp.Literal.string(node.this.name), node.expression], scope)


@_handles(exp.Tuple)
def _tuple(node: exp.Tuple, scope: Scope) -> Value:
    return _call("struct", node.expressions, scope)


@_handles(exp.Neg)
def _negative(node: exp.Neg, scope: Scope) -> Value:
    if isinstance(node.this, exp.Literal) and not node.this.is_string:
        return number_literal(node.this, "-")
    return negated(translate_expression(node.this, scope))


@_handles(exp.Add, exp.Sub)
def _sum(node: exp.Expr, scope: Scope) -> Value:
    sign = OPERATORS[type(node)]
    if interval := read_interval(node.expression, lambda factor: translate_expression(factor, scope)):
        return shifted(translate_expression(node.this, scope), interval, sign)
    if sign == "+" and (interval := read_interval(node.this, lambda factor: translate_expression(factor, scope))):
        return shifted(translate_expression(node.expression, scope), interval, sign)
    left, right = _sides(node, scope)
    if left.type.kind in DATETIME_KINDS or right.type.kind in DATETIME_KINDS:
        return date_arithmetic(sign, left, right)
    return calculate(sign, left, right)


@_handles(exp.Mul, exp.Div, exp.Mod, exp.IntDiv)
def _product(node: exp.Expr, scope: Scope) -> Value:
    return calculate(OPERATORS[type(node)], *_sides(node, scope))


@_handles(exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseXor, exp.BitwiseNot)
def _bitwise(node: exp.Expr, scope: Scope) -> Value:
    symbol = OPERATORS.get(type(node), "~")
    values = unified([translate_expression(side, scope) for side in node.iter_expressions()], f"'{symbol}'")
    if values[0].type.kind not in INTEGER_KINDS:
        raise SqlError(f"'{symbol}' needs whole numbers, not {values[0].type}")
    sql = {"~": "~{0}", "^": "xor({0}, {1})"}.get(symbol, f"{{0}} {symbol} {{1}}")
    return typed(sql.format(*values), values[0].type)


@_handles(exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
def _comparison(node: exp.Expr, scope: Scope) -> Value:
    return compare(OPERATORS[type(node)], *_sides(node, scope))


@_handles(exp.NullSafeNEQ)
def _distinct_from(node: exp.Expr, scope: Scope) -> Value:
    return Value(f"(NOT {compare('<=>', *_sides(node, scope))})", BOOLEAN)


@_handles(exp.And, exp.Or)
def _connective(node: exp.And | exp.Or, scope: Scope) -> Value:
    word = OPERATORS[type(node)]
    terms = [condition(term, scope, word).sql for term in node.flatten(unnest=False)]
    return Value(f"({f' {word} '.join(terms)})", BOOLEAN)


@_handles(exp.Not)
def _not(node: exp.Not, scope: Scope) -> Value:
    return Value(f"(NOT {condition(node.this, scope, 'NOT')})", BOOLEAN)


@_handles(exp.Is)
def _is(node: exp.Is, scope: Scope) -> Value:
    verb = "IS NOT" if node.args.get("negate") else "IS"
    if isinstance(node.expression, exp.Null):
        return Value(f"({translate_expression(node.this, scope)} {verb} NULL)", BOOLEAN)
    if not isinstance(node.expression, exp.Boolean):
        raise SqlError("IS must be followed by NULL, TRUE, FALSE or DISTINCT FROM")
    return Value(f"({condition(node.this, scope, 'IS')} {verb} {_literal(node.expression, scope)})", BOOLEAN)


@_handles(exp.Between)
def _between(node: exp.Between, scope: Scope) -> Value:
    values = [translate_expression(node.args[key], scope) for key in ("this", "low", "high")]

    def within(*names: str) -> str:
        value, low, high = (replace(value, sql=name) for value, name in zip(values, names, strict=True))
        return f"{compare('>=', value, low)} AND {compare('<=', value, high)}"

    return Value(let(within, *values), BOOLEAN)


@_handles(exp.Like, exp.ILike, exp.Escape)
def _like(node: exp.Expr, scope: Scope) -> Value:
    like, escape = (node.this, node.expression) if isinstance(node, exp.Escape) else (node, None)
    if not isinstance(like, exp.Like | exp.ILike):
        raise SqlError("ESCAPE must follow LIKE")
    patterns, word = [like.expression], " AND "
    if isinstance(like.expression, exp.Any | exp.All):
        group = like.expression.this
        patterns = group.expressions if isinstance(group, exp.Tuple) else [group]
        word = " OR " if isinstance(like.expression, exp.Any) else " AND "
    subject = translate_expression(like.this, scope)

    def tests(name: str) -> str:
        inner = replace(scope, variables={**scope.variables, "": Value(name, subject.type)})
        found = (_call(like.key, [exp.Identifier(this=""), pattern, escape], inner) for pattern in patterns)
        return word.join(f"NOT {test}" if like.args.get("negate") else test.sql for test in found)

    return Value(let(tests, subject) if len(patterns) > 1 else f"({tests(subject.sql)})", BOOLEAN)


@_handles(exp.Case)
def _case(node: exp.Case, scope: Scope) -> Value:
    branches, default = node.args["ifs"], node.args.get("default") or exp.Null()
    outcomes = [*(branch.args["true"] for branch in branches), default]
    *results, otherwise = unified([translate_expression(outcome, scope) for outcome in outcomes], "CASE")

    def chosen(subject: str, tests: Iterable[object]) -> Value:
        whens = " ".join(f"WHEN {test} THEN {result}" for test, result in zip(tests, results, strict=True))
        return Value(f"(CASE {subject} {whens} ELSE {otherwise} END)", otherwise.type)

    if node.this is None:
        return chosen("", [condition(branch.this, scope, "WHEN") for branch in branches])
    subject = translate_expression(node.this, scope)
    candidates = [translate_expression(branch.this, scope) for branch in branches]
    if node.find(exp.Query):
        # DuckDB allows no subquery inside the lambda that `let` makes.
        subject, *candidates = comparable([subject, *candidates], "CASE")
        return chosen(require_repeatable(subject).sql, candidates)

    def by_value(name: str) -> str:
        return chosen("", [compare("=", Value(name, subject.type), candidate) for candidate in candidates]).sql

    return Value(let(by_value, subject), otherwise.type)


def _subquery(node: exp.Expr, scope: Scope) -> Relation:
    if scope.variables:
        raise SqlError("a lambda function can't hold a subquery")
    return scope.environment.translate_query(node, replace(scope.environment, outer=replace(scope, alias=None)))


def _single_column(node: exp.Expr, scope: Scope) -> tuple[Value, str]:
    relation = _subquery(node, scope)
    if len(relation.fields) != 1:
        raise refuse("a subquery of several columns used as a value")
    return relation.fields[0].value, relation.subquery


@_handles(exp.Subquery)
def _scalar_subquery(node: exp.Subquery, scope: Scope) -> Value:
    column, source = _single_column(node, scope)
    return Value(f"(SELECT {column} FROM {source})", column.type)


@_handles(exp.Exists)
def _exists(node: exp.Exists, scope: Scope) -> Value:
    return Value(f"(EXISTS {_subquery(node.this, scope).subquery})", BOOLEAN)


@_handles(exp.In)
def _in(node: exp.In, scope: Scope) -> Value:
    subject = translate_expression(node.this, scope)
    if query := node.args.get("query"):
        column, source = _single_column(query, scope)
        subject, column = comparable([subject, column], "IN")
        if subject.type.is_nested:
            raise refuse("IN with a subquery of arrays or structs")
        return Value(f"({subject} IN (SELECT {column} FROM {source}))", BOOLEAN)
    if not node.expressions:
        raise SqlError("IN needs at least one value")
    subject, *choices = comparable([subject, *(translate_expression(item, scope) for item in node.expressions)], "IN")
    return Value(f"({subject} IN ({listed(choices)}))", BOOLEAN)


@_handles(exp.Interval)
def _interval(node: exp.Interval, scope: Scope) -> Value:
    raise refuse("an INTERVAL that is not added to or subtracted from a date or timestamp")
