"""Statements that change a table's rows without logging them, found by comparing the catalog with the last load's."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from contractforge.sources.postgres_log.position import KnownTable
from contractforge.sources.postgres_log.table import Part, SourceTable

_TEXT_AND_VARCHAR = {25, 1043}


@dataclass(frozen=True)
class UnloggedChange:
    cause: str
    rewritten_columns: frozenset[str]
    """Values of these columns from before the change say nothing about their values after it."""


def unlogged_change(
    known: KnownTable,
    table: SourceTable,
    loaded: Collection[str],
    is_empty: Callable[[Part], bool],
    is_in_target: Callable[[str], bool],
    *,
    is_named: bool,
) -> UnloggedChange | None:
    """`is_named`: the publication names the table, so the table can't have been made unlogged in the meantime."""
    has_new_files = any(known.files.get(str(part.id), part.file) != part.file for part in table.parts)
    before, names = {column.number: column for column in known.columns}, {column.name for column in known.columns}
    added, retyped, altered, renamed = [], [], [], []
    for column in (each for each in table.attributes if each.name in loaded):
        if not (old := before.get(column.number)):
            has_old_values = column.name in names or is_in_target(column.name)  # from an earlier column of that name
            added += [column.name] * (column.has_unstored_default or has_new_files or has_old_values)
        elif old.is_generated:
            added.append(column.name)
        elif old.type_id != column.type_id and {old.type_id, column.type_id} != _TEXT_AND_VARCHAR:
            retyped.append(column.name)
        elif has_new_files and old.version != column.version:  # perhaps by ALTER TYPE with USING
            altered.append(column.name)
        elif old.name != column.name:
            renamed.append(f"the column {old.name} was renamed to {column.name}")
    causes = [f"the column {name} was added" for name in added] + renamed
    causes += [f"the column {name} was altered" for name in (*retyped, *altered)]
    if not set(known.enum_labels) <= set(table.enum_labels):
        causes.append("a label of an enum was renamed or dropped")
    if any(table.composite_types.get(type_id, fields) != fields for type_id, fields in known.composite_types.items()):
        causes.append("a composite type has gained or lost a field")
    if table.is_partitioned:
        causes += _of_partitions(known, table, is_empty)
        causes += ["a partition was truncated or rewritten"] * has_new_files
    elif has_new_files and not is_named:
        causes.append("the table was rewritten")
    return UnloggedChange(causes[0], frozenset((*added, *retyped, *altered))) if causes else None


def _of_partitions(known: KnownTable, table: SourceTable, is_empty: Callable[[Part], bool]) -> list[str]:
    """A new partition may have been attached with rows in it."""
    if known.files.keys() - {str(part.id) for part in table.parts}:
        return ["a partition was dropped or detached"]
    added = (part for part in table.parts if str(part.id) not in known.files)
    return [f"the partition {part.name} was added" for part in added if not is_empty(part)]
