"""Any other database, through its SQLAlchemy dialect."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy import exc

from contractforge.contracts.fields import as_text
from contractforge.contracts.sources import Source
from contractforge.errors import ContractForgeError, DataError, SourceRefusedError, UsageError
from contractforge.redaction import without_values
from contractforge.sources.databases.addresses import require_encoded_password, server_of
from contractforge.sources.databases.client import Bind, Client, Described, Origin, Output, SourceColumn, fetched_arrays
from contractforge.sources.databases.client_reading import LOOSE
from contractforge.sources.databases.conditions import Comparison, Value, is_exact_number
from contractforge.sources.databases.failures import database_error
from contractforge.sources.databases.jdbc_urls import sqlalchemy_url
from contractforge.sources.databases.postgres_types import UNDECLARED_NUMERIC
from contractforge.sql import types
from contractforge.sql.types import DATETIME_KINDS, MAX_PRECISION, TIMESTAMP_KINDS, Kind, Schema, SqlType

_NOT_PASSED_ON = ("url", "dbtable", "query", "truncatenanoseconds", "fetchsize", "user", "password")
_POSTGRES = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY", "SET TIME ZONE 'UTC'", "SET DateStyle = ISO")
_SET_UP = {
    "postgresql": (*_POSTGRES, "SET extra_float_digits = 3"),
    "redshift": ("SET timezone = 'UTC'", "SET extra_float_digits = 2"),
    "oracle": ("SET TRANSACTION READ ONLY", "ALTER SESSION SET TIME_ZONE = '+00:00'"),
}
_AS_TEXT = {
    "mssql": "CONVERT(NVARCHAR(MAX), {}, 121)",
    "oracle": "TO_CHAR({})",
    "redshift": "CAST({} AS VARCHAR(65535))",
    "ibm_db_sa": "VARCHAR({})",
}
_POSTGRES_JSON = (114, 3802)
"""The type codes of json and jsonb. A driver parses them, so that a long number would arrive as a float."""
_ROWS_SAMPLED = 1000
"""How many rows are searched for a first value, if `read.schema` gives the column's type anyway."""
_ORACLE_TIME = "TO_CHAR(CAST({} AS TIMESTAMP(9)), 'YYYY-MM-DD HH24:MI:SS.FF9')"
_TIMES_AS_TEXT = {
    "postgresql": dict.fromkeys(DATETIME_KINDS, "CAST({} AS VARCHAR)"),
    "mssql": dict.fromkeys(TIMESTAMP_KINDS, _AS_TEXT["mssql"]),
    "oracle": {Kind.TIMESTAMP_NTZ: _ORACLE_TIME, Kind.TIMESTAMP: _ORACLE_TIME.format("SYS_EXTRACT_UTC({})")},
}
"""Times that are read as text, because Python's `datetime` would lose an infinity, a seventh digit or a zone."""
_CLASSES: dict[type, SqlType] = {
    bool: types.BOOLEAN,
    int: types.BIGINT,
    float: types.DOUBLE,
    Decimal: UNDECLARED_NUMERIC,
    date: types.DATE,
    datetime: types.TIMESTAMP_NTZ,
    bytes: types.BINARY,
    bytearray: types.BINARY,
    memoryview: types.BINARY,
}


@contextmanager
def open_alchemy(source: Source) -> Iterator[Client]:
    place = server_of(source.address)
    with ExitStack() as stack:
        engine = _engine(source)
        with _explained(place):
            connection = engine.connect()
        stack.callback(_close, connection)
        yield AlchemyClient(connection, place)


def _close(connection: sa.Connection) -> None:
    with suppress(exc.SQLAlchemyError):
        connection.close()  # which rolls back


def _engine(source: Source) -> sa.Engine:
    options = {key: str(as_text(value)) for key, value in source.options.items() if key.lower() not in _NOT_PASSED_ON}
    auth = source.auth
    require_encoded_password(source.address, "@")
    try:
        if source.address.startswith("jdbc:"):
            url = sa.make_url(sqlalchemy_url(source.address, options))
        else:
            url = sa.make_url(source.address)
            url = url.update_query_dict(options).update_query_dict(url.query)
        user, password = (
            (auth and auth.username) or source.option("user"),
            (auth and auth.password) or source.option("password"),
        )
        return sa.create_engine(url.set(username=user, password=password), poolclass=sa.NullPool, hide_parameters=True)
    except exc.NoSuchModuleError:
        raise UsageError(f"source.url: no SQLAlchemy dialect for {url.drivername} is installed") from None
    except ImportError as error:
        raise UsageError(f"source.url: the driver of {url.drivername} is not installed: {error}") from None
    except (exc.ArgumentError, ValueError):
        raise UsageError("source.url: expected a SQLAlchemy URL, such as mssql+pyodbc://host/database") from None


@contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except exc.DBAPIError as error:
        raise _own_error(place, error) from None
    except exc.SQLAlchemyError as error:
        raise SourceRefusedError(f"{place}: {type(error).__name__}: {without_values(str(error))}") from None
    except (ValueError, OverflowError) as error:
        fault = f"the driver can't convert a value ({without_values(str(error))})"
        raise DataError(f"{place}: {fault}; cast its column to text in a query") from None


def _own_error(place: str, error: exc.DBAPIError) -> ContractForgeError:
    """If the driver gives no SQLSTATE, the DB-API exception class decides."""
    state = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None)
    if error.connection_invalidated or (not state and isinstance(error, exc.OperationalError | exc.InterfaceError)):
        return database_error(place, "08", str(error.orig))
    if state or isinstance(error, exc.DataError):
        return database_error(place, state or "22", str(error.orig))
    if re.search(r"Login failed|ORA-01017|authentication failed|SQL30082N", str(error.orig)):
        return SourceRefusedError(f"{place} refused the connection: {without_values(str(error.orig))}")
    return SourceRefusedError(f"{place} refused the query: {without_values(str(error.orig))}")


def _decimal(precision: int | None, scale: int | None) -> SqlType:
    is_usable = precision and 0 <= (scale or 0) <= precision <= MAX_PRECISION
    return types.decimal(precision or 0, scale or 0) if is_usable else UNDECLARED_NUMERIC


def _reflected(name: str, type_: Any, dialect: str) -> SourceColumn:
    """A type that Delta lacks is loaded as the database's text for it."""
    word = type(type_).__name__.upper()
    if isinstance(type_, sa.Boolean):
        return SourceColumn(name, types.BOOLEAN, "plain")
    if isinstance(type_, sa.Float):
        return SourceColumn(name, types.DOUBLE, "real" if word == "REAL" else "plain")
    if isinstance(type_, sa.Numeric) or (dialect == "mssql" and word.endswith("MONEY")):
        return SourceColumn(name, _decimal(getattr(type_, "precision", 19), getattr(type_, "scale", 4)), "plain")
    if isinstance(type_, sa.Integer):
        sizes = {"SMALLINT": types.SMALLINT, "TINYINT": types.SMALLINT, "INTEGER": types.INT}
        return SourceColumn(
            name, types.decimal(38, 0) if dialect == "oracle" else sizes.get(word, types.BIGINT), "plain"
        )
    if isinstance(type_, sa.DateTime):
        has_zone = type_.timezone or getattr(type_, "local_timezone", False) or word == "DATETIMEOFFSET"
        return SourceColumn(name, types.TIMESTAMP if has_zone else types.TIMESTAMP_NTZ, "plain", (types.TIMESTAMP,))
    if isinstance(type_, sa.Date):
        return SourceColumn(name, types.DATE, "plain")
    with suppress(NotImplementedError):
        if type_.python_type is bytes:
            return SourceColumn(name, types.BINARY, "plain")
    is_text = isinstance(type_, sa.String) and not isinstance(type_, sa.Enum)
    return SourceColumn(name, types.STRING, ("text" if "VARCHAR" in word else "long text") if is_text else "other")


class AlchemyClient(Client):
    def __init__(self, connection: sa.Connection, place: str) -> None:
        self._connection, self.place, self.warnings = connection, place, []
        self.dialect, self.parameter_style = connection.dialect.name, connection.dialect.paramstyle
        with _explained(place):
            for statement in _SET_UP.get(self.dialect, ()):
                connection.exec_driver_sql(statement)

    def quoted(self, name: str) -> str:
        """`name` is as SQLAlchemy has it: in lower case, where the database folds names to upper case."""
        dialect = self._connection.dialect
        stored = dialect.denormalize_name(name) if dialect.requires_name_normalize else name
        quoted = dialect.identifier_preparer.quote_identifier(stored)
        return quoted.replace("%%", "%") if "format" in self.parameter_style else quoted

    def _run(self, sql: str, parameters: Any = None, streams: bool = False) -> sa.CursorResult[Any]:
        options = {"no_parameters": parameters is None, "stream_results": streams}
        return self._connection.exec_driver_sql(sql, parameters, execution_options=options)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with _explained(self.place):
            return [tuple(row) for row in self._run(sql)]

    def inspector(self) -> sa.Inspector:
        return sa.inspect(self._connection)

    def describe(self, origin: Origin, typed: Schema | None) -> Described:
        if origin.query is not None:
            sql = f"(\n{origin.query}\n) q"
            return Described(sql, self._inferred(sql, typed))
        folds = self._connection.dialect.requires_name_normalize
        parts = [sa.quoted_name(n, True) if is_quoted else n.lower() if folds else n for n, is_quoted in origin.table]
        try:
            with _explained(self.place), warnings.catch_warnings(action="ignore", category=exc.SAWarning):
                found = self._columns(parts)
        except LookupError:
            raise SourceRefusedError(f"source.table: {'.'.join(parts)}: the database has no such table") from None
        columns = [_reflected(column["name"], column["type"], self.dialect) for column in found]
        return Described(f"{'.'.join(map(self.quoted, parts))} q", columns)

    def _columns(self, parts: Sequence[str]) -> Sequence[Any]:
        schema = parts[0] if len(parts) == 2 else ".".join(parts[:-1]) or None
        try:
            return self.inspector().get_columns(parts[-1], schema)
        except exc.NoSuchTableError:
            raise LookupError from None

    def _inferred(self, sql: str, typed: Schema | None) -> list[SourceColumn]:
        """DB-API has no common names for types, so a query's column has the type of its first value."""
        with _explained(self.place), self._run(f"SELECT * FROM {sql} WHERE 1 = 0") as result:
            names, sizes = list(result.keys()), [each[4:6] for each in result.cursor.description]
            codes = [each[1] for each in result.cursor.description] if self.dialect == "postgresql" else []
        if typed is None:
            return []
        first: dict[int, Any] = {at: "" for at, code in enumerate(codes) if code in _POSTGRES_JSON}
        unknown = set(range(len(names))) - first.keys()
        with _explained(self.place), self._run(f"SELECT * FROM {sql}", streams=True) as result:
            for count, row in enumerate(result):
                first |= {at: row[at] for at in unknown if row[at] is not None}
                unknown -= first.keys()
                if not unknown or (count >= _ROWS_SAMPLED and all(names[at] in typed for at in unknown)):
                    break
        columns = []
        for at, name in enumerate(names):
            value, alternatives = first.get(at), tuple(_CLASSES.values())
            type_ = _CLASSES.get(type(value), types.STRING)
            if value is None:
                type_ = typed[name].type if name in typed else type_
                alternatives += (types.INT, types.SMALLINT, types.TIMESTAMP, _decimal(*sizes[at]))
                columns.append(SourceColumn(name, type_, LOOSE, alternatives))
            elif isinstance(value, Decimal):
                columns.append(SourceColumn(name, _decimal(*sizes[at]), "plain"))
            elif type_ == types.STRING:
                columns.append(SourceColumn(name, type_, "other"))
            else:
                columns.append(
                    SourceColumn(name, types.TIMESTAMP if getattr(value, "tzinfo", None) else type_, "plain")
                )
        return columns

    def selected(self, output: Output) -> str:
        source, value = output.source, self.value(output.source)
        if as_text_ := _TIMES_AS_TEXT.get(self.dialect, {}).get(source.type.kind):
            return as_text_.format(value)
        if output.type == types.STRING and source.native in ("other", LOOSE):
            return _AS_TEXT.get(self.dialect, "CAST({} AS VARCHAR)").format(value)
        return f"CAST({value} AS DOUBLE PRECISION)" if source.native == "real" else value

    def compared(self, column: SourceColumn, comparison: Comparison, bind: Bind) -> str | None:
        value, kind = self.value(column), column.type.kind
        if column.native not in ("plain", "text"):
            return None
        if not comparison.values or is_exact_number(column.type) or kind is Kind.DATE:
            return comparison.sql(value, bind)
        if kind is Kind.STRING:
            return comparison.sql(value, bind) if all(str(each).isascii() for each in comparison.values) else None
        return _by_second(value, comparison, bind, kind is Kind.TIMESTAMP) if kind in TIMESTAMP_KINDS else None

    def arrays(self, sql: str, parameters: Any, outputs: Sequence[Output]) -> Iterator[list[pa.Array]]:
        with _explained(self.place), self._run(sql, parameters, streams=True) as result:
            yield from fetched_arrays(result.fetchmany, outputs)


def _by_second(value: str, comparison: Comparison, bind: Bind, has_zone: bool) -> str | None:
    """Bounds widened to whole seconds, since a driver may drop or round a fraction."""
    seconds = [each.replace(tzinfo=UTC).timestamp() // 1 for each in comparison.values if isinstance(each, datetime)]

    def at(second: float) -> Value:
        return datetime.fromtimestamp(second, UTC).replace(tzinfo=UTC if has_zone else None)

    bounds = []
    with suppress(ValueError, OverflowError):
        if comparison.operator in (">", ">=", "=", "IN"):
            bounds.append(f"{value} >= {bind(at(min(seconds) - 1))}")
        if comparison.operator in ("<", "<=", "=", "IN"):
            bounds.append(f"{value} <= {bind(at(max(seconds) + 1))}")
    return f"({' AND '.join(bounds)})" if bounds else None
