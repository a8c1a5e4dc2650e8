"""A SQLite file. SQLite doesn't enforce a column's declared type, so every value is checked."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from contractforge.errors import DataError, SourceRefusedError, SourceUnavailableError, UsageError, suggestion
from contractforge.extras import require_extras
from contractforge.redaction import without_values
from contractforge.sources.databases.client import Bind, Client, Described, Origin, Output, SourceColumn, fetched_arrays
from contractforge.sources.databases.client_reading import LOOSE
from contractforge.sources.databases.conditions import Comparison
from contractforge.sources.databases.postgres_types import UNDECLARED_NUMERIC
from contractforge.sql import types
from contractforge.sql.types import MAX_PRECISION, Schema, SqlType

if TYPE_CHECKING:
    from sqlalchemy import Inspector

_DECLARED = {
    "INT": types.BIGINT,
    "CHAR|CLOB|TEXT": types.STRING,
    "REAL|FLOA|DOUB": types.DOUBLE,
    "^BOOL": types.BOOLEAN,
    "^TIMESTAMP(TZ|.* WITH TIME ZONE)": types.TIMESTAMP,
    "^(DATETIME|TIMESTAMP)": types.TIMESTAMP_NTZ,
    "^DATE$": types.DATE,
    "^(DECIMAL|NUMERIC)": UNDECLARED_NUMERIC,
}
"""The first three are SQLite's own rules, in its order."""
_INFERRED = (types.BIGINT, types.DOUBLE, types.STRING, types.BINARY)
_TIMES = (types.DATE, types.TIMESTAMP, types.TIMESTAMP_NTZ)
_WITH_DECLARED_TYPE, _WITHOUT_DECLARED_TYPE = f"{LOOSE}, declared", f"{LOOSE}, inferred"
_IN_A_DOUBLE = f"BETWEEN {-(2**53)} AND {2**53}"
_VIEW = "contractforge_query"
_DATES_REMEDY = ". A date is text in ISO form, and one with an offset from UTC needs the type timestamp"


@contextmanager
def open_sqlite(file: Path, timeout_seconds: float) -> Iterator[Client]:
    if not file.is_file():
        raise SourceUnavailableError(f"{file}: no such file")
    with _explained(str(file)):
        connection = sqlite3.connect(
            f"{file.absolute().as_uri()}?mode=ro", timeout_seconds, isolation_level=None, uri=True
        )
    with closing(connection):
        yield SqliteClient(connection, str(file))


@contextmanager
def _explained(place: str, outputs: Sequence[Output] = ()) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code, message = getattr(error, "sqlite_errorname", ""), str(error)
        if undecoded := re.match(r"Could not decode to UTF-8 column 'c(\d+)'", message):
            raise DataError(
                f"the column '{outputs[int(undecoded[1])].source.name}' holds bytes that are not UTF-8 text; "
                "give it the type binary in read.schema"
            ) from None
        if code.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            raise DataError(f"{place} is not a SQLite database, or is damaged or encrypted: {message}") from None
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_PROTOCOL", "SQLITE_FULL")):
            raise SourceUnavailableError(f"{place}: {message}") from None
        if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY_")):
            raise SourceUnavailableError(
                f"{place} can't be opened: {message}. A file in WAL mode, or with a journal left over, "
                "needs a folder that this user may write to"
            ) from None
        shown = message if message.startswith(("no such", "ambiguous")) else without_values(message)
        shown = f"syntax error {shown}" if message.endswith("syntax error") else shown
        raise SourceRefusedError(f"{place} refused the query: {shown}") from None


def _declared_type(text: str) -> SqlType | None:
    if size := re.fullmatch(r"(?:DECIMAL|NUMERIC) *\( *(\d+) *(?:, *(\d+) *)?\)", text.upper()):
        precision, scale = int(size[1]), int(size[2] or 0)
        if max(scale, 1) <= precision <= MAX_PRECISION:
            return types.decimal(precision, scale)
    return next((type_ for pattern, type_ in _DECLARED.items() if re.search(pattern, text.upper())), None)


class SqliteClient(Client):
    dialect, parameter_style = "sqlite", "qmark"

    def __init__(self, connection: sqlite3.Connection, place: str) -> None:
        self._connection, self.place, self.warnings = connection, place, []
        self.rows("PRAGMA trusted_schema = OFF")
        self.rows("BEGIN")

    def quoted(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with _explained(self.place):
            return self._connection.execute(sql).fetchall()

    def inspector(self) -> Inspector:
        require_extras("sqlalchemy")
        import sqlalchemy

        engine = sqlalchemy.create_engine(
            "sqlite://", creator=lambda: self._connection, poolclass=sqlalchemy.StaticPool
        )
        return sqlalchemy.inspect(engine)

    def describe(self, origin: Origin, typed: Schema | None) -> Described:
        schema, name = "temp", _VIEW
        if origin.query is None:
            schema, name = "main", self._table(origin)
        else:  # a view gives the declared types of a query's columns, and accepts nothing but a query
            self.rows(f"CREATE TEMP VIEW {_VIEW} AS SELECT * FROM (\n{origin.query}\n)")
        sql = f"{schema}.{self.quoted(name)} AS q"
        listed = self.rows(f"PRAGMA {schema}.table_xinfo({self.quoted(name)})")
        written = {column: text for _, column, text, *_, hidden in listed if hidden != 1}
        if repeated := next((n for n in written if re.search(r":\d+$", n) and n.rpartition(":")[0] in written), None):
            raise UsageError(f"two of the source's columns are named '{repeated.rpartition(':')[0]}'; use aliases")
        declared = {column: _declared_type(text) for column, text in written.items()}
        loose = {column: written[column] for column, type_ in declared.items() if not type_}
        if typed is None:
            inferred = dict.fromkeys(loose, types.STRING)
        else:
            inferred = {column: typed[column].type for column in loose if column in typed}
            inferred |= self._infer(sql, {column: text for column, text in loose.items() if column not in typed})
        columns = [
            SourceColumn(column, type_, _WITH_DECLARED_TYPE)
            if type_
            else SourceColumn(column, inferred[column], _WITHOUT_DECLARED_TYPE, _INFERRED)
            for column, type_ in declared.items()
        ]
        return Described(sql, columns)

    def _table(self, origin: Origin) -> str:
        *schema, name = (part for part, _ in origin.table)
        names = [each for (each,) in self.rows("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")]
        if [part.lower() for part in schema] not in ([], ["main"]) or name.lower() not in map(str.lower, names):
            written = ".".join([*schema, name])
            raise SourceRefusedError(f"source.table: {self.place} has no table {written}.{suggestion(written, names)}")
        return name

    def _infer(self, sql: str, written: dict[str, str]) -> dict[str, SqlType]:
        """The narrowest type that holds all of a column's values, in one pass over the rows."""
        if not written:
            return {}
        classes = ", ".join(
            f"group_concat(DISTINCT CASE WHEN typeof({value}) = 'integer' AND {value} + 0 NOT {_IN_A_DOUBLE}"
            f" THEN 'long' ELSE nullif(typeof({value}), 'null') END)"
            for value in (f"q.{self.quoted(name)}" for name in written)
        )
        [found] = self.rows(f"SELECT {classes} FROM {sql}")
        inferred = {}
        for (name, text), listed in zip(written.items(), found, strict=True):
            held = set((listed or ("blob" if self._is_declared_blob(name, text) else "text")).split(","))
            fitting = zip(
                ({"integer", "long"}, {"integer", "real"}, {"blob"}), (*_INFERRED[:2], types.BINARY), strict=True
            )
            inferred[name] = next((type_ for classes_, type_ in fitting if held <= classes_), types.STRING)
        return inferred

    def _is_declared_blob(self, name: str, written: str) -> bool:
        """Newer SQLite also reports BLOB for a view's untyped column, so check that a table declares it."""
        declared = (
            "SELECT c.name FROM sqlite_master AS t, pragma_table_xinfo(t.name) AS c"
            " WHERE t.type = 'table' AND t.rootpage > 0 AND c.type LIKE '%BLOB%'"
        )
        return "BLOB" in written.upper() and (name,) in self.rows(declared)

    def selected(self, output: Output) -> str:
        value = self.value(output.source)
        if output.type == types.BINARY:
            return f"CASE typeof({value}) WHEN 'text' THEN CAST({value} AS BLOB) ELSE {value} END"
        return value

    def compared(self, column: SourceColumn, comparison: Comparison, bind: Bind) -> str | None:
        """A value of another storage class than the column's is kept too, so that the load can report it."""
        value = self.value(column)
        if not comparison.values:
            return comparison.sql(value, bind)
        if column.type == types.STRING:
            return f"({comparison.sql(f'{value} COLLATE BINARY', bind)} OR typeof({value}) NOT IN ('text', 'null'))"
        if column.type == types.BIGINT and all(isinstance(each, int) for each in comparison.values):
            # Texts and blobs sort after every number. Unlike typeof, this test can use an index.
            return f"({comparison.sql(value, bind)} OR {value} >= '')"
        return _by_day(value, comparison, bind) if column.type in _TIMES else None

    def arrays(self, sql: str, parameters: Any, outputs: Sequence[Output]) -> Iterator[list[pa.Array]]:
        with _explained(self.place, outputs):
            yield from fetched_arrays(self._connection.execute(sql, parameters or ()).fetchmany, outputs, _DATES_REMEDY)


def _by_day(value: str, comparison: Comparison, bind: Bind) -> str | None:
    """Compare by day, with a margin: only a time's date part sorts correctly as text, and a UTC offset can shift it."""
    days = [each.toordinal() for each in comparison.values if isinstance(each, date)]
    bounds = []
    if comparison.operator in (">", ">=", "=", "IN") and min(days) > 1:
        bounds.append(f"{value} >= {bind(date.fromordinal(min(days) - 1).isoformat())}")
    if comparison.operator in ("<", "<=", "=", "IN") and max(days) + 2 <= date.max.toordinal():
        bounds.append(f"{value} < {bind(date.fromordinal(max(days) + 2).isoformat())}")
    is_other = f"{value} NOT GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*' OR typeof({value}) = 'blob'"
    return f"({' AND '.join(bounds)} OR {is_other})" if bounds else None
