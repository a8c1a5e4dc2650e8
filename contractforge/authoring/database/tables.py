"""A database's tables, as its catalog describes them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from contractforge.sql.types import STRING, SqlType

Key = tuple[str, ...]


def written_part(name: str) -> str:
    """A schema or table name, quoted if needed for `source.table` and `--tables`."""
    return name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else '"' + name.replace('"', '""') + '"'


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def listed(names: Iterable[str]) -> str:
    return f"({', '.join(names)})"


@dataclass(frozen=True, order=True)
class SourceName:
    schema: str
    """Empty for the connection's own database in MySQL and SQLite, so that a bundle follows its connection."""
    table: str

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.schema, self.table) if self.schema else (self.table,)

    def __str__(self) -> str:
        return ".".join(map(written_part, self.parts))


class TableKind(StrEnum):
    TABLE = "table"
    VIEW = "view"
    """Also a materialized view or a foreign table."""
    PARTITION = "partition"


@dataclass(frozen=True)
class SourceColumn:
    name: str
    native_type: str
    """The database's name for the type, in lower case."""
    nullable: bool = True
    comment: str | None = None
    is_set_on_update: bool = False
    """The database sets the column to the current time on each update (`ON UPDATE`)."""
    type: SqlType = STRING
    """The warehouse type that a load gives the column by default."""
    is_inferred: bool = False
    """The type comes from today's values, since the column declares none."""

    @property
    def is_free_text(self) -> bool:
        """Whether this is a character column. A uuid or an interval also loads as a string, and is not one."""
        words = ("char", "text", "clob")
        return self.type == STRING and (self.is_inferred or any(word in self.native_type for word in words))


@dataclass(frozen=True)
class ForeignKey:
    columns: Key
    table: SourceName
    to: Key

    def __str__(self) -> str:
        return f"{listed(self.columns)} to {self.table} {listed(self.to)}"


@dataclass(frozen=True)
class SourceTable:
    name: SourceName
    columns: tuple[SourceColumn, ...]
    primary_key: Key = ()
    unique_keys: tuple[Key, ...] = ()
    """The unique keys that hold for all rows that a load reads, so no partial indexes."""
    foreign_keys: tuple[ForeignKey, ...] = ()
    comment: str | None = None
    cautions: tuple[str, ...] = ()

    def column(self, name: str) -> SourceColumn:
        return next(column for column in self.columns if column.name == name)

    @property
    def has_unusable_names(self) -> bool:
        """Whether `column_mapping` can't tell two columns apart, or can't name one."""
        names = [column.name.lower() for column in self.columns]
        return len(set(names)) < len(names) or not all(name.strip() for name in names)

    @property
    def keys(self) -> list[Key]:
        """The primary and unique keys that have no nullable column. The primary key is first."""
        required = {column.name for column in self.columns if not column.nullable}
        declared = [self.primary_key, *sorted(self.unique_keys, key=lambda key: (len(key), key))]
        return [key for key in dict.fromkeys(declared) if key and required.issuperset(key)]

    @property
    def key(self) -> Key:
        return next(iter(self.keys), ())
