"""A database's table or query as a source."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from contractforge.airflow_connections import Connection
from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import Finding, Name
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.sources import PARTITIONING, Incremental
from contractforge.errors import ContractForgeError
from contractforge.sources.base import UNKNOWN_UNTIL_READ, Shape, SourceKind, dataset_at
from contractforge.sources.connected import ConnectionKeys, TakesConnection
from contractforge.sources.databases.addresses import server_of
from contractforge.sources.databases.conn_id import connection_errors, database_keys
from contractforge.sources.databases.families import (
    Family,
    extra_for,
    family_of,
    may_use_jdbc,
    only_jdbc_reads,
    sqlite_file,
    without_java,
)
from contractforge.sources.databases.native_sql import is_postgres, native_query, output_names
from contractforge.sources.request import Probing, Reading, SourceRows
from contractforge.storage.locations import is_url


class DatabaseSource(TakesConnection, SourceKind):
    url: Name | None = None
    table: Name | None = None
    query: Name | None = None
    incremental: Incremental | None = None

    @property
    def needs_spark(self) -> bool:
        return only_jdbc_reads(self)

    @property
    def instead_of_spark(self) -> str:
        return without_java(self)

    @property
    def may_read_through_spark(self) -> bool:
        return super().may_read_through_spark or may_use_jdbc(self)

    @property
    def extras(self) -> tuple[str, ...]:
        """Empty if Spark may still read the source with a JDBC driver."""
        return (extra,) if (extra := extra_for(self)) and not self.needs_spark else ()

    @property
    def spark_packages(self) -> tuple[str, ...]:
        return ("org.postgresql:postgresql:42.7.15",) if is_postgres(self) else ()

    def errors(self) -> Iterator[Finding]:
        table = self.table or self.query or self.option("dbtable") or self.option("query")
        yield from self.missing({"url": self.address or self.conn_id, "table": table})
        yield from self.at_most_one("table", "query")
        if (self.table or self.query) and self.option("dbtable"):
            yield ["options"], "dbtable and the source's own table or query both name what to read; keep one"
        if self.auth and self.auth.type not in ("none", "basic", "username_password"):
            yield ["auth", "type"], "a database takes none, basic or username_password"
        yield from connection_errors(self) if self.conn_id else self.auth.errors() if self.auth else ()

    def connection_keys(self, connection: Connection) -> ConnectionKeys:
        return database_keys(self, connection)

    def honoured_keys(self) -> dict[str, set[str]]:
        for_jdbc = ["fetchsize", *PARTITIONING] if is_postgres(self) or may_use_jdbc(self) else []
        return {
            "read": {"ddl", *for_jdbc},
            "auth": {"username", "password"},
            "incremental": {"watermark_column", "initial_value", "watermark_value"},
            "options": set(self.options),
        }

    def dataset(self, root: Path) -> tuple[str, str] | None:
        if family_of(self) is Family.SQLITE:
            return (f"sqlite:{sqlite_file(self, root)}", self.table) if self.table else None
        url = re.sub(r"^(\w+)\+\w+:", r"\1:", server_of(self.address).removeprefix("jdbc:"))
        url = url.replace("postgresql:", "postgres:")
        server, database = dataset_at(url)
        return (server, f"{database}.{self.table}".removeprefix("/.")) if self.table and server != "file" else None

    def shape_before_read(self, bundle: Bundle, context: RunContext) -> Shape:
        if self.read.ddl and not may_use_jdbc(self):
            return Shape.of(self.read.ddl)
        names = output_names(native_query(self, lambda *_: ""), self)
        unchecked = ("source.query (only the database can judge it)",)
        return Shape(names, unchecked=unchecked) if names else UNKNOWN_UNTIL_READ

    def read_rows(self, reading: Reading) -> SourceRows:
        from contractforge.sources.databases.reading import read_database

        query = native_query(reading.bundle.ingestion.source, reading.context.placeholder)
        return read_database(self, query, reading)

    def probe(self, probing: Probing) -> str | None:
        from contractforge.sources.databases.reading import probe_database

        query = native_query(probing.bundle.ingestion.source, probing.context.placeholder)
        return probe_database(self, query, probing)


class SqliteSource(DatabaseSource):
    path: Name | None = None

    @property
    def job_refusal(self) -> str | None:
        if self.path is None or self.path.startswith(("/", "{{")):
            return None
        return "a job can't read a file of the project; give the SQLite file's path in a volume, from /Volumes on"

    def errors(self) -> Iterator[Finding]:
        yield from self.missing({"path": self.path or self.url or self.conn_id, "table": self.table or self.query})
        yield from self.at_most_one("table", "query")
        yield from connection_errors(self) if self.conn_id else self.at_most_one("path", "url")
        if self.path and is_url(self.path):
            yield ["path"], "SQLite reads only a file of this machine; give its path, and not a URL"

    def shape_before_read(self, bundle: Bundle, context: RunContext) -> Shape:
        if self.read.ddl or not self.path or PLACEHOLDER.search(f"{self.path} {self.table}"):
            return super().shape_before_read(bundle, context)
        from contractforge.sources.databases.reading import sqlite_shape

        query = native_query(self, lambda *_: "")
        try:
            return sqlite_shape(self, query, bundle.root)
        except ContractForgeError as error:  # the file may have been replaced by the time of the load
            return Shape(unknown_because=str(error))

    def honoured_keys(self) -> dict[str, set[str]]:
        return {"read": {"ddl"}, "limits": {"timeout_seconds"}, "incremental": super().honoured_keys()["incremental"]}
