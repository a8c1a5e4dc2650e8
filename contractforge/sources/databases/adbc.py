"""Running queries on PostgreSQL through ADBC."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from contractforge.engines.base import Database, Readers, Relation
from contractforge.engines.frames import temporary_writer
from contractforge.errors import SourceRefusedError
from contractforge.sources.databases.failures import database_error
from contractforge.sources.databases.libpq import connection_string
from contractforge.sources.databases.native_sql import text_literal
from contractforge.sql.types import Kind, SqlType

_CONNECTIONS = 4
_IF_QUOTING = "SELECT 1 WHERE current_setting('quote_all_identifiers', true) = 'on'"


class Connections:
    """Signing in costs more than a small query, so a connection is kept for the next transaction."""

    def __init__(self, database: Database) -> None:
        self._url = database.url
        self._target, self._settings = connection_string(database)
        self._target_without_quoting, _ = connection_string(database, "-c quote_all_identifiers=off")
        self._opened = ExitStack()
        self._idle: list[Any] = []

    def close(self) -> None:
        self._opened.close()

    def _connect(self) -> Any:
        """ADBC looks types up as it connects, and recognizes none under `quote_all_identifiers`.

        Only a start-up option can turn that off in time. Poolers refuse such options, so it is sent only if needed.
        """
        from adbc_driver_postgresql import dbapi

        for target in (self._target, self._target_without_quoting):
            connection = self._opened.enter_context(dbapi.connect(target, autocommit=True))
            with connection.cursor() as cursor:
                cursor.adbc_statement.set_sql_query(_IF_QUOTING)
                if cursor.adbc_statement.execute_update() != 1:
                    return connection
            connection.close()
        raise SourceRefusedError(
            "quote_all_identifiers is on, so the driver recognizes no type; "
            "run ALTER ROLE ... SET quote_all_identifiers = off for this login"
        )

    @contextmanager
    def transaction(self, snapshot: str | None = None) -> Iterator[Any]:
        from adbc_driver_postgresql import dbapi

        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            with connection.cursor() as cursor:

                def do(statement: str) -> None:
                    cursor.adbc_statement.set_sql_query(statement)
                    cursor.adbc_statement.execute_update()

                do("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                if snapshot:
                    do(f"SET TRANSACTION SNAPSHOT {text_literal(snapshot, 'postgres')}")
                settings = self._settings.items()
                do(
                    "SELECT "
                    + ", ".join(f"set_config('{k}', {text_literal(v, 'postgres')}, true)" for k, v in settings)
                )
                yield cursor
                do("ROLLBACK")
            self._idle.append(connection)
        except (dbapi.Error, pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and "[libpq]" not in str(error):
                raise
            text = str(error)
            state = getattr(error, "sqlstate", None) or next(iter(re.findall(r"SQLSTATE: (\w{5})", text)), None)
            raise database_error(self._url, state, text.split("[libpq] ")[-1]) from None

    def row(self, query: str) -> list[Any]:
        return list(self.rows(query)[0])

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self.transaction() as cursor:
            cursor.execute(query)
            return list(cursor.fetchall())


class AdbcCatalog:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def row(self, query: str) -> list[Any]:
        return self._connections.row(query)

    def numerics(self, query: str) -> list[tuple[int, int] | None]:
        with self._connections.transaction() as cursor:
            modifiers = [int(field.metadata[b"POSTGRESQL:typmod"]) - 4 for field in cursor.adbc_execute_schema(query)]
        # The scale is an 11-bit number with a sign.
        return [(each >> 16, ((each & 0x7FF) ^ 1024) - 1024) if each >= 0 else None for each in modifiers]


class AdbcDriver(AdbcCatalog):
    keeps_times = True

    def __init__(self, connections: Connections, readers: Readers) -> None:
        super().__init__(connections)
        self._readers = readers

    def rows(self, queries: Sequence[str], types: Sequence[SqlType]) -> Relation:
        """All queries share one snapshot, so no row moves between partitions."""
        if len(queries) == 1:
            return self._readers.typed("parquet", [self._download(queries[0], types)])
        with self._connections.transaction() as cursor, ThreadPoolExecutor(_CONNECTIONS) as pool:
            cursor.execute("SELECT pg_export_snapshot()")
            [(snapshot,)] = cursor.fetchall()
            files = list(pool.map(lambda query: self._download(query, types, snapshot), queries))
        return self._readers.typed("parquet", files)

    def _download(self, query: str, types: Sequence[SqlType], snapshot: str | None = None) -> Path:
        file = self._readers.temporary_file("rows")
        with self._connections.transaction(snapshot) as cursor:
            cursor.execute(query)
            batches = cursor.fetch_record_batch()
            fields = zip(batches.schema, types, strict=True)
            schema = pa.schema(field.with_type(_with_decimals(field.type, to)) for field, to in fields)
            _write_while_reading(file, schema, batches)
        return file


def _with_decimals(sent: pa.DataType, to: SqlType) -> pa.DataType:
    """A decimal is sent as text that the query has checked, and Arrow parses that faster than the engine."""
    if to.kind is Kind.ARRAY:
        return pa.list_(_with_decimals(sent.value_type, to.items[0]))
    return pa.decimal128(to.precision, to.scale) if to.kind is Kind.DECIMAL else sent


def _write_while_reading(file: Path, schema: pa.Schema, batches: pa.RecordBatchReader) -> None:
    """A second thread writes each batch while the main thread, which can be interrupted, receives the next."""
    with temporary_writer(file, schema) as writer, ThreadPoolExecutor(1) as pool:
        writing: Future[None] = pool.submit(lambda: None)
        for batch in batches:
            writing.result()
            writing = pool.submit(lambda rows: writer.write_batch(rows.cast(schema)), batch)
        writing.result()
