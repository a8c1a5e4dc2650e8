"""A contract's tables and columns, with the names and types that they get here."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from open_data_contract_standard.model import SchemaObject, SchemaProperty
from pydantic import ValidationError

from contractforge.contracts.fields import FreeMap, Model, findings_of
from contractforge.contracts.ingestion import RESERVED_COLUMNS
from contractforge.contracts.names import INTERNAL_CATALOG, TableName
from contractforge.errors import UsageError
from contractforge.ingestion.columns import INTERNAL_PREFIX, storable
from contractforge.odcs import custom
from contractforge.odcs.column_types import field_name, type_of
from contractforge.odcs.notes import Notes
from contractforge.odcs.standard import Contract
from contractforge.sql.types import Column, Schema, SqlType
from contractforge.unique_names import claim_name

_LONGEST_NAME = 200
"""In bytes. It leaves room for a suffix within the limit on a file name's length."""


class Remainder(Model):
    """The custom property of an exported table. `remainder.py` explains `own` and `implied`."""

    format: int
    bundle: str
    """The bundle's folder and stem, from the project's root."""
    declares_columns: bool = True
    has_all_columns: bool = True
    """Whether the export knew every column and its type."""
    own: FreeMap = {}
    implied: FreeMap = {}


@dataclass(frozen=True)
class Field:
    name: str
    type: SqlType
    written: SchemaProperty


@dataclass(eq=False)
class Table:
    contract: Contract
    written: SchemaObject
    target: TableName
    remainder: Remainder | None
    fields: list[Field] = field(default_factory=list)
    upstream: list[Table] = field(default_factory=list)
    """The tables that its rules read."""

    @property
    def name(self) -> str:
        return self.written.name or ""

    @property
    def schema(self) -> Schema:
        return Schema.of(Column(each.name, each.type) for each in self.fields)

    @property
    def primary_key(self) -> list[str]:
        keys = [each for each in self.fields if each.written.primaryKey]
        return [each.name for each in sorted(keys, key=lambda each: _position(each.written.primaryKeyPosition))]

    @property
    def partitions(self) -> list[str]:
        keys = [each for each in self.fields if each.written.partitioned]
        return [each.name for each in sorted(keys, key=lambda each: _position(each.written.partitionKeyPosition))]

    def is_called(self, name: str) -> bool:
        return _is_called(self.written, name)

    def find(self, name: str) -> Field | None:
        named = [each for each in self.fields if _is_called(each.written, name) or each.name == name]
        return min(named, key=lambda each: each.written.name != name, default=None)

    def depends_on(self, other: Table) -> bool:
        waiting, seen = [self], set()
        while waiting:
            seen.add(table := waiting.pop())
            waiting += [each for each in table.upstream if each not in seen]
        return other in seen


def _position(written: int | None) -> float:
    return written if written is not None and written >= 0 else float("inf")


def _is_called(element: SchemaObject | SchemaProperty, name: str) -> bool:
    return name.lower() in [each.lower() for each in (element.name, element.physicalName, element.id) if each]


def find_table(name: str, beside: Table, tables: Sequence[Table]) -> Table | None:
    """The table of this name, from the same contract if that has one."""
    named = [each for each in tables if each.is_called(name)]
    return min(named, key=lambda each: (each.contract is not beside.contract, each.name != name), default=None)


def name_part(text: str) -> str:
    """A valid name of a catalog, a schema or a table, which is also safe as a file's."""
    if not re.fullmatch(r"[\w-]+", name := text.lower()) or name == INTERNAL_CATALOG:
        name = re.sub(r"[^\w-]+", "_", name).strip("_-")
    return name.encode()[:_LONGEST_NAME].decode(errors="ignore") or "table"


def _remainder(written: SchemaObject) -> Remainder | None:
    value: Any = custom.value_of(written, custom.BUNDLE)
    if value is None:
        return None
    if isinstance(value, dict) and isinstance(value.get("format"), int) and value["format"] > custom.FORMAT:
        raise UsageError(f"{written.name} was exported by a later release; upgrade to import it")
    try:
        return Remainder.model_validate(value)
    except ValidationError as error:
        path, message = findings_of(error)[0]
        key = ".".join(map(str, [custom.BUNDLE, *path]))
        raise UsageError(f"{written.name}: the custom property {key}: {message}") from None


def tables_of(contract: Contract, home: tuple[str, str], taken: set[str], notes: Notes) -> list[Table]:
    """`home` is the catalog and schema for tables that have no remainder to name their own."""
    tables = []
    for written in contract.schema_ or ():
        remainder, wanted = _remainder(written), written.physicalName or written.name or ""
        name = name_part(wanted) if remainder else claim_name(name_part(wanted), taken)
        if name != wanted.lower():
            notes.changed.append(f"the table '{wanted}' is named {name}")
        own = remainder.own.get("target") if remainder else None
        catalog, schema = (own.get("catalog", home[0]), own.get("schema", home[1])) if isinstance(own, dict) else home
        tables.append(table := Table(contract, written, TableName(catalog, schema, name), remainder))
        _add_fields(table, notes)
    return tables


def _add_fields(table: Table, notes: Notes) -> None:
    taken = set(RESERVED_COLUMNS)
    for written in table.written.properties or ():
        place, wanted = f"{table.name}.{written.name}", field_name(written)
        if custom.value_of(written, custom.COLUMN) == "technical":
            continue
        if written.semanticType in ("measure", "dimension") and written.transformLogic:
            notes.leave("computed measures and dimensions", place)
            continue
        name = storable(wanted) or "column"
        name = claim_name(name.lstrip("_") if name.lower().startswith(INTERNAL_PREFIX) else name, taken)
        if name != wanted:
            notes.changed.append(f"{table.name}: the column '{wanted}' is named {name}")
        table.fields.append(Field(name, type_of(written, place, notes.changed.append), written))
