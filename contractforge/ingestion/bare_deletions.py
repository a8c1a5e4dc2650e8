"""A delivery of only deletions may lack every column except those that identify a row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from contractforge.contracts.column_origins import altered_columns, mapped_name
from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine, count_rows
from contractforge.errors import DataError, SqlError
from contractforge.ingestion import deletion_flag
from contractforge.ingestion.columns import as_the_source_names_them, is_reserved, storable
from contractforge.ingestion.needed_columns import source_mentions
from contractforge.sources.request import SourceRows
from contractforge.sql import build
from contractforge.sql.types import STRING, Column, Schema


def _origins(ingestion: Ingestion, source: Sequence[str]) -> dict[str, str]:
    """Maps a source column's own name, and its name after `column_mapping`, to the source column."""
    return deletion_flag.source_names(source) | {storable(mapped_name(ingestion, name)): name for name in source}


def dispensable_columns(ingestion: Ingestion, source: Sequence[str], table: Schema) -> list[Column]:
    """The expected columns that the source lacks. Empty if a deletion would need any of them."""
    present, altered = set(map(str.lower, _origins(ingestion, source))), altered_columns(ingestion)
    identifies = {name.lower() for name in ingestion.identifying_columns} <= present | altered
    if not (ingestion.delete_when and identifies) or ingestion.reshaping:
        return []
    if not set(deletion_flag.named_columns(ingestion)) <= present - altered:
        return []
    declared = set(map(str.lower, ingestion.columns or table.names))
    kept = Schema.of(c for c in table if c.name.lower() in declared and not is_reserved(ingestion, c.name))
    expected = {name.lower(): Column(name, STRING) for _, name in source_mentions(ingestion)}
    expected |= {column.name.lower(): column for column in as_the_source_names_them(ingestion, kept)}
    return [column for name, column in expected.items() if name not in present]


def with_columns_of_deletions(engine: Engine, ingestion: Ingestion, source: SourceRows, table: Schema) -> SourceRows:
    """If every row is a deletion, add the `dispensable_columns` as null."""
    if not ((rows := source.rows) and (lacking := dispensable_columns(ingestion, rows.schema.names, table))):
        return source
    try:
        copies = deletion_flag.copies(ingestion, _origins(ingestion, rows.schema.names))
        read = engine.define(build.select(copies, rows.name)) if copies else rows
        condition = deletion_flag.condition(ingestion, read.schema) or build.literal(False)
        total, deletions = count_rows(engine, read, build.literal(True), condition)
    except (DataError, SqlError):  # the load reports this error later, with its location
        return source
    if not total or deletions < total:
        return source
    nulls = build.nulls(lacking)
    return replace(source, rows=engine.define(build.select(build.columns(rows.schema.names) | nulls, rows.name)))
