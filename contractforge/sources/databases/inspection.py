"""Inspecting a database's tables, with the same credentials and types as a load."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from contractforge.contracts.sources import Source
from contractforge.errors import UsageError
from contractforge.sources.databases.adbc import AdbcCatalog, Connections
from contractforge.sources.databases.client import Client, Origin
from contractforge.sources.databases.client_reading import NO_COLUMNS
from contractforge.sources.databases.clients import open_client
from contractforge.sources.databases.jdbc_database import jdbc_database
from contractforge.sources.databases.native_sql import is_postgres, quoted_name
from contractforge.sources.databases.postgres import postgres_query_schema, postgres_schema
from contractforge.sql.types import Column, Schema

if TYPE_CHECKING:
    from sqlalchemy import Inspector


class OpenDatabase(Protocol):
    dialect: str
    """As SQLAlchemy names it: postgresql, mysql, mariadb, sqlite, mssql and so on."""

    def schema_of(self, table_parts: Sequence[str]) -> Schema:
        """The columns that a load would give without `read.schema`. The parts are exact names, without quotes."""

    def schema_of_query(self, query: str) -> Schema: ...

    def client(self) -> Client:
        """Raises for a `postgres` source, which is read through ADBC."""

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """The result of a small read-only query."""

    def quoted(self, name: str) -> str: ...

    def inspector(self) -> Inspector:
        """Raises for a `postgres` source, which needs no SQLAlchemy."""


@contextmanager
def open_database(source: Source, root: Path = Path()) -> Iterator[OpenDatabase]:
    """The source has its placeholders filled in, and needs no table. A SQLite path is relative to `root`."""
    if is_postgres(source):
        with closing(Connections(jdbc_database(source))) as connections:
            yield _Postgres(connections)
    else:
        with open_client(source, root) as client:
            yield _ThroughClient(client)


class _Postgres:
    dialect = "postgresql"

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def schema_of(self, table_parts: Sequence[str]) -> Schema:
        return postgres_schema(AdbcCatalog(self._connections), ".".join(map(quoted_name, table_parts)))

    def schema_of_query(self, query: str) -> Schema:
        return postgres_query_schema(AdbcCatalog(self._connections), query)

    def client(self) -> Client:
        raise UsageError("a postgres source has no client")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._connections.rows(sql)

    def quoted(self, name: str) -> str:
        return quoted_name(name)

    def inspector(self) -> Inspector:
        raise UsageError("a postgres source has no SQLAlchemy inspector; query its catalog")


class _ThroughClient:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.dialect = client.dialect

    def schema_of(self, table_parts: Sequence[str]) -> Schema:
        # SQLAlchemy's inspector gives a name in lower case where the database folds it, so such a name isn't quoted.
        origin = Origin(table=[(part, part != part.lower()) for part in table_parts])
        return Schema.of(Column(each.name, each.type) for each in self._client.describe(origin, NO_COLUMNS).columns)

    def schema_of_query(self, query: str) -> Schema:
        return Schema.of(Column(c.name, c.type) for c in self._client.describe(Origin(query), NO_COLUMNS).columns)

    def client(self) -> Client:
        return self._client

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._client.rows(sql)

    def quoted(self, name: str) -> str:
        return self._client.quoted(name)

    def inspector(self) -> Inspector:
        return self._client.inspector()
