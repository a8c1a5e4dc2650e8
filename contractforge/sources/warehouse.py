"""The warehouse's own tables as a source: one table, or a query over several."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import Finding, Name
from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.placeholders import PLACEHOLDER, parse_filled
from contractforge.contracts.sources import Ref
from contractforge.errors import SourceUnavailableError, UsageError
from contractforge.sources.base import SourceKind
from contractforge.sources.files.kinds import PathSource
from contractforge.sources.request import Reading, SourceRows
from contractforge.sql.dialect import parse_query
from contractforge.sql.tables import bind_tables

if TYPE_CHECKING:
    from contractforge.engines.base import Engine, Relation
    from contractforge.storage.base import Store, Table


def _real_name(bundle: Bundle, written: str) -> TableName:
    try:
        return bundle.real_name(split_name(written))
    except ValueError as error:
        raise UsageError(f"source: {error}") from None


def _scan(reading: Reading, name: TableName) -> Relation:
    if rows := reading.wanted.table_rows(name):
        return rows
    if (table := reading.store.open(name)) is None:
        raise SourceUnavailableError(f"the source table {name} does not exist; load it first")
    return reading.engine.scan(table)


class SqlSource(SourceKind):
    reads_warehouse = True

    query: Name | None = None

    def errors(self) -> Iterator[Finding]:
        return self.missing({"query": self.query})

    def read_rows(self, reading: Reading) -> SourceRows:
        scan = cache(lambda name: _scan(reading, name))
        parsed = parse_filled(str(self.query), parse_query, reading.context.placeholder)
        query = bind_tables(parsed, lambda parts: scan(_real_name(reading.bundle, ".".join(parts))).name)
        assert isinstance(query, exp.Query)
        return SourceRows(reading.wanted.narrow(reading.engine, reading.engine.define(query)))


class TableSource(PathSource):
    """A table by its name, or a Delta table by its path."""

    reads_warehouse = True

    table: Name | None = None
    ref: Ref | None = None

    @property
    def file_format(self) -> str | None:
        return "delta" if self.path else None

    @property
    def is_delta_table(self) -> bool:
        return True

    def errors(self) -> Iterator[Finding]:
        yield from self.missing({"table": self.table or self.path or self.ref})
        yield from self.at_most_one("table", "path", "ref")
        if self.table:
            try:
                split_name(PLACEHOLDER.sub("x", self.table))
            except ValueError as error:
                yield ["table"], str(error)

    def read_rows(self, reading: Reading) -> SourceRows:
        if self.path:
            return super().read_rows(reading)
        rows = _scan(reading, _real_name(reading.bundle, self.table or ""))
        return SourceRows(reading.wanted.narrow(reading.engine, rows))

    def delta_table(self, bundle: Bundle, engine: Engine, store: Store) -> Table | None:
        return (
            super().delta_table(bundle, engine, store)
            if self.path
            else store.open(_real_name(bundle, self.table or ""))
        )
