"""Partition pruning: skipping the folders whose rows a filter, a window or a watermark would drop."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.folder_filter import FolderRecipe, folder_conditions, folder_recipe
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
    """Sets `is_skipped`. The engine evaluates the load's own row conditions once for each folder."""
    columns = ingestion.source.read.folder_schema
    if not (files and columns.columns):
        return list(files)
    ranges = _ranges(columns, wanted)
    conditions = [] if wanted.filtered_rows_too else folder_conditions(ingestion, resolve)
    if not (ranges or conditions or wanted.outside_window):
        return list(files)
    folders = list(dict.fromkeys(file.folders for file in files))
    rows = _as_rows(engine, folders, columns, build.all_of(ranges))
    number, found = build.columns([_NUMBER]), None
    with suppress(DataError, SqlError):  # the load reports the error, if the rows cause it too
        made = _transformed(engine, rows, folder_recipe(ingestion, resolve))
        if wanted.outside_window and (outside := wanted.outside_window(made.schema)):
            conditions.append(build.negate(outside))
        found = engine.fetch(build.select(number, made.name, where=build.all_of(conditions)))
    kept = {
        folders[row[_NUMBER]] for row in (engine.fetch(build.select(number, rows.name)) if found is None else found)
    }
    return [replace(file, is_skipped=file.folders not in kept) for file in files]


def _ranges(columns: Schema, wanted: Wanted) -> list[exp.Expr]:
    """A folder with a null value is not skipped, so that its rows fail not_null."""
    conditions = []
    if window := wanted.window(columns):
        conditions.append(window.holds())
    if least := wanted.least(columns):
        column, text = least
        start = build.cast(build.literal(text), column.type)
        conditions.append(build.operator(exp.GTE, build.column(column.name), start))
    return [build.call("coalesce", condition, True) for condition in conditions]


def _as_rows(engine: Engine, folders: Sequence[Values], columns: Schema, where: exp.Expr) -> Relation:
    import pyarrow as pa

    texts = {f"c{at}": pa.array(values, pa.string()) for at, values in enumerate(zip(*folders, strict=True))}
    rows = engine.readers.frame(pa.table(texts | {_NUMBER: pa.array(range(len(folders)), pa.int32())}))
    typed = {c.name: build.cast(build.column(text), c.type) for text, c in zip(texts, columns, strict=True)}
    every = build.select(typed | build.columns([_NUMBER]), rows.name)
    return engine.define(build.select(build.columns([*typed, _NUMBER]), every, where=where))


def _transformed(engine: Engine, rows: Relation, recipe: FolderRecipe) -> Relation:
    mapped = {new: build.column(old) for new, old in recipe.origins.items()}
    query = build.select(mapped | build.columns([_NUMBER]), rows.name)
    for name, value in recipe.steps:
        query = build.select(build.columns(query.named_selects) | {name: value}, query)
    return engine.define(build.select(build.columns([*sorted(recipe.names), _NUMBER]), query))
