"""Rewrites a page that is written for GitHub, so that it reads the same on the site."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable

from markdown_it import MarkdownIt
from markdown_it.token import Token

from scripts.headings import anchor_of

GITHUB = MarkdownIt("commonmark").enable("table")
_LINK_OR_CODE = re.compile(r"(`+).*?\1|(?<=\]\()(?P<target>[^)\s]+)")
_BLOCKS = ("bullet_list_open", "ordered_list_open", "table_open", "fence")
_LIST_INDENT = 4


def for_the_site(text: str, relink: Callable[[str], str]) -> str:
    """`relink` gives each link's target on the site."""
    tokens, lines = GITHUB.parse(text), text.splitlines()
    _relink(tokens, lines, relink)
    _name_headings(tokens, lines)
    _unescape_pipes(tokens, lines)
    _indent_lists(tokens, lines)
    _set_blocks_apart(tokens, lines)
    return "\n".join(lines) + "\n"


def _lines_of(tokens: list[Token], *types: str) -> list[range]:
    return [range(*token.map) for token in tokens if token.type in types and token.map]


def _relink(tokens: list[Token], lines: list[str], relink: Callable[[str], str]) -> None:
    for at in {at for span in _lines_of(tokens, "inline") for at in span}:
        lines[at] = _LINK_OR_CODE.sub(lambda found: relink(found[0]) if found["target"] else found[0], lines[at])


def _name_headings(tokens: list[Token], lines: list[str]) -> None:
    """GitHub and Python-Markdown differ over punctuation, accents and repeated headings."""
    seen: Counter[str] = Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.map:
            words = (part.content for part in tokens[index + 1].children or () if part.type in ("text", "code_inline"))
            anchor = anchor_of("".join(words))
            lines[token.map[0]] += f" {{#{anchor}-{seen[anchor]}}}" if seen[anchor] else f" {{#{anchor}}}"
            seen[anchor] += 1


def _unescape_pipes(tokens: list[Token], lines: list[str]) -> None:
    """In a table, GitHub needs a backslash before a pipe even in code, where Python-Markdown would show it."""
    for at in (at for span in _lines_of(tokens, "table_open") for at in span):
        lines[at] = re.sub(r"(`+).*?\1", lambda found: found[0].replace("\\|", "|"), lines[at])


def _indent_lists(tokens: list[Token], lines: list[str]) -> None:
    """Python-Markdown needs an item's further blocks indented by four spaces, and not by its marker's width."""
    for span in _lines_of(tokens, "list_item_open"):
        if marker := re.match(r" *(\S+ +)", lines[span[0]]):
            for at in span[1:]:
                lines[at] = lines[at] and " " * (_LIST_INDENT - len(marker[1])) + lines[at]


def _set_blocks_apart(tokens: list[Token], lines: list[str]) -> None:
    """Python-Markdown needs a blank line before a list or a table, and after a block inside a list's item."""
    starts = {token.map[0] for token in tokens if token.type in _BLOCKS and token.map and token.level == 0}
    inner = [span for span in _lines_of(tokens, "fence", "table_open") if lines[span[0]].startswith(" ")]
    starts |= {at for span in inner for at in (span.start, span.stop)}
    items = _lines_of(tokens, "list_item_open")
    starts |= {item.stop for item in items if any(at in starts or not lines[at] for at in item[1:])}
    for at in starts & set(range(1, len(lines))):
        lines[at] = "\n" * bool(lines[at - 1].strip()) + lines[at]
