"""Reading JSON text as Spark's parser does.

DuckDB's parser turns numbers into doubles and accepts a few things that Spark's rejects. So in a text where that may
matter, each number is first rewritten as a string that starts with `_PREFIX`, which keeps its digits.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from contractforge.errors import SqlError
from contractforge.sql.types import (
    FLOAT_KINDS,
    INT,
    INTEGER_KINDS,
    STRING,
    Kind,
    SqlType,
    array,
    parse_schema,
    parse_type,
    struct,
)

from ..from_text import decimal_from_number, from_text, matches
from ..refusal import refuse
from ..registry import Call
from ..syntax import duckdb_type, quote_text
from ..time_patterns import parse_clock
from ..values import Sql, Value, each, fail_unsupported, instant, let, listed, struct_of, typed, unless_null
from .json_writing import JsonOptions, floating_json, json_options, topic

_PREFIX = "\ufdd0"  # Unicode reserves it for a program's internal use.
_STRING = r'"(?:[^"\\]|\\.)*"'
_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?"
_NOT_FINITE = r"NaN|[+-]?Infinity|[+-]INF"
_BLANK = r"[ \t\r\n]*"
# A double keeps only 15 digits. A false match inside a string is harmless: it only causes a needless rewrite.
_NEEDS_REWRITING = rf"{_PREFIX}|,\s*[\]}}]|(?:^|[:,\[])\s*(?:[+-]?(?:[\d.]{{17}}|[\d.]+[eE]|(?i:nan|inf))|-0(?:[^.]|$))"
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


def _numbers_as_strings(text: str, number: str) -> str:
    # Neither control character can stand unescaped in valid JSON.
    split = f"regexp_replace({text}, '({_STRING})|({number})', '\\1' || chr(1) || '\\2' || chr(2), 'g')"
    return f"replace(replace(replace({split}, chr(1) || chr(2), ''), chr(1), '\"{_PREFIX}'), chr(2), '\"')"


def _without_strings(text: str) -> str:
    return f"regexp_replace({text}, '{_STRING}', '0', 'g')"


def _if_valid(text: str) -> str:
    only_duckdb = quote_text(r"(?i),\s*[\]}]|nan|inf")
    return (
        f"CASE WHEN NOT json_valid({text}) THEN NULL WHEN NOT regexp_matches({text}, {only_duckdb}) THEN {text} "
        f"WHEN NOT regexp_matches({_without_strings(text)}, {only_duckdb}) THEN {text} END"
    )


def _double_quoted(text: str) -> str:
    """Rewrite single-quoted strings, which Spark accepts, with double quotes."""
    tokens = quote_text(rf"""{_STRING}|'(?:[^'\\]|\\.)*'|[^"']+|["']""")
    escapes = quote_text(r"""\\(["'])|(\\.)""")

    def requoted(token: str) -> str:
        content = rf"""replace(regexp_replace({token}[2:-2], {escapes}, '\1\2', 'g'), '"', '\"')"""
        is_string = f"length({token}) > 1 AND {token}[1] IN ('\"', '''')"
        return f"CASE WHEN {is_string} THEN '\"' || {content} || '\"' ELSE {token} END"

    return f"array_to_string({each(f'regexp_extract_all({text}, {tokens})', requoted)}, '')"


def _as_standard_json(text: str) -> str:
    cut = let(lambda x: rf"if(regexp_matches({x}, '^\s*[\[{{]'), {_first_value(x)}, {x})", _double_quoted(text))
    return f"CASE WHEN json_valid({text}) THEN {text} ELSE {cut} END"


def _document(text: Sql, function: str) -> str:
    """The text as JSON in which no number has lost a digit, or null if Spark can't parse it."""
    # from_json's parser takes NaN without quotes; the other functions' takes control characters in strings.
    converts = function == "from_json"
    unknown = fail_unsupported(f"{function} of malformed JSON from which Spark may read a part")
    in_string = rf'^\s*[\[{{](?:[^"]|{_STRING})*"(?:[^"\\]|\\.)*'

    def body(x: str) -> str:
        valid = let(_if_valid, _numbers_as_strings(x, f"{_NUMBER}|{_NOT_FINITE}" if converts else _NUMBER))
        # from_json recovers from a fault inside a nested value, unless the text just stops within a token.
        nested = quote_text(r"(?s)^\s*(?:\{.*[\[{]|\[.*\{).*[\]}:,]\s*$")
        fault = r"""(?:[\x00-\x1f]|\\[^"\\/bfnrt])""" if converts else r"[\x00-\x1f]"
        is_partial = f"regexp_matches({x}, {quote_text(in_string + fault)})"
        if converts:
            is_partial += f" OR regexp_matches({x}, {nested})"
        return (
            f"CASE WHEN json_valid({x}) AND NOT regexp_matches({x}, {quote_text(_NEEDS_REWRITING)}) THEN {x} "
            f"WHEN contains({x}, '{_PREFIX}') THEN {fail_unsupported(f'{function} of text with U+FDD0')} "
            f"ELSE coalesce({valid}, CASE WHEN {is_partial} THEN {unknown} END) END"
        )

    return let(body, let(_as_standard_json, text))


def _restored_number(token: str) -> str:
    """A JSON token as Spark writes it back: a number with a fraction is converted through a double."""
    digits = f"trim({token}, '\"{_PREFIX}')"
    return (
        f"CASE WHEN NOT starts_with({token}, '\"{_PREFIX}') AND NOT regexp_matches({token}, '^[0-9-]') THEN {token} "
        f"WHEN {digits} = '-0' THEN '0' WHEN {matches(digits, '-?[0-9]+')} THEN {digits} "
        f"ELSE {floating_json(f'CAST({digits} AS DOUBLE)')} END"
    )


def _text(node: str, *, copies_null: bool = False) -> str:
    """A string's content, or any other value as compact JSON. `node` must be cheap to repeat."""
    written = f"CAST({node} AS VARCHAR)"
    tokens = f"regexp_extract_all({written}, '{_STRING}|{_NUMBER}|[^\"0-9-]+')"
    return (
        f"CASE WHEN starts_with({written}, '\"') AND NOT starts_with({written}, '\"{_PREFIX}') "
        f"THEN json_extract_string({node}, '$') WHEN json_type({node}) IN ('BIGINT', 'UBIGINT') THEN {written} "
        f"WHEN {copies_null} OR {written} <> 'null' THEN array_to_string({each(tokens, _restored_number)}, '') END"
    )


def _if_type(node: Sql, json_type: str, result: Callable[[str], str]) -> str:
    return let(lambda n: f"CASE WHEN json_type({n}) = '{json_type}' THEN {result(n)} END", node)


def _field(node: str, name: str) -> str:
    pointer = quote_text("/" + name.replace("~", "~0").replace("/", "~1"))
    return _if_type(node, "OBJECT", lambda n: f"json_extract({n}, {pointer})")


def _moment(content: str, target: SqlType, options: JsonOptions) -> str:
    pattern = options.patterns.get(target.kind)
    if pattern is not None:
        clock = parse_clock(content, pattern, zoned=target.kind is Kind.TIMESTAMP)
        return instant(clock) if target.kind is Kind.TIMESTAMP else typed(clock, target).sql
    if target.kind is Kind.TIMESTAMP_NTZ:
        zoned = quote_text(r":\d+(?:\.\d*)? *[A-Za-z+-]")
        return f"CASE WHEN NOT regexp_matches({content}, {zoned}) THEN {from_text(content, target)} END"
    if target.kind is Kind.DATE:
        days = f"CASE WHEN {matches(content, '[+-]?[0-9]+')} THEN TRY(DATE '1970-01-01' + {content}::INTEGER) END"
        return f"coalesce({from_text(content, target)}, {days})"
    return from_text(content, target)


def _scalar(node: str, target: SqlType, options: JsonOptions) -> str:
    kind, name = target.kind, duckdb_type(target)
    if kind is Kind.STRING:
        return _text(node)
    if kind is Kind.BOOLEAN:
        return _if_type(node, "BOOLEAN", lambda n: f"CAST({n} AS BOOLEAN)")

    def read(s: str) -> str:
        digits, whole = f"{s}[2:]", matches(s, f"{_PREFIX}-?[0-9]+")
        is_number = f"starts_with({s}, '{_PREFIX}')"
        if kind is Kind.TINYINT:
            # Spark's parser takes bytes up to 255, and wraps them.
            byte = f"TRY_CAST({digits} AS INTEGER)"
            return f"CASE WHEN {whole} AND {byte} BETWEEN -128 AND 255 THEN ({byte} + 128) % 256 - 128 END"
        if kind in INTEGER_KINDS:
            return f"CASE WHEN {whole} THEN TRY_CAST({digits} AS {name}) END"
        if kind in FLOAT_KINDS:
            number = f"TRY_CAST(ltrim({s}, '{_PREFIX}') AS {name})"
            return f"CASE WHEN {is_number} OR {matches(s, _NOT_FINITE)} THEN {number} END"
        if kind is Kind.DECIMAL:
            plain = f"replace(ltrim({s}, '{_PREFIX}'), ',', '')"
            well_formed = matches(plain, r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
            return f"CASE WHEN {well_formed} THEN {decimal_from_number(plain, target)} END"
        if kind is Kind.BINARY:
            return f"CASE WHEN NOT {is_number} THEN TRY(from_base64({s})) END"
        seconds = f"TRY(make_timestamptz(({digits})::BIGINT * 1000000))" if kind is Kind.TIMESTAMP else "NULL"
        return f"CASE WHEN {whole} THEN {seconds} WHEN NOT {is_number} THEN {_moment(s, target, options)} END"

    return let(read, _string_or_number(node))


def _string_or_number(node: str) -> str:
    """A string's content, or a number's digits after `_PREFIX`."""
    written = f"CAST({node} AS VARCHAR)"
    return (
        f"CASE WHEN starts_with({written}, '\"') THEN json_extract_string({node}, '$') "
        f"WHEN regexp_matches({written}, '^[0-9-]') THEN '{_PREFIX}' || {written} END"
    )


def _collection(node: str, target: SqlType, options: JsonOptions) -> str:
    """Read an array or a map. The result is null if any member doesn't fit its type."""
    is_map = target.kind is Kind.MAP
    if is_map and target.items[0] != STRING:
        raise SqlError("from_json can only read maps whose keys are strings")
    if is_map:
        pairs = _if_type(node, "OBJECT", lambda n: f"list_zip(json_extract({n}, '$.*'), json_keys({n}))")
    else:
        pairs = _if_type(node, "ARRAY", lambda n: f"list_zip(json_extract({n}, '$[*]'), []::VARCHAR[])")

    def member(pair: str) -> str:
        given, key = (f"struct_extract_at({pair}, {position})" for position in (1, 2))
        return f"{{'k': {key}, 'given': json_type({given}) <> 'NULL', 'v': {_read(given, target.items[-1], options)}}}"

    def assembled(members: str) -> str:
        misfits = each(members, lambda m: f"{m}.given AND {m}.v IS NULL", "list_filter")
        result, keys = each(members, lambda m: f"{m}.v"), each(members, lambda m: f"{m}.k")
        if is_map:
            repeated = fail_unsupported("from_json of a map with a repeated key")
            result = f"CASE WHEN list_unique({keys}) = len({members}) THEN map({keys}, {result}) ELSE {repeated} END"
        return f"CASE WHEN len({misfits}) = 0 THEN {result} END"

    return let(assembled, each(pairs, member))


def _object(node: str, target: SqlType, options: JsonOptions) -> str:
    def in_order(keys: str, nodes: str) -> str:
        return f"[{listed(f'{nodes}[list_position({keys}, {quote_text(name)})]' for name in target.names)}]"

    def members(n: str) -> str:
        # Reversed, because the last of two equal keys counts.
        return let(in_order, f"list_reverse(json_keys({n}))", f"list_reverse(json_extract({n}, '$.*'))")

    def fields(nodes: str) -> str:
        numbered = enumerate(target.fields, 1)
        return struct_of((field.name, _read(f"{nodes}[{at}]", field.type, options)) for at, field in numbered).sql

    return unless_null(fields, _if_type(node, "OBJECT", members))


def _read(node: str, target: SqlType, options: JsonOptions) -> Value:
    """A JSON value as `target`, or null if it doesn't fit. Each level of the type nests only one lambda function."""
    reader = _object if target.kind is Kind.STRUCT else _collection if target.is_nested else _scalar
    return typed(reader(node, target, options), target)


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

    document = _document(call.arg(0, STRING), call.name)
    if target.kind is Kind.STRUCT:
        # Anything but an object or blank text gives a struct of nulls.
        def as_object(text: str) -> str:
            found = _if_type(_document(text, call.name), "OBJECT", str)
            return f"CASE WHEN NOT {matches(text, _BLANK)} THEN coalesce({found}, '{{}}') END"

        document = let(as_object, call.arg(0, STRING))
    elif target.kind is Kind.ARRAY and target.items[0].kind is Kind.STRUCT:
        document = let(lambda d: f"if(json_type({d}) = 'OBJECT', '[' || {d} || ']', {d})", document)
    return _read(f"json({document})", target, options)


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
    return Value(let(partial(_text, copies_null=not steps or bool(steps[-1][2])), node), STRING)


@topic.scalar("json_array_length json_object_keys", 1)
def _length_or_keys(call: Call) -> Value:
    kind, function, result = (
        ("ARRAY", "json_array_length", INT)
        if call.name == "json_array_length"
        else ("OBJECT", "json_keys", array(STRING))
    )
    document = _document(call.arg(0, STRING), call.name)
    return typed(let(lambda d: f"CASE WHEN json_type({d}) = '{kind}' THEN {function}({d}) END", document), result)
