"""Arrays, maps and structs."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    INT,
    INTEGER_KINDS,
    STRING,
    VOID,
    Column,
    Kind,
    SqlType,
    array,
    map_of,
    struct,
)

from ..casts import cast, unified
from ..coercion import common_type
from ..columns import subscript
from ..comparison import require_comparable, sort_key
from ..java_regex import translate_pattern
from ..refusal import refuse
from ..registry import MANY, Call, Topic
from ..syntax import quote_text
from ..values import Sql, Value, each, fail, let, listed, struct_of, typed, unless_null, variable
from .strings import join_present

topic = Topic("Arrays, maps and structs")


def _array(call: Call, position: int = 0) -> Value:
    return call.of_kind(position, Kind.ARRAY)


def _common_element_type(call: Call, *types: SqlType) -> SqlType:
    """The common type of an array's elements and a value to look for or add. Spark converts no strings here."""
    kinds = {found.kind for found in types} - {Kind.VOID}
    if Kind.STRING in kinds and len(kinds) > 1:
        raise SqlError(f"{call.name} can't combine {types[0]} with {types[1]}; cast one of them")
    return common_type(types, call.name)


def _with_element(call: Call, *, compared: bool = True) -> tuple[Value, Value]:
    element = _common_element_type(call, _array(call).type.items[0], call.args[1].type)
    if compared:
        require_comparable(element, call.name)
    return cast(call.args[0], array(element)), cast(call.args[1], element)


def _distinct(items: Sql) -> str:
    """The list without duplicates, in the order of first occurrence. Null counts as a value."""
    item, index = variable(f"item {items}"), variable(f"index {items}")
    return let(lambda a: f"list_filter({a}, lambda {item}, {index}: list_position({a}, {item}) = {index})", items)


def sorted_list(items: Value, direction: str, what: str) -> str:
    element = items.type.items[0]
    order = "'{}', 'NULLS {}'".format(*direction.split())
    if not element.is_nested:
        return f"list_sort({items}, {order})"

    def body(found: str) -> str:
        keys = each(found, lambda item: sort_key(Value(item, element), what))
        return f"list_select({found}, list_grade_up({keys}, {order}))"

    return let(body, items)


def checked_map(keys: Sql, values: Sql, sql_type: SqlType) -> Value:
    require_comparable(sql_type.items[0], "a map's key")
    invalid = fail("a map has a key that is null or repeated, or not as many keys as values")
    sql = unless_null(
        lambda k, v: (
            f"CASE WHEN list_unique({k}) = len({k}) AND len({k}) = len({v}) THEN map({k}, {v}) ELSE {invalid} END"
        ),
        keys,
        values,
    )
    return typed(sql, sql_type)


def _map_of_entries(entries: Sql, sql_type: SqlType) -> Value:
    def body(found: str) -> str:
        keys = each(found, lambda entry: f"struct_extract_at({entry}, 1)")
        values = each(found, lambda entry: f"struct_extract_at({entry}, 2)")
        return checked_map(keys, values, sql_type).sql

    return Value(let(body, entries), sql_type)


def _list(values: list[Value]) -> Value:
    return typed(f"[{listed(values)}]", array(values[0].type if values else VOID))


@topic.scalar("array", 0, MANY)
def _make_array(call: Call) -> Value:
    return _list(unified(call.args, call.name))


@topic.scalar("map", 0, MANY)
def _make_map(call: Call) -> Value:
    if len(call.args) % 2:
        raise SqlError("map needs a value for each key")
    keys, values = (_list(unified(call.args[start::2], call.name)) for start in (0, 1))
    built = checked_map(keys, values, map_of(keys.type.items[0], values.type.items[0]))
    texts = [value.literal for value in call.args if isinstance(value.literal, str)]
    if len(texts) == len(call.args):
        return replace(built, options=tuple(zip(texts[::2], texts[1::2], strict=True)))
    return built


@topic.scalar("named_struct", 2, MANY)
def _named_struct(call: Call) -> Value:
    if len(call.args) % 2:
        raise SqlError("named_struct needs a value for each name")
    return struct_of((call.text(position), call.args[position + 1]) for position in range(0, len(call.args), 2))


def _field_name(node: exp.Expr, default: str) -> str:
    node = node.unnest() if isinstance(node, exp.Paren) else node
    if isinstance(node, exp.Bracket) and node.expressions[0].is_string:
        return str(node.expressions[0].name)
    return node.alias_or_name if isinstance(node, exp.Alias | exp.Column | exp.Dot | exp.Identifier) else default


@topic.scalar("struct", 1, MANY)
def _struct(call: Call) -> Value:
    names = (_field_name(node, f"col{position}") for position, node in enumerate(call.nodes, 1))
    return struct_of(zip(names, call.args, strict=True))


@topic.scalar("size cardinality array_size", 1)
def _size(call: Call) -> Value:
    value = _array(call) if call.name == "array_size" else call.of_kind(0, Kind.ARRAY, Kind.MAP)
    return typed(f"{'len' if value.type.kind is Kind.ARRAY else 'cardinality'}({value})", INT)


@topic.scalar("element_at try_element_at", 2)
def _element_at(call: Call) -> Value:
    items = call.of_kind(0, Kind.ARRAY, Kind.MAP)
    if items.type.kind is Kind.MAP:
        return subscript(items, call.args[1])
    outside = "NULL" if call.name.startswith("try") else fail("an index of element_at is out of bounds")
    sql = unless_null(
        lambda a, i: (
            f"CASE WHEN {i} = 0 THEN {fail(f'{call.name} counts from 1 or -1, not 0')} "
            f"WHEN {i} BETWEEN -len({a}) AND len({a}) THEN list_extract({a}, {i}) ELSE {outside} END"
        ),
        items,
        call.arg(1, INT),
    )
    return typed(sql, items.type.items[0])


@topic.scalar("get", 2)
def _get(call: Call) -> Value:
    items, index = _array(call), cast(call.arg(1, INT), BIGINT)
    return typed(
        let(lambda a, i: f"CASE WHEN {i} >= 0 THEN list_extract({a}, {i} + 1) END", items, index), items.type.items[0]
    )


@topic.scalar("array_contains", 2)
def _contains(call: Call) -> Value:
    sql = unless_null(
        lambda a, x: f"CASE WHEN list_contains({a}, {x}) THEN true WHEN list_count({a}) = len({a}) THEN false END",
        *_with_element(call),
    )
    return Value(sql, BOOLEAN)


@topic.scalar("array_position", 2)
def _position(call: Call) -> Value:
    return typed(unless_null(lambda a, x: f"coalesce(list_position({a}, {x}), 0)", *_with_element(call)), BIGINT)


@topic.scalar("array_remove", 2)
def _remove(call: Call) -> Value:
    items, unwanted = _with_element(call)
    sql = unless_null(lambda a, x: each(a, lambda e: f"{e} IS DISTINCT FROM {x}", "list_filter"), items, unwanted)
    return typed(sql, items.type)


@topic.scalar("array_append array_prepend", 2)
def _append(call: Call) -> Value:
    items, added = _with_element(call, compared=False)
    return typed(f"{items} || [{added}]" if call.name == "array_append" else f"[{added}] || {items}", items.type)


@topic.scalar("array_distinct array_compact", 1)
def _compact_or_distinct(call: Call) -> Value:
    items = _array(call)
    if call.name == "array_compact":
        return Value(each(items, lambda item: f"{item} IS NOT NULL", "list_filter"), items.type)
    require_comparable(items.type, call.name)
    return Value(_distinct(items), items.type)


def _two_arrays(call: Call) -> list[Value]:
    element = _common_element_type(call, _array(call, 0).type.items[0], _array(call, 1).type.items[0])
    require_comparable(element, call.name)
    return [cast(value, array(element)) for value in call.args]


@topic.scalar("array_union array_intersect array_except", 2)
def _set_operation(call: Call) -> Value:
    left, right = _two_arrays(call)
    if call.name == "array_union":
        return Value(_distinct(f"({left} || {right})"), left.type)
    test = "IS NOT NULL" if call.name == "array_intersect" else "IS NULL"
    kept = unless_null(lambda a, b: each(a, lambda e: f"list_position({b}, {e}) {test}", "list_filter"), left, right)
    return Value(_distinct(kept), left.type)


@topic.scalar("arrays_overlap", 2)
def _overlap(call: Call) -> Value:
    sql = unless_null(
        lambda a, b: (
            f"CASE WHEN list_has_any({a}, {b}) THEN true "
            f"WHEN len({a}) = 0 OR len({b}) = 0 OR list_count({a} || {b}) = len({a} || {b}) THEN false END"
        ),
        *_two_arrays(call),
    )
    return Value(sql, BOOLEAN)


@topic.scalar("sort_array", 1, 2)
@topic.scalar("array_sort", 1)
def _sort(call: Call) -> Value:
    ascending = "ASC FIRST" if call.name == "sort_array" else "ASC LAST"
    direction = ascending if call.flag(1, default=True) else "DESC LAST"
    return typed(sorted_list(_array(call), direction, call.name), call.args[0].type)


@topic.scalar("array_min array_max", 1)
def _extreme(call: Call) -> Value:
    ordered = sorted_list(_array(call), "ASC LAST" if call.name == "array_min" else "DESC LAST", call.name)
    return typed(f"list_extract({ordered}, 1)", call.args[0].type.items[0])


@topic.scalar("array_join", 2, 3)
def _join(call: Call) -> Value:
    if _array(call).type.items[0].is_nested:
        raise SqlError(f"array_join needs an array of strings, not {call.args[0].type}")
    items = cast(call.args[0], array(STRING)).sql
    if len(call.args) == 3:
        items = unless_null(lambda a, other: each(a, lambda e: f"coalesce({e}, {other})"), items, call.arg(2, STRING))
    return join_present(items, call.arg(1, STRING))


@topic.scalar("slice", 3)
def _slice(call: Call) -> Value:
    def body(a: str, start: str, size: str) -> str:
        part = let(
            lambda first: f"CASE WHEN {first} < 1 THEN [] ELSE list_slice({a}, {first}, {first} + {size} - 1) END",
            f"if({start} > 0, {start}, len({a}) + {start} + 1)",
        )
        invalid = fail("slice needs a start other than 0 and a length that is not negative")
        return f"CASE WHEN {start} = 0 OR {size} < 0 THEN {invalid} ELSE {part} END"

    return typed(unless_null(body, _array(call), call.arg(1, INT), call.arg(2, INT)), call.args[0].type)


@topic.scalar("flatten", 1)
def _flatten(call: Call) -> Value:
    inner = _array(call).type.items[0]
    if inner.kind is not Kind.ARRAY:
        raise SqlError(f"flatten needs an array of arrays, not {call.args[0].type}")
    return typed(let(lambda a: f"CASE WHEN list_count({a}) = len({a}) THEN flatten({a}) END", call.args[0]), inner)


@topic.scalar("array_repeat", 2)
def _repeat(call: Call) -> Value:
    sql = let(lambda x, n: each(f"range({n})", lambda _: x), call.args[0], call.arg(1, INT))
    return typed(sql, array(call.args[0].type))


@topic.scalar("sequence", 2, 3)
def _sequence(call: Call) -> Value:
    values = unified(call.args, call.name)
    element = values[0].type
    if element.kind not in INTEGER_KINDS and (element != DATE or len(values) == 3):
        raise refuse("sequence of anything but whole numbers, or dates a day apart")

    def body(start: str, stop: str, step: str = "") -> str:
        step = step or f"if({start} <= {stop}, 1, -1)"
        if element == DATE:
            return f"generate_series({start}::TIMESTAMP, {stop}::TIMESTAMP, to_days({step}))"
        return (
            f"CASE WHEN {start} = {stop} THEN [{start}] WHEN {step} <> 0 AND ({step} > 0) = ({start} < {stop}) "
            f"THEN generate_series({start}, {stop}, {step}) ELSE {fail('a sequence steps away from its end')} END"
        )

    return typed(unless_null(body, *values), array(element))


@topic.scalar("arrays_zip", 1, MANY)
def _zip(call: Call) -> Value:
    arrays = [_array(call, position) for position in range(len(call.args))]
    pairs = enumerate(zip(call.nodes, arrays, strict=True))
    fields = [Column(_field_name(node, str(position)), value.type.items[0]) for position, (node, value) in pairs]
    return typed(unless_null(lambda *names: f"list_zip({listed(names)})", *arrays), array(struct(fields)))


@topic.scalar("map_keys map_values map_entries", 1)
def _map_parts(call: Call) -> Value:
    key, value = call.of_kind(0, Kind.MAP).type.items
    entry = struct([Column("key", key), Column("value", value)])
    return typed(f"{call.name}({call.args[0]})", array({"map_keys": key, "map_values": value}.get(call.name, entry)))


@topic.scalar("map_contains_key", 2)
def _contains_key(call: Call) -> Value:
    key = _common_element_type(call, call.of_kind(0, Kind.MAP).type.items[0], call.args[1].type)
    keys = cast(Value(f"map_keys({call.args[0]})", array(call.args[0].type.items[0])), array(key))
    return Value(f"list_contains({keys}, {cast(call.args[1], key)})", BOOLEAN)


@topic.scalar("map_from_arrays", 2)
def _from_arrays(call: Call) -> Value:
    keys, values = _array(call, 0), _array(call, 1)
    return checked_map(keys, values, map_of(keys.type.items[0], values.type.items[0]))


@topic.scalar("map_from_entries", 1)
def _from_entries(call: Call) -> Value:
    entry = _array(call).type.items[0]
    if entry.kind is not Kind.STRUCT or len(entry.items) != 2:
        raise SqlError(f"map_from_entries needs an array of structs of two fields, not {call.args[0].type}")
    whole = let(lambda a: f"CASE WHEN list_count({a}) = len({a}) THEN {a} END", call.args[0])
    return _map_of_entries(whole, map_of(*entry.items))


@topic.scalar("map_concat", 1, MANY)
def _map_concat(call: Call) -> Value:
    maps = unified([call.of_kind(position, Kind.MAP) for position in range(len(call.args))], call.name)
    return _map_of_entries(" || ".join(f"map_entries({found})" for found in maps), maps[0].type)


@topic.scalar("str_to_map", 1, 3)
def _str_to_map(call: Call) -> Value:
    patterns = [translate_pattern(call.text(1, ",")), translate_pattern(call.text(2, ":"))]
    if any(found.can_be_empty or found.has_dollar or r"\A" in found.text() for found in patterns):
        raise refuse("str_to_map with a delimiter that has ^ or $, or can match empty text")
    between, inside = (quote_text(found.text()) for found in patterns)

    def entry(pair: str) -> str:
        def split(key: str) -> str:
            value = f"regexp_replace(substring({pair}, length({key}) + 1), {inside}, '')"
            return f"row({key}, CASE WHEN {key} <> {pair} THEN {value} END)"

        return let(split, f"regexp_split_to_array({pair}, {inside})[1]")

    entries = each(f"regexp_split_to_array({call.arg(0, STRING)}, {between})", entry)
    return _map_of_entries(entries, map_of(STRING, STRING))
