"""How each of PostgreSQL's types is sent to an engine without loss.

ADBC and JDBC each map some types in their own way, and some with loss. So the query itself turns every value into a
form that the driver leaves alone, and the engine turns that into the column's type.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlglot import exp

from contractforge.sources.databases.failures import OWN_MESSAGE
from contractforge.sources.databases.native_sql import text_literal
from contractforge.sql import build, types
from contractforge.sql.types import DATETIME_KINDS, MAX_PRECISION, Kind, SqlType

UNDECLARED_NUMERIC = types.decimal(38, 18)
_TYPES = {
    "boolean": types.BOOLEAN,
    "smallint": types.SMALLINT,
    "integer": types.INT,
    "bigint": types.BIGINT,
    "real": types.FLOAT,
    "double precision": types.DOUBLE,
    "bytea": types.BINARY,
    "date": types.DATE,
    "timestamp with time zone": types.TIMESTAMP,
    "timestamp without time zone": types.TIMESTAMP_NTZ,
    "money": types.decimal(22, 3),
}
_ITEM = "item"
_AS_STRING = "give it the type string in read.schema"


def type_for(postgres_type: str, numeric: tuple[int, int] | None) -> SqlType:
    """A type that Delta lacks, such as uuid, jsonb, time or interval, is loaded as PostgreSQL's text for it."""
    if postgres_type.endswith("[]"):
        return types.array(type_for(postgres_type.removesuffix("[]"), numeric))
    if postgres_type != "numeric":
        return _TYPES.get(postgres_type, types.STRING)
    if numeric is None:
        return UNDECLARED_NUMERIC
    precision, scale = max(numeric[0] - min(numeric[1], 0), numeric[1]), max(numeric[1], 0)
    # Past 38 digits the scale is reduced first, as Spark's JDBC reader reports such a column.
    excess = max(precision - MAX_PRECISION, 0)
    return types.decimal(precision - excess, max(scale - excess, 0))


@dataclass(frozen=True)
class Transport:
    sql: str
    received: Callable[[exp.Expr], exp.Expr] = lambda value: value


def _guarded(value: str, holds: str, sent: str, name: str, fault: str) -> str:
    # In plain SQL, only a failing cast raises an error. The cast uses the value, or the planner would evaluate it
    # early.
    message = text_literal(f"{OWN_MESSAGE}the column '{name}' holds {fault}", "postgres")
    return (
        f"CASE WHEN ({message} || CASE WHEN NOT ({holds}) THEN left({value}::text, 0) END)::int IS NULL THEN {sent} END"
    )


def transport(value: str, postgres_type: str, to: SqlType, name: str, keeps_times: bool) -> Transport:
    """`keeps_times` is for a driver that changes no date or timestamp."""
    if to.kind is Kind.ARRAY:
        return _array(value, transport(_ITEM, postgres_type.removesuffix("[]"), to.items[0], name, keeps_times), name)
    if to.kind is Kind.DECIMAL:
        return _decimal(value, to, name)
    if to.kind in DATETIME_KINDS:
        sent = _time_itself(value, to) if keeps_times else _time_as_count(value, to)
        fault = f"infinity; {_AS_STRING}, or use NULLIF in a query"
        return replace(sent, sql=_guarded(value, f"isfinite({value})", sent.sql, name, fault))
    return Transport(f"{value}::text" if to == types.STRING else value)


def _array(value: str, item: Transport, name: str) -> Transport:
    # In a FROM clause, unnest would spread a composite item over several columns.
    items = f"ARRAY(SELECT {item.sql} FROM (SELECT unnest({value}) AS {_ITEM}) AS items)"
    # Items that need no check are sent without a subquery for each row. ADBC takes only arrays that start at 1.
    whole = {_ITEM: value, f"{_ITEM}::text": f"{value}::text[]"}.get(item.sql)
    shortcut = f"WHEN array_lower({value}, 1) = 1 THEN {whole} " if whole else ""
    sent = f"CASE {shortcut}WHEN {value} IS NOT NULL THEN {items} END"
    each = build.function_of([_ITEM], item.received(build.column(_ITEM)))
    return Transport(
        _guarded(value, f"array_ndims({value}) = 1", sent, name, f"an array of several dimensions; {_AS_STRING}"),
        lambda array: array if whole else build.call("transform", array, each),
    )


def _decimal(value: str, to: SqlType, name: str) -> Transport:
    number = f"{value}::numeric"
    in_range, rounded = f"abs({number}) < 1e{to.precision - to.scale}", f"round({number}, {to.scale})"
    fault = f"a number that {to} can't hold exactly; give it another decimal type, or string, in read.schema"
    checked = _guarded(value, f"{in_range} AND {number} = {rounded}", f"{rounded}::text", name, fault)
    # Rounding is the slow part, and only a number that is written with more places needs it.
    sent = f"CASE WHEN scale({number}) <= {to.scale} AND {in_range} THEN {number}::text ELSE {checked} END"
    return Transport(sent, lambda text: build.cast(text, to))


def _time_as_count(value: str, to: SqlType) -> Transport:
    """Days or microseconds from 1970, which no time zone or calendar of a driver can shift."""
    if to.kind is Kind.DATE:
        return Transport(f"{value} - DATE '1970-01-01'", lambda days: build.call("date_from_unix_date", days))
    seconds = f"extract(epoch FROM date_trunc('second', {value}))::bigint"
    micros = f"{seconds} * 1000000 + extract(microseconds FROM {value})::bigint % 1000000"
    return Transport(micros, lambda count: build.cast(build.call("timestamp_micros", count), to))


def _time_itself(value: str, to: SqlType) -> Transport:
    if to.kind is Kind.DATE:
        return Transport(value)
    # PostgreSQL's last 30 years overflow 64 bits of microseconds from 1970. Computing that count makes the server
    # raise. Adding 1 also refuses the greatest count, which DuckDB takes for infinity.
    fits = f"{value} < '290000-01-01' OR {_time_as_count(value, to).sql} + 1 IS NOT NULL"
    return Transport(f"CASE WHEN {fits} THEN {value} END")
