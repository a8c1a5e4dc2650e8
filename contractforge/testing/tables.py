"""Given rows as typed tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.names import TableName
from contractforge.contracts.sources import format_of, parse_source
from contractforge.engines.base import Append, Engine, Relation
from contractforge.engines.embedded.arrow_types import arrow_type
from contractforge.errors import TerminalError, suggestion
from contractforge.sources.files.reading import read_files
from contractforge.sources.request import Wanted
from contractforge.sql import build
from contractforge.sql.types import STRING, Column, Schema, parse_schema
from contractforge.storage.base import Store, Table
from contractforge.testing.misspellings import meant
from contractforge.testing.model import Row
from contractforge.testing.resolving import Given
from contractforge.testing.values import Unquoted, cell, distinct, inferred, names_in, typed

NO_COLUMNS = Schema(())
_FILE_FORMATS = ("csv", "json", "jsonl", "ndjson", "parquet", "orc")
_LONG_AGO = "1970-01-01"


@dataclass(frozen=True)
class Known:
    """What the contracts say of a table's columns."""

    types: Schema = NO_COLUMNS
    is_whole: bool = False
    """The table has these columns and no others."""
    is_text: bool = False
    """Its other columns are text."""
    writer: Ingestion | None = None


@dataclass(frozen=True)
class Listed:
    """The rows of a `Given`, before they are typed."""

    given: Given
    rows: Sequence[Row]
    in_file: Schema = NO_COLUMNS
    """The types that the file itself has."""
    header: Sequence[str] = ()

    @property
    def stated(self) -> Schema:
        """The test's own `schema`, which wins over any other."""
        return parse_schema(self.given.written.ddl) if self.given.written.ddl else NO_COLUMNS

    @property
    def names(self) -> list[str]:
        return distinct([*self.header, *names_in(self.rows), *self.stated.names])

    def values(self, name: str) -> list[Any]:
        return [cell(row, name) for row in self.rows]

    def require_among(self, names: Sequence[str], owner: str) -> None:
        known = set(map(str.lower, names))
        for at, row in enumerate(self.rows):
            if unknown := next((name for name in row if name.lower() not in known), None):
                raise self.given.refusal(f"{owner} has no such column.{suggestion(unknown, names)}", at, unknown)

    def refuse_misspellings(self, known: Sequence[str]) -> None:
        """Refuse a likely typo of a `known` column, in rows that may also have other columns."""
        given, named = set(map(str.lower, self.names)), set(map(str.lower, [*known, *self.stated.names]))
        left_out = [name for name in known if name.lower() not in given]
        for at, row in enumerate(() if self.given.file else self.rows):
            for written in (name for name in row if name.lower() not in named):
                if name := meant(written, left_out):
                    message = f"no row gives '{name}', so it would be null. Did you mean it? If not, add {name}: null"
                    raise self.given.refusal(message, at, written)


def listed(given: Given, engine: Engine) -> Listed:
    """The given rows. A file is read by its extension: a CSV with a header, JSON, Parquet or ORC."""
    if given.file is None:
        return Listed(given, given.written.rows or ())
    if (kind := format_of(given.file.name)) not in _FILE_FORMATS or not given.file.is_file():
        raise given.refusal(f"expected a file that ends in .{', .'.join(_FILE_FORMATS)}")
    source = parse_source({"type": kind, "path": given.file.name, "options": {"header": True}})
    try:
        found = read_files(source, [given.file], engine, Wanted()).rows
        rows = engine.fetch(build.select(build.columns(found.schema.names), found.name)) if found else []
    except TerminalError as error:
        raise given.refusal(str(error)) from None
    schema = found.schema if found else NO_COLUMNS
    if kind == "csv":
        rows = [{name: text and Unquoted(text) for name, text in row.items()} for row in rows]
    return Listed(given, rows, NO_COLUMNS if kind == "csv" else schema, schema.names)


def schema_for(rows: Listed, known: Known, used: Sequence[str], owner: str, like: Mapping[str, list[Any]]) -> Schema:
    """The rows' schema.

    `used` are columns that the load reads and the rows may omit. `like` has more values of some columns, for inferring
    their types.
    """
    if known.is_whole:
        rows.require_among([*known.types.names, *rows.stated.names], owner)
    names = distinct([*known.types.names, *rows.stated.names] if known.is_whole else [*rows.names, *used])

    def column(name: str) -> Column:
        if found := rows.stated.find(name) or known.types.find(name) or rows.in_file.find(name):
            return Column(name, found.type)
        return Column(name, STRING if known.is_text else inferred([*rows.values(name), *like.get(name.lower(), ())]))

    return Schema.of(map(column, names))


def with_technical_values(row: Row, ingestion: Ingestion | None) -> Row:
    """Fill in a history's or a snapshot's technical columns. By default a row is current, and valid since 1970."""
    if ingestion is None or not (traits := ingestion.mode.traits).current_flag:
        return row
    defaults: Row = {traits.current_flag: cell(row, str(traits.ended_at)) is None}
    if traits.keeps_history:
        defaults["valid_from"] = cell(row, ingestion.scd2_effective_from_column or "") or _LONG_AGO
    if str(cell(row, traits.current_flag)).lower() == "false":
        defaults[str(traits.ended_at)] = cell(row, "valid_from") or defaults.get("valid_from", _LONG_AGO)
    written = set(map(str.lower, row))
    return row | {name: value for name, value in defaults.items() if name not in written}


def as_arrow(rows: Listed, schema: Schema, writer: Ingestion | None = None) -> pa.Table:
    """`writer` is the contract that would have loaded the rows."""
    columns: dict[str, list[Any]] = {name: [] for name in schema.names}
    for at, written in enumerate(rows.rows):
        row = with_technical_values(written, writer)
        for column in schema:
            try:
                columns[column.name].append(typed(cell(row, column.name), column.type))
            except ValueError as error:
                raise rows.given.refusal(str(error), at, column.name) from None
    return pa.table({c.name: pa.array(columns[c.name], arrow_type(c.type)) for c in schema})


def create(store: Store, engine: Engine, name: TableName, rows: Relation, properties: Mapping[str, str]) -> Table:
    table = store.create(name, rows.schema, properties)
    engine.commit(table, Append(rows), None)
    return table
