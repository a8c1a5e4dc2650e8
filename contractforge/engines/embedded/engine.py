"""The embedded engine: DuckDB answers translated queries, and delta-rs commits their rows."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from sqlglot import exp

from contractforge.contracts.file_options import FileOptions
from contractforge.contracts.names import TableName
from contractforge.engines.base import Relation, Replace, Write
from contractforge.engines.embedded.arrow_types import schema_of
from contractforge.engines.embedded.commits import commit_rows
from contractforge.engines.embedded.failures import duckdb_errors
from contractforge.engines.embedded.json_inference import schema_of_records
from contractforge.engines.embedded.planner import SchemaPlanner
from contractforge.engines.embedded.translation import SESSION_SETUP, duckdb_type, quote_name, quote_text, translate
from contractforge.engines.frames import arrow_table
from contractforge.errors import DataError, SourceUnavailableError, UsageError
from contractforge.sources.json_files import with_text_leaves
from contractforge.sources.text_files import is_plain_utf8, mixes_line_ends, open_text
from contractforge.sql.fitting import fits
from contractforge.sql.types import INTEGER_DIGITS, STRING, Column, Kind, Schema
from contractforge.storage.base import Table, Transaction
from contractforge.storage.folder import FolderTable, delta_errors, open_at

_MAX_RECORD_BYTES = 64 * 1024 * 1024
_STRING_OR_LONG_NUMBER = r'("(?:[^"\\]|\\.)*")|(-?[0-9.]{16,}(?:[eE][-+]?[0-9]+)?)'


class _Snapshot:
    """delta-rs's stream can be read only once, so each of DuckDB's scans gets a new one."""

    def __init__(self, delta: DeltaTable, predicate: str | None = None) -> None:
        self._delta = delta
        self._predicate = predicate

    def __arrow_c_schema__(self) -> object:
        return self._delta.scan(predicate=self._predicate).schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._delta.scan(predicate=self._predicate).__arrow_c_stream__()


class EmbeddedEngine:
    def __init__(self, memory_limit: str | None = None) -> None:
        self._memory_limit = memory_limit
        self._planner = SchemaPlanner()
        self._copies: dict[Path, Path] = {}
        self._scanned: dict[str, FolderTable] = {}
        self._reads_delta: set[str] = set()
        """The quoted names of the views that start a scan of a Delta table whenever they are read."""

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="contractforge-")

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": self._scratch.name}
        try:
            connection = duckdb.connect(
                config=settings | ({"memory_limit": self._memory_limit} if self._memory_limit else {})
            )
        except duckdb.Error as error:
            raise UsageError(f"the memory limit '{self._memory_limit}' was refused: {error}") from None
        for statement in ("SET enable_progress_bar = false", "SET python_enable_replacements = false", *SESSION_SETUP):
            connection.execute(statement)
        return connection

    def release(self) -> None:
        if connection := self.__dict__.pop("_connection", None):
            connection.close()
        if scratch := self.__dict__.pop("_scratch", None):
            scratch.cleanup()
        self._planner, self._copies, self._scanned, self._reads_delta = SchemaPlanner(), {}, {}, set()

    def _arrow(self, sql: str) -> Any:
        return self._connection.sql(sql).to_arrow_reader(122_880)

    def _create(self, kind: str, sql: str, schema: Schema) -> Relation:
        relation = self._planner.declare(schema)
        with duckdb_errors():
            self._connection.execute(f"CREATE TEMP {kind} {quote_name(relation.name)} AS {sql}")
        if kind == "VIEW" and any(name in sql for name in self._reads_delta):
            self._reads_delta.add(quote_name(relation.name))
        return relation

    def define(self, query: exp.Query) -> Relation:
        translated = translate(query, self._planner.schemas)
        return self._create("VIEW", translated.sql, translated.schema)

    def materialize(self, query: exp.Query) -> Relation:
        translated = translate(query, self._planner.schemas)
        return self._create("TABLE", translated.sql, translated.schema)

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        translated = translate(query, self._planner.schemas)
        with duckdb_errors():
            found: Any = self._connection.sql(translated.sql).to_arrow_table()
        names = translated.schema.names
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"two of the query's columns are named '{repeated}'; give one an alias")
        try:
            rows: list[dict[str, Any]] = found.rename_columns(names).to_pylist()
        except OverflowError:
            raise DataError("the result holds a date outside the years 1 to 9999; cast it to string") from None
        return rows

    def _typed(self, origin: str, schema: Schema | None = None) -> Relation:
        """What stands after FROM as a relation whose columns have exactly the DuckDB types of their Spark types."""
        with duckdb_errors():
            found = self._arrow(f"SELECT * FROM {origin} LIMIT 0").read_all().schema
        schema = schema or schema_of(found)
        outputs = []
        for column, field in zip(schema, found, strict=True):
            name = quote_name(field.name)
            value = f"CAST({name} AS {duckdb_type(column.type)})"
            if pa.types.is_timestamp(field.type) and field.type.unit == "ns":
                refusal = quote_text("a timestamp has nanoseconds, and Delta holds microseconds")
                value = f"CASE WHEN epoch_ns({name}) % 1000 <> 0 THEN error({refusal}) ELSE {value} END"
            outputs.append(f"{value} AS {quote_name(column.name)}")
        return self._create("VIEW", f"SELECT {', '.join(outputs)} FROM {origin}", schema)

    def _registered(self, rows: object) -> str:
        name = f"{self._planner.declare(Schema(())).name}_arrow"
        with duckdb_errors():
            self._connection.register(name, rows)
        if isinstance(rows, _Snapshot):
            self._reads_delta.add(quote_name(name))
        return quote_name(name)

    def scan(self, table: Table) -> Relation:
        assert isinstance(table, FolderTable)
        rows = self._typed(self._registered(_Snapshot(table.delta)), table.info.schema)
        self._scanned[rows.name] = table
        return rows

    def read_delta(self, path: Path) -> Relation:
        if (table := open_at(path, TableName("source", "delta", path.name))) is None:
            raise SourceUnavailableError(f"there is no Delta table at {path}")
        return self.scan(table)

    def read_frame(self, frame: Any) -> Relation:
        if type(frame).__module__.startswith("pyspark"):
            raise UsageError("a Spark DataFrame as the source needs the spark engine")
        return self._typed(self._registered(arrow_table(frame)))

    def read_parquet(self, files: Sequence[Path]) -> Relation:
        def origin(paths: Sequence[Path]) -> str:
            return f"read_parquet({_paths(paths)}, union_by_name = true, hive_partitioning = false)"

        # DuckDB gives files of different types a common one, even if that rounds.
        layouts = {str(_parquet_schema(file)): file for file in files}
        rows = self._typed(origin(files))
        for file in layouts.values() if len(layouts) > 1 else ():
            blank = {field.name for field in _parquet_schema(file) if pa.types.is_null(field.type)}
            for column in self._typed(origin([file])).schema:
                if column.name not in blank and not fits(column.type, common := rows.schema[column.name].type):
                    raise DataError(
                        f"{file.name} has {column.name} as {column.type}, which doesn't fit the other files' {common}"
                    )
        return rows

    def _as_utf8(self, files: Sequence[Path], options: FileOptions) -> str:
        """DuckDB reads other encodings and archives only with extensions, and refuses mixed line ends."""
        for file in files:
            mixed = file not in self._copies and mixes_line_ends(file, options)
            if file not in self._copies and (mixed or not is_plain_utf8(file, options)):
                self._copies[file] = Path(self._scratch.name) / f"text-{len(self._copies)}"
                with (
                    open_text(file, options, newline=None if mixed else "") as text,
                    self._copies[file].open("w", encoding="utf-8", newline="") as copy,
                ):
                    shutil.copyfileobj(text, copy)
        return _paths([self._copies.get(file, file) for file in files])

    def read_csv(self, files: Sequence[Path], names: Sequence[str], options: FileOptions) -> Relation:
        schema = Schema.of(Column(name, STRING) for name in names)
        dialect = {"delim": options.sep, "quote": options.quote, "escape": options.escape or options.quote}
        return self._typed(
            f"read_csv({self._as_utf8(files, options)}, auto_detect = false, hive_partitioning = false,"
            f" columns = {_columns(schema)}, header = {options.header}, allow_quoted_nulls = false,"
            f" max_line_size = {_MAX_RECORD_BYTES // 8},"
            f" {', '.join(f'{key} = {quote_text(sign)}' for key, sign in dialect.items())})",
            schema,
        )

    def _json_arguments(self, files: Sequence[Path], options: FileOptions) -> str:
        limit = f"maximum_object_size = {_MAX_RECORD_BYTES}"
        return f"{self._as_utf8(files, options)}, format = 'auto', hive_partitioning = false, {limit}"

    def json_schema(self, files: Sequence[Path], options: FileOptions) -> Schema:
        # One record of each structure decides the schema, and so does each with a number that may pass 64 bits.
        with duckdb_errors():
            samples = self._connection.execute(
                f"SELECT any_value(json) FROM read_json_objects({self._json_arguments(files, options)})"
                r" GROUP BY json_structure(json), CASE WHEN regexp_matches(json, '[:,\[]\s*-?\d{19}') THEN json END"
            ).fetchall()
        return schema_of_records(record for (record,) in samples)

    def read_json(self, files: Sequence[Path], schema: Schema, options: FileOptions) -> Relation:
        arguments, text = self._json_arguments(files, options), with_text_leaves(schema)
        if not any(column.type.contains(Kind.DECIMAL) for column in schema):
            return self._typed(f"read_json({arguments}, records = true, columns = {_columns(text)})", text)
        # DuckDB reads a fraction as a double, so a long one is put in quotes first to keep all of its digits.
        marked = f"regexp_replace(json, {quote_text(_STRING_OR_LONG_NUMBER)}, '\\1' || chr(1) || '\\2' || chr(2), 'g')"
        quoted = f"translate(replace({marked}, chr(1) || chr(2), ''), chr(1) || chr(2), '\"\"')"
        structure = quote_text(json.dumps({column.name: duckdb_type(column.type) for column in text}))
        records = f"SELECT json_transform({quoted}, {structure}) AS record FROM read_json_objects({arguments})"
        return self._typed(f"(SELECT record.* FROM ({records}))", text)

    def narrow(self, rows: Relation, column: Column, least: str) -> Relation:
        name = quote_name(column.name)
        if table := self._scanned.get(rows.name):  # DuckDB pushes no filter into delta-rs's stream
            value = exp.Literal.string(least).sql() if column.type.kind not in INTEGER_DIGITS else str(int(least))
            if column.type.kind in (*INTEGER_DIGITS, Kind.STRING, Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMP_NTZ):
                rows = self._typed(
                    self._registered(_Snapshot(table.delta, f"{name} >= {value} OR {name} IS NULL")), rows.schema
                )
        condition = f"{name} >= CAST({quote_text(least)} AS {duckdb_type(column.type)}) OR {name} IS NULL"
        return self._create("VIEW", f"SELECT * FROM {quote_name(rows.name)} WHERE {condition}", rows.schema)

    def optimize(self, table: Table, zorder: Sequence[str]) -> None:
        assert isinstance(table, FolderTable)
        with delta_errors(table.info.name):
            table.delta.optimize.z_order(zorder) if zorder else table.delta.optimize.compact()

    def commit(self, table: Table, write: Write, transaction: Transaction | None) -> None:
        assert isinstance(table, FolderTable)
        rows = self.define(write.as_merge_source()) if isinstance(write, Replace) else write.rows
        if quote_name(rows.name) in self._reads_delta:
            # delta-rs pulls the rows on its own threads, and panics if one of those goes on to start a scan.
            rows = self._create("TABLE", f"SELECT * FROM {quote_name(rows.name)}", rows.schema)
        with duckdb_errors(), delta_errors(table.info.name):
            if not (transaction and table.has_landed(transaction)):
                commit_rows(table, write, self._arrow(f"SELECT * FROM {quote_name(rows.name)}"), transaction)


def _parquet_schema(file: Path) -> pa.Schema:
    try:
        return pq.read_schema(file)
    except pa.ArrowException:
        raise DataError(f"{file.name} is not a complete Parquet file") from None


def _paths(files: Sequence[Path]) -> str:
    # DuckDB takes each path as a pattern, so a name such as `sales[1].csv` has to be escaped.
    literal = ("".join(f"[{char}]" if char in "*?[" else char for char in str(file)) for file in files)
    return f"[{', '.join(map(quote_text, literal))}]"


def _columns(schema: Schema) -> str:
    return "{" + ", ".join(f"{quote_name(c.name)}: {quote_text(duckdb_type(c.type))}" for c in schema) + "}"
