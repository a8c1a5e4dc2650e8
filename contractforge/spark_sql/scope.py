"""The columns that an expression can see, and what its clause allows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.types import Schema, SqlType

from .comparison import ordering
from .syntax import quote_name
from .values import Value, listed


@dataclass(frozen=True)
class Field:
    """A column. In DuckDB it has a generated name, `value.sql`, which is unique in the whole query."""

    name: str
    value: Value
    table: str = ""
    hidden: bool = False
    """A key of a USING join, which can be referred to only with its table's name."""


@dataclass(frozen=True)
class Source:
    """A table, subquery or join in a FROM clause, and its columns."""

    sql: str
    fields: tuple[Field, ...]

    @cached_property
    def _by_name(self) -> dict[str, list[Field]]:
        found: dict[str, list[Field]] = {}
        for column in self.fields:
            found.setdefault(column.name.lower(), []).append(column)
        return found

    def find(self, name: str, table: str | None = None) -> Field | None:
        named = self._by_name.get(name.lower(), [])
        found = [f for f in named if (not f.hidden if table is None else f.table.lower() == table.lower())]
        if len({column.value for column in found}) > 1:
            raise SqlError(f"column '{name}' is ambiguous; put its table's name before it, or rename one of them")
        return found[0] if found else None


@dataclass(frozen=True)
class SortTerm:
    value: Value
    descending: bool
    nulls_first: bool

    def __str__(self) -> str:
        return ordering(self.value, descending=self.descending, nulls_first=self.nulls_first)


@dataclass(frozen=True)
class Relation:
    """A translated query. `body` selects the fields, and any other columns that `order` sorts by."""

    body: str
    fields: tuple[Field, ...]
    order: tuple[SortTerm, ...] = ()
    limit: str = ""

    def sql(self, names: Sequence[str] | None = None) -> str:
        """A SELECT of the fields alone, under the given names or the generated ones."""
        columns = [f"q.{column.value}" for column in self.fields]
        if names is not None:
            columns = [f"{column} AS {quote_name(name)}" for column, name in zip(columns, names, strict=True)]
        # Qualified, so that an output's name can't hide a generated one.
        terms = [SortTerm(Value(f"(q.{t.value})", t.value.type), t.descending, t.nulls_first) for t in self.order]
        order = f" ORDER BY {listed(map(str, terms))}" if terms else ""
        return f"SELECT {listed(columns)} FROM ({self.body}) AS q{order}{self.limit}"

    @property
    def subquery(self) -> str:
        return f"({self.sql() if self.order or self.limit else self.body})"


class Names:
    """Generates the names of columns and of common table expressions."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {name.lower() for name in taken}
        self._numbers = count(1)

    def new(self) -> str:
        return next(name for number in self._numbers if (name := f"c{number}") not in self._taken)

    def column(self, sql_type: SqlType) -> Value:
        return Value(self.new(), sql_type)


@dataclass(frozen=True)
class Environment:
    """The tables, common table expressions and outer query that a query can refer to."""

    relations: Mapping[str, Schema]
    names: Names
    translate_query: Callable[[exp.Expr, Environment], Relation]
    ctes: Mapping[str, Source] = field(default_factory=dict)
    outer: Scope | None = None


class Stage:
    """Aggregates or windows, computed in a SELECT of their own so that the next one sees plain columns."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self.columns: dict[str, str] = {}

    def add(self, sql: str) -> str:
        if sql not in self.columns:
            self.columns[sql] = self._names.new()
        return self.columns[sql]

    @property
    def items(self) -> list[str]:
        return [f"{sql} AS {name}" for sql, name in self.columns.items()]


@dataclass(frozen=True)
class Scope:
    environment: Environment
    source: Source
    aggregates: Stage | None = None
    windows: Stage | None = None
    window_keys: Stage | None = None
    """DuckDB allows nothing that can raise an error in an OVER clause, so such terms are computed first."""
    named_windows: Mapping[str, exp.Window] = field(default_factory=dict)
    keys: Mapping[str, Value] = field(default_factory=dict)
    """The SQL of each GROUP BY expression, to the column that holds its value."""
    alias: Callable[[str, Field | None], Value | None] | None = None
    """Resolves a name to a select item, by this clause's rules. Also gets the input column of that name, if any."""
    variables: Mapping[str, Value] = field(default_factory=dict)
    used: list[Field] = field(default_factory=list)
    """The input columns read so far outside any aggregate or key."""
