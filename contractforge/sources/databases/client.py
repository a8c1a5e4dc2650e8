"""What a read needs of a database that is reached through a Python driver."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from contractforge.sources.databases.conditions import Comparison, Value
from contractforge.sources.databases.conversion import from_values, refusing
from contractforge.sql.types import Column, Schema, SqlType

if TYPE_CHECKING:
    from sqlalchemy import Inspector

Bind = Callable[[Value], str]
"""Gives the SQL placeholder for a value."""
_BATCH_BYTES, _FIRST_BATCH_ROWS, _MAX_BATCH_ROWS = 4 << 20, 16, 10_000


@dataclass(frozen=True)
class Origin:
    """A query, or else the parts of a table's name. Each part says whether it was written in quotes."""

    query: str | None = None
    table: Sequence[tuple[str, bool]] = ()


@dataclass(frozen=True)
class SourceColumn:
    name: str
    type: SqlType
    """The type that the column is loaded as, unless the contract says otherwise."""
    native: str
    """The client's own name for the column's type."""
    alternatives: tuple[SqlType, ...] = ()
    """Types to load as instead, if the table or the contract's `columns` already use one of them."""


@dataclass(frozen=True)
class Described:
    sql: str
    """What follows FROM. Its alias is `q`."""
    columns: Sequence[SourceColumn]


@dataclass(frozen=True)
class Output:
    source: SourceColumn
    type: SqlType
    is_declared: bool = False
    """The type is from `read.schema`."""

    @property
    def takes_bytes(self) -> bool:
        """Whether bytes may be loaded as hexadecimal text: only on request, or in a column without a fixed type."""
        return self.is_declared or bool(self.source.alternatives)

    @property
    def column(self) -> Column:
        return Column(self.source.name, self.type)


@dataclass
class Parameters:
    """The parameter values of one statement. NUL, which no SQL may contain, delimits their placeholders at first."""

    values: list[Any] = field(default_factory=list)

    def bind(self, value: Any) -> str:
        self.values.append(value)
        return f"\0{len(self.values) - 1}\0"

    def statement(self, sql: str, style: str) -> tuple[str, Any]:
        """The SQL and its parameters in one of DB-API's styles. Without parameters, a driver leaves `%` alone."""
        used = [self.values[int(at)] for at in re.findall(r"\0(\d+)\0", sql)]
        if not used:
            return sql, None
        mark = {"qmark": "?", "format": "%s", "pyformat": "%(p{})s", "named": ":p{}", "numeric": ":{}"}.get(
            style, "${}"
        )
        numbers = iter(range(1, len(used) + 1))
        sql = re.sub(r"\0\d+\0", lambda _: mark.format(next(numbers)), sql.replace("%", "%%") if "%" in mark else sql)
        return sql, {f"p{at}": value for at, value in enumerate(used, 1)} if "p" in mark else tuple(used)


class Client(ABC):
    """One connection, in one read-only transaction."""

    dialect: str
    place: str
    """The server or the file, without any secret."""
    parameter_style: str
    warnings: list[str]

    @abstractmethod
    def quoted(self, name: str) -> str: ...

    @abstractmethod
    def describe(self, origin: Origin, typed: Schema | None) -> Described:
        """Types are inferred from values only for columns not in `typed`. If `typed` is None, no values are read."""

    @abstractmethod
    def selected(self, output: Output) -> str:
        """The SQL that makes the driver give this column's values unchanged."""

    @abstractmethod
    def compared(self, column: SourceColumn, comparison: Comparison, bind: Bind) -> str | None:
        """SQL that keeps at least the rows that the comparison keeps. None if it can't be pushed down."""

    @abstractmethod
    def arrays(self, sql: str, parameters: Any, outputs: Sequence[Output]) -> Iterator[list[pa.Array]]:
        """The rows in batches, as the database sends them."""

    @abstractmethod
    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a query with a small result."""

    @abstractmethod
    def inspector(self) -> Inspector: ...

    def check(self, origin: Origin) -> None:
        """Raise what a read would for a wrong name or a missing privilege, and read no row."""
        self.describe(origin, None)

    def value(self, column: SourceColumn) -> str:
        return f"q.{self.quoted(column.name)}"


def fetched_arrays(
    fetch: Callable[[int], Sequence[Sequence[Any]]], outputs: Sequence[Output], dates_remedy: str = ""
) -> Iterator[list[pa.Array]]:
    """Batches from a cursor's `fetchmany`. Long rows come in smaller batches."""
    count = _FIRST_BATCH_ROWS
    while rows := fetch(count):
        arrays = []
        for output, values in zip(outputs, zip(*rows, strict=True), strict=True):
            with refusing(output.column, dates_remedy):
                arrays.append(from_values(values, output.type, output.takes_bytes))
        size = sum(array.nbytes for array in arrays)
        count = max(1, min(_MAX_BATCH_ROWS, 4 * count, len(rows) * _BATCH_BYTES // (size + 1)))
        yield arrays
