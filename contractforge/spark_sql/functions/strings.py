"""Text, bytes and their digests."""

from __future__ import annotations

from functools import cache

from contractforge.sql.types import BIGINT, BINARY, BOOLEAN, INT, STRING, Kind, array

from ..casts import cast, implicit, unified
from ..refusal import refuse
from ..registry import MANY, Call, Topic
from ..syntax import quote_text
from ..values import Sql, Value, each, fail, fail_unsupported, let, listed, typed, unless_null

topic = Topic("Strings")

_TO_THE_END = "2147483647"


@cache
def _expanding_letters() -> str:
    """The letters whose upper case is several letters, such as ß. Spark expands them, and DuckDB does not."""
    return "".join(chr(code) for code in range(0x80, 0xFB18) if len(chr(code).upper()) > 1)


def _is_ascii(name: str) -> str:
    return f"strlen({name}) = length({name})"


def _text_only(call: Call, position: int = 0) -> Value:
    """The argument as a string. Binary is refused, since Spark's function gives another result for it."""
    if call.args[position].type == BINARY:
        raise refuse(f"{call.name} of binary values")
    return call.arg(position, STRING)


def _bytes(call: Call) -> Value:
    """The first argument as a string or as binary, since DuckDB's digests take either."""
    return call.args[0] if call.args[0].type == STRING else call.arg(0, BINARY)


def _upper(text: Sql) -> str:
    def body(x: str) -> str:
        expansions = quote_text("".join(letter.upper().ljust(3) for letter in _expanding_letters()))
        letters = each(
            f"string_split({x}, '')",
            lambda c: let(
                lambda at: f"if({at} > 0, rtrim(substring({expansions}, {at} * 3 - 2, 3)), upper({c}))",
                f"strpos({quote_text(_expanding_letters())}, {c})",
            ),
        )
        special = rf"regexp_matches({x}, '[ßŉǰΐΰև\x{{1e96}}-\x{{1e9a}}\x{{1f50}}-\x{{1ffc}}\x{{fb00}}-\x{{fb17}}]')"
        return f"CASE WHEN {_is_ascii(x)} OR NOT {special} THEN upper({x}) ELSE array_to_string({letters}, '') END"

    return let(body, text)


def _lower(text: Sql) -> str:
    cased, ignorable = r"\p{Lu}\p{Ll}\p{Lt}", r"\p{Mn}\p{Me}\p{Cf}\p{Lm}\p{Sk}''.:·\x{2019}"
    final_sigma = rf"'([{cased}][{ignorable}]*)Σ([{ignorable}]*(?:[^{cased}{ignorable}]|$))'"
    return let(
        lambda x: (
            f"lower(CASE WHEN {_is_ascii(x)} THEN {x} "
            rf"ELSE replace(regexp_replace({x}, {final_sigma}, '\1ς\2', 'g'), 'İ', 'i' || chr(775)) END)"
        ),
        text,
    )


@topic.scalar("upper ucase lower lcase", 1)
def _change_case(call: Call) -> Value:
    convert = _upper if call.name in ("upper", "ucase") else _lower
    return Value(convert(call.arg(0, STRING)), STRING)


@topic.scalar("initcap", 1)
def _initcap(call: Call) -> Value:
    # The few letters whose title case is not their upper case, by Unicode's tables.
    titled = "".join(c for c in map(chr, range(0x80, 0xFB18)) if c.title() != c.upper() or len(c.title()) > 1)
    titles = quote_text("".join(letter.title().ljust(3) for letter in titled))

    def word(w: str) -> str:
        first = let(
            lambda at: f"if({at} > 0, rtrim(substring({titles}, {at} * 3 - 2, 3)), upper(left({w}, 1)))",
            f"strpos({quote_text(titled)}, nullif(left({w}, 1), ''))",
        )
        rest = f"substring({_lower(w)}, if(starts_with({w}, 'İ'), 3, 2))"
        return f"if({_is_ascii(w)}, upper(left({w}, 1)) || lower(substring({w}, 2)), {first} || {rest})"

    words = each(f"string_split({call.arg(0, STRING)}, ' ')", word)
    return Value(f"array_to_string({words}, ' ')", STRING)


@topic.scalar("length len char_length character_length", 1)
def _length(call: Call) -> Value:
    value = call.args[0]
    return typed(f"octet_length({value})" if value.type == BINARY else f"length({call.arg(0, STRING)})", INT)


@topic.scalar("octet_length bit_length", 1)
def _octet_length(call: Call) -> Value:
    value = call.args[0]
    size = f"octet_length({value})" if value.type == BINARY else f"strlen({call.arg(0, STRING)})"
    return typed(size + (" * 8" if call.name == "bit_length" else ""), INT)


@topic.scalar("concat", 0, MANY)
def _concat(call: Call) -> Value:
    kinds = {value.type.kind for value in call.args}
    if Kind.ARRAY in kinds:
        values = unified(call.args, call.name)
    else:
        values = [call.arg(i, BINARY if kinds == {Kind.BINARY} else STRING) for i in range(len(call.args))]
    if not values:
        return Value("''", STRING)
    # `||` is null when either side is. Pairing the parts keeps a long list shallow.
    parts = [value.sql for value in values]
    while len(parts) > 1:
        parts = [f"({' || '.join(parts[start : start + 8])})" for start in range(0, len(parts), 8)]
    return Value(parts[0], values[0].type)


@topic.scalar("concat_ws", 1, MANY)
def _concat_ws(call: Call) -> Value:
    separator, rest = call.arg(0, STRING), call.args[1:]
    if rest and not any(value.type.kind is Kind.ARRAY for value in rest):
        return Value(f"concat_ws({separator}, {listed(implicit(v, STRING, call.name) for v in rest)})", STRING)
    lists = [
        cast(value, array(STRING)) if value.type.kind is Kind.ARRAY else f"[{implicit(value, STRING, call.name)}]"
        for value in rest
    ]
    return join_present(typed(f"flatten([{listed(lists) or '[]'}])", array(STRING)), separator)


def join_present(items: Sql, separator: Value) -> Value:
    """The strings of a list that are not null, with a separator between them."""

    def body(found: str, between: str) -> str:
        present = each(found, lambda item: f"{item} IS NOT NULL", "list_filter")
        prefixed = each(present, lambda item: f"{between} || {item}")
        return f"substring(array_to_string({prefixed}, ''), length({between}) + 1)"

    return Value(unless_null(body, items, separator), STRING)


@topic.scalar("trim ltrim rtrim btrim", 1, 2)
def _trim(call: Call) -> Value:
    values = [_text_only(call, position).sql for position in range(len(call.args))]
    text, characters = (*(values if call.name == "btrim" else reversed(values)), "' '")[:2]
    return Value(f"{call.name.removeprefix('b')}({text}, {characters})", STRING)


def _substring(text: Sql, start: Value, size: Value) -> str:
    def body(x: str, at: str, n: str) -> str:
        first = f"CASE WHEN {at} > 0 THEN {at} - 1 WHEN {at} < 0 THEN length({x}) + {at} ELSE 0 END"
        return let(lambda s: f"substring({x}, greatest({s}, 0) + 1, greatest({s} + {n} - greatest({s}, 0), 0))", first)

    return unless_null(body, text, cast(start, BIGINT), size)


@topic.scalar("substring substr", 2, 3)
def _substring_call(call: Call) -> Value:
    text, start, size = _text_only(call), call.arg(1, INT), call.optional(2, INT, _TO_THE_END)
    if all(isinstance(value.literal, int) and value.literal > 0 for value in call.args[1:]):
        return Value(f"substring({text}, {start}, {size})", STRING)
    return Value(_substring(text, start, size), STRING)


@topic.scalar("left right", 2)
def _left_or_right(call: Call) -> Value:
    sql = unless_null(lambda x, n: f"{call.name}({x}, greatest({n}, 0))", _text_only(call), call.arg(1, INT))
    return Value(sql, STRING)


@topic.scalar("lpad rpad", 2, 3)
def _pad(call: Call) -> Value:
    sql = unless_null(
        lambda x, n, pad: (
            f"CASE WHEN {pad} = '' THEN left({x}, greatest({n}, 0)) ELSE {call.name}({x}, {n}, {pad}) END"
        ),
        _text_only(call),
        call.arg(1, INT),
        call.optional(2, STRING, "' '"),
    )
    return Value(sql, STRING)


@topic.scalar("overlay", 3, 4)
def _overlay(call: Call) -> Value:
    def body(x: str, new: str, at: str, n: str) -> str:
        rest = _substring(x, typed(f"{at} + if({n} >= 0, {n}, length({new}))", INT), typed(_TO_THE_END, INT))
        return f"left({x}, greatest({at} - 1, 0)) || {new} || {rest}"

    arguments = _text_only(call), call.arg(1, STRING), call.arg(2, INT), call.optional(3, INT, "-1")
    return Value(unless_null(body, *arguments), STRING)


@topic.scalar("locate position", 2, 3)
def _locate(call: Call) -> Value:
    def body(part: str, x: str, start: str) -> str:
        found = let(lambda at: f"if({at} = 0, 0, {at} + {start} - 1)", f"strpos(substring({x}, {start}), {part})")
        return (
            f"CASE WHEN {start} IS NULL THEN 0 WHEN {part} IS NULL OR {x} IS NULL THEN NULL "
            f"WHEN {start} < 1 THEN 0 WHEN {part} = '' THEN 1 ELSE {found} END"
        )

    return typed(let(body, call.arg(0, STRING), call.arg(1, STRING), call.optional(2, INT, "1")), INT)


@topic.scalar("reverse", 1)
def _reverse(call: Call) -> Value:
    if call.args[0].type.kind is Kind.ARRAY:
        return typed(unless_null(lambda items: f"list_reverse({items})", call.args[0]), call.args[0].type)
    # DuckDB's reverse keeps an accent with its letter; Spark reverses code points.
    return Value(
        unless_null(lambda x: f"array_to_string(list_reverse(string_split({x}, '')), '')", _text_only(call)), STRING
    )


@topic.scalar("contains startswith endswith", 2)
def _contains(call: Call) -> Value:
    return Value(f"{call.name.replace('with', '_with')}({_text_only(call)}, {call.arg(1, STRING)})", BOOLEAN)


@topic.scalar("like ilike", 2, 3)
def _like(call: Call) -> Value:
    subject, pattern, escape = call.arg(0, STRING), call.arg(1, STRING), call.text(2, "\\")
    if len(escape) != 1 or not escape.isascii() or escape in "%_" or escape.isalpha():
        raise refuse("LIKE with this ESCAPE character")
    sql = [_lower(value) if call.name == "ilike" else value.sql for value in (subject, pattern)]
    content = pattern.literal
    if isinstance(content, str) and escape not in content:
        return Value(f"({sql[0]} LIKE {sql[1]})", BOOLEAN)
    code = rf"\x{{{ord(escape):x}}}"
    well_formed = quote_text(f"(?s)(?:[^{code}]|{code}[%_{code}])*")
    misplaced = fail("a LIKE pattern has its escape character before something other than %, _ or itself")
    test = unless_null(
        lambda x, p: (
            f"CASE WHEN regexp_full_match({p}, {well_formed}) THEN {x} LIKE {p} ESCAPE {quote_text(escape)} "
            f"ELSE {misplaced} END"
        ),
        *sql,
    )
    return Value(test, BOOLEAN)


@topic.scalar("elt", 2, MANY)
def _elt(call: Call) -> Value:
    choices = [_text_only(call, position) for position in range(1, len(call.args))]
    outside = fail("the index of elt is out of bounds")
    sql = let(
        lambda at, items: f"CASE WHEN {at} NOT BETWEEN 1 AND {len(choices)} THEN {outside} ELSE {items}[{at}] END",
        call.arg(0, INT),
        f"[{listed(choices)}]",
    )
    return Value(sql, STRING)


topic.template("replace", (STRING, STRING, STRING), STRING, "replace({0}, {1}, {2})", ["''"])
topic.template("translate", (STRING, STRING, STRING), STRING, "translate({0}, {1}, {2})")
topic.template("instr", (STRING, STRING), INT, "strpos({0}, {1})")
topic.template("repeat", (STRING, INT), STRING, "repeat({0}, {1})")
topic.template("space", (INT,), STRING, "repeat(' ', {0})")
topic.template("ascii", (STRING,), INT, "ascii({0})")
topic.template("chr char", (BIGINT,), STRING, "CASE WHEN {0} < 0 THEN '' ELSE chr(CAST({0} % 256 AS INTEGER)) END")
topic.template(
    "split_part",
    (STRING, STRING, INT),
    STRING,
    f"CASE WHEN {{2}} = 0 THEN {fail('split_part counts parts from 1 or -1, not 0')} "
    "WHEN {1} = '' THEN if({2} IN (1, -1), {0}, '') ELSE split_part({0}, {1}, {2}) END",
)
topic.template("find_in_set", (STRING, STRING), INT, "coalesce(list_position(string_split({1}, ','), {0}), 0)")
topic.template("uuid", (), STRING, "uuid()")


@topic.scalar("substring_index", 3)
def _substring_index(call: Call) -> Value:
    separator = call.text(1)
    if any(separator[:size] == separator[-size:] for size in range(1, len(separator))):
        raise refuse("substring_index with a delimiter that can overlap itself")
    quoted = quote_text(separator)

    def body(parts: str, n: str) -> str:
        kept = f"if({n} > 0, {parts}[1:{n}], {parts}[greatest(len({parts}) + {n} + 1, 1):])"
        return f"if({n} = 0 OR {quoted} = '', '', array_to_string({kept}, {quoted}))"

    return Value(unless_null(body, f"string_split({call.arg(0, STRING)}, {quoted})", call.arg(2, INT)), STRING)


@topic.scalar("levenshtein", 2)
def _levenshtein(call: Call) -> Value:
    def body(a: str, b: str) -> str:
        # DuckDB counts bytes, so the characters beyond ASCII are first given single bytes of their own.
        def narrowed(seen: str) -> str:
            codes = quote_text("".join(map(chr, range(1, 128))))
            first, second = (f"translate({side}, {seen}, {codes})" for side in (a, b))
            too_many = fail_unsupported("levenshtein of text with more than 127 different characters")
            return f"CASE WHEN length({seen}) > 127 THEN {too_many} ELSE levenshtein({first}, {second}) END"

        general = let(narrowed, f"array_to_string(list_distinct(string_split({a} || {b}, '')), '')")
        return f"CASE WHEN {_is_ascii(a)} AND {_is_ascii(b)} THEN levenshtein({a}, {b}) ELSE {general} END"

    return typed(unless_null(body, call.arg(0, STRING), call.arg(1, STRING)), INT)


@topic.scalar("md5 sha1 sha", 1)
def _digest(call: Call) -> Value:
    return Value(f"{'md5' if call.name == 'md5' else 'sha1'}({_bytes(call)})", STRING)


@topic.scalar("sha2", 2)
def _sha2(call: Call) -> Value:
    if call.integer(1) not in (0, 256):
        raise refuse("sha2 of any length but 256")
    return Value(f"sha256({_bytes(call)})", STRING)


@topic.scalar("hex", 1)
def _hex(call: Call) -> Value:
    value = call.args[0]
    return Value(f"hex({value if value.type in (STRING, BINARY) else call.arg(0, BIGINT)})", STRING)


topic.template("unhex", (STRING,), BINARY, "CASE WHEN regexp_full_match({0}, '[0-9a-fA-F]*') THEN unhex({0}) END")
topic.template(
    "base64",
    (BINARY,),
    STRING,
    # Spark breaks the text into lines, as MIME does.
    "array_to_string(regexp_extract_all(to_base64({0}), '.{{1,76}}'), chr(13) || chr(10))",
)


@topic.scalar("unbase64", 1)
def _unbase64(call: Call) -> Value:
    def padded(x: str) -> str:
        digits = f"rtrim({x}, '=')"
        well_formed = f"regexp_full_match({x}, '(?:[^=]{{4}})*(?:[^=]{{2}}(?:==)?|[^=]{{3}}=?)?')"
        return (
            f"CASE WHEN {well_formed} THEN from_base64({digits} || repeat('=', (4 - length({digits}) % 4) % 4)) "
            f"ELSE {fail('unbase64 was given text that is not Base64')} END"
        )

    return Value(unless_null(padded, f"regexp_replace({call.arg(0, STRING)}, '[^A-Za-z0-9+/=]', '', 'g')"), BINARY)


@topic.scalar("encode decode", 2)
def _recode(call: Call) -> Value:
    if call.text(1).upper() != "UTF-8":
        raise refuse(f"{call.name} with any character set but UTF-8")
    source, target = (STRING, BINARY) if call.name == "encode" else (BINARY, STRING)
    return cast(call.arg(0, source), target)
