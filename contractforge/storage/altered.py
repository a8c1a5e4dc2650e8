"""A view of a table with its pending renames and drops applied, so that a load can be planned before they run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from sqlglot import exp

from contractforge.sql import build
from contractforge.sql.fitting import conformed
from contractforge.sql.types import Column, Schema
from contractforge.storage.base import Table, TableInfo

_NO_COLUMN = "__cf_none"
"""Lets a full refresh that keeps none of the columns count the rows."""
Origins = Mapping[str, str]
"""A column's new name to its old name. The old name disappears, unless it also maps to itself."""


@dataclass(frozen=True)
class ColumnChange:
    old: Column
    new: str | None
    """None if the column is dropped."""
    merges: bool = False
    """The table already has a column `new`, whose nulls take the values of `old`."""


def origins_of(changes: Iterable[ColumnChange]) -> dict[str, str]:
    return {change.new: change.old.name for change in changes if change.new}


def followed(names: Iterable[str], origins: Origins) -> tuple[str, ...]:
    """The names that these columns have after the change."""
    heirs = {old: new for new, old in origins.items() if origins.get(old) != old}
    return tuple(heirs.get(name, name) for name in names)


def carried(notes: Mapping[str, Mapping[Any, Any]], origins: Origins) -> dict[str, dict[Any, Any]]:
    """Each column's metadata or tags after the change. Where two columns merge, the old column's entries win."""
    kept = {name: dict(own) for name, own in notes.items() if name not in origins.values()}
    return kept | {new: {**kept.get(new, {}), **notes[old]} for new, old in origins.items() if old in notes}


def gathered(schema: Schema, heirs: Mapping[str, str | None]) -> tuple[Schema, dict[str, exp.Expr]]:
    """The schema and select list after renaming. Columns that get the same name are merged with `coalesce`.

    `heirs` maps an old name to a new name, or to None for a dropped column.
    """
    groups: dict[str, list[Column]] = {}
    for column in schema:
        if (name := heirs.get(column.name, column.name)) is not None:
            groups.setdefault(name, []).append(column)
    receivers = {name: next((c for c in group if c.name == name), group[0]) for name, group in groups.items()}
    names = {host: name for name, host in receivers.items()}
    values: dict[str, exp.Expr] = {}
    for host in filter(names.get, schema):
        others = [conformed(build.column(c.name), c.type, host.type) for c in groups[names[host]] if c != host]
        own = build.column(host.name)
        values[names[host]] = build.call("coalesce", own, *others) if others else own
    return Schema.of(Column(name, receivers[name].type) for name in values), values


class AlteredTable:
    """The stored table with the new columns. An engine can scan it, but can't write through it."""

    def __init__(self, stored: Table, pending: Sequence[ColumnChange], recorded: Sequence[ColumnChange]) -> None:
        self.stored = stored
        self.pending = pending
        """Ordered so that each new name is free when its rename runs."""
        self.recorded = recorded
        """All changes since the last load: `pending`, and any that an unfinished run has already made."""
        self.schema, self._values = gathered(stored.schema, {change.old.name: change.new for change in pending})

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stored, name)

    @cached_property
    def info(self) -> TableInfo:
        info, origins = self.stored.info, origins_of(self.pending)
        return replace(
            info,
            schema=self.schema,
            partition_columns=followed(info.partition_columns, origins),
            cluster_columns=tuple(name for name in followed(info.cluster_columns, origins) if name in self.schema),
        )

    def rows(self, stored_rows: str) -> exp.Select:
        """`stored_rows` names a scan of the stored table."""
        return build.select(self._values or {_NO_COLUMN: build.literal(True)}, stored_rows)

    def as_table(self) -> Table:
        return cast(Table, self)


def as_stored(table: Table) -> Table:
    """The snapshot to write through."""
    return table.stored if isinstance(table, AlteredTable) else table


def pending_changes(table: Table | None) -> Sequence[ColumnChange]:
    return table.pending if isinstance(table, AlteredTable) else ()


def recorded_changes(table: Table | None) -> Sequence[ColumnChange]:
    return table.recorded if isinstance(table, AlteredTable) else ()
