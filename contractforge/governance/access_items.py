"""A table's access as a set of items: each privilege of each principal, the row filter, and each mask."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.names import TableName, split_name

GRANT, ROW_FILTER, COLUMN_MASK, FUNCTION = "grant", "row_filter", "column_mask", "function"


class Item(NamedTuple):
    kind: str
    principal: str = ""
    privilege: str = ""
    column: str = ""

    def __str__(self) -> str:
        if self.kind == GRANT:
            return f"{self.privilege} to {self.principal}"
        return f"mask on {self.column}" if self.kind == COLUMN_MASK else self.kind.replace("_", " ")


@dataclass(frozen=True)
class Setting:
    """The function of a row filter or mask, and the columns passed to it. A grant's setting is empty."""

    function: TableName | None = None
    columns: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.function}({', '.join(self.columns)})" if self.function else "granted"


Settings = Mapping[Item, Setting]


@dataclass(frozen=True)
class AccessState:
    """A table's access in the catalog. `items` are set on the table itself, and don't include ownership."""

    items: Settings = field(default_factory=dict)
    unseen: frozenset[str] = frozenset()
    """The kinds of item that the caller has no privilege to see. They are unknown, not absent."""
    inherited: Settings = field(default_factory=dict)
    """Grants on the schema or catalog. No plan changes them, but they too let a principal read the table."""


def desired_access(bundle: Bundle) -> dict[Item, Setting]:
    if (access := bundle.access) is None:
        return {}

    def calling(function: str, columns: tuple[str, ...], own: str = "") -> Setting:
        return Setting(bundle.real_name(split_name(function)), tuple(c.lower() for c in columns if c.lower() != own))

    items = {Item(GRANT, g.principal, privilege): Setting() for g in access.grants for privilege in g.privileges}
    items |= {Item(ROW_FILTER): calling(row_filter.function, row_filter.columns) for row_filter in access.row_filters}
    for mask in access.column_masks:
        column = mask.column.lower()
        items[Item(COLUMN_MASK, column=column)] = calling(mask.function, mask.using_columns, column)
    return items


def protected_columns(items: Settings) -> dict[str, Item]:
    """Column name to the filter or mask that covers or reads it."""
    return {name: item for item, setting in items.items() for name in filter(None, (item.column, *setting.columns))}


def hides_whole_rows(items: Settings) -> bool:
    """A row filter without columns passes all rows or none, so it can stand in for masks while columns change."""
    return Item(ROW_FILTER) in items and not items[Item(ROW_FILTER)].columns


def settings_to_json(items: Settings) -> list[dict[str, Any]]:
    return [
        item._asdict() | {"function": str(items[item].function or ""), "columns": list(items[item].columns)}
        for item in sorted(items)
    ]


def settings_from_json(listed: list[dict[str, Any]]) -> dict[Item, Setting]:
    return {
        Item(*(each[name] for name in Item._fields)): Setting(
            TableName.parse(each["function"]) if each["function"] else None, tuple(each["columns"])
        )
        for each in listed
    }
