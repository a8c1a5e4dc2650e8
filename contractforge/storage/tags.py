"""The tags of a table outside Unity Catalog, as JSON in one of its properties.

No write can change a property together with the rows. So before columns are renamed or dropped, the future tags are
added to the property under `next`. They take effect as soon as the table has its new columns.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from contractforge.errors import GovernanceError
from contractforge.sql.types import Schema
from contractforge.storage.altered import Origins, carried
from contractforge.storage.base import TableInfo

TAGS_PROPERTY = "contractforge.tags"
FORMAT = 1
Tags = Mapping[str | None, Mapping[str, str]]
"""Tags by column name. The table's own tags are under None."""


def versioned_json(text: str, what: str) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(text)
        newer = content["format"] > FORMAT
    except (ValueError, TypeError, KeyError):
        raise GovernanceError(f"{what} is not in a form that this product wrote") from None
    if newer:
        raise GovernanceError(f"{what} was written by a newer release; upgrade this one")
    return content


def _content(info: TableInfo) -> dict[str, Any]:
    return versioned_json(info.properties[TAGS_PROPERTY], f"the property {TAGS_PROPERTY} of {info.name}")


def _has_moved(content: Mapping[str, Any], info: TableInfo) -> bool:
    names, move = set(info.schema.names), content.get("next")
    return bool(move and names.issuperset(move["gained"]) and names.isdisjoint(move["lost"]))


def tags_of(info: TableInfo) -> Tags:
    if TAGS_PROPERTY not in info.properties:
        return {}
    content = _content(info)
    return {None: content["table"], **(content["next"] if _has_moved(content, info) else content)["columns"]}


def _by_column(tags: Tags) -> dict[str, Mapping[str, str]]:
    return {column: own for column, own in tags.items() if column is not None and own}


def as_property(tags: Tags, **more: object) -> dict[str, str]:
    content = {"format": FORMAT, "table": tags.get(None, {}), "columns": _by_column(tags), **more}
    return {TAGS_PROPERTY: json.dumps(content, ensure_ascii=False)}


def about_to_move(info: TableInfo, after: Schema, origins: Origins, dropped: Collection[str]) -> dict[str, str]:
    """The property to set before the table gets the columns `after`. Empty if no tag is affected."""
    tags = tags_of(info)
    moved = {name: own for name, own in carried(_by_column(tags), origins).items() if name not in dropped}
    if moved == _by_column(tags):
        return {}
    now, then = set(info.schema.names), set(after.names)
    return as_property(tags, next={"gained": sorted(then - now), "lost": sorted(now - then), "columns": moved})


def once_moved(info: TableInfo) -> dict[str, str]:
    """The property with `next` applied, if the table now has the columns that `next` expects. Otherwise empty."""
    may_wait = '"next":' in info.properties.get(TAGS_PROPERTY, "")
    return as_property(tags_of(info)) if may_wait and _has_moved(_content(info), info) else {}
