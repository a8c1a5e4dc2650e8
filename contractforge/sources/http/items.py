"""The items of `for_each`: read from their table, and added to the records as columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from contractforge.contracts.fields import Finding, as_text
from contractforge.contracts.for_each import ForEach
from contractforge.contracts.modes import Mode
from contractforge.contracts.names import TableName
from contractforge.errors import ContractError, DataError, SourceUnavailableError, suggestion
from contractforge.sources.base import Shape
from contractforge.sources.http.item_requests import Item, Value
from contractforge.sources.request import Reading, SourceRows
from contractforge.sql import build, statements
from contractforge.sql.fitting import fits
from contractforge.sql.types import (
    FLOAT_KINDS,
    NUMBER_KINDS,
    STRING,
    TIMESTAMP_KINDS,
    Column,
    Kind,
    Schema,
    SqlType,
    parse_schema,
)

if TYPE_CHECKING:
    from sqlglot import exp

    from contractforge.engines.base import Relation

_ITEM_KEY_PREFIX = "__cf_item_"
_VALUE_PREFIX = "="
"""A prefix for an item value in a record, so that no option or inference takes it for a time or a null."""


def column_errors(for_each: ForEach, name: TableName, table: Shape, ddl: str | None) -> Iterator[Finding]:
    path, declared = ["source", "for_each", "columns"], parse_schema(ddl) if ddl else Schema(())
    for old, new in for_each.columns.items():
        found = table.typed.find(old) if table.typed else None
        if old.lower() not in map(str.lower, table.names or ()):
            yield path, f"{name} has no column '{old}'.{suggestion(old, table.names or ())}"
        elif found and (found.type.is_nested or found.type.kind in (Kind.BINARY, Kind.UNSUPPORTED)):
            yield path, f"{old} is {found.type}, and an item is a text, a number, a boolean, a date or a time"
        elif found and (own := declared.find(new)) and own.type != STRING and not fits(found.type, own.type):
            yield path, f"{old} is {found.type} in {name}, which doesn't fit read.schema's {own.type}"


def item_columns(for_each: ForEach, table: Schema, ddl: str | None) -> Schema:
    """The item columns, with their table's types unless `read.schema` lists them."""
    declared = parse_schema(ddl) if ddl else Schema(())
    return Schema.of(Column(new, (declared.find(new) or table[old]).type) for old, new in for_each.columns.items())


def _is_current(schema: Schema) -> exp.Expr | None:
    """The current-row flag of a history or snapshot table. It goes by columns: a job has no other bundle's contract."""
    for traits in (mode.traits for mode in Mode):
        if traits.current_flag and all(name in schema for name in traits.columns):
            return build.column(traits.current_flag)
    return None


def _value(stored: str, column: Column) -> Value:
    kind = column.type.kind
    if kind in NUMBER_KINDS:
        if not (number := Decimal(stored)).is_finite():
            raise DataError(f"source.for_each: {column.name} holds NaN or an infinity, which no request can carry")
        text = format(number.normalize() if kind in FLOAT_KINDS else number, "f")
        return Value(stored, text, Decimal(text))
    text = stored.replace(" ", "T") + "Z" * (kind is Kind.TIMESTAMP) if kind in TIMESTAMP_KINDS else stored
    return Value(stored, text, stored == "true" if kind is Kind.BOOLEAN else text)


def _is_same(given: Any, value: Value, of: SqlType) -> bool:
    if (text := as_text(given) if not isinstance(given, Decimal) else str(given)) in (value.text, None):
        return True
    try:
        if of.kind in TIMESTAMP_KINDS:
            return datetime.fromisoformat(text) == datetime.fromisoformat(value.text)
        return of.kind in NUMBER_KINDS and isinstance(text, str) and bool(Decimal(text) == value.typed)
    except (ValueError, TypeError, ArithmeticError):
        return False


class Items:
    """The table's distinct values, in ascending order."""

    def __init__(self, for_each: ForEach, reading: Reading, ddl: str | None) -> None:
        name, self._engine, self._for_each = reading.bundle.item_table, reading.engine, for_each
        assert name
        if (table := reading.store.open(name)) is None:
            raise SourceUnavailableError(f"source.for_each.table: {name} does not exist; load it first")
        rows = self._engine.scan(table)
        if errors := list(column_errors(for_each, name, Shape.of(rows.schema), ddl)):
            raise ContractError(reading.bundle.problems(errors))
        self._own = {new.lower(): rows.schema[old] for old, new in for_each.columns.items()}
        self._columns = item_columns(for_each, rows.schema, ddl)
        self._item_keys = {key: f"{_ITEM_KEY_PREFIX}{at}" for at, key in enumerate(self._own)}
        found = self._distinct(rows)
        self.all: list[Item] = [
            {key: _value(text, self._own[key]) for key, text in zip(self._own, texts, strict=True)}
            for texts in found
            if None not in texts
        ]
        ingestion = reading.bundle.ingestion
        if not self.all and ingestion.mode.traits.reads_whole_source and not ingestion.allow_empty:
            raise DataError(
                f"source.for_each.table: {name} has no items, so this load would leave no rows; "
                "if that is right, set allow_empty: true"
            )
        self.all.sort(key=lambda item: [value.typed for value in item.values()])
        self.warnings = [] if self.all else [f"{name} has no items, so no request was made"]
        if len(found) > len(self.all):
            self.warnings.append(f"no request was made for rows of {name} with a null {' or '.join(for_each.columns)}")

    def _distinct(self, rows: Relation) -> Sequence[tuple[Any, ...]]:
        values = {self._item_keys[key]: build.column(column.name) for key, column in self._own.items()}
        distinct = build.select(values, rows.name, where=_is_current(rows.schema), group_by=values.values())
        texts = build.select({name: build.cast(build.column(name), STRING) for name in values}, distinct)
        return [tuple(row.values()) for row in self._engine.fetch(texts)]

    def carried_by(self, record: dict[str, Any], item: Item) -> dict[str, Any]:
        """The record plus the item's values. A record key with an item's name is dropped if the values are equal."""
        kept = {carrier: _VALUE_PREFIX + item[key].stored for key, carrier in self._item_keys.items()}
        for key, given in record.items():
            if (column := self._own.get(key.lower())) is None:
                if key.lower().startswith(_ITEM_KEY_PREFIX):
                    raise DataError(f"a record has a key that starts with {_ITEM_KEY_PREFIX}, which is reserved")
                kept[key] = given
            elif not _is_same(given, item[key.lower()], column.type):
                raise DataError(
                    f"a record has a '{key}' of its own, which differs from the item's; give the item another name, "
                    f"as in columns: {{{column.name}: parent_{column.name}}}"
                )
        return kept

    def carrying(self, ddl: str) -> str:
        """The schema of the records that `carried_by` gives."""
        own = (f"{statements.name(c.name)} {c.type}" for c in parse_schema(ddl) if c.name not in self._columns)
        return ", ".join([*own, *(f"{name} string" for name in self._item_keys.values())])

    def as_columns(self, found: SourceRows) -> SourceRows:
        if found.rows is None:
            return found
        return replace(
            found,
            rows=self._typed(found.rows),
            locate=lambda attempt: found.locate(lambda rows: attempt(self._typed(rows))),
        )

    def _typed(self, rows: Relation) -> Relation:
        outputs = {}
        for column, (key, carrier) in zip(self._columns, self._item_keys.items(), strict=True):
            text = build.call("substring", build.column(carrier), len(_VALUE_PREFIX) + 1)
            outputs[column.name] = build.cast(build.cast(text, self._own[key].type), column.type)
        others = build.columns(name for name in rows.schema.names if _ITEM_KEY_PREFIX not in name)
        return self._engine.define(build.select(outputs | others, rows.name))
