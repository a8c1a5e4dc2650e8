"""Reading a bundle's source. One function knows each kind."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.file_options import FileOptions, file_options
from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.placeholders import fill, parse_filled
from contractforge.contracts.sources import Family, Source
from contractforge.engines.base import Engine, Relation
from contractforge.errors import DataError, SourceUnavailableError, UsageError
from contractforge.sources import csv_files, json_files
from contractforge.sources.listing import list_files, local_path
from contractforge.sources.text_values import converted, infer_schema
from contractforge.sql import build
from contractforge.sql.dialect import parse_query
from contractforge.sql.tables import bind_tables
from contractforge.sql.types import Schema, parse_schema
from contractforge.storage.base import Store

JSON_FORMATS = ("json", "jsonl", "ndjson")
READABLE_FORMATS = ("csv", "parquet", "delta", *JSON_FORMATS)


@dataclass(frozen=True)
class SourceRows:
    rows: Relation | None
    """None where the source is so empty that it has no columns."""
    find_fault: Callable[[], None] = field(default=lambda: None)
    """Called once reading has failed, to raise an error that says where."""


def filled_source(bundle: Bundle, context: RunContext) -> Source:
    """The source with its secrets and parameters in place. A query's are bound when it is parsed."""
    written = bundle.ingestion.source.model_dump(exclude_defaults=True)
    query = {"query": written.pop("query")} if "query" in written else {}
    return Source.model_validate(fill(written, context.placeholder) | query)


def read_source(bundle: Bundle, engine: Engine, store: Store, context: RunContext) -> SourceRows:
    source = filled_source(bundle, context)
    if source.family is Family.FRAME:
        return SourceRows(engine.read_frame(context.frame))
    if source.file_format:
        return read_files(source, bundle.root, engine)

    @cache
    def scan(name: TableName) -> Relation:
        if (table := store.open(name)) is None:
            raise SourceUnavailableError(f"the source table {name} does not exist; load it first")
        return engine.scan(table)

    def named(text: str) -> Relation:
        try:
            return scan(bundle.real_name(split_name(text)))
        except ValueError as error:
            raise UsageError(f"source: {error}") from None

    if source.query is None:
        return SourceRows(named(source.table or ""))
    query = bind_tables(
        parse_filled(source.query, parse_query, context.placeholder), lambda parts: named(".".join(parts)).name
    )
    assert isinstance(query, exp.Query)
    return SourceRows(engine.define(query))


def read_files(source: Source, root: Path, engine: Engine) -> SourceRows:
    if source.file_format == "delta":
        return SourceRows(engine.read_delta(local_path(source.path or "", root)))
    files, options = list_files(source, root), file_options(source)
    declared = parse_schema(source.read.ddl) if source.read.ddl else None
    if source.file_format == "parquet":
        return _converted(engine, engine.read_parquet(files), declared, options, lambda: None)
    is_csv = source.file_format == "csv"
    find_fault = partial((csv_files if is_csv else json_files).find_fault, files, options)
    try:
        text, schema = (_csv if is_csv else _json)(engine, files, options, declared)
    except DataError:
        find_fault()
        raise
    return _converted(engine, text, schema, options, find_fault) if text else SourceRows(None)


def _csv(
    engine: Engine, files: Sequence[Path], options: FileOptions, declared: Schema | None
) -> tuple[Relation | None, Schema | None]:
    text = csv_files.read_text_columns(engine, files, options, declared)
    return text, declared or (infer_schema(engine, text, options) if text and options.inferSchema else None)


def _json(
    engine: Engine, files: Sequence[Path], options: FileOptions, declared: Schema | None
) -> tuple[Relation | None, Schema | None]:
    schema = declared or engine.json_schema(files, options)
    return (engine.read_json(files, schema, options) if schema.columns else None), schema


def _converted(
    engine: Engine, raw: Relation, schema: Schema | None, options: FileOptions, find_fault: Callable[[], None]
) -> SourceRows:
    if schema is None:
        return SourceRows(raw, find_fault)
    if absent := [name for name in schema.names if name not in raw.schema]:
        raise DataError(f"the source lacks {', '.join(absent)}, which read.schema lists")
    outputs = {column.name: converted(build.column(column.name), column.type, options) for column in schema}
    outputs |= {c.name: build.cast(outputs[c.name], c.type) for c in schema if raw.schema[c.name].type.kind != "string"}
    rows = engine.define(build.select(outputs, raw.name))

    def find_unreadable() -> None:
        find_fault()
        engine.fetch(build.select({name: build.call("count", build.column(name)) for name in schema.names}, raw.name))
        for column in schema:
            try:
                engine.fetch(build.select({"n": build.call("count", build.column(column.name))}, rows.name))
            except DataError:
                raise DataError(
                    f"the source's column '{column.name}' holds a value that is not a valid {column.type}; "
                    "check read.schema, and the options nullValue, dateFormat, timestampFormat and decimalSeparator"
                ) from None

    return SourceRows(rows, find_unreadable)
