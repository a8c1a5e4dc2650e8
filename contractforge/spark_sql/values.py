"""A translated expression, and the ways to combine pieces of SQL without repeating them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from hashlib import blake2b

from contractforge.sql.types import STRING, VOID, Column, SqlType, struct

from .refusal import refusal_text, refuse
from .syntax import duckdb_type, quote_name, quote_text

_CHEAP_TO_REPEAT = re.compile(r"\w+|'[^']{0,40}'|CAST\((?:-?\w+|'[^']{0,40}') AS [\w(),]+\)")
_FIELD_OF_A_VARIABLE = re.compile(r"(?:struct_extract\()+\w+(?:, '(?:[^']|'')*'\))+")
_MAX_NESTED_LAMBDAS = 14
_nested_lambdas = ContextVar("nested_lambdas", default=0)


@dataclass(frozen=True)
class Value:
    """A translated expression. `sql` needs no brackets around it, and has exactly the type `duckdb_type(type)`."""

    sql: str
    type: SqlType
    literal: str | int | bool | None = None
    options: tuple[tuple[str, str], ...] | None = None
    """The entries of a map written with string literals alone, as the JSON functions take."""

    def __str__(self) -> str:
        return self.sql


Sql = Value | str


def typed(sql: Sql, sql_type: SqlType) -> Value:
    return Value(f"CAST({sql} AS {duckdb_type(sql_type)})", sql_type)


def null(sql_type: SqlType = VOID) -> Value:
    return typed("NULL", sql_type)


def text(content: str) -> Value:
    return Value(quote_text(content), STRING, content)


def listed(parts: Iterable[Sql]) -> str:
    return ", ".join(map(str, parts))


def variable(seed: str) -> str:
    """A name that depends on `seed` alone, so that equal expressions translate to equal text."""
    return "v" + blake2b(seed.encode(errors="replace"), digest_size=5).hexdigest()


def _lambda_body(body: Callable[..., Sql], *names: str) -> Sql:
    """A lambda's body. Nesting is limited: each level doubles DuckDB's planning memory, outside `memory_limit`."""
    if _nested_lambdas.get() >= _MAX_NESTED_LAMBDAS:
        raise refuse("converting a value that lies inside so many arrays")
    outer = _nested_lambdas.set(_nested_lambdas.get() + 1)
    try:
        return body(*names)
    finally:
        _nested_lambdas.reset(outer)


def let(body: Callable[..., str], *arguments: Sql) -> str:
    """`body` over the arguments, each of them written and evaluated once however often it is used.

    DuckDB's planning time doubles with each lambda function nested in another's body, though not in its arguments.
    So anything that recurses belongs in the arguments wherever it can.
    """
    bound: dict[str, str] = {}
    names = []
    for position, sql in enumerate(map(str, arguments)):
        if _CHEAP_TO_REPEAT.fullmatch(sql) or _FIELD_OF_A_VARIABLE.fullmatch(sql):
            names.append(sql)
        else:
            names.append(variable(f"{position} {sql}"))
            bound[names[-1]] = sql
    if not bound:
        return f"({body(*names)})"
    return f"invoke(lambda {listed(bound)}: {_lambda_body(body, *names)}, {listed(bound.values())})"


def require_repeatable(value: Value) -> Value:
    """Refuses a random value, for the few places that must write a value's SQL twice."""
    if re.search(r"\b(random|uuid)\(\)", value.sql):
        raise refuse("a random value that is needed twice here (compute it in a subquery)")
    return value


def each(items: Sql, body: Callable[[str], Sql], function: str = "list_transform") -> str:
    name = variable(f"each {items}")
    return f"{function}({items}, lambda {name}: {_lambda_body(body, name)})"


def joined(texts: Sql, separator: str) -> str:
    """Join a list of strings. The list is bound once, since DuckDB's `array_to_string` macro repeats its argument."""
    return let(lambda parts: f"array_to_string({parts}, {quote_text(separator)})", texts)


def unless_null(body: Callable[..., str], *arguments: Sql) -> str:
    """Like `let`, but the result is null if any argument is null."""

    def guarded(*names: str) -> str:
        return f"CASE WHEN {' OR '.join(f'{name} IS NULL' for name in names)} THEN NULL ELSE {body(*names)} END"

    return let(guarded, *arguments)


def fail(message: str) -> str:
    """SQL that raises an error. The message is fixed text, because a row's values may be personal data."""
    return f"error({quote_text(message)})"


def fail_unsupported(what: str) -> str:
    return fail(refusal_text(what))


def checked(attempt: Callable[..., str], message: str, *arguments: Sql) -> str:
    """SQL that raises `message` if `attempt` gives null for arguments that are not null."""
    return unless_null(lambda *names: f"coalesce({attempt(*names)}, {fail(message)})", *arguments)


def field_of(parent: Sql, field: Column) -> Value:
    return Value(f"struct_extract({parent}, {quote_text(field.name)})", field.type)


def struct_of(fields: Iterable[tuple[str, Value]]) -> Value:
    pairs = list(fields)
    sql_type = struct(Column(name, value.type) for name, value in pairs)
    duckdb_type(sql_type)
    return Value(f"struct_pack({listed(f'{quote_name(name)} := {value}' for name, value in pairs)})", sql_type)


def wall_clock(moment: Sql) -> str:
    """A timestamp's date and time in UTC. Much faster than a cast, which consults the calendar library."""
    return f"make_timestamp(epoch_us({moment}))"


def instant(clock: Sql) -> str:
    return f"make_timestamptz(epoch_us({clock}))"
