"""The columns of Parquet files with ordinary types, without loading DuckDB."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from contractforge.engines.embedded.arrow_types import schema_of
from contractforge.sql.types import MAX_PRECISION, Schema
from contractforge.storage.locations import Location

_SAME_IN_DUCKDB = {pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.date32()}
_TEXT = {pa.string(), pa.large_string(), pa.string_view()}


class _UnusualError(Exception):
    """pyarrow and DuckDB may read the type or the name differently."""


def plain_schema(files: Sequence[Location]) -> Schema | None:
    """The schema that DuckDB would give these local files. None if only a read can tell, or if the files differ."""
    try:
        layouts = {_layout(pq.ParquetFile(file)) for file in files}
    except (_UnusualError, pa.ArrowException, OSError):
        return None
    return schema_of(layouts.pop()) if len(layouts) == 1 else None


def _layout(file: pq.ParquetFile) -> pa.Schema:
    # Older writers don't say whether a time is in UTC. pyarrow then takes it to be, and DuckDB doesn't.
    if any('"is_from_converted_type":true' in column.logical_type.to_json().replace(" ", "") for column in file.schema):
        raise _UnusualError
    return pa.schema(_fields(list(file.schema_arrow)))


def _fields(fields: Sequence[pa.Field]) -> list[pa.Field]:
    names = {field.name.lower() for field in fields if field.name.isprintable() and field.name.strip()}
    if not fields or len(names) < len(fields):
        raise _UnusualError
    return [pa.field(field.name, _as_duckdb_exports(field.type)) for field in fields]


def _as_duckdb_exports(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        raise _UnusualError
    if kind in _TEXT:
        return pa.string()
    if pa.types.is_struct(kind):
        return pa.struct(_fields(list(kind)))
    if pa.types.is_list(kind) and kind.value_field.name == "element":  # older writers laid lists out in other ways
        return pa.list_(_as_duckdb_exports(kind.value_type))
    is_decimal = pa.types.is_decimal(kind) and kind.precision <= MAX_PRECISION
    if kind in _SAME_IN_DUCKDB or is_decimal or (pa.types.is_timestamp(kind) and kind.unit != "ns"):
        return kind
    raise _UnusualError
