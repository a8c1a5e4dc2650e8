"""Parsing and following paths into an API's JSON: JSONPath (RFC 9535), and a dotted shorthand for it."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from contractforge.errors import DataError, suggestion

if TYPE_CHECKING:
    from jsonpath import JSONPath

_ROOT = re.compile(r"^\$(?![^.\[])")
_BALANCED = re.compile(r"(?:[^\[\]]|\[[^\[\]]*\])*")
# A quoted name, a filter, a slice or a list of positions.
_JSONPATH_ONLY = re.compile(r"""(?:^|[.\[])\s*["']|\[\s*[?(]|\[(?=[^\]]*[:, ])[-\d\s:,*]*\]""")


def dotted_steps(path: str) -> list[str] | None:
    """The steps of a path such as `data.items[0]`, whose names need no quotes. None for any other path."""
    if _JSONPATH_ONLY.search(path) or not _BALANCED.fullmatch(path):
        return None
    return re.findall(r"[^.\[\]]+", _ROOT.sub("", path))


def _segment(step: str) -> str:
    if step == "*":
        return "[*]"
    name = json.dumps(step, ensure_ascii=False)
    return f"[{name},{int(step)}]" if re.fullmatch(r"-?\d{1,15}", step) else f"[{name}]"


def _compiled(path: str) -> JSONPath:
    import jsonpath

    rooted = path if _ROOT.match(path) else f"${path}" if path.startswith((".", "[")) else f"$.{path}"
    try:
        compiled = jsonpath.compile(rooted, strict=True)
    except jsonpath.JSONPathError as error:
        raise ValueError(
            f"not a JSONPath ({error.args[0]}); write it as $.data.items, or with an unusual name as $['@odata.next']"
        ) from None
    assert isinstance(compiled, jsonpath.JSONPath)
    return compiled


@lru_cache(maxsize=64)
def _interpretations(path: str) -> tuple[JSONPath, ...]:
    """The JSONPaths that a path may mean, in the order to try. A dotted path's last name may hold dots."""
    if (steps := dotted_steps(path)) is None:
        return (_compiled(path.strip()),)
    splits = [[*steps[:at], ".".join(steps[at:])] for at in range(len(steps))] or [[]]
    found = [_compiled("$" + "".join(map(_segment, split))) for split in splits]
    if re.search(r"\.\.[^.]", path):  # recursive descent is tried only if the name is not found directly
        parts = re.findall(r"(\.\.)?\[?([^.\[\]]+)", _ROOT.sub("", path))
        found.append(_compiled("$" + "".join(descent + _segment(step) for descent, step in parts)))
    return tuple(found)


def check_path(path: str) -> None:
    """Raises ValueError. A dotted path is checked without the library, which is slow to import."""
    if dotted_steps(path) is None:
        _interpretations(path)


def is_json_path(field: str) -> bool:
    """Whether a request's field is given as a JSONPath. OData's `$skip` is a plain name."""
    return field.startswith(("$.", "$["))


def field_names(field: str) -> list[str]:
    """The keys that lead to a field of a request's JSON. Raises ValueError."""
    if not is_json_path(field):
        return field.split(".")
    from jsonpath.selectors import NameSelector

    path = _interpretations(field)[-1]
    selectors = [selector for segment in path.segments for selector in segment.selectors]
    names = [selector.name for selector in selectors if isinstance(selector, NameSelector)]
    if not (names and path.singular_query() and len(names) == len(selectors)):
        raise ValueError("must name one field of the request's JSON, such as $.variables.after")
    return names


@dataclass(frozen=True)
class Selection:
    values: list[Any]
    holders: list[Any]
    """The parent objects of the last step evaluated."""
    is_absent: bool = False
    """A key on the path doesn't exist. False if the path only ran into a null or an empty list."""
    hint: str = ""
    listed: list[Any] | None = None
    """All the items that the path's first wildcard, filter or slice chose from."""
    are_items: bool = False
    """The last step chose items, so a list among the values is one item."""

    @property
    def records(self) -> Any:
        """The single value that the path names, or else all selected values as one list."""
        if self.are_items:
            return self.values
        if self.listed is None and len(self.values) <= 1:
            return next(iter(self.values), None)
        lists = (value if isinstance(value, list) else [value] for value in self.values if value is not None)
        return [item for each in lists for item in each]


def _follow(path: JSONPath, document: Any) -> Selection:
    """A step at a time, since JSONPath gives the same empty result for a misspelt name and for an empty page."""
    from jsonpath import JSONPathMatch
    from jsonpath.selectors import IndexSelector, NameSelector

    nodes = [JSONPathMatch(filter_context={}, obj=document, parent=None, path="$", parts=(), root=document)]
    holders: list[Any] = []
    listed, selects_many = None, False
    for segment in path.segments:
        holders = [node.obj for node in nodes]
        names = [selector.name for selector in segment.selectors if isinstance(selector, NameSelector)]
        selects_many = not all(isinstance(selector, NameSelector | IndexSelector) for selector in segment.selectors)
        if selects_many and listed is None:
            groups = (each for each in holders if isinstance(each, list | dict))
            listed = [item for each in groups for item in (each.values() if isinstance(each, dict) else each)]
        if not (nodes := list(segment.resolve(nodes))):
            takes_lists = len(names) < len(segment.selectors)
            is_empty = any(
                each is None or (takes_lists and isinstance(each, list)) or (selects_many and isinstance(each, dict))
                for each in holders
            )
            keys = [key for each in holders[:1] if isinstance(each, dict) for key in each]
            return Selection([], holders, not is_empty, suggestion(names[0], keys) if names else "", listed)
    return Selection([node.obj for node in nodes], holders, listed=listed, are_items=selects_many)


def select(document: Any, path: str | None) -> Selection:
    from jsonpath import JSONPathError

    try:
        for compiled in _interpretations(path or "$"):
            if (found := _follow(compiled, document)).values:
                break
    except JSONPathError as error:
        raise DataError(f"source: {path} can't be followed in the answer: {error.args[0]}") from None
    return found
