"""One DuckDB connection, with its relations and its folder for temporary files."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
from sqlglot import exp

from contractforge.delta.files import DataFile, TableFiles
from contractforge.delta.rows import RowStream
from contractforge.engines.base import Relation
from contractforge.engines.embedded.arrow_types import schema_of
from contractforge.engines.embedded.copies import Copies, are_small
from contractforge.engines.embedded.failures import duckdb_errors
from contractforge.engines.embedded.parquet import FILE_NUMBER, ORDERED_KINDS, rows_query, skipped_files_query
from contractforge.engines.embedded.planner import SchemaPlanner
from contractforge.errors import StorageError, UsageError
from contractforge.redaction import without_partition_values
from contractforge.spark_sql import SESSION_SETUP, duckdb_type, quote_name, quote_text, translate
from contractforge.sql.types import INTEGER_DIGITS, Column, Schema
from contractforge.storage.locations import Remote
from contractforge.storage.scratch import ScratchFolder

_RELATION_NAME = re.compile(r'"_cf_\w+"')
_LIMIT = re.compile(r"\bLIMIT\b")
_MAY_SPLIT_CSV = "(getvariable('keeps_csv_whole') IS NULL)"
T = TypeVar("T")
# DuckDB's own default, most of the machine, is too much for a worker that runs several tasks.
_DEFAULT_MEMORY_LIMIT = """SELECT least(
    parse_formatted_bytes(current_setting('memory_limit')), greatest(current_setting('threads'), 2) * 1150000000
)"""


def configure(connection: duckdb.DuckDBPyConnection) -> None:
    for statement in ("SET enable_progress_bar = false", "SET python_enable_replacements = false", *SESSION_SETUP):
        connection.execute(statement)


class Session:
    def __init__(self, memory_limit: str | None) -> None:
        self._memory_limit = memory_limit
        self._scratch = ScratchFolder()
        self._inputs: dict[str, set[Remote | RowStream]] = {}
        """A view's quoted name to the remote files and delta-rs streams that it reads."""
        self._splitting_views: set[str] = set()
        """The views that read CSV with several threads."""
        self._csv_checks: list[Callable[[], bool]] = []
        self._scans: dict[str, TableFiles] = {}
        self.planner = SchemaPlanner()
        self.copies = Copies(Path(self._scratch.name))

    @cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": self._scratch.name}
        try:
            connection = duckdb.connect(
                config=settings | ({"memory_limit": self._memory_limit} if self._memory_limit else {})
            )
        except duckdb.Error as error:
            raise UsageError(f"the memory limit '{self._memory_limit}' was refused: {error}") from None
        configure(connection)
        if not self._memory_limit:
            [(allowed,)] = connection.execute(_DEFAULT_MEMORY_LIMIT).fetchall()
            connection.execute(f"SET memory_limit = '{allowed}B'")
        return connection

    @cached_property
    def _ranged_address(self) -> Callable[[Remote], str]:
        from contractforge.engines.embedded.ranges import RangeFileSystem  # fsspec is slow to import

        self.connection.register_filesystem(file_system := RangeFileSystem())
        return file_system.address

    def close(self) -> None:
        if "connection" in self.__dict__:
            self.connection.close()
        self._scratch.cleanup()

    @contextmanager
    def one_thread(self) -> Iterator[None]:
        [(threads,)] = self.connection.execute("SELECT current_setting('threads')").fetchall()
        self.connection.execute("SET threads = 1")
        try:
            yield
        finally:
            self.connection.execute(f"SET threads = {threads}")

    def temporary_file(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch.name), name)

    def _inputs_of(self, sql: str) -> set[Remote | RowStream]:
        return {each for name in set(_RELATION_NAME.findall(sql)) for each in self._inputs.get(name, ())}

    def _download_inputs(self, sql: str) -> None:
        self.copies.download({each for each in self._inputs_of(sql) if isinstance(each, Remote)})

    def may_split_csv(self, is_well_formed: Callable[[], bool]) -> str:
        """The value of `read_csv`'s option `parallel`, for files that are large enough to be divided among threads."""
        self._csv_checks.append(cache(is_well_formed))
        return _MAY_SPLIT_CSV

    def _splits_csv(self, sql: str) -> bool:
        return _MAY_SPLIT_CSV in sql or not self._splitting_views.isdisjoint(_RELATION_NAME.findall(sql))

    def _run(self, sql: str, run: Callable[[], T]) -> T:
        """Run SQL that may read a table or a source. Such SQL never goes straight to the connection.

        In a parallel CSV read, each thread starts at a line break and guesses whether it is inside quotes. A wrong
        guess fails the query, in a cast or in the reader's final check. A single thread needs no guess, but ignores an
        unclosed quote. So a single thread is used only for a sample, or for files known to be well formed.
        """
        self._download_inputs(sql)
        if not self._splits_csv(sql):
            return run()
        if not _LIMIT.search(sql):  # a LIMIT would end the read before the reader's final check
            try:
                return run()
            except (duckdb.DataError, duckdb.InvalidInputException, duckdb.NotImplementedException):
                if not all(is_well_formed() for is_well_formed in self._csv_checks):
                    raise
        self.connection.execute("SET VARIABLE keeps_csv_whole = true")
        try:
            return run()
        finally:
            self.connection.execute("RESET VARIABLE keeps_csv_whole")

    def fetch(self, sql: str) -> pa.Table:
        return self._run(sql, lambda: self.connection.sql(sql).to_arrow_table())

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(sql, lambda: self.connection.execute(sql).fetchall())

    def create(self, kind: str, sql: str, schema: Schema, options: str = "") -> Relation:
        relation = self.planner.declare(schema)
        statement = f"CREATE TEMP {kind} {quote_name(relation.name)} {options} AS {sql}"
        with duckdb_errors():
            self.connection.execute(statement) if kind == "VIEW" else self.execute(statement)
        self._inputs[quote_name(relation.name)] = self._inputs_of(sql) if kind == "VIEW" else set()
        if kind == "VIEW" and self._splits_csv(sql):
            self._splitting_views.add(quote_name(relation.name))
        return relation

    def define(self, kind: str, query: exp.Query) -> Relation:
        translated = translate(query, self.planner.schemas)
        # Binding a view rebinds every view below it, so binding is deferred unless DuckDB might refuse the SQL.
        is_simple = not query.find(exp.Anonymous, exp.Cast, exp.Subquery, exp.Exists)
        options = "WITH (DEFER_BINDING)" if kind == "VIEW" and is_simple else ""
        return self.create(kind, translated.sql, translated.schema, options)

    def typed(self, origin: str, schema: Schema | None = None) -> Relation:
        """A view of `origin`, a FROM clause, with each column cast to the DuckDB type of its Spark type."""
        with duckdb_errors():
            found = self.connection.sql(f"SELECT * FROM {origin} LIMIT 0").to_arrow_reader().read_all().schema
        schema = schema or schema_of(found)
        outputs = []
        for column, field in zip(schema, found, strict=True):
            name = quote_name(field.name)
            if not column.type.is_supported:  # DuckDB computes this only for a query that uses the column
                refusal = quote_text(f"the column {column.name} is {column.type}, which only Spark can read")
                outputs.append(f"error({refusal}) AS {quote_name(column.name)}")
                continue
            value = f"CAST({name} AS {duckdb_type(column.type)})"
            if pa.types.is_timestamp(field.type) and field.type.unit == "ns":
                refusal = quote_text("a timestamp has nanoseconds, and Delta holds microseconds")
                value = f"CASE WHEN epoch_ns({name}) % 1000 <> 0 THEN error({refusal}) ELSE {value} END"
            outputs.append(f"{value} AS {quote_name(column.name)}")
        return self.create("VIEW", f"SELECT {', '.join(outputs)} FROM {origin}", schema)

    def registered(self, rows: object) -> str:
        name = f"{self.planner.declare(Schema(())).name}_arrow"
        with duckdb_errors():
            self.connection.register(name, rows)
        return quote_name(name)

    def scan(self, table: TableFiles) -> Relation:
        rows = self.read(table, table.all) if table.are_readable else self._stream(table, None)
        self._scans[rows.name] = table
        return rows

    def read(self, table: TableFiles, files: Sequence[DataFile], *, numbered: bool = False) -> Relation:
        """A view of some of the table's files. If `numbered`, it has the extra column `FILE_NUMBER`."""
        folder, copied = table.location, []
        addresses: Sequence[object]
        if isinstance(folder, Path):
            addresses = [_existing_file(folder, file) for file in files]
        elif are_small(files):
            copied = [folder / file.path for file in files]
            addresses = list(map(self.copies.reserve, copied))
        else:
            addresses = [self._ranged_address(replace(folder / file.path, size=file.size)) for file in files]
        query = rows_query(table.info, files, addresses)
        query = query if numbered else f"SELECT * EXCLUDE ({FILE_NUMBER}) FROM ({query})"
        rows = self.create("VIEW", query, table.info.schema)
        self._inputs[quote_name(rows.name)].update(copied)
        return rows

    def _stream(self, table: TableFiles, predicate: str | None) -> Relation:
        origin = self.registered(stream := RowStream(table, predicate))
        self._inputs[origin] = {stream}
        return self.typed(origin, table.info.schema)

    def files_in_range(
        self, table: TableFiles, files: list[DataFile], column: Column, least: str, greatest: str | None
    ) -> list[DataFile]:
        """The files whose statistics allow a value between the two SQL expressions."""
        if not files or column.type.kind not in ORDERED_KINDS:
            return files
        with duckdb_errors():
            found = self.execute(skipped_files_query(table, column, least, greatest))
        skipped = {table.all[n].path for (n,) in found}
        return [file for file in files if file.path not in skipped]

    def narrow(self, rows: Relation, column: Column, least: str, greatest: str | None) -> Relation:
        name, scanned = quote_name(column.name), self._scans.get(rows.name)

        def within(literal: Callable[[str], str]) -> str:
            rest = f"OR {name} IS NULL" if greatest is None else f"AND {name} <= {literal(greatest)}"
            return f"{name} >= {literal(least)} {rest}"

        def for_duckdb(text: str) -> str:
            return f"CAST({quote_text(text)} AS {duckdb_type(column.type)})"

        def for_delta_rs(text: str) -> str:
            return str(int(text)) if column.type.kind in INTEGER_DIGITS else exp.Literal.string(text).sql()

        if scanned and scanned.are_readable:
            ends = for_duckdb(least), None if greatest is None else for_duckdb(greatest)
            rows = self.read(scanned, self.files_in_range(scanned, scanned.all, column, *ends))
        elif scanned and column.type.kind in ORDERED_KINDS:  # DuckDB pushes no filter into delta-rs's stream
            rows = self._stream(scanned, within(for_delta_rs))
        return self.create("VIEW", f"SELECT * FROM {quote_name(rows.name)} WHERE {within(for_duckdb)}", rows.schema)

    def stream_for_delta(self, rows: Relation) -> pa.RecordBatchReader:
        if any(isinstance(each, RowStream) for each in self._inputs_of(quote_name(rows.name))):
            # delta-rs pulls the rows on its own threads, and panics if such a thread starts a delta-rs scan.
            rows = self.create("TABLE", f"FROM {quote_name(rows.name)}", rows.schema)
        return self.stream(f"FROM {quote_name(rows.name)}")

    def stream(self, sql: str) -> pa.RecordBatchReader:
        return self._run(sql, lambda: self.connection.sql(sql).to_arrow_reader(122_880))


def _existing_file(folder: Path, file: DataFile) -> Path:
    """DuckDB's own error for a missing or truncated file would be reported as the source's fault."""
    if not (path := folder / file.path).is_file() or path.stat().st_size < file.size:
        shown = without_partition_values(str(path))
        raise StorageError(f"a file of the table in {folder} can't be read: {shown} is missing or incomplete")
    return path
