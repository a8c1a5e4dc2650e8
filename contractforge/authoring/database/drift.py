"""Compares a source table with its bundle, and reports drift.

A difference is drift if the table has changed since `init` recorded it and the bundle wasn't updated, or if the bundle
can't load. Any other difference is the user's own edit, and is not reported.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from contractforge.authoring.database.record import NOT_NULL, Record, RecordedReference, default_type, definition
from contractforge.authoring.database.tables import SourceColumn, SourceTable, listed
from contractforge.contracts.column_origins import altered_columns, mapped_name
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.ingestion import RESERVED_COLUMNS, DeclaredColumn, Ingestion
from contractforge.contracts.quality import Reference
from contractforge.ingestion.columns import storable
from contractforge.ingestion.needed_columns import source_mentions
from contractforge.sql.fitting import fits
from contractforge.sql.types import STRING, Kind, SqlType, parse_schema, parse_type

_RECORD = ("_metadata", "database")
_HOW_TO_ACCEPT = "; if the bundle is right as it is, record that under _metadata"


class Change(StrEnum):
    NEW_TABLE = "new_table"
    DROPPED_TABLE = "dropped_table"
    UNREADABLE_TABLE = "unreadable_table"
    ADDED_COLUMN = "added_column"
    DROPPED_COLUMN = "dropped_column"
    TYPE = "type"
    NULLABILITY = "nullability"
    KEY = "key"
    ADDED_REFERENCE = "added_reference"
    DROPPED_REFERENCE = "dropped_reference"


@dataclass(frozen=True)
class Difference:
    change: Change
    path: KeyPath
    """The contract key that the difference is reported at."""
    message: str


def _lowered(names: Iterable[str]) -> set[str]:
    return {name.lower() for name in names}


class Comparison:
    def __init__(
        self, ingestion: Ingestion, record: Record | None, table: SourceTable, targets: Mapping[str, set[str]]
    ) -> None:
        """`targets` maps each source table to the warehouse tables that are loaded from it."""
        self._ingestion, self._record, self._table, self._targets = ingestion, record, table, targets
        self._is_query = bool(ingestion.source.query)
        ddl = ingestion.source.read.ddl
        self._read_schema = parse_schema(ddl) if ddl and not self._is_query else None
        self._altered = altered_columns(ingestion)
        is_traceable = not (self._is_query or ingestion.reshaping)
        self._declared = {name.lower(): each for name, each in ingestion.columns.items()} if is_traceable else {}

    def differences(self) -> Iterator[Difference]:
        for column in self._table.columns:
            yield from self._column_drift(column)
        yield from self._dropped_columns()
        yield from self._key_drift()
        yield from self._reference_drift()

    def _warehouse_name(self, name: str) -> str:
        return storable(mapped_name(self._ingestion, name))

    def _is_read(self, name: str) -> bool:
        chosen = self._ingestion.select_columns
        in_schema = self._read_schema is None or name in self._read_schema
        is_dropped = self._warehouse_name(name).lower() in _lowered(self._ingestion.drop_columns)
        return self._is_query or (in_schema and not is_dropped and (not chosen or name.lower() in _lowered(chosen)))

    def _column_drift(self, column: SourceColumn) -> Iterator[Difference]:
        stored, is_read = self._warehouse_name(column.name).lower(), self._is_read(column.name)
        declared = self._declared.get(stored) if is_read else None
        was = self._record.columns.get(column.name) if self._record else None
        added = f"has a new column {column.name} ({definition(column)})"
        if is_read and self._declared and not declared:
            yield Difference(Change.ADDED_COLUMN, ["columns"], added)
        elif self._record and was is None and not declared and stored not in _lowered(self._ingestion.drop_columns):
            yield Difference(Change.ADDED_COLUMN, [*_RECORD, "columns"], added + _HOW_TO_ACCEPT)
        elif is_read:
            unaltered = declared if stored not in self._altered else None
            yield from self._type_drift(column, was and was.removesuffix(NOT_NULL), unaltered)
            yield from self._nullability_drift(column, was, unaltered)

    def _type_drift(
        self, column: SourceColumn, was: str | None, declared: DeclaredColumn | None
    ) -> Iterator[Difference]:
        has_changed = was is not None and was.replace(" ", "") != default_type(column)
        if column.is_inferred and not has_changed:
            return
        path: KeyPath
        if self._read_schema:
            path, expected = ["source", "read", "schema"], self._read_schema[column.name].type
            # The type that init chose is trusted while the source type is unchanged. Any other has to be convertible.
            loads = (was is not None and not has_changed) or _can_be_read_as(column.type, expected)
        elif declared:
            path, expected = ["columns", self._warehouse_name(column.name)], parse_type(declared.type)
            loads = fits(column.type, expected)
        else:
            path, expected, loads = [*_RECORD, "columns", column.name], None, True
        if expected != column.type and (has_changed or not loads):
            message = f"has {column.name} as {default_type(column)}, no longer {was if has_changed else expected}"
            yield Difference(Change.TYPE, path, message + _HOW_TO_ACCEPT * loads)

    def _nullability_drift(
        self, column: SourceColumn, was: str | None, declared: DeclaredColumn | None
    ) -> Iterator[Difference]:
        has_changed = was.endswith(NOT_NULL) == column.nullable if was else bool(declared and column.nullable)
        if has_changed and not (declared and declared.nullable == column.nullable):
            path = ["columns", self._warehouse_name(column.name)] if declared else [*_RECORD, "columns", column.name]
            message = f"{'allows' if column.nullable else 'no longer allows'} nulls in {column.name}"
            yield Difference(Change.NULLABILITY, path, message + _HOW_TO_ACCEPT * (not declared))

    def _dropped_columns(self) -> Iterator[Difference]:
        ingestion = self._ingestion
        needed: list[tuple[KeyPath, str]] = [] if self._is_query else list(source_mentions(ingestion))
        needed += [(["source", "read", "schema"], each.name) for each in self._read_schema or ()]
        present = _lowered(column.name for column in self._table.columns)
        missing = {name.lower(): (path, name) for path, name in needed if name.lower() not in present}
        made = self._altered | {*RESERVED_COLUMNS, *ingestion.mode.added_columns}
        made |= _lowered(
            self._warehouse_name(name) for name in (*(each.name for each in self._table.columns), *missing)
        )
        for name in ingestion.columns if self._declared else ():
            if name.lower() not in made:
                missing[name.lower()] = (["columns", name], name)
        yield from (Difference(Change.DROPPED_COLUMN, path, f"has no column {name}") for path, name in missing.values())
        names = {column.name for column in self._table.columns}
        for name in self._record.columns if self._record and not self._declared else ():
            if name not in names and name.lower() not in missing and self._is_read(name):
                yield Difference(
                    Change.DROPPED_COLUMN, [*_RECORD, "columns", name], f"has no column {name}{_HOW_TO_ACCEPT}"
                )

    def _key_drift(self) -> Iterator[Difference]:
        ingestion, table = self._ingestion, self._table
        own = _lowered(ingestion.keys or ingestion.grain or ingestion.quality_rules.unique_key)
        holds = any(own == _lowered(map(self._warehouse_name, key)) for key in table.keys)
        if self._record is None:
            has_changed, was = bool(own and table.key and not holds and not own & self._altered), sorted(own)
        else:
            was = list(self._record.key)
            still_holds = any(set(was) == set(key) for key in table.keys) and not table.primary_key
            has_changed = set(was) != set(table.key) and not still_holds
        uses_old_key = bool(own) and own == _lowered(map(self._warehouse_name, was))
        is_updated = own == _lowered(map(self._warehouse_name, table.key)) or (holds and not uses_old_key)
        if has_changed and not is_updated:
            now = f"the key {listed(table.key)}" if table.key else "no key"
            before = f"no longer {listed(was)}" if was else "and had none"
            path = ["merge_keys"] if ingestion.merge_keys else ["grain"] if ingestion.grain else [*_RECORD, "key"]
            yield Difference(Change.KEY, path, f"has {now}, {before}{_HOW_TO_ACCEPT * (not uses_old_key)}")

    def _reference_drift(self) -> Iterator[Difference]:
        if self._record is None:
            return
        now, was = Record.of(self._table).references, self._record.references
        rules = self._ingestion.quality_rules.references
        for each in (each for each in now if each not in was):
            if not any(self._rule_covers(rule, each) for rule in rules):
                message = f"has a new foreign key {_shown(each)}{_HOW_TO_ACCEPT}"
                yield Difference(Change.ADDED_REFERENCE, ["quality_rules", "references"], message)
        for each in (each for each in was if each not in now):
            for at, rule in enumerate(rules):
                if self._rule_covers(rule, each) and not any(self._rule_covers(rule, other) for other in now):
                    message = f"no longer has the foreign key {_shown(each)}{_HOW_TO_ACCEPT}"
                    yield Difference(Change.DROPPED_REFERENCE, ["quality_rules", "references", at], message)

    def _rule_covers(self, rule: Reference, key: RecordedReference) -> bool:
        same_columns = _lowered(rule.columns) == _lowered(map(self._warehouse_name, key.columns))
        return same_columns and (key.table not in self._targets or rule.table in self._targets[key.table])


def _shown(key: RecordedReference) -> str:
    return f"{listed(key.columns)} to {key.table} {listed(key.to)}"


def _can_be_read_as(given: SqlType, wanted: SqlType) -> bool:
    """Under `read.schema`, any value can be text, and each number is checked against a decimal."""
    if given.kind is wanted.kind is Kind.ARRAY:
        given, wanted = given.items[0], wanted.items[0]
    is_checked = wanted.kind is Kind.DECIMAL and given.kind in (Kind.DECIMAL, Kind.STRING)
    return wanted == STRING or is_checked or fits(given, wanted)
