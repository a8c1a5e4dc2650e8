"""A psycopg2 connection to a source's database. ADBC reads the rows, but has no replication protocol."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg2
from psycopg2.extras import LogicalReplicationConnection

from contractforge.contracts.sources import Source
from contractforge.errors import ContractForgeError, SourceRefusedError
from contractforge.sources.databases.addresses import server_of
from contractforge.sources.databases.failures import database_error
from contractforge.sources.databases.jdbc_database import jdbc_database
from contractforge.sources.databases.libpq import connection_string


class Session:
    """Each statement commits by itself. A failure raises a ContractForge error, and sets `state`."""

    def __init__(self, connection: Any, url: str) -> None:
        self._connection, self._url = connection, url
        self.server = server_of(url)
        self.version: int = connection.server_version
        self.state: str | None = None
        """The SQLSTATE of the last failure."""

    def rows(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        """Each `%s` in the statement is a placeholder for one of the `values`."""
        try:
            with self._connection.cursor() as cursor:
                cursor.execute(statement, values or None)
                return list(cursor.fetchall()) if cursor.description else []
        except psycopg2.Error as error:
            self.state = error.pgcode
            raise _own_error(self._url, error) from None

    def value(self, statement: str, *values: object) -> Any:
        """The first value of the first row, or None without a row."""
        return next((row[0] for row in self.rows(statement, *values)), None)


@contextmanager
def connect(source: Source, *, timeout_seconds: float | None = None, replication: bool = False) -> Iterator[Session]:
    """`source` is `as_postgres` of a source with its placeholders filled in.

    The timeout applies to signing in and to each statement.
    """
    database = jdbc_database(source, timeout_seconds)
    target, settings = connection_string(database)
    settings["quote_all_identifiers"] = "off"  # type names are compared as text
    try:
        connection = psycopg2.connect(target, connection_factory=LogicalReplicationConnection if replication else None)
    except psycopg2.Error as error:
        raise _own_error(database.url, error) from None
    with closing(connection):
        if not replication:  # a replication connection always autocommits
            connection.autocommit = True
        session = Session(connection, database.url)
        calls = ", ".join("set_config(%s, %s, false)" for _ in settings)
        session.rows(f"SELECT {calls}", *(part for setting in settings.items() for part in setting))
        yield session


def _own_error(url: str, error: psycopg2.Error) -> ContractForgeError:
    if "to start WAL sender" in str(error) or "to start walsender" in str(error):
        return SourceRefusedError(f"{server_of(url)} refused the connection: the user needs the REPLICATION attribute")
    return database_error(url, error.pgcode, str(error))
