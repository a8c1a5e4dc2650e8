"""Columns and struct fields that a source has stopped supplying. Under `permissive` the load goes on, and says so."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from contractforge.contracts.ingestion import Ingestion
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.schema_policy import SchemaChange, SchemaPlan
from contractforge.ledger.rows import SchemaChangeRow
from contractforge.sql.fitting import new_fields
from contractforge.sql.types import SqlType, parse_type

MISSING = "missing_column"


@dataclass(frozen=True)
class Missing:
    changes: list[SchemaChange]
    """A change for each missing column that the last load still had."""
    warnings: list[str]


def missing_columns(ingestion: Ingestion, record: RunRecord, plan: SchemaPlan) -> Missing:
    """A column that only another bundle supplies is not missing."""
    if not plan.missing:
        return Missing([], [])
    stopped = _supplied_last_time(record, list(plan.missing))
    history = record.history.schema_changes()
    reported = {row.column_name: row.run_id for row in history if row.change_type == MISSING}
    # Warn only once of a column that the contract leaves out, and never of one that column_mapping renames.
    mapped = {old.lower() for old in ingestion.column_mapping}
    stopped = [name for name in stopped if name.lower() not in mapped]
    is_chosen = bool(ingestion.select_columns or ingestion.columns)
    warnings = []
    for name in plan.missing:
        if name in stopped:
            warnings.append(_warning(ingestion, name, plan, plan.arrived))
        elif name in reported and not is_chosen and name.lower() not in mapped:
            then = (row for row in history if row.run_id == reported[name])
            warnings.append(_warning(ingestion, name, plan, _arrivals(then)))
    return Missing([SchemaChange(MISSING, name, None, plan.missing[name]) for name in stopped], warnings)


def _arrivals(changes: Iterable[SchemaChangeRow]) -> dict[str, SqlType]:
    arrived = {}
    for row in changes:
        if row.change_type == "add_column" and row.source_type:
            arrived[row.column_name] = parse_type(row.source_type)
        elif row.change_type == "add_field" and row.source_type and row.target_type:
            added = new_fields(parse_type(row.source_type), parse_type(row.target_type), (row.column_name,))
            arrived |= {".".join(path): found for path, found in added}
    return arrived


def _supplied_last_time(record: RunRecord, names: list[str]) -> list[str]:
    if (last := record.history.last_reading_run()) is None:
        # The columns are another bundle's, unless the table was adopted.
        return [] if record.history.last_reading_run(of_any_bundle=True) else names
    fields = {field["name"]: field["metadata"] for field in (record.ledger.schema(last) or {}).get("fields", ())}
    lacked = {name for column, noted in fields.items() for name in noted.get("lacks", ())}
    lacked |= {column for column, noted in fields.items() if not noted.get("supplied", True)}
    return [name for name in names if name not in lacked and (name in fields or name.split(".")[0] in fields)]


def _warning(ingestion: Ingestion, name: str, plan: SchemaPlan, arrived: Mapping[str, SqlType]) -> str:
    """`arrived` are the columns that were new in the first run without `name`. One may be its new name."""
    is_column = name in plan.table
    keeps_values = ingestion.keys and is_column and not ingestion.source.read.changes
    effect = "null in new rows, and updated rows keep its old value" if keeps_values else "null"
    message = f"the source no longer has {name}, so it is {effect}"
    if new := _likely_new_name(name, plan.missing, arrived):
        remedy = f"add column_mapping: {{{new}: {name}}}" if is_column else "rebuild the struct in transform.derive"
        message += f". If it was renamed to {new}, {remedy}"
        has_progress = ingestion.watermark_columns or ingestion.window_columns or ingestion.source.tracks_files
        if has_progress or ingestion.source.keeps_position or ingestion.mode.traits.only_adds_rows:
            message += "; the rows loaded since then lack it until a full refresh"
    return message


def _likely_new_name(name: str, missing: Mapping[str, SqlType], arrived: Mapping[str, SqlType]) -> str | None:
    parent = name.rpartition(".")[0]
    siblings = {new.lower(): new for new in arrived if new.rpartition(".")[0] == parent}
    alike = [new for new in siblings if name.lower() in new or new in name.lower()]
    alike = alike or get_close_matches(name.lower(), siblings, n=1)
    if not alike and len(missing) == 1:
        alike = [new for new, spelled in siblings.items() if arrived[spelled] == missing[name]]
    return siblings[alike[0]] if len(alike) == 1 else None
