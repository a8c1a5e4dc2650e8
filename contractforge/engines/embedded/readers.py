"""The embedded engine's sources. What DuckDB can't read by itself is first written to a local file that it can."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from contractforge.contracts.file_options import FileOptions
from contractforge.contracts.names import TableName
from contractforge.delta.files import TableFiles
from contractforge.delta.store import open_at
from contractforge.engines import nanoseconds
from contractforge.engines.base import Relation
from contractforge.engines.embedded.avro_copies import avro_as_parquet
from contractforge.engines.embedded.json_inference import infer_json_schema
from contractforge.engines.embedded.parquet import list_of, paths
from contractforge.engines.embedded.session import Session
from contractforge.engines.file_labels import NO_LABELS, FileLabels
from contractforge.engines.frames import arrow_table, is_spark_frame, text_table, write_parquet
from contractforge.errors import DataError, SourceUnavailableError, UsageError
from contractforge.file_formats import csv_files, csv_text
from contractforge.file_formats.file_faults import FileFaultError
from contractforge.file_formats.json_files import with_text_decimals
from contractforge.file_formats.text_files import is_plain_utf8, mixes_line_ends, open_text, recode
from contractforge.spark_sql import duckdb_type, quote_name, quote_text
from contractforge.sql.fitting import fits
from contractforge.sql.types import STRING, Column, Kind, Schema
from contractforge.storage.locations import Location, open_bytes, size_of

_RECORD_LIMITS = {"csv": 8 << 20, "json": 64 << 20}
_SHORT_JSON_RECORD = 4 << 20
"""DuckDB's buffers are twice the record limit, and small buffers are faster, so this limit is tried first."""
_INEXACT_NUMBER = "|".join([r"\d{20}|-\d{19}|\d{16}[eE]", *(rf"\d{{{n}}}\.\d{{{15 - n}}}" for n in range(1, 16))])
"""A fraction of 15 digits or more, or a whole number that may not fit 64 bits."""
_STRING_OR_LONG_NUMBER = r'("(?:[^"\\]|\\.)*")|(-?[0-9.]{16,}(?:[eE][-+]?[0-9]+)?)'


class EmbeddedReaders:
    jdbc = None
    record_limits = _RECORD_LIMITS

    def __init__(self, session: Session) -> None:
        self._session = session
        self._recoded: dict[Location, Location] = {}
        self._with_short_records: set[Location] = set()

    def temporary_file(self, name: str) -> Path:
        return self._session.temporary_file(name)

    def reachable(self, files: Sequence[Location]) -> list[Location]:
        def local(file: Location) -> Location:
            if isinstance(file, Path):
                return file
            file.download(copy := self.temporary_file(file.name))
            return copy

        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(local, files))

    def delta(self, path: Location) -> Relation:
        if (table := open_at(path, TableName("source", "delta", path.name))) is None:
            raise SourceUnavailableError(f"there is no Delta table at {path}")
        return self._session.scan(TableFiles(table))

    def frame(self, frame: Any) -> Relation:
        if is_spark_frame(frame):
            raise UsageError("a Spark DataFrame as the source needs the spark engine")
        return self._session.typed(self._session.registered(arrow_table(frame)))

    def texts(self, columns: Mapping[str, Sequence[str | None]]) -> Relation:
        if any(len(values) != 1 or "\0" in (values[0] or "") for values in columns.values()):
            return self.frame(text_table(columns))
        # Literals are safe, as DuckDB logs no query, and Arrow's scanner takes longer to import than a small load takes
        # to run.
        row = ", ".join("NULL::VARCHAR" if value is None else quote_text(value) for [value] in columns.values())
        schema, names = Schema.of(Column(name, STRING) for name in columns), ", ".join(map(quote_name, columns))
        return self._session.create("TABLE", f"FROM (VALUES ({row})) AS given({names})", schema)

    def files_in_microseconds(self, file_format: str, files: Sequence[Location]) -> list[tuple[Location, list[str]]]:
        return nanoseconds.files_in_microseconds(file_format, files, self.temporary_file, always_copy=False)

    def typed(self, file_format: str, files: Sequence[Location], labels: FileLabels = NO_LABELS) -> Relation:
        convert = {"orc": self._from_orc, "avro": self._from_avro}.get(file_format)
        copies = [convert(file) for file in files] if convert else files
        rows = self._parquet(copies)
        if not labels:
            return rows
        origin = _labelled(_read_parquet(copies), rows.schema.names, _label_values(labels, files))
        return self._session.typed(origin)

    def xml(
        self,
        files: Sequence[Location],
        options: Mapping[str, str],
        schema: Schema | None,
        labels: FileLabels = NO_LABELS,
    ) -> Relation:
        raise UsageError("xml files need the spark engine")

    def _parquet(self, files: Sequence[Location]) -> Relation:
        def read(some: Sequence[Location]) -> Relation:
            return self._session.typed(_read_parquet(some))

        # DuckDB casts a column whose type differs between files to a common type, even if that rounds.
        layouts = {str(_parquet_schema(file)): file for file in files}
        rows = read(files)
        for file in layouts.values() if len(layouts) > 1 else ():
            blank = {field.name for field in _parquet_schema(file) if pa.types.is_null(field.type)}
            for column in read([file]).schema:
                if column.name not in blank and not fits(column.type, common := rows.schema[column.name].type):
                    raise FileFaultError(
                        file, None, f"has {column.name} as {column.type}, which doesn't fit the other files' {common}"
                    )
        return rows

    def _from_avro(self, file: Location) -> Location:
        if file not in self._recoded:
            self._recoded[file] = avro_as_parquet(file, self.temporary_file(file.name))
        return self._recoded[file]

    def _from_orc(self, file: Location) -> Path:
        from pyarrow.orc import ORCFile

        try:
            with open_bytes(file) as content:
                orc = ORCFile(content)
                schema = pa.schema(field.with_type(_as_spark_reads_orc(field.type)) for field in orc.schema)
                stripes = (nanoseconds.floored(orc.read_stripe(at)) for at in range(orc.nstripes))
                return write_parquet(self.temporary_file(file.name), schema, stripes)
        except (pa.ArrowException, OSError):
            raise FileFaultError(
                file, None, "is not a complete ORC file, or has a time outside the years 1678 to 2261"
            ) from None

    def lines(self, files: Sequence[Location], options: FileOptions, labels: FileLabels = NO_LABELS) -> Relation:
        def batches() -> Iterable[pa.RecordBatch]:
            for index, file in enumerate(files):
                with open_text(file, options, newline=None) as text:
                    while lines := text.readlines(1 << 23):
                        values = [line.removesuffix("\n") for line in lines]
                        yield pa.record_batch([values, pa.repeat(index, len(values))], schema=schema)

        schema = pa.schema({"value": pa.string(), "origin": pa.int64()})
        file = write_parquet(self.temporary_file("lines"), schema, batches())
        outputs = ", ".join(["value", *_label_values(labels, files, "origin")])
        return self._session.typed(f"(SELECT {outputs} FROM {_read_parquet([file])})")

    def _as_utf8(self, files: Sequence[Location], options: FileOptions) -> str:
        """DuckDB reads other encodings and archives only with extensions, and refuses mixed line ends."""
        for file in files:
            if file not in self._recoded:
                is_ready = is_plain_utf8(file, options) and not mixes_line_ends(file, options)
                self._recoded[file] = file if is_ready else recode(file, options, self.temporary_file("text"), None)
        return paths([self._recoded[file] for file in files])

    def _regular_csv(self, file: Location, options: FileOptions) -> tuple[Location, str]:
        copy = None if is_plain_utf8(file, options) else self.temporary_file("text")
        if csv_text.is_regular(file, options, copy):
            return copy or file, csv_text.first_line_end(file, options)
        return csv_text.write_regular(file, options, copy or self.temporary_file("text"), _RECORD_LIMITS["csv"]), "\n"

    def csv(
        self, files: Sequence[Location], names: Sequence[str], options: FileOptions, labels: FileLabels = NO_LABELS
    ) -> Relation:
        schema = Schema.of(Column(name, STRING) for name in names)
        dialect = {"delim": options.sep, "quote": options.quote, "escape": options.escape or options.quote}
        limit = _RECORD_LIMITS["csv"]
        regular = {file: self._regular_csv(file, options) for file in files}
        groups = csv_text.by_line_end(files, regular.__getitem__)
        labels = labels.for_copies(regular, (copy for copy, _ in regular.values()))
        # A thread's share is at least `limit` bytes, so a smaller file stays whole.
        is_divided = any(size_of(file) > limit for group in groups.values() for file in group)
        parallel = self._session.may_split_csv(lambda: _is_well_formed(files, options)) if is_divided else "true"
        reads = (
            f"SELECT {', '.join(['*', *_label_values(labels, group)])}"
            f" FROM read_csv({paths(group)}, auto_detect = false, hive_partitioning = false,"
            f" columns = {_columns(schema)}, header = {options.header}, allow_quoted_nulls = false,"
            f" max_line_size = {limit}, buffer_size = {2 * limit}, new_line = {end!r},"
            f" parallel = {parallel},"
            f" {', '.join(f'{key} = {quote_text(sign)}' for key, sign in dialect.items())})"
            for end, group in groups.items()
        )
        return self._session.typed(f"({' UNION ALL '.join(reads)})", labels.after(schema))

    def _json_arguments(self, files: Sequence[Location], options: FileOptions, limit: int) -> str:
        layout = f"format = 'auto', hive_partitioning = false, maximum_object_size = {limit}"
        return f"{self._as_utf8(files, options)}, {layout}"

    def json_schema(self, files: Sequence[Location], options: FileOptions) -> Schema:
        def infer(limit: int) -> Schema:
            return infer_json_schema(self._session, f"read_json_objects({self._json_arguments(files, options, limit)})")

        try:
            # With this limit, a record of up to twice the size may be accepted, depending on its place in a buffer.
            schema = infer(_SHORT_JSON_RECORD // 2)
        except DataError:
            return infer(_RECORD_LIMITS["json"])
        self._with_short_records.update(files)
        return schema

    def json(
        self, files: Sequence[Location], schema: Schema, options: FileOptions, labels: FileLabels = NO_LABELS
    ) -> Relation:
        limit = _SHORT_JSON_RECORD if self._with_short_records.issuperset(files) else _RECORD_LIMITS["json"]
        arguments, text = self._json_arguments(files, options, limit), with_text_decimals(schema)
        added = _label_values(labels, files)
        if not any(column.type.contains(Kind.DECIMAL) for column in schema):
            origin = f"read_json({arguments}, records = true, columns = {_columns(text)})"
            return self._session.typed(_labelled(origin, text.names, added), labels.after(text))
        # DuckDB reads a fraction as a double, so a long number is quoted first to keep all of its digits.
        delimited = (
            f"regexp_replace(json, {quote_text(_STRING_OR_LONG_NUMBER)}, '\\1' || chr(1) || '\\2' || chr(2), 'g')"
        )
        quoted = f"""replace(replace(replace({delimited}, chr(1) || chr(2), ''), chr(1), '"'), chr(2), '"')"""
        exact = f"CASE WHEN regexp_matches(json, '{_INEXACT_NUMBER}') THEN {quoted} ELSE CAST(json AS VARCHAR) END"
        structure = quote_text(json.dumps({column.name: duckdb_type(column.type) for column in text}))
        outputs = ", ".join([f"json_transform({exact}, {structure}) AS record", *added])
        records = f"SELECT {outputs} FROM read_json_objects({arguments})"
        fields = ", ".join(["record.*", *map(quote_name, labels.schema.names)])
        return self._session.typed(f"(SELECT {fields} FROM ({records}))", labels.after(text))


def _read_parquet(files: Sequence[Location]) -> str:
    return f"read_parquet({paths(files)}, union_by_name = true, hive_partitioning = false)"


def _label_values(labels: FileLabels, files: Sequence[Location], index: str = "file_index") -> list[str]:
    """Select-list items for the label columns. `index` is SQL for the position in `files` of a row's file."""
    return [
        f"{list_of(texts, column.type)}[CAST({index} AS BIGINT) + 1] AS {quote_name(column.name)}"
        for column, texts in zip(labels.schema, labels.by_column(files), strict=True)
    ]


def _labelled(scan: str, names: Sequence[str], added: Sequence[str]) -> str:
    """Adds the label columns to a scan. Aliases keep a source column from hiding DuckDB's `file_index`."""
    if not added:
        return scan
    own = [f"c{at} AS {quote_name(name)}" for at, name in enumerate(names)]
    aliases = ", ".join(f"c{at}" for at in range(len(names)))
    return f"(SELECT {', '.join([*own, *added])} FROM {scan} AS files({aliases}))"


def _is_well_formed(files: Sequence[Location], options: FileOptions) -> bool:
    try:
        csv_files.find_fault(files, options, _RECORD_LIMITS["csv"])
    except FileFaultError:
        return False
    return True


def _as_spark_reads_orc(arrow: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(arrow):
        return pa.struct([field.with_type(_as_spark_reads_orc(field.type)) for field in arrow])
    if pa.types.is_list(arrow):
        return pa.list_(_as_spark_reads_orc(arrow.value_type))
    return pa.timestamp("us", "UTC") if pa.types.is_timestamp(arrow) else arrow


def _parquet_schema(file: Location) -> pa.Schema:
    try:
        return pq.read_schema(file)
    except (pa.ArrowException, OSError):
        raise FileFaultError(file, None, "is not a complete Parquet file") from None


def _columns(schema: Schema) -> str:
    return "{" + ", ".join(f"{quote_name(c.name)}: {quote_text(duckdb_type(c.type))}" for c in schema) + "}"
