"""How a table's files are laid out: Delta properties, partitions or clustering, and compaction after a write."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from contractforge.context import new_id
from contractforge.contracts.bundle import Bundle
from contractforge.engines.base import Engine
from contractforge.errors import ConflictError, ContractForgeError
from contractforge.ingestion.schema_policy import SchemaPlan
from contractforge.sql.types import Schema
from contractforge.storage.base import INCARNATION_PROPERTY, TYPE_WIDENING_PROPERTY, Store, Table
from contractforge.storage.named import NamedTable

SHADOW_PROPERTY = "contractforge.shadow"
# Spark's default. With delta-rs's, opening a table replays up to a hundred commits.
_NEW_TABLE_PROPERTIES = {"delta.checkpointInterval": "10"}


def wanted_properties(bundle: Bundle) -> dict[str, str]:
    """delta-rs can't write to a table with Delta's own type widening, which would shut out the embedded engine."""
    listed = bundle.ingestion.extensions.databricks.delta_properties
    listed = listed | {SHADOW_PROPERTY: "true"} if bundle.shadow else listed
    return {key: value for key, value in listed.items() if key != TYPE_WIDENING_PROPERTY}


def set_properties(bundle: Bundle, table: Table) -> bool:
    """Returns whether any had to change."""
    actual = table.info.properties
    if changed := {key: value for key, value in wanted_properties(bundle).items() if actual.get(key) != value}:
        table.set_properties(changed)
    return bool(changed)


def _wanted_clustering(bundle: Bundle, store: Store) -> tuple[str, ...]:
    return bundle.ingestion.extensions.databricks.cluster_columns if store.on_databricks else ()


def wanted_partitions(bundle: Bundle, store: Store) -> tuple[str, ...]:
    return () if _wanted_clustering(bundle, store) else bundle.ingestion.extensions.databricks.partition_columns


def _same(left: Sequence[str], right: Sequence[str]) -> bool:
    return [name.lower() for name in left] == [name.lower() for name in right]


def set_clustering(bundle: Bundle, store: Store, table: Table) -> None:
    """A column that this load is about to add is clustered by from the next."""
    if (wanted := _wanted_clustering(bundle, store)) and isinstance(table, NamedTable):
        is_possible = not table.info.partition_columns and all(name in table.schema for name in wanted)
        if is_possible and not _same(wanted, table.info.cluster_columns):
            table.cluster_by(wanted)


def warnings(bundle: Bundle, store: Store, table: Table | None) -> Iterator[str]:
    def at(key: str, message: str) -> str:
        return str(bundle.locator.problem(["extensions", "databricks", key], message))

    extension, clustering = bundle.ingestion.extensions.databricks, _wanted_clustering(bundle, store)
    if extension.cluster_columns and not clustering:
        yield at("cluster_columns", "has no effect outside Unity Catalog")
    for key in ("partition_columns", "zorder_columns") if clustering else ():
        if getattr(extension, key):
            yield at(key, "has no effect beside cluster_columns")
    actual = table.info.partition_columns if table else ()
    stays = f"this one stays partitioned by {', '.join(actual) or 'nothing'}"
    if clustering and actual:
        yield at("cluster_columns", f"applies only to a table without partitions; {stays}")
    elif table and (wanted := wanted_partitions(bundle, store)) and not _same(wanted, actual):
        yield at("partition_columns", f"applies only to a new table; {stays}")


def refusals(bundle: Bundle, store: Store, table: Table | None, schema: Schema) -> list[str]:
    """Why the table can't be laid out as the contract says. `schema` is the table's once the load has written."""
    if table is None and len(bundle.ingestion.extensions.databricks.partition_columns) >= len(schema.columns):
        return ["every column is a partition column, and Delta needs at least one that is not"]
    return []


def create_table(bundle: Bundle, store: Store, schema: SchemaPlan) -> Table:
    """Empty, and only once every check has passed. Two runs that each created it with their rows would both win."""
    properties = _NEW_TABLE_PROPERTIES | wanted_properties(bundle) | {INCARNATION_PROPERTY: new_id()}
    partitions = [schema.table[name].name for name in wanted_partitions(bundle, store)]
    table = store.create(bundle.target, schema.table, properties, partitions)
    if table.version or table.schema != schema.table:
        raise ConflictError(f"another run created {bundle.target} first")
    set_clustering(bundle, store, table)
    return table


def prepare_for_write(bundle: Bundle, table: Table, schema: SchemaPlan) -> Table:
    """Add the new columns. Returns the snapshot to write through."""
    if schema.added and not schema.rewrites:  # a rewrite brings its own columns
        before = table.version
        table.add_columns(schema.added)
        if before is not None and table.version != before + 1:
            raise ConflictError(f"another writer changed {bundle.target} first")
    return table


def optimize(bundle: Bundle, engine: Engine, table: Table) -> None:
    schema = table.schema
    zorder = () if table.info.cluster_columns else bundle.ingestion.extensions.databricks.zorder_columns
    engine.optimize(table, [schema[name].name for name in zorder if name in schema])


def optimize_after_write(bundle: Bundle, engine: Engine, store: Store) -> list[str]:
    """Returns a warning if it fails, since the load itself is done."""
    try:
        if bundle.ingestion.extensions.databricks.optimize_after_write and (table := store.open(bundle.target)):
            optimize(bundle, engine, table)
    except ContractForgeError as error:
        return [f"the table was loaded but not optimized: {error}"]
    return []
