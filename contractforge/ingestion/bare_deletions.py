"""A delivery that holds only deletions may lack every column but their keys."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine, count_rows
from contractforge.errors import DataError, SqlError
from contractforge.ingestion import deletion_flag
from contractforge.ingestion.columns import (
    altered_columns,
    as_the_source_names_them,
    is_reserved,
    source_mentions,
    storable,
)
from contractforge.sources.request import SourceRows
from contractforge.sql import build
from contractforge.sql.types import STRING, Schema
from contractforge.storage.base import Table


def with_columns_of_deletions(
    engine: Engine, ingestion: Ingestion, source: SourceRows, table: Table | None
) -> SourceRows:
    """If all rows are deletions, the columns that the table and the contract expect are added, as null."""
    if not (ingestion.delete_when and table and (rows := source.rows)) or ingestion.reshaping:
        return source
    declared = set(map(str.lower, ingestion.columns or table.schema.names))
    kept = Schema.of(c for c in table.schema if c.name.lower() in declared and not is_reserved(ingestion, c.name))
    stored = as_the_source_names_them(ingestion, kept)
    expected = {name.lower(): (name, STRING) for _, name in source_mentions(ingestion)}
    expected |= {column.name.lower(): (column.name, column.type) for column in stored}
    present = {name.lower() for name in deletion_flag.source_names(rows.schema.names)}
    lacking = {name: build.cast(exp.Null(), kind) for key, (name, kind) in expected.items() if key not in present}
    if not lacking or altered_columns(ingestion).intersection(deletion_flag.named_columns(ingestion)):
        return source
    mapping = {old.lower(): new for old, new in ingestion.column_mapping.items()}
    names = {storable(mapping.get(name.lower(), name)): name for name in rows.schema.names}
    if not all(
        key.lower() in {*map(str.lower, names), *altered_columns(ingestion)} for key in ingestion.identifying_columns
    ):
        return source
    try:
        copies = deletion_flag.copies(ingestion, deletion_flag.source_names(rows.schema.names) | names)
        read = engine.define(build.select(copies, rows.name)) if copies else rows
        if (condition := deletion_flag.condition(ingestion, read.schema)) is None:
            return source
        total, deletions = count_rows(engine, read, build.literal(True), condition)
    except (DataError, SqlError):  # the load itself says where
        return source
    if not total or deletions < total:
        return source
    return replace(source, rows=engine.define(build.select(build.columns(rows.schema.names) | lacking, rows.name)))
