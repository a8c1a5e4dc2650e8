"""The Spark engine's sources."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, DataFrameReader

from contractforge.contracts.file_options import FileOptions
from contractforge.engines import nanoseconds
from contractforge.engines.base import Relation
from contractforge.engines.file_labels import NO_LABELS, FileLabels
from contractforge.engines.frames import arrow_table, text_table
from contractforge.engines.spark.failures import spark_errors
from contractforge.engines.spark.hadoop import hadoop_options, hadoop_path, literal_path
from contractforge.engines.spark.jdbc import SparkJdbc
from contractforge.engines.spark.labels import labelled
from contractforge.engines.spark.scratch import Scratch
from contractforge.engines.spark.session import Spark, schema_of, spark_schema, union_by_name
from contractforge.errors import SourceUnavailableError, SqlError
from contractforge.file_formats import csv_files, csv_text
from contractforge.file_formats.json_files import is_one_document, with_text_decimals, with_text_leaves
from contractforge.file_formats.text_files import recode
from contractforge.sql.types import STRING, Column, Schema
from contractforge.storage.locations import Location, size_of

_MAX_QUOTE_CHECK_BYTES = 64 * 1024 * 1024
_MAX_LINE_END_CHECK_BYTES = 1024 * 1024 * 1024


class SparkReaders:
    record_limits: Mapping[str, int] = {}

    def __init__(self, spark: Spark, scratch: Scratch, view: Callable[[DataFrame], Relation]) -> None:
        self._spark = spark
        self._scratch = scratch
        self._view = view
        self.jdbc = SparkJdbc(spark, scratch, view)

    def temporary_file(self, name: str) -> Path:
        return self._scratch.temporary_file(name)

    def reachable(self, files: Sequence[Location]) -> list[Location]:
        return [self._scratch.shared(self._under_a_plain_path(file)) for file in files]

    def _under_a_plain_path(self, file: Location) -> Location:
        """Copies a file whose path has a colon and a wildcard, since Hadoop would take the colon for a URI scheme's."""
        if not (isinstance(file, Path) and ":" in str(file) and literal_path(file) != hadoop_path(file)):
            return file
        before = file.stat().st_ctime_ns
        shutil.copyfile(file, copy := self.temporary_file(file.name.replace(":", "_")))
        if file.stat().st_ctime_ns != before:
            raise SourceUnavailableError(f"{file.name} changed while it was read, so nothing was loaded; run again")
        return copy

    def _reader(self, files: Sequence[Location]) -> DataFrameReader:
        reader = self._spark.session.read.options(mode="FAILFAST", recursiveFileLookup=True)
        return reader.options(**hadoop_options(files[0]))

    def delta(self, path: Location) -> Relation:
        with spark_errors():
            return self._view(
                self._spark.session.read.options(**hadoop_options(path)).format("delta").load(hadoop_path(path))
            )

    def frame(self, frame: Any) -> Relation:
        with spark_errors():
            return self._view(
                frame if isinstance(frame, DataFrame) else self._spark.session.createDataFrame(arrow_table(frame))
            )

    def texts(self, columns: Mapping[str, Sequence[str | None]]) -> Relation:
        return self.frame(text_table(columns))

    def files_in_microseconds(self, file_format: str, files: Sequence[Location]) -> list[tuple[Location, list[str]]]:
        found = nanoseconds.files_in_microseconds(file_format, files, self.temporary_file, always_copy=True)
        return [(self._scratch.shared(file), cut) for file, cut in found]

    def typed(self, file_format: str, files: Sequence[Location], labels: FileLabels = NO_LABELS) -> Relation:
        def read(paths: Sequence[Location]) -> DataFrame:
            return self._reader(paths).option("mergeSchema", True).load(list(map(literal_path, paths)), file_format)

        with spark_errors():
            if file_format != "avro":
                return self._view(labelled(read(files), files, labels))
            # Spark would use one Avro file's schema for all files, and drop the other files' extra columns.
            layouts: dict[str, list[Location]] = {}
            for file in files:
                layouts.setdefault(read([file]).schema.json(), []).append(file)
            return self._view(union_by_name([labelled(read(group), group, labels) for group in layouts.values()]))

    def xml(
        self,
        files: Sequence[Location],
        options: Mapping[str, str],
        schema: Schema | None,
        labels: FileLabels = NO_LABELS,
    ) -> Relation:
        with spark_errors():
            reader = self._reader(files).options(**options).options(inferSchema=False, mode="FAILFAST")
            reader = reader.schema(spark_schema(with_text_leaves(schema))) if schema else reader
            return self._view(labelled(reader.load(list(map(literal_path, files)), "xml"), files, labels))

    def _as_utf8(self, files: Sequence[Location], options: FileOptions) -> list[Location]:
        """Spark can't skip title lines or open zip and xz files, and replaces undecodable bytes with U+FFFD."""
        is_plain = options.encoding == "utf-8" and not options.skipRows
        return [
            file
            if is_plain and file.suffix.lower() not in (".zip", ".xz")
            else self._scratch.shared(recode(file, options, self.temporary_file("text")))
            for file in files
        ]

    def lines(self, files: Sequence[Location], options: FileOptions, labels: FileLabels = NO_LABELS) -> Relation:
        with spark_errors():
            copies = self._as_utf8(files, options)
            lines = self._reader(files).text(list(map(literal_path, copies)))
            return self._view(labelled(lines, copies, labels.for_copies(files, copies)))

    def _regular_csv(self, file: Location, options: FileOptions, is_scanned: bool) -> tuple[Location, str]:
        drops_spaces = options.ignoreLeadingWhiteSpace or options.ignoreTrailingWhiteSpace
        if drops_spaces or (is_scanned and not csv_text.is_regular(file, options)):
            return self._scratch.shared(csv_text.write_regular(file, options, self.temporary_file("text"))), "\n"
        return self._as_utf8([file], options)[0], csv_text.first_line_end(file, options)

    def csv(
        self, files: Sequence[Location], names: Sequence[str], options: FileOptions, labels: FileLabels = NO_LABELS
    ) -> Relation:
        size = sum(map(size_of, files))
        if size <= _MAX_QUOTE_CHECK_BYTES:  # Spark reads on past a quote left open in the last column
            csv_files.find_fault(files, options)
        regular = {file: self._regular_csv(file, options, size <= _MAX_LINE_END_CHECK_BYTES) for file in files}
        groups = csv_text.by_line_end(files, regular.__getitem__)
        labels = labels.for_copies(regular, (copy for copy, _ in regular.values()))
        schema = spark_schema(Schema.of(Column(name, STRING) for name in names))

        def read(line_end: str, group: Sequence[Location]) -> DataFrame:
            reader = self._reader(files).options(
                header=options.header,
                sep=options.sep,
                quote=options.quote,
                escape=options.escape or options.quote,
                multiLine=True,
                lineSep=line_end,
                nullValue="\0\0",  # with the default, a quoted empty text would be null too
                columnPruning=False,  # a pruned read doesn't notice a ragged line
            )
            return labelled(reader.schema(schema).csv(list(map(literal_path, group))), group, labels)

        with spark_errors():
            return self._view(union_by_name([read(end, group) for end, group in groups.items()]))

    def _json(
        self, files: Sequence[Location], options: FileOptions, schema: Schema | None, labels: FileLabels = NO_LABELS
    ) -> DataFrame:
        layouts: dict[bool, list[Location]] = {}
        for file, copy in zip(files, copies := self._as_utf8(files, options), strict=True):
            layouts.setdefault(is_one_document(file, options), []).append(copy)
        wanted, labels = spark_schema(schema) if schema else None, labels.for_copies(files, copies)

        def read(group: Sequence[Location], is_whole: bool) -> DataFrame:
            records = self._reader(files).json(list(map(literal_path, group)), wanted, multiLine=is_whole)
            return labelled(records, group, labels)

        return union_by_name([read(group, is_whole) for is_whole, group in layouts.items()])

    def json_schema(self, files: Sequence[Location], options: FileOptions) -> Schema:
        try:
            with spark_errors():
                return schema_of(self._json(files, options, None))
        except SqlError:  # Spark refuses keys that differ only in letter case, which the contract may not use
            with spark_errors(), self._spark.configured({"spark.sql.caseSensitive": "true"}):
                return schema_of(self._json(files, options, None))

    def json(
        self, files: Sequence[Location], schema: Schema, options: FileOptions, labels: FileLabels = NO_LABELS
    ) -> Relation:
        with spark_errors():
            return self._view(self._json(files, options, with_text_decimals(schema), labels))
