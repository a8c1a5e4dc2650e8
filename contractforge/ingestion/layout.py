"""How a table's files are laid out: Delta properties, partitions or clustering, and compaction after a write."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from contractforge.context import new_id
from contractforge.contracts.bundle import Bundle
from contractforge.engines.base import QueryEngine
from contractforge.errors import ConflictError, ContractError, ContractForgeError
from contractforge.ingestion import table_properties
from contractforge.ingestion.pii_statistics import STALE_PROPERTY, pii_columns
from contractforge.ingestion.renaming.column_metadata import prepare_properties
from contractforge.ingestion.schema_policy import SchemaPlan
from contractforge.ingestion.table_properties import property_errors
from contractforge.sql.types import Kind, Schema
from contractforge.storage import alterations, statistics
from contractforge.storage.altered import origins_of
from contractforge.storage.base import INCARNATION_PROPERTY, Store, Table
from contractforge.storage.in_place import alter_in_place
from contractforge.storage.named import by_name
from contractforge.storage.properties import COLUMN_MAPPING_PROPERTY, by_path, has_column_mapping

# Spark's default. With delta-rs's default, opening a table replays up to a hundred commits.
_NEW_TABLE_PROPERTIES = {"delta.checkpointInterval": "10"}


def _without_pii(bundle: Bundle, table: Table | None, names: Sequence[str]) -> tuple[str, ...]:
    """Delta's log would hold a partition column's values, and a clustering or z-order column's statistics."""
    pii = pii_columns(bundle, table.info.properties if table and names else {})
    return tuple(name for name in names if name.lower() not in pii)


def set_properties(bundle: Bundle, table: Table) -> bool:
    """Set the contract's Delta properties on the table. Returns whether any changed."""
    in_folder = table.location is not None
    if errors := list(property_errors(bundle, table, in_folder=in_folder)):
        raise ContractError(bundle.problems(errors))
    retracted = by_path(table).retract_unsupported_properties() if in_folder else by_name(table).restore_retention()
    return _apply_properties(bundle, table, table_properties.changed_properties(bundle, table.info)) or retracted


def hide_pii_statistics(bundle: Bundle, table: Table) -> bool:
    """Set only the properties that keep PII out of the statistics. Returns whether any changed."""
    return _apply_properties(bundle, table, table_properties.changed_statistics(bundle, table.info))


def _apply_properties(bundle: Bundle, table: Table, changed: dict[str, str]) -> bool:
    clustering = table.info.cluster_columns
    if (allowed := _without_pii(bundle, table, clustering)) != clustering:
        by_name(table).cluster_by(allowed)
    if changed:
        table.set_properties(changed)
    return bool(changed)


def _wanted_clustering(bundle: Bundle, store: Store, table: Table | None) -> tuple[str, ...]:
    listed = bundle.ingestion.extensions.databricks.cluster_columns if store.capabilities.clusters_tables else ()
    return _without_pii(bundle, table, listed)


def wanted_partitions(bundle: Bundle, store: Store) -> tuple[str, ...]:
    listed = bundle.ingestion.extensions.databricks.partition_columns
    return () if _wanted_clustering(bundle, store, None) else _without_pii(bundle, None, listed)


def _same_names(left: Sequence[str], right: Sequence[str]) -> bool:
    return [name.lower() for name in left] == [name.lower() for name in right]


def set_clustering(bundle: Bundle, store: Store, table: Table) -> None:
    """If this load is about to add one of the columns, clustering starts with the next load."""
    if wanted := _wanted_clustering(bundle, store, table):
        is_possible = not table.info.partition_columns and all(name in table.schema for name in wanted)
        if is_possible and not _same_names(wanted, table.info.cluster_columns):
            by_name(table).cluster_by(wanted)


def warnings(bundle: Bundle, store: Store, table: Table | None) -> Iterator[str]:
    findings = [*_layout_warnings(bundle, store, table), *_pii_warnings(bundle, table)]
    problems = bundle.problems((["extensions", "databricks", key], message) for key, message in findings)
    if store.capabilities.tables_by_path:
        problems += bundle.problems(table_properties.property_warnings(bundle))
    return map(str, problems)


def _layout_warnings(bundle: Bundle, store: Store, table: Table | None) -> Iterator[tuple[str, str]]:
    extension, clustering = bundle.ingestion.extensions.databricks, _wanted_clustering(bundle, store, table)
    if extension.cluster_columns and not store.capabilities.clusters_tables:
        yield "cluster_columns", "has no effect outside Unity Catalog"
    for key in ("partition_columns", "zorder_columns") if clustering else ():
        if getattr(extension, key):
            yield key, "has no effect beside cluster_columns"
    wanted, actual = wanted_partitions(bundle, store), table.info.partition_columns if table else ()
    stays = f"this one stays partitioned by {', '.join(actual) or 'nothing'}"
    if clustering and actual:
        yield "cluster_columns", f"applies only to a table without partitions; {stays}"
    elif table and wanted and not _same_names(wanted, _without_pii(bundle, None, actual)):
        yield "partition_columns", f"applies only to a new table; {stays}"


def _pii_warnings(bundle: Bundle, table: Table | None) -> Iterator[tuple[str, str]]:
    pii = pii_columns(bundle, table.info.properties if table else {})
    exposed = [name.lower() for name in (table.info.partition_columns if table else ()) if name.lower() in pii]
    for name in exposed:
        fact = f"{name} is PII and the table is partitioned by it, so its values are in folder names and Delta's log"
        yield "partition_columns", f"{fact}. To be rid of them, load the rows into a new table and drop this one"
    for key in ("partition_columns", "cluster_columns", "zorder_columns"):
        for name in getattr(bundle.ingestion.extensions.databricks, key):
            if name.lower() in pii and name.lower() not in exposed:
                yield key, f"{name} is left out: it is PII, and its values would be in Delta's log"


def refusals(bundle: Bundle, store: Store, table: Table | None, schema: Schema) -> list[str]:
    """Why the table can't be laid out as the contract says. `schema` is the table's schema after the load."""
    in_folder = store.capabilities.tables_by_path
    found = [str(problem) for problem in bundle.problems(property_errors(bundle, table, in_folder=in_folder))]
    partitions = table.info.partition_columns if table else wanted_partitions(bundle, store)
    if table is None and len(partitions) >= len(schema.columns):
        found.append("every column is a partition column, and Delta needs at least one that is not")
    for column in filter(None, map(schema.find, partitions)):
        if column.type.kind is Kind.BINARY or column.type.is_nested:
            found.append(
                f"{column.name} is {column.type}, and Delta can't keep such values in a partition column. "
                f"{'Load into a new table, and take' if table else 'Take'} it out of partition_columns"
            )
    is_mapped = table is not None and has_column_mapping(table.info.properties)
    if table and in_folder and is_mapped and (added := [name for name in schema.names if name not in table.schema]):
        found.append(
            f"a folder warehouse can't add {', '.join(added)} to a table with {COLUMN_MAPPING_PROPERTY}. "
            "Leave it out with select_columns, or add it with Spark's ALTER TABLE"
        )
    if table and not store.capabilities.replaces_schemas:
        found += alterations.refusals(table.info, schema)
    return found


def create_table(bundle: Bundle, store: Store, schema: SchemaPlan) -> Table:
    """Create the table empty: if two runs each created it with their rows, both would succeed."""
    partitions = [schema.table[name].name for name in wanted_partitions(bundle, store)]
    properties = _NEW_TABLE_PROPERTIES | table_properties.new_table_properties(bundle, schema.table, partitions)
    table = store.create(bundle.target, schema.table, properties | {INCARNATION_PROPERTY: new_id()}, partitions)
    if table.version or table.schema != schema.table or table_properties.changed_statistics(bundle, table.info):
        raise ConflictError(f"another run created {bundle.target} first")
    set_clustering(bundle, store, table)
    return table


def prepare_for_write(bundle: Bundle, table: Table, schema: SchemaPlan) -> Table:
    """Add new columns, and prepare or make renames and drops. Returns the snapshot to write through."""
    if schema.pending:
        prepare_properties(bundle, table, schema.table, origins_of(schema.pending))
    if schema.alters_in_place:
        alter_in_place(by_name(table), schema.pending)
    if schema.added and not schema.rewrites:  # a rewrite brings its own columns
        before, commits = table.version, 1
        if not table.location and alterations.features_for(table.schema, schema.added):
            commits += 1
        table.add_columns(schema.added)
        if before is not None and table.version != before + commits:
            raise ConflictError(f"another writer changed {bundle.target} first")
    return table


def optimize(bundle: Bundle, engine: QueryEngine, table: Table) -> None:
    """Compact the table. Also rewrite the files that hold statistics of a column declared PII since."""
    hide_pii_statistics(bundle, table)
    info = table.info
    listed = () if info.cluster_columns else bundle.ingestion.extensions.databricks.zorder_columns
    zorder = [info.schema[name].name for name in _without_pii(bundle, table, listed) if name in info.schema]
    is_stale = info.properties.get(STALE_PROPERTY) == "true" and not info.cluster_columns
    if is_stale and not zorder:  # compaction passes over large and lone files, and a z-order rewrites them all
        paths = statistics.indexed(info.schema, info.properties, info.partition_columns)
        zorder = [name for name, *fields in paths if not fields and "." not in name][:1]
    engine.optimize(table, zorder)
    if is_stale and zorder:
        table.set_properties({STALE_PROPERTY: "false"})


def optimize_after_write(bundle: Bundle, engine: QueryEngine, store: Store) -> list[str]:
    """A failure is returned as a warning, since the load itself is done."""
    try:
        if bundle.ingestion.extensions.databricks.optimize_after_write and (table := store.open(bundle.target)):
            optimize(bundle, engine, table)
    except ContractForgeError as error:
        return [f"the table was loaded but not optimized: {error}"]
    return []
