"""to_json, character for character as Spark writes it."""

from __future__ import annotations

from dataclasses import dataclass

from contractforge.sql.types import FLOAT_KINDS, STRING, Kind

from ..refusal import refuse
from ..registry import Call, Topic
from ..time_patterns import format_clock
from ..to_text import floating_text, shortest_double, to_text
from ..values import Sql, Value, each, field_of, joined, let, listed, text, unless_null, wall_clock

topic = Topic("JSON")

_PATTERN_OPTIONS = {
    Kind.DATE: "dateformat",
    Kind.TIMESTAMP: "timestampformat",
    Kind.TIMESTAMP_NTZ: "timestampntzformat",
}
_DEFAULT_PATTERNS = {
    Kind.DATE: "yyyy-MM-dd",
    Kind.TIMESTAMP: "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
    Kind.TIMESTAMP_NTZ: "yyyy-MM-dd'T'HH:mm:ss.SSS",
}
_LAST_PLAIN_SCALE = 6


@dataclass(frozen=True)
class JsonOptions:
    patterns: dict[Kind, str]
    keeps_nulls: bool


def json_options(call: Call, position: int) -> JsonOptions:
    given = call.args[position].options if position < len(call.args) else ()
    if given is None:
        raise refuse(f"{call.name} unless its options are a map of string literals")
    options = {name.lower(): value for name, value in given}
    patterns = {kind: options.pop(name) for kind, name in _PATTERN_OPTIONS.items() if name in options}
    drops_nulls = options.pop("ignorenullfields", "true").lower()
    if options or drops_nulls not in ("true", "false"):
        raise refuse(f"{call.name} with the option {next(iter(options), 'ignoreNullFields')} set like this")
    return JsonOptions(patterns, drops_nulls == "false")


def _string(content: Sql) -> str:
    return f"CAST(to_json({content}) AS VARCHAR)"


def floating_json(number: Sql) -> str:
    """A float as JSON, with NaN and Infinity in quotes."""
    return let(
        lambda x: f"if(contains({x}, 'N') OR contains({x}, 'I'), '\"' || {x} || '\"', {x})", floating_text(number)
    )


def _decimal(value: Value) -> str:
    """Java writes a decimal below 0.000001 with an exponent."""
    scale = value.type.scale
    if scale <= _LAST_PLAIN_SCALE:
        return to_text(value)

    def body(x: str) -> str:
        small = let(
            lambda d: f"{d}[1] || if(length({d}) > 1, '.', '') || {d}[2:] || 'E' || (length({d}) - {scale + 1})",
            f"coalesce(nullif(ltrim(CAST({x} AS VARCHAR), '-0.'), ''), '0')",
        )
        plain = to_text(Value(x, value.type))
        return f"CASE WHEN abs({x}) < 0.000001 THEN if({x} < 0, '-', '') || {small} ELSE {plain} END"

    return let(body, value)


def _nested(value: Value, options: JsonOptions) -> str:
    items = value.type.items

    def or_null(member: Value) -> str:
        return f"coalesce({_json(member, options)}, 'null')"

    if value.type.kind is Kind.ARRAY:
        return f"('[' || {joined(each(value, lambda e: or_null(Value(e, items[0]))), ',')} || ']')"
    if value.type.kind is Kind.MAP:
        if items[0].is_nested or items[0].kind in (Kind.BINARY, Kind.DECIMAL):
            raise refuse(f"to_json of a map whose keys are {items[0]}")

        def entry(e: str) -> str:
            # Spark writes a date or timestamp key as the number that it stores.
            stored = {Kind.DATE: f"{e}.key - DATE '1970-01-01'"}.get(items[0].kind, f"epoch_us({e}.key)")
            key = (
                f"CAST({stored} AS VARCHAR)"
                if items[0].kind in _PATTERN_OPTIONS
                else to_text(Value(f"{e}.key", items[0]))
            )
            return f"{_string(key)} || ':' || {or_null(Value(f'{e}.value', items[1]))}"

        return f"('{{' || {joined(each(f'map_entries({value})', entry), ',')} || '}}')"

    def fields(parent: str) -> str:
        members = []
        for field in value.type.fields:
            member = field_of(parent, field)
            written = or_null(member) if options.keeps_nulls else _json(member, options)
            members.append(f"({_string(text(field.name))} || ':') || {written}")
        return f"'{{' || concat_ws(',', {listed(members)}) || '}}'"

    return unless_null(fields, value)


def _json(value: Value, options: JsonOptions) -> str:
    """The value's JSON, or null for null."""
    kind = value.type.kind
    if value.type.is_nested:
        return _nested(value, options)
    if kind is Kind.STRING:
        return _string(value)
    if kind is Kind.BINARY:
        return _string(f"to_base64({value})")
    if kind in _PATTERN_OPTIONS:
        clock = wall_clock(value)
        pattern = options.patterns.get(kind, _DEFAULT_PATTERNS[kind])
        return _string(format_clock(clock, pattern, zoned=kind is Kind.TIMESTAMP))
    if kind in FLOAT_KINDS:
        return floating_json(shortest_double(value))
    return _decimal(value) if kind is Kind.DECIMAL else to_text(value)


@topic.scalar("to_json", 1, 2)
def _to_json(call: Call) -> Value:
    return Value(_json(call.of_kind(0, Kind.STRUCT, Kind.ARRAY, Kind.MAP), json_options(call, 1)), STRING)
