"""The Spark engine's sources."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, DataFrameReader

from contractforge.contracts.file_options import FileOptions
from contractforge.engines.base import Database, Relation
from contractforge.engines.frames import arrow_table
from contractforge.engines.spark.failures import spark_errors
from contractforge.engines.spark.hadoop import hadoop_options, hadoop_path, literal_path
from contractforge.engines.spark.scratch import Scratch
from contractforge.engines.spark.session import Spark, schema_of, spark_schema
from contractforge.sources import csv_files
from contractforge.sources.json_files import is_one_document, with_text_leaves
from contractforge.sources.text_files import recode
from contractforge.sql.types import STRING, Column, Schema
from contractforge.storage.locations import Location, size_of

_CHECKED_BYTES = 64 * 1024 * 1024
_POSTGRES = {"driver": "org.postgresql.Driver", "readOnly": "true", "readOnlyMode": "always", "fetchsize": "10000"}


class SparkReaders:
    speaks_jdbc = True

    def __init__(self, spark: Spark, scratch: Scratch, view: Callable[[DataFrame], Relation]) -> None:
        self._spark = spark
        self._scratch = scratch
        self._view = view

    def temporary_file(self, name: str) -> Path:
        return self._scratch.temporary_file(name)

    def reachable(self, files: Sequence[Location]) -> list[Location]:
        return [self._scratch.shared(file) for file in files]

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

    def typed(self, file_format: str, files: Sequence[Location]) -> Relation:
        def read(paths: Sequence[Location]) -> DataFrame:
            return self._reader(paths).option("mergeSchema", True).load(list(map(literal_path, paths)), file_format)

        with spark_errors():
            if file_format != "avro":
                return self._view(read(files))
            # Spark would take one Avro file's columns for all, and drop the others'.
            layouts: dict[str, list[Location]] = {}
            for file in files:
                layouts.setdefault(read([file]).schema.json(), []).append(file)
            return self._view(_by_name([read(group) for group in layouts.values()]))

    def xml(self, files: Sequence[Location], options: Mapping[str, str], schema: Schema | None) -> Relation:
        with spark_errors():
            reader = self._reader(files).options(**options).options(inferSchema=False, mode="FAILFAST")
            reader = reader.schema(spark_schema(with_text_leaves(schema))) if schema else reader
            return self._view(reader.load(list(map(literal_path, files)), "xml"))

    def _as_utf8(self, files: Sequence[Location], options: FileOptions) -> list[Location]:
        """Spark can't skip a title or open these archives, and puts U+FFFD for what an encoding doesn't hold."""
        is_plain = options.encoding == "utf-8" and not options.skipRows
        return [
            file
            if is_plain and file.suffix.lower() not in (".zip", ".xz")
            else self._scratch.shared(recode(file, options, self.temporary_file("text")))
            for file in files
        ]

    def lines(self, files: Sequence[Location], options: FileOptions) -> Relation:
        with spark_errors():
            return self._view(self._reader(files).text(list(map(literal_path, self._as_utf8(files, options)))))

    def csv(self, files: Sequence[Location], names: Sequence[str], options: FileOptions) -> Relation:
        if sum(map(size_of, files)) <= _CHECKED_BYTES:  # Spark reads on past a quote left open in the last column
            csv_files.find_fault(files, options)
        with spark_errors():
            reader = self._reader(files).options(
                header=options.header,
                sep=options.sep,
                quote=options.quote,
                escape=options.escape or options.quote,
                multiLine=True,
                nullValue="\0\0",  # with the default, a quoted empty text would be null too
                columnPruning=False,  # a pruned read doesn't notice a ragged line
            )
            schema = spark_schema(Schema.of(Column(name, STRING) for name in names))
            return self._view(reader.schema(schema).csv(list(map(literal_path, self._as_utf8(files, options)))))

    def _json(self, files: Sequence[Location], options: FileOptions, schema: Schema | None) -> DataFrame:
        layouts: dict[bool, list[str]] = {}
        for file, readable in zip(files, self._as_utf8(files, options), strict=True):
            layouts.setdefault(is_one_document(file, options), []).append(literal_path(readable))
        wanted = spark_schema(schema) if schema else None
        return _by_name([self._reader(files).json(paths, wanted, multiLine=whole) for whole, paths in layouts.items()])

    def json_schema(self, files: Sequence[Location], options: FileOptions) -> Schema:
        with spark_errors():
            return schema_of(self._json(files, options, None))

    def json(self, files: Sequence[Location], schema: Schema, options: FileOptions) -> Relation:
        with spark_errors():
            return self._view(self._json(files, options, with_text_leaves(schema)))

    def _jdbc(self, database: Database, table: str, defaults: Mapping[str, str]) -> DataFrame:
        options = {**defaults, **database.options, "url": database.url, "dbtable": table}
        return self._spark.session.read.format("jdbc").options(**options).load()

    def postgres_row(self, database: Database, query: str) -> list[Any]:
        with spark_errors(database):
            return list(self._jdbc(database, f"({query}) AS q", _POSTGRES).collect()[0])

    def postgres_numerics(self, database: Database, query: str) -> list[tuple[int, int] | None]:
        with spark_errors(database):
            found = schema_of(self._jdbc(database, f"({query}) AS q", _POSTGRES))
        return [(column.type.precision, column.type.scale) for column in found]

    def postgres(self, database: Database, queries: Sequence[str], schema: Schema) -> Relation:
        with spark_errors(database):
            frames = [self._jdbc(database, f"({query}) AS q", _POSTGRES) for query in queries]
            return self._view(self._scratch.keep(_by_name(frames)))

    def jdbc(self, database: Database, table: str) -> Relation:
        with spark_errors(database):
            return self._view(self._jdbc(database, table, {"fetchsize": "10000"}))


def _by_name(frames: Sequence[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)
