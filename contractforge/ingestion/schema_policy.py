"""Whether a run's columns fit the declared ones and the table's, and what the table must gain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

from sqlglot import exp

from contractforge.contracts.ingestion import RESERVED_COLUMNS, Ingestion, SchemaPolicy
from contractforge.sql import build, types
from contractforge.sql.types import INTEGER_DIGITS, Column, Kind, Schema, SqlType, parse_type

TECHNICAL_TYPES = {
    "row_hash": types.STRING,
    "valid_from": types.TIMESTAMP,
    "valid_to": types.TIMESTAMP,
    "is_current": types.BOOLEAN,
    "changed_columns": types.STRING,
    "is_active": types.BOOLEAN,
    "deleted_at": types.TIMESTAMP,
}
_EXACT_DIGITS = {Kind.FLOAT: 6, Kind.DOUBLE: 15}
_TIMES = (Kind.TIMESTAMP, Kind.TIMESTAMP_NTZ)


def fits(source: SqlType, target: SqlType) -> bool:
    """Whether every value of one type can be held by the other, unchanged."""
    if source == target or source.kind is Kind.VOID:
        return True
    if source.kind is target.kind is Kind.STRUCT:
        wanted = Schema(target.fields)
        return all(field.name in wanted and fits(field.type, wanted[field.name].type) for field in source.fields)
    if source.is_nested or target.is_nested:
        return source.kind is target.kind and all(map(fits, source.items, target.items))
    if source.kind in INTEGER_DIGITS or source.kind is Kind.DECIMAL:
        digits = INTEGER_DIGITS.get(source.kind, source.precision - source.scale)
        if target.kind is Kind.DECIMAL:
            return digits <= target.precision - target.scale and source.scale <= target.scale
        if target.kind in INTEGER_DIGITS:
            return source.scale == 0 and digits < INTEGER_DIGITS[target.kind]
        return source.kind is not Kind.DECIMAL and digits <= _EXACT_DIGITS.get(target.kind, 0)
    if target.kind in _TIMES:
        return source.kind in (Kind.DATE, *_TIMES)  # every session runs in UTC
    return (source.kind, target.kind) == (Kind.FLOAT, Kind.DOUBLE)


def _widens(stored: SqlType, wanted: SqlType) -> bool:
    return fits(stored, wanted) and not fits(wanted, stored)


def conformed(value: exp.Expr, source: SqlType, target: SqlType, depth: int = 0) -> exp.Expr:
    """The value as the target's type. A cast would match a struct's fields by position, so they go by name here."""
    if source == target:
        return value
    if source.kind is target.kind is Kind.STRUCT:
        given, fields = Schema(source.fields), []
        for field in target.fields:
            found = given.find(field.name)
            inner = exp.Dot(this=value.copy(), expression=build.identifier(found.name)) if found else exp.Null()
            fields += [
                build.literal(field.name),
                conformed(inner, found.type if found else types.VOID, field.type, depth),
            ]
        return build.cast(
            build.case((build.is_null(value), None), otherwise=build.call("named_struct", *fields)), target
        )
    if source.kind is target.kind is Kind.ARRAY and target.contains(Kind.STRUCT):
        item = f"item{depth}"
        body = conformed(build.column(item), source.items[0], target.items[0], depth + 1)
        return build.call("transform", value, exp.Lambda(this=body, expressions=[build.identifier(item)]))
    return build.cast(value, target)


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
    def widened(self) -> list[str]:
        return [change.column for change in self.changes if change.change_type == "type_widening"]

    @property
    def added(self) -> list[Column]:
        return [self.table[change.column] for change in self.changes if change.change_type == "add_column"]


def plan_schema(ingestion: Ingestion, rows: Schema, all_null: Set[str], existing: Schema | None) -> SchemaPlan:
    """A column in `all_null` has no value to lose, so it fits any type."""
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
        if not fits(given, published):
            refusals.append(f"{column.name} is {given}, which doesn't fit its declared type {published}; add a cast")
        elif may_widen and column.name in current and _widens(stored.type, wanted):
            changes.append(SchemaChange("type_widening", stored.name, wanted, stored.type))
            position, stored = columns.index(stored), Column(stored.name, wanted)
            columns[position] = stored
        elif not fits(wanted, stored.type):
            changes.append(SchemaChange("type_change", stored.name, published, stored.type))
            refusals.append(f"{column.name} is {published}, which doesn't fit the table's {stored.type}; add a cast")
        elif policy is SchemaPolicy.STRICT and not empty and published != stored.type:
            changes.append(SchemaChange("type_change", stored.name, published, stored.type))
            refusals.append(f"{column.name} is {published} and the table has {stored.type}, which strict refuses")
        if column.name not in current:
            columns.append(stored)
            changes += [SchemaChange("add_column", stored.name, published, None)] if existing else []
            if existing and policy is SchemaPolicy.STRICT:
                refusals.append(f"{column.name} is not in the table, and schema_policy strict adds no column")
        supplied[stored.name] = conformed(exp.Null() if empty else build.column(column.name), given, stored.type)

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
