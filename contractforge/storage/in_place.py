"""Renaming and dropping columns in Unity Catalog, where no write may replace a table's schema.

Each statement is one commit, and none loses a value that is to stay. After a kill, the table shows what is left to do.
"""

from __future__ import annotations

from collections.abc import Sequence

from contractforge.sql import statements
from contractforge.storage.altered import ColumnChange
from contractforge.storage.named import NamedTable
from contractforge.storage.properties import COLUMN_MAPPING_PROPERTY, has_column_mapping


def spare_name(name: str) -> str:
    """A temporary column name. Delta refuses a rename that changes only letter case, so that takes two steps."""
    return f"{name.lower()}__cf_renaming"


def alter_in_place(table: NamedTable, changes: Sequence[ColumnChange]) -> None:
    if not has_column_mapping(table.info.properties):
        table.set_properties({COLUMN_MAPPING_PROPERTY: "name"})
    for change in changes:
        if change.new and change.merges:
            _merge(table, change.old.name, change.new)
        elif change.new:
            _rename(table, change.old.name, change.new)
    _drop(table, [change.old.name for change in changes if change.merges or not change.new])


def _rename(table: NamedTable, old: str, new: str) -> None:
    steps = [(old, spare_name(new)), (spare_name(new), new)] if old.lower() == new.lower() else [(old, new)]
    for before, after in steps:
        names = f"{statements.name(before)} TO {statements.name(after)}"
        table.alter(f"ALTER TABLE {table.in_catalog.quoted} RENAME COLUMN {names}")


def _merge(table: NamedTable, old: str, new: str) -> None:
    """Copies the tags before the values, since an access policy may depend on the tags."""
    name = table.in_catalog
    for statement in statements.tags(name, new, table.column_tags(old)):
        table.alter(statement)
    if comment := table.info.comments.get(old):
        table.set_description(new, comment)
    source, target = statements.name(old), statements.name(new)
    table.alter(f"UPDATE {name.quoted} SET {target} = {source} WHERE {target} IS NULL AND {source} IS NOT NULL")


def _drop(table: NamedTable, names: Sequence[str]) -> None:
    if not names:
        return
    clustering = table.info.cluster_columns
    if (staying := tuple(name for name in clustering if name not in names)) != clustering:
        table.cluster_by(staying)
    table.alter(f"ALTER TABLE {table.in_catalog.quoted} DROP COLUMNS ({statements.names(names)})")
