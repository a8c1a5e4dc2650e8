"""SQLite's schema table and pragmas."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from contractforge.authoring.database.catalogs.base import Catalog, Listing
from contractforge.authoring.database.catalogs.misfits import Misfit, by_reading, described
from contractforge.authoring.database.tables import ForeignKey, Key, SourceColumn, SourceName, SourceTable, TableKind

_TABLES = r"""
SELECT name, type = 'view' OR sql LIKE 'CREATE VIRTUAL%' FROM sqlite_master AS t
WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
"""
_SHADOW_TABLE_SUFFIXES = (
    "_data",
    "_idx",
    "_content",
    "_docsize",
    "_config",
    "_segments",
    "_segdir",
    "_stat",
    "_node",
    "_parent",
    "_rowid",
)


class SqliteCatalog(Catalog):
    def _pragma(self, pragma: str, name: str, values: str, rest: str = "") -> list[Any]:
        literal = "'" + name.replace("'", "''") + "'"
        return list(self.database.rows(f"SELECT {values} FROM pragma_{pragma}({literal}) {rest}"))

    def listing(self) -> Listing:
        """A virtual table's shadow tables are listed as partitions, so that a glob doesn't select them."""
        found = {name: TableKind.VIEW if is_view else TableKind.TABLE for name, is_view in self.database.rows(_TABLES)}
        virtual = self.database.rows("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%'")
        shadows = {name + end for (name,) in virtual for end in _SHADOW_TABLE_SUFFIXES}
        kinds = {name: TableKind.PARTITION if name in shadows else kind for name, kind in found.items()}
        return Listing({SourceName("", name): kind for name, kind in kinds.items()}, "main")

    def _primary_key(self, table: str) -> Key:
        return tuple(name for (name,) in self._pragma("table_info", table, "name", "WHERE pk ORDER BY pk"))

    def declared(self, name: SourceName) -> SourceTable:
        primary = self._primary_key(name.table)
        indexes = self._pragma("index_list", name.table, "name, origin", 'WHERE "unique" AND NOT partial')
        # A primary key may hold nulls, unless it is the rowid, which has no index.
        rowid = () if any(origin == "pk" for _, origin in indexes) else primary
        declared = self._pragma("table_xinfo", name.table, 'name, type, "notnull"', "WHERE hidden <> 1 ORDER BY cid")
        columns = tuple(
            SourceColumn(column, native.lower(), not (required or column in rowid))
            for column, native, required in declared
        )
        keys = [tuple(part for (part,) in self._pragma("index_info", index, "name")) for index, _ in indexes]
        return SourceTable(name, columns, primary, tuple(filter(all, keys)), self._foreign_keys(name.table))

    def _foreign_keys(self, table: str) -> tuple[ForeignKey, ...]:
        """A foreign key may spell its table in another letter case, and leave out the primary key's columns."""
        stored = "(SELECT name FROM sqlite_master WHERE type = 'table' AND name = \"table\" COLLATE NOCASE)"
        values = f'id, coalesce({stored}, "table"), "from", "to"'
        pairs: dict[tuple[int, str], list[tuple[str, str | None]]] = defaultdict(list)
        for number, parent, own, other in self._pragma("foreign_key_list", table, values, "ORDER BY id DESC, seq"):
            pairs[number, parent].append((own, other))
        found = []
        for (_, parent), both in pairs.items():
            to = tuple(other for _, other in both if other) or self._primary_key(parent)
            if len(to) == len(both):
                found.append(ForeignKey(tuple(own for own, _ in both), SourceName("", parent), to))
        return tuple(found)

    def with_types(self, table: SourceTable) -> SourceTable:
        pairs = zip(table.columns, described(self.database.client(), table.name).columns, strict=True)
        columns = (replace(column, type=read.type, is_inferred=bool(read.alternatives)) for column, read in pairs)
        return replace(table, columns=tuple(columns))

    def misfits(self, table: SourceTable) -> dict[str, Misfit]:
        """Every column is read, since SQLite doesn't enforce declared types."""
        return by_reading(self.database.client(), table.name, [column.name for column in table.columns])

    def exact_text(self, value: str) -> str:
        return f"CAST({value} AS TEXT) COLLATE BINARY"
