"""What `init` asks of a database's catalog."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from contractforge.authoring.database.catalogs.misfits import Misfit
from contractforge.authoring.database.naming import column_names
from contractforge.authoring.database.tables import SourceName, SourceTable, TableKind
from contractforge.contracts.sources import Source
from contractforge.errors import SourceRefusedError
from contractforge.sources.databases.inspection import OpenDatabase

_SAMPLED_CHARACTERS = 400


@dataclass(frozen=True)
class Listing:
    tables: dict[SourceName, TableKind]
    default_schema: str
    """The schema that a table name without one refers to."""
    search_path: tuple[str, ...] = ()
    """The schemas that are searched after the default one."""

    def schema_of(self, name: SourceName) -> str:
        return name.schema or self.default_schema


class Catalog(ABC):
    text_type = "text"

    def __init__(self, database: OpenDatabase, source: Source) -> None:
        self.database, self.source = database, source

    @abstractmethod
    def listing(self) -> Listing:
        """Every table and view that the login can see, apart from the system's own."""

    @abstractmethod
    def declared(self, name: SourceName) -> SourceTable:
        """The table as the catalog declares it. `with_types` adds the columns' warehouse types."""

    @abstractmethod
    def misfits(self, table: SourceTable) -> dict[str, Misfit]:
        """Column name to the kind of value in that column that would fail a load."""

    def describe(self, name: SourceName) -> SourceTable:
        if not (table := self.declared(name)).columns:
            raise SourceRefusedError("it has no column that the login can see, or it is a broken view")
        return self.with_types(table)

    def with_types(self, table: SourceTable) -> SourceTable:
        """The table, with each column's type set to the one that a load would store."""
        types = {column.name: column.type for column in self.database.schema_of(table.name.parts)}
        if types.keys() != {column.name for column in table.columns}:
            raise SourceRefusedError("its columns have just changed, or the login sees only some of them")
        return replace(table, columns=tuple(replace(column, type=types[column.name]) for column in table.columns))

    def renaming_query(self, table: SourceTable) -> str:
        """A query that gives each column its name in the warehouse."""
        values = (
            self.spelled(old) if old == new else f"{self.spelled(old)} AS {self.spelled(new)}"
            for old, new in column_names([column.name for column in table.columns]).items()
        )
        return f"SELECT {', '.join(values)} FROM {'.'.join(map(self.spelled, table.name.parts))}"

    def exact_text(self, value: str) -> str | None:
        """SQL that makes a text value compare byte for byte, ignoring its collation. None for an unknown dialect."""
        return None

    def spelled(self, name: str) -> str:
        """A quoted identifier that is safe in a contract's `source.query`."""
        return self.database.quoted(name)

    def quoted(self, name: SourceName) -> str:
        return ".".join(map(self.database.quoted, name.parts))

    def first_rows(self, name: SourceName, columns: list[str], count: int) -> list[Any]:
        """A sample of these columns as text, with long values cut short."""
        texts = (f"CAST({self.database.quoted(column)} AS {self.text_type})" for column in columns)
        values = ", ".join(f"substr({text}, 1, {_SAMPLED_CHARACTERS}) AS c{at}" for at, text in enumerate(texts))
        return list(self.database.rows(f"SELECT {values} FROM {self.quoted(name)} LIMIT {count}"))
