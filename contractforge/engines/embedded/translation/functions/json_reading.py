"""Reading JSON text as Spark's parser does.

DuckDB's parser turns numbers into doubles and accepts a few things that Spark's rejects. So each number is first
rewritten as a string that starts with a mark, which keeps its digits.
"""

from __future__ import annotations

import re

from contractforge.errors import SqlError
from contractforge.sql.types import INT, STRING, Kind, SqlType, array, parse_schema, parse_type, struct

from ..coercion import FLOATING, INTEGRAL
from ..from_text import decimal_from_number, from_text, matches
from ..refusal import refuse
from ..registry import Call
from ..syntax import duckdb_type, quote_text
from ..time_patterns import parse_clock
from ..values import Sql, Value, each, fail_unsupported, instant, let, null, struct_of, typed, unless_null
from .json_writing import JsonOptions, floating_json, json_options, topic

_MARK = "\ufdd0"  # Unicode reserves it for a program's internal use.
_STRING = r'"(?:[^"\\]|\\.)*"'
_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?"
_NOT_FINITE = r"NaN|[+-]?Infinity|[+-]INF"
_PATH_STEP = re.compile(r"\.([^.\[*]+)|\['([^'?*]+)'\]|\[([0-9]{1,9})\]")


def _first_value(text: str) -> str:
    """The text up to the end of its first object or array, since Spark never looks further."""
    tokens = quote_text(rf'{_STRING}|[\[\]{{}}]|[^"\[\]{{}}]+|"')

    def cut(parts: str) -> str:
        step = "CASE WHEN part IN ('{', '[') THEN 1 WHEN part IN ('}', ']') THEN -1 ELSE 0 END"
        # The state is the depth so far and, once that is back at zero, how many parts it took.
        end = (
            f"list_reduce(list_transform({parts}, lambda part, place: [{step}, place]), lambda state, next: "
            "CASE WHEN state[1] = 0 THEN state ELSE [state[1] + next[1], next[2]] END)[2]"
        )
        return f"array_to_string({parts}[1:{end}], '')"

    return let(cut, f"regexp_extract_all(ltrim({text}, ' ' || chr(9) || chr(10) || chr(13)), {tokens})")


def _marked(text: str, number: str) -> str:
    # Neither control character can stand unescaped in valid JSON.
    split = f"regexp_replace({text}, '({_STRING})|({number})', '\\1' || chr(1) || '\\2' || chr(2), 'g')"
    return f"replace(replace(replace({split}, chr(1) || chr(2), ''), chr(1), '\"{_MARK}'), chr(2), '\"')"


def _without_strings(text: str) -> str:
    return f"regexp_replace({text}, '{_STRING}', '0', 'g')"


def _if_valid(marked: str) -> str:
    only_duckdb = quote_text(r"(?i),\s*[\]}]|nan|inf")
    return (
        f"CASE WHEN NOT json_valid({marked}) THEN NULL WHEN NOT regexp_matches({marked}, {only_duckdb}) THEN {marked} "
        f"WHEN NOT regexp_matches({_without_strings(marked)}, {only_duckdb}) THEN {marked} END"
    )


def _document(text: Sql, function: str) -> str:
    """The text as JSON with its numbers marked, or null if Spark can't parse it."""
    # from_json's parser takes NaN without quotes; the other functions' takes control characters in strings.
    takes_nan = function == "from_json"
    unknown = fail_unsupported(f"{function} of JSON with single quotes, unescaped control characters or U+FDD0")

    def body(x: str) -> str:
        valid = let(_if_valid, _marked(x, f"{_NUMBER}|{_NOT_FINITE}" if takes_nan else _NUMBER))
        beyond = rf"regexp_matches({_without_strings(x)}, '(?s)^\s*[\[{{](?:.*[\[{{,:])?\s*''.*[\]}}]')"
        if not takes_nan:
            beyond += rf" OR regexp_matches({x}, '^\s*[\[{{](?:[^\x22]|{_STRING})*\x22(?:[^\x22\\]|\\.)*[\x00-\x1f]')"
        return (
            f"CASE WHEN contains({x}, '{_MARK}') THEN {unknown} "
            f"ELSE coalesce({valid}, CASE WHEN {beyond} THEN {unknown} END) END"
        )

    def whole(x: str) -> str:
        return (
            rf"CASE WHEN json_valid({x}) OR NOT regexp_matches({x}, '^\s*[\[{{]') THEN {x} ELSE {_first_value(x)} END"
        )

    return let(body, let(whole, text))


def _number_text(digits: Sql) -> str:
    """A number as Spark copies it: a fraction goes through a double."""

    def body(n: str) -> str:
        fraction = floating_json(f"CAST({n} AS DOUBLE)")
        return f"CASE WHEN {n} = '-0' THEN '0' WHEN {matches(n, '-?[0-9]+')} THEN {n} ELSE {fraction} END"

    return let(body, digits)


def _text(node: str) -> str:
    """A string's content, or any other value as compact JSON."""
    tokens = f"regexp_extract_all(CAST({node} AS VARCHAR), '{_STRING}|[^\"]+')"
    restored = each(tokens, lambda t: f"if(starts_with({t}, '\"{_MARK}'), {_number_text(f'{t}[3:-2]')}, {t})")
    return let(
        lambda s: (
            f"CASE WHEN json_type({node}) IN ('OBJECT', 'ARRAY') THEN array_to_string({restored}, '') "
            f"WHEN starts_with({s}, '{_MARK}') THEN {_number_text(f'{s}[2:]')} ELSE {s} END"
        ),
        f"json_extract_string({node}, '$')",
    )


def _field(node: str, name: str) -> str:
    pointer = quote_text("/" + name.replace("~", "~0").replace("/", "~1"))
    return let(lambda n: f"CASE WHEN json_type({n}) = 'OBJECT' THEN json_extract({n}, {pointer}) END", node)


def _moment(content: str, target: SqlType, options: JsonOptions) -> str:
    pattern = options.patterns.get(target.kind)
    if pattern is not None:
        clock = parse_clock(content, pattern, zoned=target.kind is Kind.TIMESTAMP)
        return instant(clock) if target.kind is Kind.TIMESTAMP else typed(clock, target).sql
    if target.kind is Kind.TIMESTAMP_NTZ:
        zoned = quote_text(r":\d+(?:\.\d*)? *[A-Za-z+-]")
        return f"CASE WHEN NOT regexp_matches({content}, {zoned}) THEN {from_text(content, target)} END"
    return from_text(content, target)


def _scalar(node: str, target: SqlType, options: JsonOptions) -> str:
    kind, name = target.kind, duckdb_type(target)
    if kind is Kind.STRING:
        return _text(node)
    if kind is Kind.BOOLEAN:
        return f"CASE WHEN json_type({node}) = 'BOOLEAN' THEN CAST({node} AS BOOLEAN) END"

    def read(s: str) -> str:
        digits, whole = f"{s}[2:]", matches(s, f"{_MARK}-?[0-9]+")
        is_number = f"starts_with({s}, '{_MARK}')"
        if kind is Kind.TINYINT:
            # Spark's parser takes bytes up to 255, and wraps them.
            byte = f"TRY_CAST({digits} AS INTEGER)"
            return f"CASE WHEN {whole} AND {byte} BETWEEN -128 AND 255 THEN ({byte} + 128) % 256 - 128 END"
        if kind in INTEGRAL:
            return f"CASE WHEN {whole} THEN TRY_CAST({digits} AS {name}) END"
        if kind in FLOATING:
            return (
                f"CASE WHEN {is_number} OR {matches(s, _NOT_FINITE)} THEN TRY_CAST(ltrim({s}, '{_MARK}') AS {name}) END"
            )
        if kind is Kind.DECIMAL:
            plain = f"replace(ltrim({s}, '{_MARK}'), ',', '')"
            well_formed = matches(plain, r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
            return f"CASE WHEN {well_formed} THEN {decimal_from_number(plain, target)} END"
        if kind is Kind.BINARY:
            return f"CASE WHEN NOT {is_number} THEN TRY(from_base64({s})) END"
        seconds = f"TRY(make_timestamptz(({digits})::BIGINT * 1000000))" if kind is Kind.TIMESTAMP else "NULL"
        return f"CASE WHEN {whole} THEN {seconds} WHEN NOT {is_number} THEN {_moment(s, target, options)} END"

    return let(read, f"CASE WHEN json_type({node}) = 'VARCHAR' THEN json_extract_string({node}, '$') END")


def _members(nodes: str, target: SqlType, options: JsonOptions) -> str:
    """The nodes as a list of `target`; null if one of them doesn't fit, which spoils an array or map."""

    def body(found: str) -> str:
        present = each(found, lambda n: f"json_type({n}) <> 'NULL'", "list_filter")
        values = each(found, lambda n: _read(n, target, options))
        return let(lambda v: f"CASE WHEN list_count({v}) = len({present}) THEN {v} END", values)

    return let(body, nodes)


def _object(node: str, target: SqlType, options: JsonOptions) -> str:
    def fields(keys: str, nodes: str) -> str:
        # Reversed, because the last of two equal keys counts.
        found = ((f, f"{nodes}[list_position({keys}, {quote_text(f.name)})]") for f in target.fields)
        return struct_of((field.name, _read(member, field.type, options)) for field, member in found).sql

    return let(fields, f"list_reverse(json_keys({node}))", f"list_reverse(json_extract({node}, '$.*'))")


def _read(node: Sql, target: SqlType, options: JsonOptions) -> Value:
    """A JSON value as `target`, or null if it doesn't fit."""

    def body(n: str) -> str:
        if target.kind is Kind.ARRAY:
            elements = _members(f"json_extract({n}, '$[*]')", target.items[0], options)
            return f"CASE WHEN json_type({n}) = 'ARRAY' THEN {elements} END"
        if target.kind is Kind.MAP:
            if target.items[0] != STRING:
                raise SqlError("from_json can only read maps whose keys are strings")
            repeated = fail_unsupported("from_json of a map with a repeated key")
            entries = unless_null(
                lambda k, v: f"CASE WHEN list_unique({k}) = len({k}) THEN map({k}, {v}) ELSE {repeated} END",
                f"json_keys({n})",
                _members(f"json_extract({n}, '$.*')", target.items[1], options),
            )
            return f"CASE WHEN json_type({n}) = 'OBJECT' THEN {entries} END"
        if target.kind is Kind.STRUCT:
            return f"CASE WHEN json_type({n}) = 'OBJECT' THEN {_object(n, target, options)} END"
        return _scalar(n, target, options)

    return typed(let(body, node), target)


def _schema(ddl: str) -> SqlType:
    if ddl.lstrip().startswith("{"):
        raise refuse("from_json with a schema written as JSON")
    if re.match(r"\s*(array|map)\s*<", ddl, re.IGNORECASE):
        return parse_type(ddl)
    return struct(parse_schema(ddl))


@topic.scalar("from_json", 2, 3)
def _from_json(call: Call) -> Value:
    target, options = _schema(call.text(1)), json_options(call, 2)
    if "_corrupt_record" in target.names:
        raise refuse("from_json with a _corrupt_record field")

    def body(text: str) -> str:
        document = _document(text, call.name)
        if target.kind is Kind.ARRAY and target.items[0].kind is Kind.STRUCT:
            document = let(lambda d: f"if(json_type({d}) = 'OBJECT', '[' || {d} || ']', {d})", document)
        value = _read(f"json({document})", target, options).sql
        if target.kind is Kind.STRUCT:
            value = f"coalesce({value}, {struct_of((field.name, null(field.type)) for field in target.fields)})"
        blank = matches(text, r"[ \t\r\n]*")
        return f"CASE WHEN NOT {blank} THEN {value} END"

    return typed(let(body, call.arg(0, STRING)), target)


@topic.scalar("get_json_object", 2)
def _get_json_object(call: Call) -> Value:
    path = call.text(1)
    if not re.fullmatch(rf"\$(?:{_PATH_STEP.pattern})*", path) or re.search(r"[.'] ", path):
        raise refuse("get_json_object with a path that has wildcards or is not like $.a.b[0]")
    steps = _PATH_STEP.findall(path)
    node = f"json({_document(call.arg(0, STRING), call.name)})"
    for dotted, quoted, index in steps:
        node = f"json_extract({node}, '$[{int(index)}]')" if index else _field(node, dotted or quoted)
    # A field that is null counts as missing, but a null element is copied.
    copied = "NULL" if steps and not steps[-1][2] else "'null'"
    return Value(let(lambda n: f"CASE WHEN json_type({n}) = 'NULL' THEN {copied} ELSE {_text(n)} END", node), STRING)


@topic.scalar("json_array_length json_object_keys", 1)
def _outline(call: Call) -> Value:
    kind, function, result = (
        ("ARRAY", "json_array_length", INT)
        if call.name == "json_array_length"
        else ("OBJECT", "json_keys", array(STRING))
    )
    document = _document(call.arg(0, STRING), call.name)
    return typed(let(lambda d: f"CASE WHEN json_type({d}) = '{kind}' THEN {function}({d}) END", document), result)
