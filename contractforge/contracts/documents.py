"""Reading a YAML or JSON file into plain values that remember where they were written."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from contractforge.errors import ContractError, Problem

MAX_BYTES = 2_000_000
MAX_DEPTH = 40
MAX_VALUES = 200_000
SUFFIXES = (".yaml", ".yml", ".json")

KeyPath = Sequence[str | int]
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")


class Place(NamedTuple):
    file: str
    line: int | None
    field: str


class Block(dict[str, Any]):
    """A map that remembers the file and line of each key."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, Place] = {}

    def take(self, key: str, origin: Mapping[str, Any], origin_key: str | None = None) -> None:
        """Copy one entry of another map, with its file and line."""
        origin_key = origin_key or key
        self[key] = origin[origin_key]
        if isinstance(origin, Block) and origin_key in origin.places:
            self.places[key] = origin.places[origin_key]


class Items(list[Any]):
    """A list that remembers the file and line of each item."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[int, Place] = {}


def value_at(data: Any, path: KeyPath) -> Any:
    """The value under these keys of nested maps, or None."""
    for key in path:
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def without(block: Mapping[str, Any], *dropped: str) -> Block:
    kept = Block()
    for key in block:
        if key not in dropped:
            kept.take(key, block)
    return kept


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> Block:
    """Deep-merge `over` onto `base`. Lists replace, and a key with no value takes the value in `base`."""
    result = without(base)
    for key, value in over.items():
        if value is not None or key not in base:
            result.take(key, over)
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            result[key] = merged(base[key], value)
    return result


@dataclass(frozen=True)
class Locator:
    """Turns a path into loaded data back into the file, line and field that the user wrote."""

    data: Mapping[str, Any]
    file: str = ""

    def problem(self, path: KeyPath, message: str) -> Problem:
        place, node = Place(self.file, 1 if self.file else None, ""), self.data
        unplaced: list[str | int] = []
        for key in path:
            node, found = _child(node, key)
            place, unplaced = (found, []) if found else (place, [*unplaced, key])
        return Problem(message, place.file, place.line, _field(place.field, *unplaced))

    def problems(self, findings: Iterable[tuple[KeyPath, str]], *prefix: str) -> list[Problem]:
        return [self.problem([*prefix, *path], message) for path, message in findings]


def _child(node: Any, key: str | int) -> tuple[Any, Place | None]:
    places = getattr(node, "places", {})
    if isinstance(node, Mapping) and key not in node and isinstance(key, int) and key < len(node):
        key = list(node)[key]  # a list that the format also accepts as a map
    if (isinstance(node, Mapping) and key in node) or (isinstance(node, list) and key in range(len(node))):
        return node[key], places.get(key)  # type: ignore[index]
    return None, None


def _field(start: str, *keys: str | int) -> str:
    return (start + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)).lstrip(".")


def plain_value(text: str) -> Any:
    """Type an unquoted scalar only if it would print back unchanged, so `NO`, `010` and `1.50` stay text."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FRACTION.fullmatch(text) and repr(float(text)) == text else text


class _Reader:
    """Builds values from the parser's events, so that limits stop a runaway file before it takes memory."""

    def __init__(self, content: bytes, file: str, plain: Callable[[str], Any]) -> None:
        self._plain = plain
        self._events = yaml.parse(content, Loader=_Loader)
        self._file = file
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0
        self.repeats: list[Problem] = []

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), "", 0)
                if value is not None and found is not None:
                    raise self._refusal(event, "", "a second YAML document; keep one contract in a file")
                found = found if value is None else value
        return found

    def _place(self, event: Any, field: str) -> Place:
        return Place(self._file, event.start_mark.line + 1, field)

    def _refusal(self, event: Any, field: str, message: str) -> ContractError:
        return ContractError([Problem(message, *self._place(event, field))])

    def _value(self, event: Any, field: str, depth: int) -> Any:
        before = self._count
        self._count += 1
        if depth > MAX_DEPTH:
            raise self._refusal(event, "", f"nested more than {MAX_DEPTH} levels deep")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal(event, field, f"no anchor '&{event.anchor}' above; quote text that starts with *")
            value, size = self._anchors[event.anchor]
            self._count += size
        elif event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._refusal(event, field, "YAML tags are not supported; quote text that starts with !")
        elif isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or str(event.tag).endswith(":str") else self._plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._items(field, depth)
        else:
            value = self._block(field, depth)
        if self._count > MAX_VALUES:
            raise self._refusal(event, "", f"more than {MAX_VALUES:,} values once aliases are expanded")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchors[event.anchor] = (value, self._count - before)
        return value

    def _items(self, field: str, depth: int) -> Items:
        items = Items()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            place = items.places[len(items)] = self._place(event, f"{field}[{len(items)}]")
            items.append(self._value(event, place.field, depth + 1))
        return items

    def _block(self, field: str, depth: int) -> Block:
        block = Block()
        inherited: list[Any] = []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refusal(event, field, 'a key must be text; put a placeholder in quotes: "{{ ... }}"')
            key = event.value
            place = self._place(event, f"{field}.{key}" if field else key)
            value = self._value(next(self._events), place.field, depth + 1)
            if key == "<<" and not event.style:
                inherited += value if isinstance(value, list) else [value]
                if not all(isinstance(other, Block) for other in inherited):
                    raise self._refusal(event, field, "<< takes a map, or a list of maps")
            elif key in block:
                self.repeats.append(Problem(f"this key is already on line {block.places[key].line}", *place))
            else:
                block[key], block.places[key] = value, place
        for other in inherited:
            for key in other:
                if key not in block:
                    block.take(key, other)
        return block


def _as_yaml(json_text: bytes) -> bytes:
    """JSON is valid YAML, except for surrogate pairs, which this decodes."""
    pair = rb"(?i)\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})"
    return re.sub(pair, lambda match: json.loads(b'"%s"' % match[1]).encode() if match[1] else match[0], json_text)


def read_document(path: Path, shown_as: str, plain: Callable[[str], Any] = plain_value) -> Block:
    """The file's top-level map. A file with nothing but comments is an empty map. `plain` reads an unquoted value."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ContractError([Problem(f"larger than the limit of {MAX_BYTES:,} bytes", shown_as)])
        reader = _Reader(_as_yaml(path.read_bytes()) if path.suffix == ".json" else path.read_bytes(), shown_as, plain)
        value = reader.document()
    except OSError as error:
        raise ContractError([Problem(f"can't be read: {error.strerror}", shown_as)]) from None
    except yaml.MarkedYAMLError as error:
        raise ContractError([_syntax_problem(error, path, shown_as)]) from None
    except yaml.YAMLError:
        raise ContractError([Problem("not UTF-8 text; save the file as UTF-8", shown_as)]) from None
    if reader.repeats:
        raise ContractError(reader.repeats)
    if value is not None and not isinstance(value, Block):
        raise ContractError([Problem("expected keys and values at the top level", shown_as, 1)])
    return Block() if value is None else value


def _syntax_problem(error: yaml.MarkedYAMLError, path: Path, shown_as: str) -> Problem:
    line = error.problem_mark.line if error.problem_mark else 0
    tabbed = any(b"\t" in text[: len(text) - len(text.lstrip())] for text in path.read_bytes().splitlines()[line:][:1])
    cause = "indented with a tab; YAML needs spaces" if tabbed else f"{error.problem} {error.context or ''}".strip()
    return Problem(f"not valid YAML: {cause}", shown_as, line + 1)


def outline(node: Any) -> Any:
    """Where each key was written, without the values, as JSON that `from_outline` reads."""
    places = getattr(node, "places", {})
    if isinstance(node, Mapping):
        return {key: [places.get(key), outline(child)] for key, child in node.items()}
    return [[places.get(at), outline(child)] for at, child in enumerate(node)] if isinstance(node, list) else None


def from_outline(node: Any) -> Any:
    if node is None:
        return None
    rebuilt: Any = Block() if isinstance(node, dict) else Items()
    for key, (place, child) in node.items() if isinstance(node, dict) else enumerate(node):
        rebuilt.update({key: from_outline(child)}) if isinstance(node, dict) else rebuilt.append(from_outline(child))
        if place:
            rebuilt.places[key] = Place(*place)
    return rebuilt
