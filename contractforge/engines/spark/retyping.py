"""How Spark gives a table the columns and types of the rows that overwrite it."""

from __future__ import annotations

from contractforge.engines.base import Overwrite
from contractforge.engines.spark.hadoop import hadoop_path
from contractforge.engines.spark.session import Spark, delta_writer
from contractforge.errors import SchemaError
from contractforge.sql import statements
from contractforge.sql.types import Schema
from contractforge.storage import alterations, statistics
from contractforge.storage.altered import carried, followed
from contractforge.storage.base import Table, Transaction
from contractforge.storage.named import NamedTable, by_name


def change_in_place(table: NamedTable, wanted: Schema) -> None:
    """Uses ALTER TABLE: Unity Catalog allows no write by path, and replacing the table could lose its comments."""
    info = table.info
    # The load has checked this, but a write from the redo log may find the table changed.
    if refusal := next(alterations.refusals(info, wanted), None):
        raise SchemaError(refusal)
    for statement in alterations.changing(table.in_catalog, info, wanted):
        table.alter(statement)


def _drop_statistics_of_removed_columns(table: Table, wanted: Schema) -> None:
    """Spark refuses a schema that lacks a column which is listed for statistics."""
    info = table.info
    if statistics.COLUMNS_PROPERTY in info.properties:
        staying = statistics.indexed(wanted, info.properties)
        if set(statistics.indexed(info.schema, info.properties)) - set(staying):
            table.set_properties(statistics.indexing(staying))


def replace_schema(
    spark: Spark, table: Table, sql_name: str, write: Overwrite, transaction: Transaction | None
) -> None:
    """Writes by path even in a catalog, where overwriting the schema by name would replace the table."""
    rows, partitions = write.rows, followed(table.info.partition_columns, write.origins)
    clustering = [name for name in followed(table.info.cluster_columns, write.origins) if name in rows.schema]
    _drop_statistics_of_removed_columns(table, rows.schema)
    for statement in alterations.setting(sql_name, alterations.features_for(table.schema, rows.schema.columns)):
        spark.sql(statement)
    kept = carried({f.name: f.metadata for f in spark.sql(f"SELECT * FROM {sql_name}").schema}, write.origins)
    frame = spark.session.table(rows.name)
    frame = frame.select(
        *(frame[statements.name(name)].alias(name, metadata=kept.get(name, {})) for name in rows.schema.names)
    )
    location = (
        hadoop_path(table.location)
        if table.location
        else spark.rows(spark.sql(f"DESCRIBE DETAIL {sql_name}"))[0]["location"]
    )
    writer = delta_writer(frame, transaction).option("overwriteSchema", True)
    writer.partitionBy(list(partitions)).mode("overwrite").save(location)
    if clustering:  # overwriting the schema clears the clustering columns
        by_name(table).cluster_by(clustering)
