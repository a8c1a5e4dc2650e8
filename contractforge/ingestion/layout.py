"""How a table's files are laid out: its Delta properties, its partitions, and compaction after a write."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.bundle import Bundle
from contractforge.engines.base import Engine
from contractforge.errors import ContractForgeError
from contractforge.storage.base import Store, Table

TYPE_WIDENING_PROPERTY = "delta.enableTypeWidening"
SHADOW_PROPERTY = "contractforge.shadow"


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


def partition_warnings(bundle: Bundle, table: Table) -> Iterator[str]:
    wanted, actual = bundle.ingestion.extensions.databricks.partition_columns, table.info.partition_columns
    if wanted and [name.lower() for name in wanted] != [name.lower() for name in actual]:
        message = f"applies only to a new table; this one stays partitioned by {', '.join(actual) or 'nothing'}"
        yield str(bundle.locator.problem(["extensions", "databricks", "partition_columns"], message))


def optimize(bundle: Bundle, engine: Engine, table: Table) -> None:
    schema = table.info.schema
    engine.optimize(
        table, [schema[name].name for name in bundle.ingestion.extensions.databricks.zorder_columns if name in schema]
    )


def optimize_after_write(bundle: Bundle, engine: Engine, store: Store) -> list[str]:
    """Returns a warning if it fails, since the load itself is done."""
    try:
        if bundle.ingestion.extensions.databricks.optimize_after_write and (table := store.open(bundle.target)):
            optimize(bundle, engine, table)
    except ContractForgeError as error:
        return [f"the table was loaded but not optimized: {error}"]
    return []
