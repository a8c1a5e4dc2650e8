"""Reading chosen Parquet files of a Delta table directly, since Delta's reader takes no list of files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame, functions

from contractforge.engines.spark.failures import spark_errors
from contractforge.engines.spark.hadoop import hadoop_options, literal_path
from contractforge.engines.spark.session import Spark, spark_schema
from contractforge.sql import statements
from contractforge.sql.types import Schema

if TYPE_CHECKING:
    from contractforge.delta.files import DataFile, TableFiles

MOST_PARTITIONS = 64
"""Each partition is a scan of its own in the plan."""


def read_data_files(spark: Spark, table: TableFiles, files: Sequence[DataFile]) -> DataFrame:
    schema, partitions = table.info.schema, table.info.partition_columns
    paths: dict[tuple[str | None, ...], list[str]] = defaultdict(list)
    for file in files:
        paths[tuple(file.partition[name] for name in partitions)].append(literal_path(table.location / file.path))
    stored = spark_schema(Schema.of(column for column in schema if column.name not in partitions))

    def read(values: tuple[str | None, ...]) -> DataFrame:
        # A missing file is an error whatever the session says, and no folder's name is taken for a partition.
        options = {"ignoreMissingFiles": "false", "ignoreCorruptFiles": "false", "recursiveFileLookup": "true"}
        reader = spark.session.read.options(**options, **hadoop_options(table.location)).schema(stored)
        texts = dict(zip(partitions, values, strict=True))
        outputs = [
            functions.lit(texts[field.name]).cast(field.dataType).alias(field.name)
            if field.name in texts
            else functions.col(statements.name(field.name))
            for field in spark_schema(schema)
        ]
        return reader.parquet(*paths[values]).select(outputs)

    with spark_errors():
        if not files:
            return spark.session.range(0).select(
                [functions.lit(None).cast(field.dataType).alias(field.name) for field in spark_schema(schema)]
            )
        return reduce(lambda left, right: left.union(right), map(read, paths))
