"""The columns of local files before a load, for `validate`. It reads headers, and rows only of small files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.file_options import file_options
from contractforge.contracts.folder_filter import folder_conditions
from contractforge.contracts.placeholders import Resolve
from contractforge.contracts.quality import OnBadValue
from contractforge.contracts.sources import SPARK_FORMATS, Source
from contractforge.engines.base import Engine
from contractforge.errors import ContractError, DataError
from contractforge.extras import is_installed
from contractforge.file_formats import csv_files
from contractforge.file_formats.nesting import require_shallow
from contractforge.sources import as_read
from contractforge.sources.base import UNKNOWN_UNTIL_READ, Shape
from contractforge.sources.files.folder_skipping import with_skipped
from contractforge.sources.files.later_names import LaterNames
from contractforge.sources.files.listing import list_files, location_of
from contractforge.sources.files.paths import described
from contractforge.sources.files.reading import JSON_FORMATS, read_files
from contractforge.sources.request import Wanted
from contractforge.sql.types import STRING, Column, Schema
from contractforge.storage.locations import Location, size_of

_MAX_SAMPLED_BYTES = 16 * 1024 * 1024
_MAX_SAMPLED_WORKBOOK_BYTES = 1024 * 1024
_EMPTY = Shape(unknown_because="the source is empty")


def shape_of_local_files(source: Source, bundle: Bundle, resolve: Resolve) -> Shape:
    """The columns of local files, as far as `validate` can afford to read them."""
    if source.file_format == "delta":
        return _shape_inside(source, bundle, [])
    listed = described(list_files(source, bundle.root, []), source, bundle, resolve)
    if folder_conditions(bundle.ingestion, resolve):
        with _embedded_engine() as engine:
            judged = with_skipped(listed, bundle.ingestion, resolve, engine, Wanted())
        listed = [file for file in judged if not file.is_skipped] or listed  # a parameter may have no value here
    inside, added = _shape_inside(source, bundle, [file.location for file in listed]), source.read.path_schema
    inside = LaterNames(bundle.ingestion).shape(inside)
    if inside.names is None:
        return inside
    if (name := source.read.file_column) and name.lower() in map(str.lower, inside.names):
        clash = f"the files have a column '{name}' of their own; choose another name"
        raise ContractError(bundle.problems([(["source", "read", "file_column"], clash)]))
    if inside.typed:
        return Shape.of(source.read.with_path_columns(inside.typed))
    return Shape([*(name for name in inside.names if name not in added), *added.names])


def _shape_inside(source: Source, bundle: Bundle, files: Sequence[Location]) -> Shape:
    if source.file_format == "avro":
        return _shape_in_avro_headers(files)
    options, is_csv = file_options(source), source.file_format == "csv"
    is_cheap = source.file_format == "parquet" or sum(map(size_of, files)) <= _MAX_SAMPLED_BYTES
    is_cheap = is_cheap and source.file_format not in SPARK_FORMATS
    # A bad value would make its column text here, where the load gives it the table's type.
    keeps_bad_rows = bundle.ingestion.on_bad_value is OnBadValue.QUARANTINE
    if source.file_format == "excel":
        return _shape_of_workbooks(source, files)
    if is_cheap and keeps_bad_rows and source.file_format in JSON_FORMATS and not bundle.ingestion.columns:
        return _names_as_read(source, files)
    if is_cheap and not bundle.ingestion.columns and ((options.inferSchema and not keeps_bad_rows) or not is_csv):
        return _shape_in_footers(source, files) or _inferred_shape(source, bundle, files)
    if not is_csv:
        return UNKNOWN_UNTIL_READ
    names = list({name.lower(): name for file in files for name in csv_files.column_names(file, options)}.values())
    if not names:
        return _EMPTY
    return Shape(names) if options.inferSchema else Shape.of(Schema.of(Column(name, STRING) for name in names))


def _shape_of_workbooks(source: Source, files: Sequence[Location]) -> Shape:
    """Only the names: a cell's text, and whether it may hold an error, depend on the table and the contract."""
    if sum(map(size_of, files)) > _MAX_SAMPLED_WORKBOOK_BYTES:
        return UNKNOWN_UNTIL_READ
    names = _names_as_read(source, files).names
    if names is None:
        return _EMPTY
    return Shape(names) if file_options(source).inferSchema else Shape.of(Schema.of(Column(n, STRING) for n in names))


def _names_as_read(source: Source, files: Sequence[Location]) -> Shape:
    with _embedded_engine() as engine:
        rows = read_files(source, files, engine, Wanted(keeps_bad_rows=True)).rows
    return Shape([name for name in rows.schema.names if not as_read.is_added(name)]) if rows else _EMPTY


def _shape_in_footers(source: Source, files: Sequence[Location]) -> Shape | None:
    if source.file_format != "parquet":
        return None
    from contractforge.engines.embedded.parquet_footers import plain_schema

    if (schema := plain_schema(files)) is None:
        return None
    require_shallow(schema)
    return Shape.of(schema)


def _shape_in_avro_headers(files: Sequence[Location]) -> Shape:
    """Unknown if the headers can't be read here: Spark needs no extra, and accepts more files."""
    if not is_installed("avro"):
        return UNKNOWN_UNTIL_READ
    from contractforge.engines.embedded.avro_copies import avro_schema

    try:
        with _embedded_engine() as engine:
            return Shape.of(avro_schema(files, engine.readers))
    except DataError:
        return UNKNOWN_UNTIL_READ


def _inferred_shape(source: Source, bundle: Bundle, files: Sequence[Location]) -> Shape:
    with _embedded_engine() as engine:
        if source.file_format == "delta":
            return Shape.of(engine.readers.delta(location_of(source, bundle.root)).schema)
        rows = read_files(source, files, engine, Wanted()).rows
    return Shape.of(rows.schema) if rows else _EMPTY


@contextmanager
def _embedded_engine() -> Iterator[Engine]:
    from contractforge.engines.embedded.engine import EmbeddedEngine

    engine = EmbeddedEngine()
    try:
        yield engine
    finally:
        engine.release()
