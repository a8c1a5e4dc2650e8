"""File sources: from a path and its options to typed rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from contractforge.contracts.file_options import FileOptions, file_options
from contractforge.contracts.sources import Source
from contractforge.engines.base import Engine, Relation
from contractforge.errors import DataError
from contractforge.sources import csv_files, json_files
from contractforge.sources.listing import list_files, local_path
from contractforge.sources.text_values import converted, guided, infer_schema
from contractforge.sql import build
from contractforge.sql.fitting import conformed, fits
from contractforge.sql.types import Schema, parse_schema

READABLE_FORMATS = ("csv", "parquet", "delta", "json", "jsonl", "ndjson")


@dataclass(frozen=True)
class SourceRows:
    rows: Relation | None
    """None where the source is so empty that it has no columns."""
    find_fault: Callable[[], None] = field(default=lambda: None)
    """Called once reading has failed, to raise an error that says where."""
    warnings: Sequence[str] = ()


def read_files(source: Source, root: Path, engine: Engine, stored: Schema | None = None) -> SourceRows:
    if source.file_format == "delta":
        return SourceRows(engine.read_delta(local_path(source.path or "", root)))
    warnings: list[str] = []
    files, options = list_files(source, root, warnings), file_options(source)
    declared = parse_schema(source.read.ddl) if source.read.ddl else None
    if source.file_format == "parquet":
        return SourceRows(_as_declared(engine, engine.read_parquet(files), declared), warnings=warnings)
    is_csv = source.file_format == "csv"
    find_fault = partial((csv_files if is_csv else json_files).find_fault, files, options)
    try:
        if is_csv:
            text = csv_files.read_text_columns(engine, files, options, declared)
            schema = declared or (
                guided(infer_schema(engine, text, options), stored) if text and options.inferSchema else None
            )
        else:
            found = engine.json_schema(files, options)
            schema = declared or guided(found, stored)
            spelled = json_files.spelled_as_found(schema, found, warnings)
            text = engine.read_json(files, spelled, options) if schema.columns else None
    except DataError:
        find_fault()
        raise
    rows = _converted(engine, text, schema, options, find_fault) if text and schema else SourceRows(text, find_fault)
    return replace(rows, warnings=warnings)


def _as_declared(engine: Engine, rows: Relation, declared: Schema | None) -> Relation:
    if declared is None:
        return rows
    for column in declared:
        if (found := rows.schema.find(column.name)) is None:
            raise DataError(f"the source lacks {column.name}, which read.schema lists")
        if not fits(found.type, column.type):
            raise DataError(
                f"{column.name} is {found.type}, which doesn't fit read.schema's {column.type}; use transform.cast"
            )
    outputs = {c.name: conformed(build.column(c.name), rows.schema[c.name].type, c.type) for c in declared}
    return engine.define(build.select(outputs, rows.name))


def _converted(
    engine: Engine, text: Relation, schema: Schema, options: FileOptions, find_fault: Callable[[], None]
) -> SourceRows:
    outputs = {column.name: converted(build.column(column.name), column.type, options) for column in schema}
    rows = engine.define(build.select(outputs, text.name))

    def find_unreadable() -> None:
        find_fault()
        engine.fetch(build.select({name: build.call("count", build.column(name)) for name in schema.names}, text.name))
        for column in schema:
            try:
                engine.fetch(build.select({"n": build.call("count", build.column(column.name))}, rows.name))
            except DataError:
                raise DataError(
                    f"the source's column '{column.name}' holds a value that is not a valid {column.type}; "
                    "check read.schema, and the options nullValue, dateFormat, timestampFormat and decimalSeparator"
                ) from None

    return SourceRows(rows, find_unreadable)
