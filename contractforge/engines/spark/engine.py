"""The Spark engine: relations are temporary views, and rows go from source to table on the executors alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from pyspark.sql import DataFrame, DataFrameWriter
from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.engines.base import (
    REMOVES,
    Apart,
    Append,
    KeysTakenError,
    Merge,
    Overwrite,
    Relation,
    Replace,
    Write,
    is_blind,
)
from contractforge.engines.differences import scan_apart
from contractforge.engines.key_range import key_bounds
from contractforge.engines.partition_values import require_storable_partitions
from contractforge.engines.spark.catalog_store import CatalogTable, TableAtPath
from contractforge.engines.spark.data_files import MOST_PARTITIONS, read_data_files
from contractforge.engines.spark.failures import KEYS_TAKEN, spark_errors
from contractforge.engines.spark.hadoop import hadoop_options, hadoop_path
from contractforge.engines.spark.readers import SparkReaders
from contractforge.engines.spark.retyping import change_in_place, replace_schema
from contractforge.engines.spark.scratch import Scratch, new_name
from contractforge.engines.spark.session import WRITE_LOCK, Spark, delta_writer, schema_of
from contractforge.errors import ConflictError, ContractForgeError, StorageError, UsageError
from contractforge.retries import on_conflict
from contractforge.sql import build, statements
from contractforge.sql.dialect import spark_sql
from contractforge.sql.types import Column
from contractforge.storage import checkpoints, statistics
from contractforge.storage.altered import AlteredTable
from contractforge.storage.base import Table, Transaction
from contractforge.storage.capabilities import Capabilities
from contractforge.storage.compaction import is_control_table
from contractforge.storage.locations import Location
from contractforge.storage.named import NamedTable, by_name
from contractforge.storage.properties import PathTable, by_path
from contractforge.storage.versions import commits_from

_DELTA = "spark.databricks.delta"


def _sql_name(table: Table) -> str:
    if table.location:
        return f"delta.{statements.name(hadoop_path(table.location))}"
    return by_name(table).in_catalog.quoted


def _is_clustered(table: Table) -> bool:
    return "clustering" in by_path(table).features if table.location else bool(table.info.cluster_columns)


class SparkEngine:
    logs_queries = True

    def __init__(
        self, spark: Spark, capabilities: Capabilities, scratch_folder: Location | None, staging_folder: Location | None
    ) -> None:
        self._spark = spark
        self._capabilities = capabilities
        self._scratch = Scratch(
            spark,
            scratch_folder,
            staging_folder,
            may_checkpoint=capabilities.checkpoints_rows,
        )
        self._views: list[str] = []
        self._source_paths: list[Location] = []
        self.readers = SparkReaders(spark, self._scratch, self._view)

    def release(self) -> None:
        with suppress(ContractForgeError), spark_errors():  # a lost session must not hide the step's own result
            self._scratch.clear()
            while self._views:
                self._spark.session.catalog.dropTempView(self._views.pop())

    def _view(self, frame: DataFrame) -> Relation:
        with spark_errors():
            relation = Relation(new_name(), schema_of(frame))
            frame.createOrReplaceTempView(relation.name)
        self._views.append(relation.name)
        return relation

    def define(self, query: exp.Query) -> Relation:
        return self._view(self._spark.sql(spark_sql(query)))

    def materialize(self, query: exp.Query) -> Relation:
        with spark_errors():
            return self._view(self._scratch.keep(self._spark.sql(spark_sql(query))))

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        return self._spark.rows(self._spark.sql(spark_sql(query)))

    def stream(self, query: exp.Query) -> Any:
        """The driver holds the whole result."""
        with spark_errors():
            return self._spark.sql(spark_sql(query)).toArrow().to_reader()

    def scan(self, table: Table) -> Relation:
        if isinstance(table, AlteredTable):
            return self.define(table.rows(self.scan(table.stored).name))
        if table.location and table.location in self._source_paths:  # it may have credentials of its own
            with spark_errors():
                reader = self._spark.session.read.options(**hadoop_options(table.location), versionAsOf=table.version)
                return self._view(reader.format("delta").load(hadoop_path(table.location)))
        # Unity Catalog has no time travel under a filter or mask. There, the redo log serializes loads instead.
        is_live = not self._capabilities.has_commit_markers and by_name(table).earlier_version is None
        pin = "" if is_live or table.version is None else f" VERSION AS OF {table.version}"
        return self._view(self._spark.sql(f"SELECT * FROM {_sql_name(table)}{pin}"))

    def table_at(self, path: Location) -> Table | None:
        if not self._capabilities.has_commit_markers:  # a job has no delta-rs, and SQL takes no credentials
            with suppress(ContractForgeError):
                if not hadoop_options(path) and (table := TableAtPath(self._spark, path)).version is not None:
                    return table
            return None
        from contractforge.delta.store import open_at

        self._source_paths.append(path)
        try:
            return open_at(path, TableName("source", "delta", path.name))
        except StorageError:  # only the cluster may be able to reach it
            return None

    def scan_apart(self, earlier: Table, later: Table) -> Apart:
        if not later.location and (feed := self._change_feed(earlier, later)):
            return feed
        return scan_apart(
            self, earlier, later, lambda *files: self._view(read_data_files(self._spark, *files)), MOST_PARTITIONS
        )

    def _change_feed(self, earlier: Table, later: Table) -> Apart | None:
        """The differences from the change feed. A catalog lists no files, so the fallback reads both versions whole."""
        if later.properties.get("delta.enableChangeDataFeed", "").lower() != "true":
            return None
        name, first = statements.text(_sql_name(later)), (earlier.version or 0) + 1
        if any("COLUMN" in str(commit.get("operation")) for commit in commits_from(later, first)):
            return None  # dropping a column and adding it again changes every row, and the feed shows none
        try:
            feed = self._view(self._spark.sql(f"SELECT * FROM table_changes({name}, {first}, {later.version})"))
            feed = self.materialize(build.select(build.columns([*later.schema.names, "_change_type"]), feed.name))
        except ContractForgeError:  # the feed was off for some of the commits, or was vacuumed
            return None
        is_old = build.any_of(
            build.equals(build.column("_change_type"), kind) for kind in ("delete", "update_preimage")
        )
        names = build.columns(later.schema.names)
        before, after = (self.define(build.select(names, feed.name, where=w)) for w in (is_old, build.negate(is_old)))
        return Apart(before, after)

    def update(self, rows: Relation, constants: Mapping[str, int], keys: Relation) -> Relation:
        values, matches = (
            build.columns(rows.schema.names, "t"),
            build.is_not_null(build.column(keys.schema.names[0], "k")),
        )
        values |= {name: build.case((matches, value), otherwise=values[name]) for name, value in constants.items()}
        same = build.all_of(
            build.equals(build.column(name, "t"), build.column(name, "k")) for name in keys.schema.names
        )
        return self.materialize(
            build.join(build.select(values, rows.name, alias="t"), keys.name, "k", same, side="LEFT")
        )

    def narrow(self, rows: Relation, column: Column, least: str, greatest: str | None = None) -> Relation:
        value = build.column(column.name)
        above = build.operator(exp.GTE, value, build.cast(build.literal(least), column.type))
        below = build.operator(exp.LTE, value, build.cast(build.literal(greatest), column.type))
        wanted = build.any_of([above, build.is_null(value)]) if greatest is None else build.all_of([above, below])
        return self.define(build.select(build.columns(rows.schema.names), rows.name, where=wanted))

    def are_plainly_distinct(self, keys: exp.Query) -> bool:
        return False

    def optimize(self, table: Table, zorder: Sequence[str]) -> None:
        with WRITE_LOCK:
            self._spark.sql(statements.optimize(_sql_name(table), zorder))

    def commit(self, table: Table, write: Write, transaction: Transaction | None) -> None:
        table = cast("PathTable | CatalogTable", table)
        info = table.info
        require_storable_partitions(self, info, write.rows)
        self._write(table, write, transaction)
        if is_control_table(info):
            table.compact_if_crowded()

    def drop_hidden_rows(self, table: Table) -> None:
        with WRITE_LOCK:
            self._spark.sql(f"REORG TABLE {_sql_name(table)} APPLY (PURGE)")

    def checkpoint(self, table: Table, properties: Mapping[str, str], *, drops_tombstones: bool) -> None:
        name, stored = _sql_name(table), table.info.properties
        with WRITE_LOCK:
            for change in checkpoints.forcing(stored, properties, drops_tombstones=drops_tombstones):
                on_conflict(self._spark.sql, f"ALTER TABLE {name} {change}")

    def has_landed(self, table: Table, transaction: Transaction) -> bool:
        """SQL can't read a transaction id, so a catalog table is probed with an append whose rows raise an error.

        Delta skips the append if the transaction has been committed. Otherwise the append fails.
        """
        if table.location:
            return by_path(table).has_landed(transaction)
        nulls = build.select({c.name: build.cast(exp.Null(), c.type) for c in table.schema}, "one")
        failing = f"SELECT id FROM range(1) WHERE assert_true(id < 0, '{KEYS_TAKEN}') IS NULL"
        frame = self._spark.sql(f"WITH one AS ({failing}) {spark_sql(nulls)}")
        try:
            with spark_errors(), WRITE_LOCK:
                self._append_by_name(delta_writer(frame, transaction), by_name(table))
        except KeysTakenError:
            return False
        return True

    def _write(self, table: PathTable | CatalogTable, write: Write, transaction: Transaction | None) -> None:
        with spark_errors(), WRITE_LOCK:
            # Spark writes on top of the latest version, and detects only the commits that land while it writes.
            # Without commit markers the write comes from the redo log, which keeps no snapshot.
            is_redone = not self._capabilities.has_commit_markers
            if not (is_blind(write) or is_redone or table.is_latest()):
                raise ConflictError(f"another writer changed {table.info.name} first")
            if isinstance(write, Merge | Replace):
                return self._merge(table, write, transaction)
            if isinstance(write, Overwrite) and write.retype:
                if self._capabilities.replaces_schemas:
                    return replace_schema(self._spark, table, _sql_name(table), write, transaction)
                change_in_place(by_name(table), write.rows.schema)
            if isinstance(write, Append) and write.keys:
                frame = self._failing_on_taken_keys(table, write)
            else:
                frame = self._spark.session.table(write.rows.name)
            writer = delta_writer(frame, transaction)
            if isinstance(write, Overwrite) and _is_clustered(table):
                writer = writer.option("replaceWhere", "true")  # a plain overwrite also clears the clustering columns
            if table.location:
                mode = "overwrite" if isinstance(write, Overwrite) else "append"
                return writer.mode(mode).save(hadoop_path(table.location))
            if isinstance(write, Overwrite):
                return writer.insertInto(_sql_name(table), overwrite=True)
            return self._append_by_name(writer, by_name(table))

    def _append_by_name(self, writer: DataFrameWriter, table: NamedTable) -> None:
        """On Databricks's dedicated compute, a filtered or masked table accepts an append but refuses INSERT."""
        if self._capabilities.has_commit_markers or not table.exists():  # saveAsTable would create a dropped table
            writer.insertInto(table.in_catalog.quoted, overwrite=False)
        else:
            writer.mode("append").saveAsTable(table.in_catalog.quoted)

    def _failing_on_taken_keys(self, table: Table, append: Append) -> DataFrame:
        """The rows, from a query that fails if the table has one of their keys.

        The query reads the table inside the write's transaction, so Delta also refuses the commit if rows are added
        meanwhile. An empty table costs next to nothing to read.
        """
        rows, keys = append.rows.name, map(statements.name, append.keys)
        on = " AND ".join(f"t.{key} = s.{key}" for key in keys)
        check = f"assert_true(count(*) = 0, '{KEYS_TAKEN}') IS NULL"
        taken = f"{_sql_name(table)} AS t LEFT SEMI JOIN {rows} AS s ON {on}"
        return self._spark.sql(f"SELECT * FROM {rows} WHERE (SELECT {check} FROM {taken})")

    def _key_bounds(self, table: Table, replace: Replace) -> Iterator[str]:
        """Key ranges as literals, which a MERGE needs to skip files.

        The literals go into Delta's log, so a column without statistics, such as PII, gets no range.
        """
        info = table.info
        logged = {*info.partition_columns, *(path[0] for path in statistics.indexed(info.schema, info.properties))}
        for column, least, greatest in key_bounds(self, replace.rows, [key for key in replace.keys if key in logged]):
            low, high = (spark_sql(build.cast(build.literal(end), column.type)) for end in (least, greatest))
            yield f"t.{statements.name(column.name)} BETWEEN {low} AND {high}"

    def _merge(self, table: Table, merge: Merge | Replace, transaction: Transaction | None) -> None:
        def paired(names: Sequence[str]) -> list[str]:
            return [f"t.{statements.name(name)} = s.{statements.name(name)}" for name in names]

        source, conditions, inserts = (
            merge.rows,
            paired(merge.keys),
            f"WHEN NOT MATCHED AND NOT s.{REMOVES} THEN INSERT *",
        )
        if isinstance(merge, Replace):
            source = source if merge.is_flagged else self.define(merge.as_merge_source())
            conditions += [f"s.{REMOVES}", *(self._key_bounds(table, merge) if merge.is_flagged else ())]
            actions = f"WHEN MATCHED THEN DELETE {inserts}"
        else:
            updates = f"WHEN MATCHED THEN UPDATE SET {', '.join(paired(merge.updated))}" if merge.updated else ""
            actions = f"{updates} WHEN NOT MATCHED THEN INSERT *"
            if merge.is_flagged:
                actions = f"WHEN MATCHED AND s.{REMOVES} THEN DELETE {updates} {inserts}"
        on = " AND ".join(conditions)
        statement = f"MERGE INTO {_sql_name(table)} AS t USING {source.name} AS s ON {on} {actions}"
        marker = {}
        if transaction:
            marker = {
                f"{_DELTA}.write.txnAppId": transaction.app_id,
                f"{_DELTA}.write.txnVersion": str(transaction.version),
                f"{_DELTA}.commitInfo.userMetadata": transaction.note or "",
            }
        with self._spark.configured(marker) as is_set:
            # The redo log needs no commit marker, since its MERGE is idempotent.
            if not is_set and self._capabilities.has_commit_markers:
                raise UsageError(
                    f"no rows were written to {table.info.name}: this Spark session refuses the settings that make a "
                    f"MERGE happen exactly once ({', '.join(marker)}). Use a session that allows them or, on "
                    "Databricks serverless, the databricks engine"
                )
            self._spark.sql(statement)
