"""Whether a run's columns fit the declared ones and the table's, and what the table must gain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

from sqlglot import exp

from contractforge.contracts.ingestion import RESERVED_COLUMNS, Ingestion, SchemaPolicy
from contractforge.ingestion.columns import altered_columns
from contractforge.sql import build, types
from contractforge.sql.fitting import conformed, fits
from contractforge.sql.types import Column, Schema, SqlType, parse_type

TECHNICAL_TYPES = {
    "row_hash": types.STRING,
    "valid_from": types.TIMESTAMP,
    "valid_to": types.TIMESTAMP,
    "is_current": types.BOOLEAN,
    "changed_columns": types.STRING,
    "is_active": types.BOOLEAN,
    "deleted_at": types.TIMESTAMP,
}


def _widens(stored: SqlType, wanted: SqlType) -> bool:
    return fits(stored, wanted) and not fits(wanted, stored)


@dataclass(frozen=True)
class SchemaChange:
    change_type: str
    column: str
    source_type: SqlType
    target_type: SqlType | None


@dataclass(frozen=True)
class SchemaPlan:
    table: Schema
    """The table's schema once the run has written."""
    supplied: dict[str, exp.Expr]
    """For each of the table's columns that the rows supply, its value in the table's type."""
    changes: list[SchemaChange]
    refusals: list[str]

    @property
    def published(self) -> dict[str, SqlType]:
        """The supplied columns, each in the type that it has or asks for."""
        asked = {change.column: change.source_type for change in self.changes}
        return {name: asked.get(name, self.table[name].type) for name in self.supplied}

    @property
    def gains_validity(self) -> bool:
        """A plain table becomes a history or a snapshot, so its rows need to be marked as current."""
        return any(
            column.name in ("is_current", "is_active") and column.name not in self.supplied for column in self.added
        )

    @property
    def rewrites(self) -> bool:
        return any(change.target_type for change in self.changes) or self.gains_validity

    @property
    def added(self) -> list[Column]:
        return [self.table[change.column] for change in self.changes if change.change_type == "add_column"]


def plan_schema(
    ingestion: Ingestion, rows: Schema, all_null: Set[str], existing: Schema | None, *, afresh: bool = False
) -> SchemaPlan:
    """A column in `all_null` has no value to lose, so it fits any type.

    A run that loads the table `afresh` keeps no stored value, so a column takes the type that the contract gives it.
    """
    stated = altered_columns(ingestion) if afresh else set()
    declared = {name.lower(): parse_type(column.type) for name, column in ingestion.columns.items()}
    policy, current = ingestion.schema_policy, existing or Schema(())
    may_widen = ingestion.extensions.databricks.allow_type_widening and policy is not SchemaPolicy.STRICT
    columns, supplied, changes, refusals = list(current), {}, [], []
    for column in rows:
        empty = column.name.lower() in all_null
        given = types.VOID if empty else column.type
        published = declared.get(column.name.lower(), column.type)
        stored = current.find(column.name) or Column(column.name, published)
        wanted = published if column.name.lower() in declared else given
        if column.name.lower() in declared:
            retyped = afresh and wanted != stored.type
        else:
            retyped = column.name.lower() in stated and not fits(wanted, stored.type)
        if not fits(given, published):
            refusals.append(f"{column.name} is {given}, which doesn't fit its declared type {published}; add a cast")
        elif column.name in current and (retyped or (may_widen and _widens(stored.type, wanted))):
            kind = "type_widening" if _widens(stored.type, wanted) else "type_change"
            changes.append(SchemaChange(kind, stored.name, wanted, stored.type))
            position, stored = columns.index(stored), Column(stored.name, wanted)
            columns[position] = stored
        elif not fits(wanted, stored.type):
            changes.append(SchemaChange("type_change", stored.name, published, stored.type))
            remedy = "add a cast, or declare the type and run a full refresh"
            refusals.append(f"{column.name} is {published}, which doesn't fit the table's {stored.type}; {remedy}")
        elif policy is SchemaPolicy.STRICT and not empty and published != stored.type:
            changes.append(SchemaChange("type_change", stored.name, published, stored.type))
            refusals.append(f"{column.name} is {published} and the table has {stored.type}, which strict refuses")
        if column.name not in current:
            columns.append(stored)
            changes += [SchemaChange("add_column", stored.name, published, None)] if existing else []
            if existing and policy is SchemaPolicy.STRICT:
                refusals.append(f"{column.name} is not in the table, and schema_policy strict adds no column")
        supplied[stored.name] = conformed(exp.Null() if empty else build.column(column.name), given, stored.type)

    refusals += [
        f"the key {key} is {rows[key].type}; derive a plain column from it"
        for key in ingestion.keys
        if rows[key].type.is_nested
    ]
    technical = (*ingestion.mode.added_columns, *RESERVED_COLUMNS)
    missing = [name for name in current.names if name not in rows and name.lower() not in technical]
    if missing and policy is not SchemaPolicy.PERMISSIVE:
        refusals.append(f"the rows lack {', '.join(missing)}, which schema_policy {policy} refuses")
    for name in ingestion.mode.added_columns:
        if name not in current:
            columns.append(Column(name, TECHNICAL_TYPES[name]))
            changes += [SchemaChange("add_column", name, TECHNICAL_TYPES[name], None)] if existing else []
    return SchemaPlan(Schema.of(columns), supplied, changes, refusals)


def protection_refusals(plan: SchemaPlan, protected: Mapping[str, str]) -> Iterator[str]:
    """A renamed column would arrive unmasked, and a filter on a column that is no longer filled decides wrongly."""
    retyped = {change.column for change in plan.changes if change.target_type}
    for column in plan.table:
        if (guard := protected.get(column.name.lower())) and column.name.lower() not in TECHNICAL_TYPES:
            if column.name not in plan.supplied:
                yield f"the rows lack {column.name}, which the {guard} depends on; change the access first"
            elif column.name in retyped:
                yield f"{column.name} can't change its type while the {guard} depends on it"
