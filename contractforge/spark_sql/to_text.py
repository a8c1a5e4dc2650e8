"""Values as the text that Spark's cast to string gives."""

from __future__ import annotations

from contractforge.sql.types import FLOAT_KINDS, Kind

from .values import Sql, Value, each, fail_unsupported, field_of, joined, let, listed, unless_null, wall_clock


def _scientific(digits: str) -> str:
    """DuckDB's text for a positive number, as Java's mantissa and exponent."""
    exponent = (
        f"CASE WHEN contains({digits}, 'e') THEN CAST(split_part({digits}, 'e', 2) AS INTEGER) "
        f"WHEN starts_with({digits}, '0') THEN -4 ELSE strpos({digits}, '.') - 2 END"
    )
    mantissa = let(
        lambda m: f"{m}[1] || '.' || coalesce(nullif({m}[2:], ''), '0')",
        f"trim(replace(split_part({digits}, 'e', 1), '.', ''), '0')",
    )
    return (
        f"CASE {digits} WHEN 'inf' THEN 'Infinity' WHEN '5e-324' THEN '4.9E-324' "
        f"ELSE {mantissa} || 'E' || {exponent} END"
    )


def floating_text(number: Sql) -> str:
    return let(
        lambda x: (
            f"CASE WHEN abs({x}) >= 1e-3 AND abs({x}) < 1e7 OR {x} = 0 THEN CAST({x} AS VARCHAR) "
            f"WHEN isnan({x}) THEN 'NaN' "
            f"ELSE if({x} < 0, '-', '') || {let(_scientific, f'(CAST(abs({x}) AS VARCHAR))')} END"
        ),
        number,
    )


def shortest_double(value: Value) -> str:
    """The double with the digits that Java writes for the value. DuckDB writes too many for some floats."""
    if value.type.kind is not Kind.FLOAT:
        return value.sql

    def body(x: str) -> str:
        texts = (f"printf('%.{places}e', CAST({x} AS DOUBLE))" for places in range(5, 9))
        exact = (let(lambda t: f"CASE WHEN CAST({t} AS FLOAT) = {x} THEN {t} END", text) for text in texts)
        tiny = f"CASE WHEN abs({x}) < 1.2e-38 THEN replace(CAST({x} AS VARCHAR), '1e-45', '1.4e-45') END"
        return f"CAST(coalesce({tiny}, {listed(exact)}) AS DOUBLE)"

    return let(body, value)


def year_text(year: Sql) -> str:
    return let(lambda y: f"printf(if({y} BETWEEN 0 AND 9999, '%04d', '%+05d'), {y})", year)


def _calendar_text(moment: Sql) -> str:
    return let(
        lambda x: (
            f"CASE WHEN year({x}) BETWEEN 1 AND 9999 THEN CAST({x} AS VARCHAR) "
            rf"ELSE {year_text(f'year({x})')} || regexp_replace(CAST({x} AS VARCHAR), '^\d+| \(BC\)', '', 'g') END"
        ),
        moment,
    )


def _member_text(value: Value) -> str:
    return f"coalesce({to_text(value)}, 'null')"


def _nested_text(value: Value) -> str:
    items = value.type.items
    if value.type.kind is Kind.ARRAY:
        return f"('[' || {joined(each(value, lambda e: _member_text(Value(e, items[0]))), ', ')} || ']')"
    if value.type.kind is Kind.MAP:
        entries = each(
            f"map_entries({value})",
            lambda e: (
                f"{_member_text(Value(f'({e}).key', items[0]))} || ' -> ' || "
                f"{_member_text(Value(f'({e}).value', items[1]))}"
            ),
        )
        return f"('{{' || array_to_string({entries}, ', ') || '}}')"

    def fields(parent: str) -> str:
        members = ", ".join(_member_text(field_of(parent, field)) for field in value.type.fields)
        return f"'{{' || concat_ws(', ', {members}) || '}}'"

    return unless_null(fields, value)


def to_text(value: Value) -> str:
    kind = value.type.kind
    if kind is Kind.STRING:
        return value.sql
    if value.type.is_nested:
        return _nested_text(value)
    if kind in FLOAT_KINDS:
        return floating_text(shortest_double(value))
    if kind in (Kind.DATE, Kind.TIMESTAMP_NTZ):
        return _calendar_text(value)
    if kind is Kind.TIMESTAMP:
        return _calendar_text(wall_clock(value))
    if kind is Kind.BINARY:
        invalid = fail_unsupported("a cast to string of bytes that are not UTF-8")
        return unless_null(lambda x: f"coalesce(TRY(decode({x})), {invalid})", value)
    if kind is Kind.DECIMAL and value.type.precision == value.type.scale:
        return f"replace(CAST({value} AS VARCHAR), '.', '0.')"
    return f"CAST({value} AS VARCHAR)"
