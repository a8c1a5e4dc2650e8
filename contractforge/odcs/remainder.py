"""The remainder: the parts of a bundle that the standard's fields can't express.

An export reads its own fields back as an import would, and compares that `reading` with the bundle. It stores only
the differences: `own` has the bundle's side, and `implied` the reading's. An import does a three-way merge with
`implied` as the base. A field that still reads as `implied` gets its value from `own`, and an edited field wins.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

Values = dict[str, Any]
_SECTIONS = ("quality_rules", "annotations", "table", "operations", "target", "extensions", "databricks")
"""The maps in which the order of keys means nothing."""


def _same(one: Any, other: Any) -> bool:
    return json.dumps(one) == json.dumps(other)


def split(bundle: Values, reading: Values, *, is_section: bool = True) -> tuple[Values, Values]:
    """The bundle and the reading, each without the values that they share: `own` and `implied`."""
    own, implied = dict(bundle), dict(reading)
    for key in bundle.keys() & reading.keys():
        ours, theirs = bundle[key], reading[key]
        holds_section = is_section and key in _SECTIONS
        if is_section and key == "access":  # kept whole, so that an import can tell which grants are new
            continue
        if _same(ours, theirs):
            del own[key], implied[key]
        elif isinstance(ours, dict) and isinstance(theirs, dict) and (holds_section or list(ours) == list(theirs)):
            own[key], implied[key] = split(ours, theirs, is_section=holds_section)
            for side in (own, implied) if is_section and ours else ():
                if not side[key]:
                    del side[key]
    return own, implied


def merge(own: Values, implied: Values, reading: Values, unapplied: Callable[[str], None], at: str = "") -> Values:
    """The three-way merge. `unapplied` is called with the key of each removal that has no counterpart in `own`."""
    result = {}
    respelt = {key.lower(): key for key in own if key not in implied and key not in reading}
    implied, reading = ({respelt.get(k.lower(), k): v for k, v in each.items()} for each in (implied, reading))
    for key in dict.fromkeys([*reading, *own] if list(own) == list(implied) else [*own, *reading]):
        ours, before, now = own.get(key), implied.get(key), reading.get(key)
        given = [each for each in (ours, before, now) if each is not None]
        if _same(before, now):
            if key in own:
                result[key] = ours
        elif all(isinstance(each, dict) for each in given):
            if (inner := merge(ours or {}, before or {}, now or {}, unapplied, f"{at}{key}.")) or now == {}:
                result[key] = inner
        elif all(isinstance(each, list) for each in given):
            if items := _merge_lists(ours or [], before or [], now or [], unapplied, f"{at}{key}"):
                result[key] = items
        elif now is not None:
            result[key] = now
    return result


def _identity(item: Any) -> str:
    if isinstance(item, dict):
        item = [item.get("columns"), item["table"]] if "table" in item else item.get("name") or item.get("principal")
    return json.dumps(item)


def _merge_lists(
    own: list[Any], implied: list[Any], reading: list[Any], unapplied: Callable[[str], None], at: str
) -> list[Any]:
    if not own and not implied:
        return reading
    ours, before, now = ({_identity(item): item for item in items} for items in (own, implied, reading))
    removed = {key.lower() for key in before.keys() - now.keys()}
    if removed - {key.lower() for key in ours}:
        unapplied(at)
    merged = merge(ours, before, now, unapplied, f"{at}.")
    return [item for key, item in merged.items() if key in now or key.lower() not in removed]
