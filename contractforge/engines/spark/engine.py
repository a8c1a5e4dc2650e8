"""The Spark engine: relations are temporary views, and rows go from source to table on the executors alone."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame
from sqlglot import exp

from contractforge.contracts.file_options import FileOptions
from contractforge.engines.base import REMOVES, Append, Merge, Overwrite, Relation, Replace, Write
from contractforge.engines.frames import arrow_table
from contractforge.engines.spark.catalog_store import CatalogTable
from contractforge.engines.spark.failures import spark_errors
from contractforge.engines.spark.scratch import Scratch, literal_path
from contractforge.engines.spark.session import WRITE_LOCK, Spark, delta_writer, schema_of, spark_schema
from contractforge.errors import ContractForgeError, UsageError
from contractforge.sources.json_files import is_one_document, with_text_leaves
from contractforge.sql import build, statements
from contractforge.sql.dialect import spark_sql
from contractforge.sql.types import STRING, Column, Schema
from contractforge.storage.base import Table, Transaction

_DELTA = "spark.databricks.delta"


def _sql_name(table: Table) -> str:
    return (
        table.in_catalog.quoted if isinstance(table, CatalogTable) else f"delta.{statements.name(str(table.location))}"
    )


def _new_name() -> str:
    return f"cf_{uuid.uuid4().hex}"


class SparkEngine:
    def __init__(self, spark: Spark, scratch_folder: Path | None) -> None:
        self._spark = spark
        self._scratch = Scratch(spark, scratch_folder)
        self._views: list[str] = []

    def release(self) -> None:
        with suppress(ContractForgeError), spark_errors():  # a lost session must not hide the step's own result
            self._scratch.clear()
            while self._views:
                self._spark.session.catalog.dropTempView(self._views.pop())

    def _view(self, frame: DataFrame) -> Relation:
        with spark_errors():
            relation = Relation(_new_name(), schema_of(frame))
            frame.createOrReplaceTempView(relation.name)
        self._views.append(relation.name)
        return relation

    def define(self, query: exp.Query) -> Relation:
        return self._view(self._spark.sql(spark_sql(query)))

    def materialize(self, query: exp.Query) -> Relation:
        with spark_errors():
            return self._view(self._scratch.keep(_new_name(), self._spark.sql(spark_sql(query))))

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        return self._spark.rows(self._spark.sql(spark_sql(query)))

    def scan(self, table: Table) -> Relation:
        return self._view(self._spark.sql(f"SELECT * FROM {_sql_name(table)} VERSION AS OF {table.info.version}"))

    def read_delta(self, path: Path) -> Relation:
        with spark_errors():
            return self._view(self._spark.session.read.format("delta").load(str(path)))

    def read_frame(self, frame: Any) -> Relation:
        with spark_errors():
            return self._view(
                frame if isinstance(frame, DataFrame) else self._spark.session.createDataFrame(arrow_table(frame))
            )

    def read_parquet(self, files: Sequence[Path]) -> Relation:
        with spark_errors():
            reader = self._spark.session.read.options(mergeSchema=True, recursiveFileLookup=True)
            return self._view(reader.parquet(*map(literal_path, files)))

    def _text_reader(self, files: Sequence[Path], options: FileOptions) -> Any:
        if options.skipRows:
            raise UsageError("source.options.skipRows is not supported yet on the spark engine")
        if zipped := next((file for file in files if file.suffix.lower() in (".zip", ".xz")), None):
            raise UsageError(f"Spark can't read {zipped.name}; unpack it, or compress it with gzip")
        reader = self._spark.session.read.options(mode="FAILFAST", recursiveFileLookup=True)
        return reader if options.encoding == "utf-8" else reader.option("encoding", options.encoding)

    def read_csv(self, files: Sequence[Path], names: Sequence[str], options: FileOptions) -> Relation:
        with spark_errors():
            reader = self._text_reader(files, options).options(
                header=options.header,
                sep=options.sep,
                quote=options.quote,
                escape=options.escape or options.quote,
                multiLine=True,
                nullValue="\0\0",  # with the default, a quoted empty text would be null too
                columnPruning=False,  # a pruned read doesn't notice a ragged line
            )
            schema = spark_schema(Schema.of(Column(name, STRING) for name in names))
            return self._view(reader.schema(schema).csv([literal_path(file) for file in files]))

    def _json(self, files: Sequence[Path], options: FileOptions, schema: Schema | None) -> DataFrame:
        layouts: dict[bool, list[str]] = {}
        for file in files:
            layouts.setdefault(is_one_document(file, options), []).append(literal_path(file))
        frames = [
            self._text_reader(files, options).json(
                paths, schema=spark_schema(schema) if schema else None, multiLine=whole
            )
            for whole, paths in layouts.items()
        ]
        joined: DataFrame = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)
        return joined

    def json_schema(self, files: Sequence[Path], options: FileOptions) -> Schema:
        with spark_errors():
            return schema_of(self._json(files, options, None))

    def read_json(self, files: Sequence[Path], schema: Schema, options: FileOptions) -> Relation:
        with spark_errors():
            return self._view(self._json(files, options, with_text_leaves(schema)))

    def narrow(self, rows: Relation, column: Column, least: str) -> Relation:
        value = build.column(column.name)
        wanted = build.any_of(
            [build.operator(exp.GTE, value, build.cast(build.literal(least), column.type)), build.is_null(value)]
        )
        return self.define(build.select(build.columns(rows.schema.names), rows.name, where=wanted))

    def optimize(self, table: Table, zorder: Sequence[str]) -> None:
        with WRITE_LOCK:
            self._spark.sql(
                f"OPTIMIZE {_sql_name(table)}"
                + (f" ZORDER BY ({', '.join(map(statements.name, zorder))})" if zorder else "")
            )

    def commit(self, table: Table, write: Write, transaction: Transaction | None) -> None:
        with spark_errors(), WRITE_LOCK:
            if isinstance(write, Merge | Replace):
                return self._merge(table, write, transaction)
            if isinstance(write, Overwrite) and write.retype:
                return self._retype(table, write.rows, transaction)
            writer = delta_writer(self._spark.session.table(write.rows.name), transaction)
            if table.location:
                return writer.mode("overwrite" if isinstance(write, Overwrite) else "append").save(table.location)
            return writer.insertInto(_sql_name(table), overwrite=isinstance(write, Overwrite))

    def _retype(self, table: Table, rows: Relation, transaction: Transaction | None) -> None:
        """By path even in a catalog, where overwriting the schema by name would replace the table."""
        frame, before = (
            self._spark.session.table(rows.name),
            self._spark.sql(f"SELECT * FROM {_sql_name(table)}").schema,
        )
        kept = {field.name: field.metadata for field in before}
        frame = frame.select(
            *(frame[statements.name(name)].alias(name, metadata=kept.get(name, {})) for name in rows.schema.names)
        )
        location = (
            table.location or self._spark.rows(self._spark.sql(f"DESCRIBE DETAIL {_sql_name(table)}"))[0]["location"]
        )
        writer = (
            delta_writer(frame, transaction)
            .option("overwriteSchema", True)
            .partitionBy(list(table.info.partition_columns))
        )
        writer.mode("overwrite").save(location)

    def _merge(self, table: Table, merge: Merge | Replace, transaction: Transaction | None) -> None:
        def paired(names: Sequence[str]) -> list[str]:
            return [f"t.{statements.name(name)} = s.{statements.name(name)}" for name in names]

        source, on = merge.rows, " AND ".join(paired(merge.keys))
        if isinstance(merge, Merge):
            actions = f"WHEN MATCHED THEN UPDATE SET {', '.join(paired(merge.updated))} WHEN NOT MATCHED THEN INSERT *"
        else:
            source = self.define(merge.as_merge_source())
            actions = f"AND s.{REMOVES} WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND NOT s.{REMOVES} THEN INSERT *"
        statement = f"MERGE INTO {_sql_name(table)} AS t USING {source.name} AS s ON {on} {actions}"
        marker = {}
        if transaction:
            marker = {
                f"{_DELTA}.write.txnAppId": transaction.app_id,
                f"{_DELTA}.write.txnVersion": str(transaction.version),
                f"{_DELTA}.commitInfo.userMetadata": transaction.note or "",
            }
        with self._spark.configured(marker) as marked:
            self._spark.sql(statement)
        if not marked:
            # The mark follows in a commit of its own. A run killed between the two is completed by the next,
            # which finds these rows unchanged.
            nothing = build.select(build.columns(merge.rows.schema.names), merge.rows.name, where=build.literal(False))
            self.commit(table, Append(self.define(nothing)), transaction)
