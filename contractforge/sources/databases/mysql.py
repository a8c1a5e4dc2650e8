"""MySQL and MariaDB, through PyMySQL."""

from __future__ import annotations

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pymysql
from pymysql.constants import CR

from contractforge.contracts.sources import Source
from contractforge.errors import ContractForgeError, DataError, SourceRefusedError, SourceUnavailableError, UsageError
from contractforge.redaction import without_values
from contractforge.sources.databases.addresses import server_of
from contractforge.sources.databases.client import Bind, Client, Described, Origin, Output, SourceColumn
from contractforge.sources.databases.conditions import Comparison
from contractforge.sources.databases.mysql_packets import RowStream, is_error
from contractforge.sources.databases.mysql_settings import MysqlSettings, mysql_settings
from contractforge.sources.databases.mysql_types import column_of, parsed, sent_as
from contractforge.sql import types
from contractforge.sql.types import Kind, Schema

if TYPE_CHECKING:
    from sqlalchemy import Inspector

_SET_UP = (
    # A server's own values for these settings could shift times, or silently truncate a result.
    "SET time_zone = '+00:00', sql_select_limit = 18446744073709551615, group_concat_max_len = 1073741824,"
    " sql_auto_is_null = 0, net_write_timeout = 3600",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "START TRANSACTION READ ONLY",
)
_MODES_THAT_CHANGE_VALUES = ("NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL", "PAD_CHAR_TO_FULL_LENGTH")
_LOGIN_ERRORS = (1044, 1045, 1049, 1130, 1251, 1698, 1820, 1862, 2026, 2059, 2061, 3118, 3159, 4151)
_NAME_ERRORS = (1046, 1052, 1054, 1060, 1142, 1143, 1146, 1227, 1305, 1356, 1370, 1792)
"""These messages name tables and columns, and quote no value."""
_TRANSIENT = (
    *(1021, 1037, 1038, 1040, 1041, 1053, 1114, 1129, 1135, 1203, 1205, 1213, 1226, 1317, 1412, 1927, 1969),
    *(1047, 3024, 3032, 3169, 4031),
    *range(1152, 1162),
    *range(2000, 3000),
)
_TRUNCATION_WARNINGS = (1260, 1301, 1931)
"""Warnings that a value or the result is incomplete."""


@contextmanager
def open_mysql(source: Source, timeout_seconds: float | None = None) -> Iterator[Client]:
    settings, place = mysql_settings(source, timeout_seconds), server_of(source.address)
    arguments = settings.arguments
    with _explained(place):
        # The connect timeout also applies to a server that accepts the connection and then sends nothing.
        waits = {"read_timeout": arguments["connect_timeout"]}
        connection = pymysql.connect(
            **arguments | waits, charset="utf8mb4", local_infile=False, autocommit=True, program_name="contractforge"
        )
    connection._read_timeout = arguments["read_timeout"]  # type: ignore[attr-defined]
    try:
        yield MysqlClient(connection, settings, place)
    finally:
        with suppress(pymysql.Error):
            connection.close()


@contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except pymysql.Error as error:
        raise _own_error(place, error) from None
    except OSError as error:
        raise SourceUnavailableError(f"{place}: the connection was lost: {error.strerror or error}") from None


def _own_error(place: str, error: pymysql.Error) -> ContractForgeError:
    code, message = (*error.args, "", "")[:2]
    cause = getattr(error, "original_exception", None)
    is_tls_refusal = isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError | ssl.SSLSyscallError)
    if code in _LOGIN_ERRORS or is_tls_refusal:
        return SourceRefusedError(f"{place} refused the connection: {message}")
    if not isinstance(code, int) or code in (0, *_TRANSIENT):
        return SourceUnavailableError(f"{place}: {message or 'the connection was lost'}")
    shown = message if code in _NAME_ERRORS else without_values(message)
    return SourceRefusedError(f"{place} refused the query: {shown} (error {code})")


class MysqlClient(Client):
    parameter_style = "format"

    def __init__(self, connection: Any, settings: MysqlSettings, place: str) -> None:
        self._connection, self._settings, self.place = connection, settings, place
        self.dialect = "mariadb" if "mariadb" in connection.get_server_info().lower() else "mysql"
        self.warnings = [f"the property {name} has no effect without a JDBC driver" for name in settings.unread]
        [(modes,)] = self.rows("SELECT @@sql_mode")
        kept = ",".join(mode for mode in modes.split(",") if mode not in _MODES_THAT_CHANGE_VALUES)
        for statement in (f"SET sql_mode = {connection.escape(kept)}", *_SET_UP):
            self.rows(statement)

    def quoted(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with _explained(self.place), self._connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def inspector(self) -> Inspector:
        import sqlalchemy

        engine = sqlalchemy.create_engine(
            f"{self.dialect}+pymysql://", creator=lambda: self._connection, poolclass=sqlalchemy.StaticPool
        )
        return sqlalchemy.inspect(engine)

    def describe(self, origin: Origin, typed: Schema | None) -> Described:
        sql, listed = f"(\n{origin.query}\n) AS q", "*"
        if origin.query is None:
            if len(origin.table) > 2:
                raise UsageError("source.table: write table, or database.table")
            table = ".".join(self.quoted(name) for name, _ in origin.table)
            # A star would leave out the invisible columns, and one of them may be the key.
            listed = ", ".join(self.quoted(name) for name, *_ in self.rows(f"SHOW COLUMNS FROM {table}"))
            sql = f"{table} AS q"
        with _explained(self.place), self._connection.cursor() as cursor:
            cursor.execute(f"SELECT {listed} FROM {sql} LIMIT 0")
            return Described(sql, [column_of(field, self._settings) for field in cursor._result.fields])

    def selected(self, output: Output) -> str:
        return sent_as(self.value(output.source), output)

    def compared(self, column: SourceColumn, comparison: Comparison, bind: Bind) -> str | None:
        value = self.value(column)
        if column.native == "date" and self._settings.zero_dates_are_null:
            # A date before the year 1 is a zero date, or else a date that the load refuses.
            return f"({comparison.sql(value, bind)} OR {value} < '0001-01-01')"
        if not comparison.values:
            return comparison.sql(value, bind)
        if column.native == "text" and not all(str(each).isascii() for each in comparison.values):
            value = f"CONVERT({value} USING utf8mb4)"  # the column's character set may lack the value's characters
        elif column.native == "year" and column.type != types.DATE:
            value = f"{value} + 0"  # compared with a YEAR, the number 24 means 2024
        elif column.type.kind is Kind.DECIMAL and column.type.scale and comparison.operator == "IN":
            # MariaDB rounds a quotient to its declared places for `=`, and not for IN.
            return "(" + " OR ".join(f"{value} = {bind(each)}" for each in comparison.values) + ")"
        elif column.native not in ("text", "number", "long decimal", "date") or column.type == types.BOOLEAN:
            return None
        return comparison.sql(value, bind)

    def arrays(self, sql: str, parameters: Any, outputs: Sequence[Output]) -> Iterator[list[pa.Array]]:
        connection = self._connection
        with _explained(self.place):
            connection.query(connection.cursor().mogrify(sql, parameters), unbuffered=True)
            connection._result.unbuffered_active = False  # or PyMySQL would wait for the rows that are read here
            stream = RowStream(self._receive, len(outputs))
            for cells in stream:
                yield [parsed(each, output, self._settings) for each, output in zip(cells, outputs, strict=True)]
            if is_error(stream.last_payload):
                pymysql.err.raise_mysql_exception(stream.last_payload)
        if int.from_bytes(stream.last_payload[1:3], "little"):
            self._check_warnings()

    def _receive(self, most: int) -> bytes:
        if not (data := self._connection._rfile.read1(most)):
            raise pymysql.OperationalError(CR.CR_SERVER_LOST, "the connection was lost before the last row")
        return bytes(data)

    def _check_warnings(self) -> None:
        found = {code: without_values(text) for level, code, text in self.rows("SHOW WARNINGS") if level != "Note"}
        if cut := next((code for code in _TRUNCATION_WARNINGS if code in found), None):
            raise DataError(f"{self.place} cut the query's result short: {found[cut]} (warning {cut})")
        self.warnings += [f"{self.place} warned: {text} (warning {code})" for code, text in found.items()]
