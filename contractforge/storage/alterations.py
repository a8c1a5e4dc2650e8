"""Changing a named table's schema in place: what Delta refuses, and the statements for the rest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from contractforge.contracts.mentions import columns_in
from contractforge.contracts.names import TableName
from contractforge.errors import SqlError
from contractforge.sql import build, statements, types
from contractforge.sql.dialect import parse_expression, spark_sql
from contractforge.sql.fitting import fits
from contractforge.sql.types import INTEGER_DIGITS, Column, Kind, Schema, SqlType, struct
from contractforge.storage.base import TYPE_WIDENING_PROPERTY, TableInfo
from contractforge.storage.properties import is_constraint

Path = tuple[str, ...]
_PART_NAMES = {Kind.ARRAY: ("element",), Kind.MAP: ("key", "value")}


@dataclass(frozen=True)
class _Difference:
    """A column or nested field that differs. A type is None where that schema lacks the field."""

    path: Path
    stored: SqlType | None
    wanted: SqlType | None


def _parts(nested: SqlType) -> Schema:
    """The children of a struct, array or map, under the names that ALTER TABLE uses."""
    return Schema.of(map(Column, _PART_NAMES.get(nested.kind, nested.names), nested.items))


def _nested_pairs(stored: SqlType, wanted: SqlType, path: Path = ()) -> Iterator[tuple[Path, Schema, Schema]]:
    """The children of each struct, array and map that both types have, with its path."""
    if stored.is_nested and stored.kind is wanted.kind:
        old, new = _parts(stored), _parts(wanted)
        yield path, old, new
        for part in (part for part in old if part.name in new):
            yield from _nested_pairs(part.type, new[part.name].type, (*path, part.name))


def _differences(stored: Schema, wanted: Schema) -> Iterator[_Difference]:
    for path, old, new in _nested_pairs(struct(stored), struct(wanted)):
        for part in old:
            if (found := new.find(part.name)) is None:
                yield _Difference((*path, part.name), part.type, None)
            elif part.type != found.type and not (part.type.is_nested and part.type.kind is found.type.kind):
                yield _Difference((*path, part.name), part.type, found.type)
        yield from (_Difference((*path, part.name), None, part.type) for part in new if part.name not in old)


def widens_in_place(stored: SqlType, wanted: SqlType) -> bool:
    """Delta's type widening, which allows less than `fits`: older files must be readable as the new type."""
    if stored.kind in INTEGER_DIGITS and wanted.kind is Kind.DECIMAL:  # Parquet has only 32-bit and 64-bit integers
        return wanted.precision - wanted.scale >= (20 if stored.kind is Kind.BIGINT else 10)
    if stored.kind in INTEGER_DIGITS:
        allowed = (*INTEGER_DIGITS, Kind.DOUBLE)
    else:
        allowed = {Kind.FLOAT: (Kind.DOUBLE,), Kind.DECIMAL: (Kind.DECIMAL,), Kind.DATE: (Kind.TIMESTAMP_NTZ,)}.get(
            stored.kind, ()
        )
    return wanted.kind in allowed and fits(stored, wanted)


def _type_for_both(stored: SqlType, wanted: SqlType) -> SqlType | None:
    decimals = [types.decimal(digits, wanted.scale) for digits in range(max(wanted.scale, 1), types.MAX_PRECISION + 1)]
    candidates = (*decimals, types.DOUBLE, types.TIMESTAMP_NTZ) if fits(stored, wanted) else ()
    return next((each for each in candidates if widens_in_place(stored, each) and fits(wanted, each)), None)


def constraints_on(column: str, properties: Mapping[str, str]) -> Iterator[str]:
    for key in filter(is_constraint, properties):
        try:
            named = columns_in(parse_expression(properties[key]))
        except SqlError:  # Delta checks the constraint itself
            continue
        if column.lower() in map(str.lower, named):
            yield key.split(".", 2)[2]


def refusals(table: TableInfo, wanted: Schema) -> Iterator[str]:
    """Why the table can't be given this schema without being replaced."""
    for each in _differences(table.schema, wanted):
        name = ".".join(each.path)
        if each.stored is None:
            continue
        if each.wanted is None:
            yield f"dropping {name} would replace {table.name}; drop it yourself first"
        elif not widens_in_place(each.stored, each.wanted):
            wider = _type_for_both(each.stored, each.wanted)
            remedy = f"Declare or cast it as {wider}, or load" if wider else "Load"
            yield (
                f"making {name} {each.wanted} would replace {table.name}: Delta can't widen {each.stored} to that in "
                f"place. {remedy} into a new table"
            )
        elif len(each.path) == 1 and (constraint := next(constraints_on(name, table.properties), None)):
            yield f"{name} can't become {each.wanted} while the CHECK constraint {constraint} names it; drop that first"


def _dotted(path: Path) -> str:
    return ".".join(map(statements.name, path))


def _type_sql(sql_type: SqlType) -> str:
    return spark_sql(build.type_node(sql_type))


def features_for(existing: Schema, columns: Sequence[Column]) -> dict[str, str]:
    """The property that enables the feature which these columns need. Delta enables it by itself only on creation."""
    is_first = struct(columns).contains(Kind.TIMESTAMP_NTZ) and not struct(existing).contains(Kind.TIMESTAMP_NTZ)
    return {"delta.feature.timestampNtz": "supported"} if is_first else {}


def setting(table: str, properties: Mapping[str, str]) -> list[str]:
    return [f"ALTER TABLE {table} SET TBLPROPERTIES ({statements.pairs(properties)})"] if properties else []


def _add_columns(table: TableName, existing: Schema, wanted: Schema) -> list[str]:
    new = [(each.path, each.wanted) for each in _differences(existing, wanted) if each.wanted and not each.stored]
    listed = ", ".join(f"{_dotted(path)} {_type_sql(sql_type)}" for path, sql_type in new)
    return [f"ALTER TABLE {table.quoted} ADD COLUMNS ({listed})"] if new else []


def adding(table: TableName, existing: Schema, columns: Sequence[Column]) -> list[str]:
    """The statements that add the columns. Each statement is one commit."""
    return setting(table.quoted, features_for(existing, columns)) + _add_columns(table, existing, Schema.of(columns))


def _moves(existing: Schema, wanted: Schema) -> Iterator[str]:
    """Clauses that reorder fields. A write matches struct fields by position, and ADD COLUMNS adds fields last."""
    for path, old, new in _nested_pairs(struct(existing), struct(wanted)):
        order = [name.lower() for name in (*old.names, *(name for name in new.names if name not in old))]
        for position, name in enumerate(new.names):
            if order[position] != name.lower():
                order.insert(position, order.pop(order.index(name.lower())))
                place = f"AFTER {statements.name(new.names[position - 1])}" if position else "FIRST"
                yield f"{_dotted((*path, name))} {place}"


def changing(table: TableName, info: TableInfo, wanted: Schema) -> list[str]:
    """The statements that change the table to a schema without `refusals`.

    After an interruption, calling this again gives the remaining statements.
    """
    widened = [
        f"{_dotted(each.path)} TYPE {_type_sql(each.wanted)}"
        for each in _differences(info.schema, wanted)
        if each.stored and each.wanted
    ]
    properties = features_for(info.schema, wanted.columns)
    if widened and info.properties.get(TYPE_WIDENING_PROPERTY) != "true":
        properties[TYPE_WIDENING_PROPERTY] = "true"
    # One column a statement: Databricks takes several only from runtime 16.3.
    altered = [f"ALTER TABLE {table.quoted} ALTER COLUMN {each}" for each in (*widened, *_moves(info.schema, wanted))]
    return setting(table.quoted, properties) + _add_columns(table, info.schema, wanted) + altered
