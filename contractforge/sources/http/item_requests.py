"""Putting an item's values into a request, escaped so that they can't change its structure."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from contractforge.contracts.fields import Finding
from contractforge.contracts.for_each import ForEach
from contractforge.contracts.placeholders import ITEM, strings_in
from contractforge.contracts.sources import Source, parse_source
from contractforge.errors import DataError, suggestion
from contractforge.sources.http.config import HttpConfig, Request

_NOT_IN_HOST = "an item can't be part of the host, which gets the credentials; put it after a / or a ?"
_TOKEN = uuid4().hex
TAGGED_ITEM = re.compile(rf"\{{{_TOKEN}([^{{}}]*)\}}")
"""An item placeholder that was written in the contract.

Its random token keeps a parameter or secret from forging one.
"""


@dataclass(frozen=True, slots=True)
class Value:
    stored: str
    """The engine's cast of the value to text, which casts back to the value."""
    text: str
    typed: Any
    """The value to put into JSON."""


Item = Mapping[str, Value]
"""An item's values by lower-case name."""


def with_tagged_items(written: Source) -> Source:
    """To be called before parameters and secrets are filled in, so that `{{ item:x }}` in their values stays text."""
    keys = written.model_dump(exclude_defaults=True)
    return parse_source(_in_strings(keys, partial(ITEM.sub, rf"{{{_TOKEN}\1}}")))


def _in_strings(value: Any, changed: Callable[[str], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _in_strings(each, changed) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_in_strings(each, changed) for each in value]
    return changed(value) if isinstance(value, str) else value


def _encoded(text: str) -> str:
    return quote(text, safe="")


def _escaping(request: Request) -> Callable[[str], str] | None:
    """The function that escapes a value in a text body. None if the Content-Type doesn't decide it."""
    kind = next((value.lower() for name, value in request.headers.items() if name.lower() == "content-type"), "")
    if "xml" in kind:
        return escape
    if "x-www-form-urlencoded" in kind:
        return _encoded
    return str if kind.startswith("text/plain") else None


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from map(str, value)
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _keys_in(each)


def item_errors(source: HttpConfig, for_each: ForEach | None, item: re.Pattern[str] = ITEM) -> Iterator[Finding]:
    request = source.request or Request()
    written, listed = request.model_dump(exclude={"method"}), for_each.names if for_each else []
    used = [(path, name) for path, text in strings_in(written, ("request",)) for name in item.findall(text)]
    for path, name in used:
        if for_each is None:
            yield path, "an item placeholder needs for_each, in a rest_api source"
        elif name.lower() not in map(str.lower, listed):
            yield path, f"for_each.columns gives no '{name}'.{suggestion(name, listed)}"
    if any(map(item.search, _keys_in(written))):
        yield ["request"], "an item can be a value, and not a key"
    if for_each is None:
        return
    if not used:
        yield ["for_each"], f"the request has no {{{{ item:{listed[0]} }}}}, so it would be the same for every item"
    # A URL that starts with a parameter, or is relative to a connection, is checked again once it is whole.
    is_in_host = re.match(r"[^/?]*://[^/?]*\0", item.sub("\0", source.address))
    if is_in_host or (item.match(source.address) and not source.conn_id):
        yield ["request", "url"], _NOT_IN_HOST
    for name in (name for name, value in request.headers.items() if name.lower() == "host" and item.search(value)):
        yield ["request", "headers", name], _NOT_IN_HOST
    if not isinstance(request.body, dict | None) and item.search(str(request.body)) and not _escaping(request):
        message = "to escape an item here, the Content-Type header must be XML, a form or text/plain; or use json"
        yield ["request", "body"], message
    own = [source.response.raw_column.lower(), "response_page_number"] if source.response and source.is_raw else []
    for name in (name for name in listed if name.lower() in own):
        yield ["for_each", "columns"], f"raw mode has a column '{name}' of its own; give the item another name"


def _in_text(text: str, item: Item, written: Callable[[str], str] = str) -> str:
    """In one pass, so a value that looks like a placeholder stays as it is."""
    return TAGGED_ITEM.sub(lambda found: written(item[found[1].lower()].text), text)


def _in_json(text: str, item: Item) -> Any:
    whole = TAGGED_ITEM.fullmatch(text)
    return item[whole[1].lower()].typed if whole else _in_text(text, item)


def _in_url(address: str, item: Item) -> str:
    """Some servers decode %2F before they resolve dots, so `a/../b` is refused, like `..`."""
    for segment in filter(TAGGED_ITEM.search, address.partition("?")[0].split("/")):
        text = _in_text(segment, item)
        if not text or {".", ".."} & {part.partition(";")[0] for part in re.split(r"[/\\]", text)}:
            raise DataError("its value is empty, or is . or .. as a step of a path, and so would name another URL")
    return _in_text(address, item, _encoded)


def request_for(source: HttpConfig, item: Item) -> Request:
    """`source` comes from `with_tagged_items`."""
    request, as_text = source.request or Request(), partial(_in_text, item=item)
    if isinstance(request.body, dict | None):
        body = _in_strings(request.body, as_text)
    else:
        body = _in_text(str(request.body), item, _escaping(request) or str)
    return request.model_copy(
        update={
            "url": _in_url(source.address, item),
            "headers": _in_strings(request.headers, as_text),
            "params": _in_strings(request.params, as_text),
            "json_body": _in_strings(request.json_body, partial(_in_json, item=item)),
            "body": body,
        }
    )
