"""Reading a PostgreSQL table or query."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Protocol

from contractforge.contracts.sources import Source
from contractforge.engines.base import Database, JdbcReader, Relation
from contractforge.errors import DataError, SourceRefusedError, UsageError, suggestion
from contractforge.sources.databases.conditions import Comparison, Value, compares_alike, condition_sql
from contractforge.sources.databases.filters import filter_condition
from contractforge.sources.databases.native_sql import name_parts, quoted_name, text_literal
from contractforge.sources.databases.partitions import split_points
from contractforge.sources.databases.postgres_types import transport, type_for
from contractforge.sources.filled_keys import declared_schema
from contractforge.sources.request import Reading
from contractforge.sql import build, types
from contractforge.sql.fitting import fits
from contractforge.sql.ranges import Range
from contractforge.sql.types import Column, Kind, Schema, SqlType

_NUMERIC = ("numeric", "numeric[]")
_JDBC_DEFAULTS = {"driver": "org.postgresql.Driver", "readOnly": "true", "readOnlyMode": "always"}

OneRow = Callable[[str], list[Any]]
"""Gives the values of a query's one row."""


class Catalog(Protocol):
    """A way to ask PostgreSQL about a query's columns."""

    def row(self, query: str) -> list[Any]:
        """The values of a query's one row."""

    def numerics(self, query: str) -> list[tuple[int, int] | None]:
        """For a query of numeric columns, the precision and scale that each declares."""


class Driver(Catalog, Protocol):
    """A way to run queries on PostgreSQL."""

    keeps_times: bool
    """Whether dates and timestamps arrive unchanged, whatever the time zone and the calendar."""

    def rows(self, queries: Sequence[str], types: Sequence[SqlType]) -> Relation:
        """The rows of all the queries, run in parallel.

        Each column has its transport type or already its final type.
        """


class JdbcDriver:
    keeps_times = False

    def __init__(self, database: Database, reader: JdbcReader) -> None:
        self._database = replace(database, options={**_JDBC_DEFAULTS, **database.options})
        self._reader = reader

    def row(self, query: str) -> list[Any]:
        return self._reader.first_row(self._database, f"({query}) AS q")

    def numerics(self, query: str) -> list[tuple[int, int] | None]:
        found = self._reader.scan(self._database, f"({query}) AS q").schema
        return [(column.type.precision, column.type.scale) for column in found]

    def rows(self, queries: Sequence[str], types: Sequence[SqlType]) -> Relation:
        return self._reader.copy(self._database, [f"({query}) AS q" for query in queries])


@dataclass(frozen=True)
class QueryColumn:
    """A column of the subquery `q`. `value` is the SQL that refers to it."""

    value: str
    postgres_type: str
    type: SqlType

    def literal(self, text: str) -> str:
        """A time without a zone is in UTC, whatever the session's zone."""
        literal = text_literal(text, "postgres")
        has_zone = text.upper().endswith("Z") or any(sign in text[10:] for sign in "+-")
        if self.type.kind is Kind.TIMESTAMP and not has_zone:
            return f"({literal}::timestamp AT TIME ZONE 'UTC')"
        return literal

    def compared(self, comparison: Comparison) -> str | None:
        if self.type.is_nested or self.postgres_type == "money":
            return None
        if not all(str(each).isascii() for each in comparison.values):  # the database's encoding may lack a character
            return None

        def constant(value: Value) -> str:
            # A number in quotes would have to fit the column's type.
            if isinstance(value, int | Decimal):
                return format(value, "f") if isinstance(value, Decimal) else str(value)
            return self.literal(str(value))

        # Cast to text, a composite value with only null fields is not null, and a value that an enum lacks is no error.
        return comparison.sql(f"{self.value}::text" if self.type == types.STRING else self.value, constant)


def read_postgres(source: Source, driver: Driver, query: str | None, reading: Reading) -> Relation:
    engine, wanted = reading.engine, reading.wanted
    origin = _origin(source, driver.row, query)
    found = describe(driver, origin)
    native = Schema.of(Column(name, column.type) for name, column in found.items())

    def named(name: str, key: str) -> QueryColumn:
        if name not in native:
            raise UsageError(f"source.{key}: the source has no column '{name}'.{suggestion(name, found)}")
        return found[native[name].name]

    conditions = [_at_least(found[least[0].name], least[1])] if (least := wanted.least(native)) else []
    conditions += [_within(found[window.column.name], window)] if (window := wanted.window(native)) else []
    parts = ["true"]
    if source.read.partition_column:
        parts = _partitions(named(source.read.partition_column, "read.partition_column"), split_points(source.read))

    declared = declared_schema(source) or native
    if wanted.columns and all(name in declared for name in wanted.columns):
        declared = Schema.of(declared[name] for name in wanted.columns)
    transports, read_as = [], []
    for column in declared:
        actual = named(column.name, "read.schema")
        read_as.append(to := type_to_read(column, actual.type))
        transports.append(transport(actual.value, actual.postgres_type, to, column.name, driver.keeps_times))
    alike = Schema.of(
        Column(native[c.name].name, c.type) for c in declared if compares_alike(native[c.name].type, c.type)
    )
    pushed = condition_sql(filter_condition(reading, alike), lambda each: found[each.column].compared(each))
    conditions += [pushed] if pushed else []
    outputs = ", ".join(f"{each.sql} AS c{at}" for at, each in enumerate(transports))
    queries = [f"SELECT {outputs} FROM {origin} WHERE {' AND '.join([*conditions, part])}" for part in parts]
    sent = driver.rows(queries, read_as)
    values = {
        column.name: build.cast(each.received(build.column(f"c{at}")), column.type)
        for at, (column, each) in enumerate(zip(declared, transports, strict=True))
    }
    return engine.define(build.select(values, sent.name))


def postgres_schema(catalog: Catalog, table: str) -> Schema:
    found = describe(catalog, f"{find_table(catalog.row, table)} AS q")
    return Schema.of(Column(name, column.type) for name, column in found.items())


def postgres_query_schema(catalog: Catalog, query: str) -> Schema:
    return Schema.of(Column(name, column.type) for name, column in describe(catalog, f"({query}) AS q").items())


def probe_postgres(source: Source, row: OneRow, query: str | None) -> None:
    """The database plans the query and checks its privileges, and reads no row."""
    row(f"SELECT count(*) AS n FROM (SELECT * FROM {_origin(source, row, query)} LIMIT 0) AS r")


def _origin(source: Source, row: OneRow, query: str | None) -> str:
    query = query or f"SELECT * FROM {find_table(row, str(source.table or source.option('dbtable')))}"
    return f"(\n{query}\n) AS q"


def type_to_read(declared: Column, actual: SqlType) -> SqlType:
    """Any value can be text, and the query checks each number against a declared decimal."""
    to, given = declared.type, actual
    if to.kind is given.kind is Kind.ARRAY:
        to, given = to.items[0], given.items[0]
    if to == types.STRING or (to.kind is Kind.DECIMAL and given.kind in (Kind.DECIMAL, Kind.STRING)):
        return declared.type
    if not fits(given, to):
        raise DataError(
            f"{declared.name} is {actual}, which doesn't fit read.schema's {declared.type}; use transform.cast"
        )
    return actual


def find_table(row: OneRow, written: str) -> str:
    """The table's quoted name. Matching ignores case, unless the name is quoted or tables differ only in case."""
    parts = name_parts(written)
    if len(parts) > 2:
        raise UsageError("source.table: write schema.table; the database is the URL's")
    tests = [
        f"{column} = {text_literal(name, 'postgres')}"
        if is_quoted
        else f"lower({column}) = lower({text_literal(name, 'postgres')})"
        for column, (name, is_quoted) in zip(("c.relname", "n.nspname"), reversed(parts), strict=False)
    ] + ["pg_table_is_visible(c.oid)"] * (len(parts) == 1)
    [listed] = row(
        "SELECT json_agg(json_build_array(n.nspname, c.relname))::text AS names"
        " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
        f" WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {' AND '.join(tests)}"
    )
    tables: list[list[str]] = json.loads(listed or "[]")
    exact = [table for table in tables if table[-len(parts) :] == [name for name, _ in parts]]
    if len(matches := exact or tables) != 1:
        cause = "several tables match it; write it in double quotes" if tables else "the database has no such table"
        raise SourceRefusedError(f"source.table: {written}: {cause}")
    return ".".join(map(quoted_name, matches[0]))


def describe(driver: Catalog, origin: str) -> dict[str, QueryColumn]:
    # An outer join that never matches gives one row of nulls in the query's types, and doesn't run the query.
    nulls = f"(SELECT 1) AS one LEFT JOIN {origin} ON false"
    [row] = driver.row(f"SELECT row_to_json(r.*)::text AS names FROM (SELECT q.* FROM {nulls}) AS r")
    names = [name for name, _ in json.loads(row, object_pairs_hook=list)]
    folded = [name.lower() for name in names]
    if repeated := next((name for name in names if folded.count(name.lower()) > 1), None):
        raise UsageError(
            f"two of the source's columns are named '{repeated}', letter case aside; use a query with aliases"
        )
    values = {name: f"q.{quoted_name(name)}" for name in names}
    # COALESCE with a null gives a domain's base type.
    listed = ", ".join(f"pg_typeof(COALESCE({value}, NULL))::text" for value in values.values())
    [row] = driver.row(f"SELECT to_json(ARRAY[{listed}]::text[])::text AS types FROM {nulls}")
    kinds = dict(zip(names, json.loads(row), strict=True))
    numbers = {name: values[name] + "[1]" * kind.endswith("[]") for name, kind in kinds.items() if kind in _NUMERIC}
    listed = ", ".join(f"{value} AS c{at}" for at, value in enumerate(numbers.values()))
    sizes = driver.numerics(f"SELECT {listed} FROM {origin}") if numbers else []
    size = dict(zip(numbers, sizes, strict=True))
    return {name: QueryColumn(values[name], kind, type_for(kind, size.get(name))) for name, kind in kinds.items()}


def _at_least(column: QueryColumn, least: str) -> str:
    return f"({column.value} >= {column.literal(least)} OR {column.value} IS NULL)"


def _within(column: QueryColumn, window: Range) -> str:
    value, start, end = column.value, column.literal(window.start), column.literal(window.end)
    return f"({value} >= {start} AND {value} < {end} OR {value} IS NULL)"


def _partitions(column: QueryColumn, points: Sequence[str]) -> list[str]:
    """Predicates that cover every row: the first has no lower bound and takes nulls, the last has no upper bound."""
    below = [f"{column.value} < {column.literal(point)}" for point in points]
    from_on = [f"{column.value} >= {column.literal(point)}" for point in points]
    if not points:
        return ["true"]
    middle = [f"{start} AND {end}" for start, end in zip(from_on, below[1:], strict=False)]
    return [f"({below[0]} OR {column.value} IS NULL)", *middle, from_on[-1]]
