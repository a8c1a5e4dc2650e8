"""The tables that a load's rules read, each at one version for the whole attempt."""

from __future__ import annotations

from collections.abc import Sequence

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.names import TableName
from contractforge.engines.base import Engine, Relation
from contractforge.quality.rule import MissingTableError
from contractforge.storage.base import Store, Table


class Consulted:
    def __init__(self, bundle: Bundle, engine: Engine, store: Store, own: Table | None) -> None:
        self._bundle, self._engine, self._store = bundle, engine, store
        self._tables: dict[TableName, Table | None] = {bundle.target: own}
        self._rows: dict[TableName, Relation] = {}

    def _open(self, name: TableName) -> Table | None:
        if name not in self._tables:
            self._tables[name] = self._store.open(name)
        return self._tables[name]

    def rows(self, parts: Sequence[str]) -> Relation:
        """The bundle's own table is as it was before the load."""
        name = self._bundle.consulted_name(parts)
        if (table := self._open(name)) is None:
            raise MissingTableError(f"{name} does not exist; load it first")
        if name not in self._rows:
            self._rows[name] = self._engine.scan(table)
        return self._rows[name]

    def versions(self) -> list[object] | None:
        """The id, version and last commit of each other table. None if any has no versions, as with a view."""
        tables = [self._open(name) for name in self._bundle.consults]
        if not all(table and table.location for table in tables):
            return None
        # A table restored from a backup may reach the same version number through other commits.
        return [[table.info.delta_id, table.version, next(table.history(), None)] for table in tables if table]
