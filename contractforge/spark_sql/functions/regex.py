"""Functions that take a regular expression."""

from __future__ import annotations

import re

from contractforge.errors import SqlError
from contractforge.sql.types import BOOLEAN, INT, STRING, array

from ..java_regex import LINE_END, Pattern, translate_pattern
from ..refusal import refuse
from ..registry import Call, Topic
from ..syntax import quote_text
from ..values import Value, each, fail_unsupported, let, typed

topic = Topic("Regular expressions")

_SKIPPED_BREAK = f"(?:{LINE_END})?"
_LAST_GROUP_OF_RE2 = 9
_MAY_STOP_EARLY = re.compile(r"[*+?}]\?|\(.*\|.*\)")
_MAY_MATCH_RETURN = re.compile(r"\\[srtnWDpPxu]|\[\^|\(\?i?s|[\x00-\r]")


def _subject(call: Call, *, guarded: bool) -> str:
    """The text to search. If `guarded`, a final line break is an error, since `$` would match elsewhere in Java."""
    text, source = call.arg(0, STRING), call.text(1)
    ending = "|".join(branch for branch, _, dollar in translate_pattern(source).branches if dollar)
    if not guarded and not (ending and _MAY_MATCH_RETURN.search(source)):
        return text.sql
    problem = fail_unsupported(f"{call.name} with this use of $ on text that ends in a line break")

    def body(x: str) -> str:
        # Even where the break can be consumed, Java never matches `$` between a carriage return and a line feed.
        to_the_end = quote_text(rf"(?:{ending})\z")
        splits_break = f"ends_with({x}, chr(13) || chr(10)) AND regexp_matches({x}[:-2], {to_the_end})"
        if not _MAY_STOP_EARLY.search(source):
            splits_break += f" AND NOT regexp_matches({x}, {to_the_end})"
        unsafe = f"regexp_matches({x}, '(?:{LINE_END})$')" if guarded else splits_break
        return f"CASE WHEN {unsafe} THEN {problem} ELSE {x} END"

    return let(body, text)


def _pattern_for_all_matches(call: Call) -> Pattern:
    """The pattern for finding all matches. Empty matches are refused, since Java and RE2 resume differently."""
    pattern = translate_pattern(call.text(1))
    if pattern.can_be_empty and not pattern.anchored:
        raise refuse(f"{call.name} with a pattern that can match empty text")
    return pattern


def _group(call: Call, pattern: Pattern) -> int:
    group = call.integer(2, 1)
    if not 0 <= group <= pattern.groups:
        raise SqlError(f"{call.name} asks for group {group}, but its pattern has {pattern.groups}")
    if group > _LAST_GROUP_OF_RE2:
        raise refuse(f"{call.name} of a group after the ninth")
    return group


@topic.scalar("rlike regexp regexp_like", 2)
def _rlike(call: Call) -> Value:
    pattern = translate_pattern(call.text(1))
    subject = _subject(call, guarded=pattern.inner_dollar)
    return Value(f"regexp_matches({subject}, {quote_text(pattern.text(_SKIPPED_BREAK))})", BOOLEAN)


@topic.scalar("regexp_extract", 2, 3)
def _extract(call: Call) -> Value:
    pattern = translate_pattern(call.text(1))
    group = _group(call, pattern)
    subject = _subject(call, guarded=pattern.inner_dollar if group else pattern.has_dollar)
    return Value(f"regexp_extract({subject}, {quote_text(pattern.text(_SKIPPED_BREAK))}, {group})", STRING)


@topic.scalar("regexp_substr", 2)
def _substr(call: Call) -> Value:
    pattern = translate_pattern(call.text(1))
    found = f"regexp_extract({_subject(call, guarded=pattern.has_dollar)}, {quote_text(pattern.text())})"
    return Value(let(lambda x: f"nullif({x}, '')", found), STRING)


def _all_matches(call: Call, pattern: Pattern, group: int) -> str:
    return f"regexp_extract_all({_subject(call, guarded=pattern.has_dollar)}, {quote_text(pattern.text())}, {group})"


@topic.scalar("regexp_extract_all", 2, 3)
def _extract_all(call: Call) -> Value:
    pattern = _pattern_for_all_matches(call)
    found = _all_matches(call, pattern, _group(call, pattern))
    return Value(each(found, lambda match: f"coalesce({match}, '')"), array(STRING))


@topic.scalar("regexp_count", 2)
def _count(call: Call) -> Value:
    return typed(f"len({_all_matches(call, _pattern_for_all_matches(call), 0)})", INT)


def _rewrite(replacement: str, numbers: list[int]) -> str:
    """Java's replacement text as RE2's. `numbers` gives RE2's number for each of Java's groups."""

    def part(found: re.Match[str]) -> str:
        if found["plain"] or found["escaped"]:
            return (found["plain"] or found["escaped"]).replace("\\", "\\\\")
        if not found["group"] or int(found["group"]) >= len(numbers):
            raise refuse("regexp_replace with a replacement whose $ or \\ is not a numbered group or an escape")
        return f"\\{numbers[int(found['group'])]}"

    return re.sub(r"\\(?P<escaped>.)|\$(?P<group>[0-9])|(?P<plain>[^\\$])|.", part, replacement, flags=re.DOTALL)


@topic.scalar("regexp_replace", 3)
def _replace(call: Call) -> Value:
    replacement = call.text(2)
    pattern = _pattern_for_all_matches(call) if replacement else translate_pattern(call.text(1))
    # A line break that `$` had to consume is captured, and put back after the replacement.
    keeps_break = not pattern.inner_dollar and "$0" not in replacement
    numbers, breaks = [0], list[int]()
    for _, groups, dollar in pattern.branches:
        numbers += [len(numbers) + len(breaks) + offset for offset in range(groups)]
        if dollar and keeps_break:
            breaks.append(len(numbers) + len(breaks))
    if max(numbers + breaks) > _LAST_GROUP_OF_RE2 and ("$" in replacement or breaks):
        raise refuse("regexp_replace with more than nine groups")
    rewrite = quote_text(_rewrite(replacement, numbers) + "".join(f"\\{number}" for number in breaks))
    text = quote_text(pattern.text(f"({LINE_END})?" if keeps_break else ""))
    subject = _subject(call, guarded=pattern.has_dollar and not keeps_break)
    if not breaks or pattern.anchored:
        return Value(f"regexp_replace({subject}, {text}, {rewrite}, 'g')", STRING)

    def body(x: str) -> str:
        # Java would go on to search the line break that was put back.
        last = f"regexp_extract_all({x}, {text}, {breaks[-1]})[-1]"
        again = f"regexp_matches({x}, '(?:{LINE_END})$') AND regexp_matches(nullif({last}, ''), {text})"
        problem = fail_unsupported("regexp_replace with this use of $ on text that ends in a line break")
        return f"CASE WHEN {again} THEN {problem} ELSE regexp_replace({x}, {text}, {rewrite}, 'g') END"

    return Value(let(body, subject), STRING)


@topic.scalar("split", 2, 3)
def _split(call: Call) -> Value:
    limit = call.integer(2, -1)
    if not call.text(1) and limit <= 0:
        characters = let(lambda x: f"if({x} = '', [''], string_split({x}, ''))", call.arg(0, STRING))
        return Value(characters, array(STRING))
    pattern = translate_pattern(call.text(1))
    if pattern.can_be_empty or r"\A" in pattern.text():
        raise refuse("split with a pattern that has ^ or can match empty text")
    text = quote_text(pattern.text())
    subject = _subject(call, guarded=pattern.has_dollar)
    if limit <= 0:
        return Value(f"regexp_split_to_array({subject}, {text})", array(STRING))

    def limited(x: str) -> str:
        def cut(parts: str) -> str:
            head = f"{parts}[1:{limit - 1}]"
            consumed = f"length(array_to_string({head} || regexp_extract_all({x}, {text})[1:{limit - 1}], ''))"
            return f"if(len({parts}) > {limit}, {head} || [substring({x}, {consumed} + 1)], {parts})"

        return let(cut, f"regexp_split_to_array({x}, {text})")

    return Value(let(limited, subject), array(STRING))
