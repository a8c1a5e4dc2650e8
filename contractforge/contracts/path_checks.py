"""Checks of `file_column`, `folder_columns` and `on_changed_file`."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.sources import Read
from contractforge.sql.types import Kind, parse_schema


def path_column_errors(read: Read) -> Iterator[Finding]:
    for column in read.folder_schema:
        if column.type.is_nested or column.type.kind in (Kind.BINARY, Kind.VOID):
            yield ["folder_columns", column.name], f"a folder's name can't hold {column.type}; use string"
        if "=" in column.name or "/" in column.name:
            yield ["folder_columns", column.name], "give only the name before the equals sign, as in day: date"
    if (name := read.file_column) and name in read.folder_schema:
        yield ["file_column"], f"folder_columns has a column '{name}' too"
    elif name and read.ddl and name in parse_schema(read.ddl):
        yield ["file_column"], f"read.schema lists '{name}' too, and is only for the columns inside the files"


def changed_file_errors(ingestion: Ingestion) -> Iterator[Finding]:
    traits, reloads = ingestion.mode.traits, ingestion.source.read.on_changed_file == "reload"
    if not ingestion.source.tracks_files:
        return
    if reloads and not (traits.needs_keys or ingestion.slice_columns):
        yield (
            ["source", "read", "on_changed_file"],
            f"reload needs a keyed mode or replace, since {ingestion.mode} can't tell which rows a file corrects",
        )
    elif ingestion.watermark_columns and (reloads or ingestion.slice_columns):
        setting = "on_changed_file: reload" if reloads else "replace"
        yield ["watermark_columns"], f"not valid for incremental_files with {setting}, which needs all of a file's rows"
