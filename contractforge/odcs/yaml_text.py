"""YAML that is easy to read, and that means the same to readers of YAML 1.1 and 1.2."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import yaml

_LIKE_A_NUMBER = re.compile(r"[-+]?(\.?\d[\d._]*([eE][-+]?\d+)?|0o\d+)")
_INLINE_CHARACTERS = 80


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = "|" if "\n" in text else "'" if _LIKE_A_NUMBER.fullmatch(text) and text.count(".") < 2 else None
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, '"' if re.search("[\x85\u2028\u2029]", text) else style
    )


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    is_short = len(str(items)) < _INLINE_CHARACTERS and not any(isinstance(item, dict | list) for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _list)


def plain(value: Any) -> Any:
    """A copy made of dicts, lists and scalars alone."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def filled(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, "", [], {}, ())}


def dumped(value: Any) -> str:
    return yaml.dump(plain(value), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
