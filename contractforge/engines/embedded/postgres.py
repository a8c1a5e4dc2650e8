"""Running queries on PostgreSQL through ADBC."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import pyarrow as pa

from contractforge.engines.base import Database
from contractforge.sources.databases.failures import database_error
from contractforge.sources.databases.libpq import connection_string
from contractforge.sources.databases.native_sql import text_literal

T = TypeVar("T")
_CONNECTIONS = 4


@contextmanager
def _transaction(database: Database, snapshot: str | None = None) -> Iterator[Any]:
    from adbc_driver_postgresql import dbapi

    target, settings = connection_string(database)
    try:
        with dbapi.connect(target, autocommit=True) as connection, connection.cursor() as cursor:

            def do(statement: str) -> None:
                cursor.adbc_statement.set_sql_query(statement)
                cursor.adbc_statement.execute_update()

            do("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            if snapshot:
                do(f"SET TRANSACTION SNAPSHOT {text_literal(snapshot, 'postgres')}")
            for name, value in settings.items():
                do(f"SELECT set_config('{name}', {text_literal(value, 'postgres')}, true)")
            yield cursor
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and "[libpq]" not in str(error):
            raise
        text = str(error)
        state = getattr(error, "sqlstate", None) or next(iter(re.findall(r"SQLSTATE: (\w{5})", text)), None)
        raise database_error(database, state, text.split("[libpq] ")[-1]) from None


def one_row(database: Database, query: str) -> list[Any]:
    with _transaction(database) as cursor:
        cursor.execute(query)
        return list(cursor.fetchall()[0])


def numerics(database: Database, query: str) -> list[tuple[int, int] | None]:
    with _transaction(database) as cursor:
        modifiers = [int(field.metadata[b"POSTGRESQL:typmod"]) - 4 for field in cursor.adbc_execute_schema(query)]
    # The scale is an 11-bit number with a sign.
    return [(each >> 16, ((each & 0x7FF) ^ 1024) - 1024) if each >= 0 else None for each in modifiers]


def in_one_snapshot(
    database: Database, queries: Sequence[str], consume: Callable[[pa.RecordBatchReader], T]
) -> list[T]:
    """Stream each query's rows to `consume`. All see the database as of one moment, so no row moves between them."""

    def run(query: str, snapshot: str | None = None) -> T:
        with _transaction(database, snapshot) as cursor:
            cursor.execute(query)
            return consume(cursor.fetch_record_batch())

    if len(queries) == 1:
        return [run(queries[0])]
    with _transaction(database) as cursor, ThreadPoolExecutor(_CONNECTIONS) as pool:
        cursor.execute("SELECT pg_export_snapshot()")
        [(snapshot,)] = cursor.fetchall()
        return list(pool.map(lambda query: run(query, snapshot), queries))
