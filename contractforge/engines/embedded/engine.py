"""The embedded engine: DuckDB runs translated queries and writes the data files, and delta-rs commits them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.delta import rows as delta_rows
from contractforge.delta.files import TableFiles
from contractforge.delta.store import open_at
from contractforge.engines.base import Apart, Overwrite, Relation, Write, is_blind
from contractforge.engines.differences import scan_apart
from contractforge.engines.embedded import writes
from contractforge.engines.embedded.failures import duckdb_errors, errors_of_a_stream
from contractforge.engines.embedded.readers import EmbeddedReaders
from contractforge.engines.embedded.session import Session
from contractforge.engines.partition_values import require_storable_partitions
from contractforge.errors import DataError, UsageError
from contractforge.spark_sql import quote_name, translate
from contractforge.sql.types import INTEGER_DIGITS, Column
from contractforge.storage import features
from contractforge.storage.altered import AlteredTable
from contractforge.storage.base import Table, Transaction
from contractforge.storage.compaction import is_control_table
from contractforge.storage.locations import Location
from contractforge.storage.properties import by_path


class EmbeddedEngine:
    logs_queries = False

    def __init__(self, memory_limit: str | None = None) -> None:
        self._memory_limit = memory_limit

    @cached_property
    def _session(self) -> Session:
        return Session(self._memory_limit)

    @cached_property
    def readers(self) -> EmbeddedReaders:
        return EmbeddedReaders(self._session)

    def release(self) -> None:
        self.__dict__.pop("readers", None)
        if session := self.__dict__.pop("_session", None):
            session.close()

    def define(self, query: exp.Query) -> Relation:
        return self._session.define("VIEW", query)

    def materialize(self, query: exp.Query) -> Relation:
        return self._session.define("TABLE", query)

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        translated = translate(query, self._session.planner.schemas)
        with duckdb_errors():
            found = self._session.fetch(translated.sql)
        names = translated.schema.names
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"two of the query's columns are named '{repeated}'; give one an alias")
        try:
            rows: list[dict[str, Any]] = found.rename_columns(names).to_pylist()
        except OverflowError:
            raise DataError("the result holds a date outside the years 1 to 9999; cast it to string") from None
        return rows

    def stream(self, query: exp.Query) -> pa.RecordBatchReader:
        translated = translate(query, self._session.planner.schemas)
        with duckdb_errors():
            found = self._session.stream(translated.sql)
        schema = found.schema.empty_table().rename_columns(translated.schema.names).schema

        def batches() -> Iterator[pa.RecordBatch]:
            with duckdb_errors(), errors_of_a_stream():
                yield from (batch.rename_columns(schema.names) for batch in found)

        return pa.RecordBatchReader.from_batches(schema, batches())

    def scan(self, table: Table) -> Relation:
        if isinstance(table, AlteredTable):
            return self.define(table.rows(self.scan(table.stored).name))
        return self._session.scan(TableFiles(table))

    def table_at(self, path: Location) -> Table | None:
        return open_at(path, TableName("source", "delta", path.name))

    def scan_apart(self, earlier: Table, later: Table) -> Apart:
        return scan_apart(self, earlier, later, self._session.read)

    def update(self, rows: Relation, constants: Mapping[str, int], keys: Relation) -> Relation:
        """In place, since a view would look for the keys again in each later query."""
        values = ", ".join(f"{quote_name(name)} = {value:d}" for name, value in constants.items())
        same = " AND ".join(f"t.{name} = k.{name}" for name in map(quote_name, keys.schema.names))
        with duckdb_errors():
            self._session.execute(
                f"UPDATE {quote_name(rows.name)} t SET {values} FROM {quote_name(keys.name)} k WHERE {same}"
            )
        return rows

    def narrow(self, rows: Relation, column: Column, least: str, greatest: str | None = None) -> Relation:
        return self._session.narrow(rows, column, least, greatest)

    def are_plainly_distinct(self, keys: exp.Query) -> bool:
        """Sets one bit for each integer id, in groups of 64. Ids are mostly dense, so this needs few groups."""
        translated = translate(keys, self._session.planner.schemas)
        if [column.type.kind in INTEGER_DIGITS for column in translated.schema] != [True]:
            return False
        with duckdb_errors():
            return not self._session.execute(
                f"SELECT 1 FROM ({translated.sql}) AS keys(id) GROUP BY CAST(id AS BIGINT) >> 6"
                " HAVING count(*) <> coalesce(bit_count(bit_or(1::UBIGINT << CAST(id & 63 AS UBIGINT))), 1) LIMIT 1"
            )

    def optimize(self, table: Table, zorder: Sequence[str]) -> None:
        delta_rows.optimize(TableFiles(table), zorder)

    def drop_hidden_rows(self, table: Table) -> None:
        """Overwrites the whole table: delta-rs can't rewrite only the files that have deletion vectors."""
        self.commit(table, Overwrite(self.scan(table)), None)

    def checkpoint(self, table: Table, properties: Mapping[str, str], *, drops_tombstones: bool) -> None:
        raise UsageError(features.beyond_the_embedded_engine(table.info.name, table.info.features, "alter"))

    def has_landed(self, table: Table, transaction: Transaction) -> bool:
        return by_path(table).has_landed(transaction)

    def commit(self, table: Table, write: Write, transaction: Transaction | None) -> None:
        files = TableFiles(table)
        can_repeat = transaction is not None or not is_blind(write)
        with files.table.beside_purges(copies_rows=True, can_repeat=can_repeat), duckdb_errors():
            if transaction and files.table.has_landed(transaction):
                return
            require_storable_partitions(self, files.info, write.rows)
            writes.commit(self._session, files, write, transaction)
        if is_control_table(files.info):
            files.table.compact_if_crowded()
