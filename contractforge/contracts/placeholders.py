"""`{{ secret:... }}`, `{{ parameter:... }}` and `{{ table_ref:... }}` in a contract's strings."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sqlglot import exp

from contractforge.contracts.documents import KeyPath
from contractforge.errors import SqlError

PLACEHOLDER = re.compile(r"\{\{\s*(secret|parameter|table_ref)\s*:\s*([^{}]*?)\s*\}\}")
ITEM = re.compile(r"\{\{\s*item\s*:\s*([^{}]*?)\s*\}\}")
"""An `{{ item:... }}` placeholder. `fill` skips it, since a source with `for_each` fills it for each request."""
ANY_TEMPLATE = re.compile(r"\{\{\s*[A-Za-z_][^{}]*\}\}")
_FORMS = {
    "secret": (re.compile(r"[\w.@-]+/[\w.@-]+"), "scope/key"),
    "parameter": (re.compile(r"\w+"), "name"),
    "table_ref": (re.compile(r"[\w-]+\.[\w-]+"), "layer.table"),
}
_WHERE_INSTEAD = {"table_ref": "; only a sql or table source reads the warehouse's tables"}

Resolve = Callable[[str, str], str]
"""Given a placeholder's kind and its name, the text that it stands for."""


def strings_in(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from strings_in(item, (*path, key))


def faults(text: str, allowed: tuple[str, ...]) -> Iterator[str]:
    for template in ANY_TEMPLATE.findall(text):
        match = PLACEHOLDER.fullmatch(template)
        if ITEM.fullmatch(template):
            if "item" not in allowed:
                yield "an item placeholder can be used only in the url, params, headers or body of source.request"
        elif not match:
            yield f"{template} is not a placeholder, and Jinja is not rendered here; use {{{{ parameter:name }}}}"
        elif match[1] not in allowed:
            yield f"a {match[1]} placeholder can't be used here{_WHERE_INSTEAD.get(match[1], '')}"
        elif not _FORMS[match[1]][0].fullmatch(match[2]):
            yield f"write {template} as {{{{ {match[1]}:{_FORMS[match[1]][1]} }}}}"


def as_written(kind: str, name: str) -> str:
    return f"{{{{ {kind}:{name} }}}}"


def fill(value: Any, resolve: Resolve) -> Any:
    """The value with the placeholders in all of its strings replaced."""
    if isinstance(value, str):
        return PLACEHOLDER.sub(lambda match: resolve(match[1], match[2]), value)
    if isinstance(value, Mapping):
        return {key: fill(item, resolve) for key, item in value.items()}
    return [fill(item, resolve) for item in value] if isinstance(value, list | tuple) else value


def parse_filled(text: str, parse: Callable[[str], exp.Expr], resolve: Resolve = lambda kind, name: "") -> exp.Expr:
    """Parse SQL in which each placeholder, bare or inside quotes, becomes part of a string literal."""
    if not PLACEHOLDER.search(text):
        return parse(text)
    values: dict[str, str] = {}

    def as_token(match: re.Match[str]) -> str:
        token = f"p{uuid.uuid4().hex}"
        values[token] = resolve(match[1], match[2])
        return token

    tree = exp.Paren(this=parse(PLACEHOLDER.sub(as_token, text)))
    tokens = re.compile("|".join(values))
    for node in list(tree.walk()):
        if isinstance(node, exp.Column) and not node.table and node.name in values:
            node.replace(exp.Literal.string(values[node.name]))
        elif isinstance(node, exp.Literal | exp.RawString):
            node.set("this", tokens.sub(lambda match: values[match[0]], node.name))
    if any(tokens.search(node.name) for node in tree.find_all(exp.Identifier, exp.Var, exp.Anonymous)):
        raise SqlError("a placeholder stands for a value, and can't be part of a name")
    filled: exp.Expr = tree.this.pop()
    return filled
