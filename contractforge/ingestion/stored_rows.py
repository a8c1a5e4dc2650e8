"""The table's rows as a write mode sees them: with the run's new columns, and with no null in the current flag."""

from __future__ import annotations

from dataclasses import dataclass

from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine, Relation, count_rows, total_rows
from contractforge.errors import SchemaError
from contractforge.ingestion.schema_policy import SchemaPlan
from contractforge.ledger.rows import RunRow
from contractforge.sql import build
from contractforge.sql.fitting import conformed
from contractforge.sql.types import TIMESTAMP
from contractforge.storage.base import Table


@dataclass(frozen=True)
class StoredRows:
    rows: Relation
    has_filled_flags: bool = False
    """Another mode or writer left a null `is_current` or `is_active`, now filled in. The table must be rewritten."""


def stored_rows(
    engine: Engine, ingestion: Ingestion, table: Table, schema: SchemaPlan, run: RunRow, is_checked: bool
) -> StoredRows:
    """`is_checked` means that the table is unchanged since a load with this mode and these keys checked it."""
    rows = engine.scan(table)
    if run.full_refresh or is_checked:
        return StoredRows(rows)
    new_keys = [key for key in ingestion.keys if key not in rows.schema]
    if new_keys and total_rows(engine, rows):
        raise SchemaError(
            f"the table's rows have no {', '.join(new_keys)}, so as a key it would match none of them and double them; "
            "run a full refresh, or keep the old merge_keys"
        )
    if schema.changes:
        values = {c.name: conformed(build.column(c.name), c.type, schema.table[c.name].type) for c in rows.schema}
        values |= build.nulls(schema.new_columns)
        rows = engine.define(build.select(values, rows.name))
    flag, ended_at = ingestion.mode.traits.current_flag, ingestion.mode.traits.ended_at
    if not (flag and ended_at and count_rows(engine, rows, build.is_null(build.column(flag)))[0]):
        return StoredRows(rows)
    defaults = {flag: build.is_null(build.column(ended_at))}
    if ingestion.mode.traits.keeps_history:
        since = ingestion.scd2_effective_from_column
        began = build.cast(build.column(since), TIMESTAMP) if since else None
        defaults["valid_from"] = build.call("coalesce", began, run.run_ts_utc)
    values = build.columns(rows.schema.names)
    for name, value in defaults.items():
        values[rows.schema[name].name] = build.call("coalesce", build.column(name), value)
    return StoredRows(engine.define(build.select(values, rows.name)), has_filled_flags=True)
