"""Whether a run's columns fit the declared ones and the table's, and what the table must gain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from sqlglot import exp

from contractforge.contracts.column_origins import altered_columns
from contractforge.contracts.ingestion import RESERVED_COLUMNS, Ingestion, SchemaPolicy
from contractforge.contracts.modes import TECHNICAL_TYPES, Mode
from contractforge.ingestion.mode_change import leftover_columns
from contractforge.ledger.column_lineage import DROP, RENAME
from contractforge.sql import build, types
from contractforge.sql.fitting import conformed, fits, new_fields, with_new_fields
from contractforge.sql.types import Column, Schema, SqlType, parse_type
from contractforge.storage.altered import ColumnChange, Origins, origins_of, pending_changes, recorded_changes
from contractforge.storage.base import Table
from contractforge.storage.capabilities import Capabilities


def _widens(stored: SqlType, wanted: SqlType) -> bool:
    return fits(stored, wanted) and not fits(wanted, stored)


@dataclass(frozen=True)
class SchemaChange:
    change_type: str
    column: str
    source_type: SqlType | None
    """None for a column that is dropped, or that the source lacks."""
    target_type: SqlType | None
    previous_name: str | None = None


@dataclass(frozen=True)
class SchemaPlan:
    table: Schema
    """The table's schema after the run."""
    supplied: dict[str, exp.Expr]
    """For each of the table's columns that the rows supply, its value in the table's type."""
    changes: list[SchemaChange]
    refusals: list[str]
    missing: dict[str, SqlType] = field(default_factory=dict)
    """The table's columns and struct fields that the rows lack, by their dotted paths."""
    arrived: dict[str, SqlType] = field(default_factory=dict)
    """The columns and struct fields that are new to the table."""
    pending: Sequence[ColumnChange] = ()
    """The renames and drops that the run has to make."""
    recorded: Sequence[ColumnChange] = ()
    """The renames and drops that the run records: `pending`, and any that an unfinished run has already made."""
    alters_in_place: bool = False
    """True if ALTER statements make the pending changes before the write. Otherwise the write makes them."""

    @property
    def published(self) -> dict[str, SqlType]:
        """The supplied columns, each with its new type if the run changes it, or else the table's."""
        asked = {change.column: change.source_type for change in self.changes if change.source_type}
        return {name: asked.get(name, self.table[name].type) for name in self.supplied}

    @property
    def rewrites(self) -> bool:
        """Whether all stored rows are written again: for a new name or type, a drop, or to fill a new current flag."""
        flags = {mode.traits.current_flag for mode in Mode} - self.supplied.keys()
        is_reshaped = bool(self.retyped or (self.pending and not self.alters_in_place))
        return is_reshaped or any(column.name in flags for column in self.new_columns)

    @property
    def origins(self) -> Origins:
        """The renames that the write itself makes."""
        return {} if self.alters_in_place else origins_of(self.pending)

    @property
    def retyped(self) -> set[str]:
        """The columns whose stored values have to be written again."""
        changed = {c.column for c in self.changes if c.change_type in ("type_change", "type_widening", DROP)}
        return changed - {change.old.name for change in self.recorded if change.new is None}

    @property
    def new_columns(self) -> list[Column]:
        return [self.table[change.column] for change in self.changes if change.change_type == "add_column"]

    @property
    def added(self) -> list[Column]:
        """The new columns, and the columns whose structs gain fields."""
        return self.new_columns + [self.table[c.column] for c in self.changes if c.change_type == "add_field"]


def plan_schema(
    ingestion: Ingestion, rows: Schema, all_null: Set[str], existing: Schema | None, *, afresh: bool = False
) -> SchemaPlan:
    """Compare the rows' columns with the table's. A column in `all_null` fits any type.

    `afresh` is a full refresh. It keeps no stored value, so each column takes the type that the contract gives it.
    """
    altered = altered_columns(ingestion) if afresh else set()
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
            retyped = column.name.lower() in altered and not fits(wanted, stored.type)
        grown = with_new_fields(stored.type, wanted)
        if not fits(given, published):
            refusals.append(f"{column.name} is {given}, which doesn't fit its declared type {published}; add a cast")
        elif column.name in current and (retyped or (may_widen and _widens(stored.type, wanted))):
            kind = "type_widening" if _widens(stored.type, wanted) else "type_change"
            changes.append(SchemaChange(kind, stored.name, wanted, stored.type))
            position, stored = columns.index(stored), Column(stored.name, wanted)
            columns[position] = stored
        elif policy is not SchemaPolicy.STRICT and grown != stored.type and fits(wanted, grown):
            changes.append(SchemaChange("add_field", stored.name, grown, stored.type))
            position, stored = columns.index(stored), Column(stored.name, grown)
            columns[position] = stored
        elif not fits(wanted, stored.type):
            changes.append(SchemaChange("type_change", stored.name, published, stored.type))
            remedy = "add a cast, or declare the type and run a full refresh"
            if fits(wanted, grown):
                remedy = "schema_policy strict adds no field"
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
    leftover = leftover_columns(ingestion.mode, current, rows)
    technical = (*ingestion.mode.added_columns, *RESERVED_COLUMNS, *leftover)
    if afresh:
        columns = [column for column in columns if column.name.lower() not in leftover]
        changes += [SchemaChange(DROP, current[name].name, None, current[name].type) for name in leftover]
    missing = [name for name in current.names if name not in rows and name.lower() not in technical]
    if missing and policy is not SchemaPolicy.PERMISSIVE:
        refusals.append(f"the rows lack {', '.join(missing)}, which schema_policy {policy} refuses")
    for name in ingestion.mode.added_columns:
        if name not in current:
            columns.append(Column(name, TECHNICAL_TYPES[name]))
            changes += [SchemaChange("add_column", name, TECHNICAL_TYPES[name], None)] if existing else []
    # A value that is null in every row says nothing about its fields.
    filled = types.struct(current.find(c.name) or c if c.name.lower() in all_null else c for c in rows)
    stored_data = types.struct(column for column in current if column.name.lower() not in technical)
    return SchemaPlan(
        Schema.of(columns), supplied, changes, refusals, _only_in(stored_data, filled), _only_in(filled, stored_data)
    )


def as_schema_changes(changes: Sequence[ColumnChange], after: Schema) -> list[SchemaChange]:
    return [
        SchemaChange(RENAME, c.new, after[c.new].type, c.old.type, c.old.name)
        if c.new
        else SchemaChange(DROP, c.old.name, None, c.old.type)
        for c in changes
    ]


def with_column_changes(plan: SchemaPlan, table: Table | None, capabilities: Capabilities) -> SchemaPlan:
    """`plan` was made against the table's new names. This adds the renames and drops that lead to them."""
    if not (table and (recorded := recorded_changes(table))):
        return plan
    pending, changes = pending_changes(table), [*as_schema_changes(recorded, table.schema), *plan.changes]
    in_place = bool(pending) and not capabilities.replaces_schemas
    return replace(plan, changes=changes, pending=pending, recorded=recorded, alters_in_place=in_place)


def _only_in(given: SqlType, other: SqlType) -> dict[str, SqlType]:
    return {".".join(path): found for path, found in new_fields(given, other)}


def protection_refusals(plan: SchemaPlan, protected: Mapping[str, str]) -> Iterator[str]:
    """Refuse to drop, null or retype a column that a filter or mask uses. Renames are checked before the read."""
    retyped = {change.column for change in plan.changes if change.target_type and change.change_type != RENAME}
    for name in (name for name in retyped if name not in plan.table and name.lower() in protected):
        yield f"{name} can't be dropped while the {protected[name.lower()]} depends on it"
    for column in plan.table:
        if (guard := protected.get(column.name.lower())) and column.name.lower() not in TECHNICAL_TYPES:
            if column.name not in plan.supplied:
                yield f"the rows lack {column.name}, which the {guard} depends on; change the access first"
            elif column.name in retyped:
                yield f"{column.name} can't change its type while the {guard} depends on it"
