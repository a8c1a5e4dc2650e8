"""File sources: from a path and its options to typed rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from contractforge.contracts.fields import as_text
from contractforge.contracts.file_options import XML_OPTIONS, FileOptions, file_options
from contractforge.contracts.sources import Source
from contractforge.engines.base import Engine, Relation
from contractforge.errors import DataError
from contractforge.sources import csv_files, json_files
from contractforge.sources.listing import list_files, location_of
from contractforge.sources.request import SourceRows, Wanted
from contractforge.sources.text_values import converted, guided, infer_schema
from contractforge.sql import build
from contractforge.sql.fitting import conformed, fits
from contractforge.sql.types import Schema, parse_schema
from contractforge.storage.locations import Location


def read_path(source: Source, root: Path, engine: Engine, wanted: Wanted) -> SourceRows:
    if source.file_format == "delta":
        return SourceRows(narrowed(engine, engine.readers.delta(location_of(source, root)), wanted))
    warnings: list[str] = []
    files = list_files(source, root, warnings)
    found = read_files(source, wanted.unloaded(files) if wanted.unloaded else files, engine, wanted)
    return replace(found, warnings=[*warnings, *found.warnings])


def narrowed(engine: Engine, rows: Relation, wanted: Wanted) -> Relation:
    return engine.narrow(rows, *least) if (least := wanted.least(rows.schema)) else rows


def read_files(source: Source, files: Sequence[Location], engine: Engine, wanted: Wanted) -> SourceRows:
    """A text file is read whole, so its rows from before the watermark are counted, and a typed file's are not."""
    if not files:
        return SourceRows(None)
    files, options = engine.readers.reachable(files), file_options(source)
    declared = parse_schema(source.read.ddl) if source.read.ddl else None
    if source.file_format in ("parquet", "orc", "avro"):
        rows = _as_declared(engine, engine.readers.typed(source.file_format, files), declared)
        return SourceRows(narrowed(engine, rows, wanted))
    if source.file_format == "text":
        return SourceRows(_as_declared(engine, engine.readers.lines(files, options), declared))
    if source.file_format == "xml":
        given = {
            name: str(as_text(value)) for name in XML_OPTIONS if (value := source.option(name.lower())) is not None
        }
        rows = engine.readers.xml(files, given, declared)
        if not rows.schema.columns:
            raise DataError(f"no <{given['rowTag']}> element was found; check options.rowTag")
        return as_types(engine, rows, declared, options) if declared else SourceRows(rows)
    return _csv_or_json(source.file_format == "csv", files, engine, options, declared, wanted.stored)


def _csv_or_json(
    is_csv: bool,
    files: Sequence[Location],
    engine: Engine,
    options: FileOptions,
    declared: Schema | None,
    stored: Schema | None,
) -> SourceRows:
    find_fault = partial((csv_files if is_csv else json_files).find_fault, files, options)
    warnings: list[str] = []
    try:
        if is_csv:
            text = csv_files.read_text_columns(engine, files, options, declared, stored)
            schema = declared or (
                guided(infer_schema(engine, text, options), stored) if text and options.inferSchema else None
            )
        else:
            found = engine.readers.json_schema(files, options)
            schema = declared or guided(found, stored)
            spelled = json_files.spelled_as_found(schema, found, warnings)
            text = engine.readers.json(files, spelled, options) if schema.columns else None
    except DataError:
        find_fault()
        raise
    rows = as_types(engine, text, schema, options, find_fault) if text and schema else SourceRows(text, find_fault)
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


def as_types(
    engine: Engine, text: Relation, schema: Schema, options: FileOptions, find_fault: Callable[[], None] = lambda: None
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
