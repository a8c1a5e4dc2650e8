"""From a database source's keys to its rows."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from contractforge.contracts.sources import Incremental, Source
from contractforge.engines.base import Engine, JdbcReader, NoJdbcDriverError, Relation
from contractforge.errors import UsageError, suggestion
from contractforge.sources.arrow import read_batches
from contractforge.sources.base import Shape
from contractforge.sources.databases.adbc import AdbcDriver, Connections
from contractforge.sources.databases.addresses import server_of
from contractforge.sources.databases.client import Origin
from contractforge.sources.databases.client_reading import client_batches
from contractforge.sources.databases.clients import open_client
from contractforge.sources.databases.families import may_use_jdbc, without_java
from contractforge.sources.databases.jdbc_database import jdbc_database
from contractforge.sources.databases.libpq import unread_properties
from contractforge.sources.databases.native_sql import dialect_of, is_postgres, name_parts, quoted_name
from contractforge.sources.databases.postgres import JdbcDriver, probe_postgres, read_postgres
from contractforge.sources.request import Least, Probing, Reading, SourceRows, Wanted
from contractforge.sql.types import Column, Schema

_PARTITIONING = {
    "partitioncolumn": "partition_column",
    "lowerbound": "lower_bound",
    "upperbound": "upper_bound",
    "numpartitions": "num_partitions",
}


def read_database(source: Source, query: str | None, reading: Reading) -> SourceRows:
    reading = replace(reading, wanted=_with_initial_value(source, reading.wanted))
    if is_postgres(source):
        return _read_postgres(source, query, reading)
    if rows := _with_users_driver(source, query, reading.engine, reading.wanted):
        unread = "read.schema has no effect while Spark reads through JDBC; take jdbc: off the URL to read without it"
        return SourceRows(rows, warnings=[unread] * bool(source.read.ddl))
    return _read_with_client(source, query, reading)


def _read_with_client(source: Source, query: str | None, reading: Reading) -> SourceRows:
    with (
        open_client(source, reading.bundle.root) as client,
        closing(client_batches(client, source, _origin(source, query), reading)) as batches,
    ):
        found = read_batches(batches, reading)
    # The database may have sent rows from before the initial value, and the load itself wouldn't drop them.
    if source.incremental and found.rows and (least := reading.wanted.least(found.rows.schema)):
        found = replace(found, rows=reading.engine.narrow(found.rows, *least))
    unsplit = "read.partition_column has no effect without a JDBC driver: one connection reads all rows"
    is_split = source.read.partition_column or source.option("partitioncolumn")
    return replace(found, warnings=[*found.warnings, *client.warnings, *[unsplit] * bool(is_split)])


def _read_postgres(source: Source, query: str | None, reading: Reading) -> SourceRows:
    database, readers = jdbc_database(source), reading.engine.readers
    if misplaced := next((key for key in source.options if key.lower() in _PARTITIONING), None):
        raise UsageError(f"source.options.{misplaced}: write it as read.{_PARTITIONING[misplaced.lower()]}")
    if readers.jdbc:
        return SourceRows(read_postgres(source, JdbcDriver(database, readers.jdbc), query, reading))
    with closing(Connections(database)) as connections:
        rows = read_postgres(source, AdbcDriver(connections, readers), query, reading)
    unread = [f"the JDBC property {name} has no effect on the embedded engine" for name in unread_properties(database)]
    return SourceRows(rows, warnings=unread)


def probe_database(source: Source, query: str | None, probing: Probing) -> str | None:
    engine, reached = probing.spark_engine, f"signed in to {server_of(source.address)}"
    if is_postgres(source):
        _probe_postgres(source, query, probing)
    elif engine and _with_users_driver(source, query, engine, Wanted()):
        pass  # Spark has asked for the columns, and for no row
    elif source.needs_spark:
        return None
    else:
        with open_client(source, probing.bundle.root, probing.timeout_seconds) as client:
            client.check(_origin(source, query))
        probing.warnings.extend(client.warnings)
        reached = f"opened {client.place}" if client.dialect == "sqlite" else reached
    return f"{reached}, which {'accepts the query' if query else 'has ' + _table(source)}"


def _probe_postgres(source: Source, query: str | None, probing: Probing) -> None:
    database, engine = jdbc_database(source, probing.timeout_seconds), probing.spark_engine
    if engine and (jdbc := engine.readers.jdbc):
        probe_postgres(source, JdbcDriver(database, jdbc).row, query)
    else:
        with closing(Connections(database)) as connections:
            probe_postgres(source, connections.row, query)


def sqlite_shape(source: Source, query: str | None, root: Path) -> Shape:
    """The declared types. A column without a declared type gets one only from reading its values."""
    with open_client(source, root, timeout_seconds=1) as client:
        columns = client.describe(_origin(source, query), None).columns
    schema = Schema.of(Column(each.name, each.type) for each in columns)
    return Shape(schema.names) if any(each.alternatives for each in columns) else Shape.of(schema)


def _table(source: Source) -> str:
    return str(source.table or source.option("dbtable"))


def _origin(source: Source, query: str | None) -> Origin:
    return Origin(query) if query else Origin(table=name_parts(_table(source)))


def _with_initial_value(source: Source, wanted: Wanted) -> Wanted:
    """Until there is a watermark, the read starts at the contract's initial value."""
    incremental = source.incremental or Incremental()
    name, initial = incremental.watermark_column, incremental.initial_value or incremental.watermark_value

    def least(schema: Schema) -> Least | None:
        if (
            (found := wanted.least(schema))
            or wanted.watermark
            or wanted.before_initial_value_too
            or not (name and initial)
        ):
            return found
        if name not in schema:
            hint = suggestion(name, schema.names)
            raise UsageError(f"source.incremental.watermark_column: the source has no column '{name}'.{hint}")
        return schema[name], initial

    return replace(wanted, least=least)


def _with_users_driver(source: Source, query: str | None, engine: Engine, wanted: Wanted) -> Relation | None:
    """The rows through Spark's JDBC reader, if the URL is a JDBC URL and Spark has a driver for it.

    JDBC comes first so that tables already loaded through it keep their types and the meaning of their watermarks.
    """
    if engine.readers.jdbc is None or not may_use_jdbc(source):
        return None
    try:
        return wanted.narrow(engine, _through_jdbc(source, query, engine.readers.jdbc))
    except NoJdbcDriverError as error:
        if source.needs_spark:
            raise UsageError(f"{error}{without_java(source)}") from None
        return None


def _through_jdbc(source: Source, query: str | None, jdbc: JdbcReader) -> Relation:
    """Spark maps the types, splits the work and pushes the filter down, each by its dialect for the database."""
    table = f"(\n{query}\n) q"
    if not query:
        table = ".".join(
            quoted_name(name, dialect_of(source)) if is_quoted or "-" in name else name
            for name, is_quoted in name_parts(_table(source))
        )
    split = {
        name: str(value) for name, key in _PARTITIONING.items() if (value := getattr(source.read, key)) is not None
    }
    database = jdbc_database(source)
    return jdbc.scan(replace(database, options={**database.options, **split}), table)
