"""Mapping a change's columns to the table's current columns, when the table was altered within the backlog."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from contractforge.sources.postgres_log.pgoutput import Layout
from contractforge.sources.postgres_log.position import KnownTable
from contractforge.sources.postgres_log.table import SourceTable


class Layouts:
    def __init__(
        self,
        known: KnownTable,
        table: SourceTable,
        logged: Collection[str],
        read: Collection[str],
        key: Collection[str],
    ) -> None:
        self._table, self._logged, self._read, self._key = table, list(logged), read, key
        self._generated = {column.name for column in table.attributes if column.is_generated}
        was_generated = {column.name for column in known.columns if column.is_generated}
        self._only_grew = known.dropped_columns == table.dropped_columns and was_generated <= self._generated
        # a layout may then have generated columns, under a temporary name
        self._only_grew &= not table.needs_generated_published
        present = {column.number: column.name for column in table.attributes if column.name in logged}
        self._present_names = {column.name: present.get(column.number) for column in known.columns}
        self.dropped: set[str] = set()
        """The columns that some changes had, and that the table no longer has."""
        self.lacked_the_key = False
        """Some changes were logged under a replica identity that lacks a column of the key."""

    def place(self, layout: Layout) -> Mapping[str, int]:
        names = self._names_now(layout)
        self.dropped |= {old for old, name in zip(layout.names, names, strict=True) if not name} - self._generated
        # A partition's changes come with its parent's layout, and with its own identity.
        if not self._table.is_partitioned:
            pairs = zip(layout.names, names, strict=True)
            self.lacked_the_key |= any(name in self._key and old not in layout.identity for old, name in pairs)
        return {name: at for at, name in enumerate(names) if name is not None and name in self._read}

    def _names_now(self, layout: Layout) -> list[str | None]:
        """The current name of each column. A layout has no column numbers, but columns keep their order."""
        if self._only_grew and len(layout.names) <= len(self._logged) and self._generated.isdisjoint(layout.names):
            return [*self._logged[: len(layout.names)]]
        if list(layout.names) == self._logged:
            return [*layout.names]
        former = [self._present_names.get(name) for name in layout.names]
        return [
            renamed or (name if name in self._logged and name not in former else None)
            for name, renamed in zip(layout.names, former, strict=True)
        ]
