"""Leaving unread the folders whose rows a filter, a window or a watermark would drop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.column_origins import unaltered
from contractforge.contracts.folder_filter import folder_conditions
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.placeholders import Resolve
from contractforge.engines.base import Engine, Relation
from contractforge.errors import DataError, SqlError
from contractforge.sources.listed_files import ListedFile
from contractforge.sources.request import Wanted
from contractforge.sql import build
from contractforge.sql.types import Schema

_NUMBER = "__cf_folder"
Values = tuple[str | None, ...]


def with_skipped(
    files: Sequence[ListedFile], ingestion: Ingestion, resolve: Resolve, engine: Engine, wanted: Wanted
) -> list[ListedFile]:
    """The engine judges each folder once, by the expressions that will judge the rows."""
    columns = ingestion.source.read.folder_schema
    if not (files and columns.columns):
        return list(files)
    ranges, conditions = _ranges(columns, wanted), folder_conditions(ingestion, resolve)
    if not (ranges or conditions):
        return list(files)
    folders = list(dict.fromkeys(file.folders for file in files))
    mapped = {new: build.column(old) for old, new in unaltered(ingestion, columns.names).items()}
    number = build.columns([_NUMBER])
    in_range = build.select(mapped | number, _as_rows(engine, folders, columns).name, where=build.all_of(ranges))
    try:
        found = engine.fetch(build.select(number, in_range, where=build.all_of(conditions)))
    except (DataError, SqlError):  # the filter reports that itself, if it also fails on the rows
        found = engine.fetch(build.select(number, in_range))
    kept = {folders[row[_NUMBER]] for row in found}
    return [replace(file, is_skipped=file.folders not in kept) for file in files]


def _ranges(columns: Schema, wanted: Wanted) -> list[exp.Expr]:
    """A folder of nulls is read, so that its rows fail not_null."""
    conditions = []
    if window := wanted.window(columns):
        conditions.append(window.holds())
    if least := wanted.least(columns):
        column, text = least
        start = build.cast(build.literal(text), column.type)
        conditions.append(build.operator(exp.GTE, build.column(column.name), start))
    return [build.call("coalesce", condition, True) for condition in conditions]


def _as_rows(engine: Engine, folders: Sequence[Values], columns: Schema) -> Relation:
    import pyarrow as pa

    texts = {f"c{at}": pa.array(values, pa.string()) for at, values in enumerate(zip(*folders, strict=True))}
    rows = engine.readers.frame(pa.table(texts | {_NUMBER: pa.array(range(len(folders)), pa.int32())}))
    typed = {c.name: build.cast(build.column(text), c.type) for text, c in zip(texts, columns, strict=True)}
    return engine.define(build.select(typed | build.columns([_NUMBER]), rows.name))
