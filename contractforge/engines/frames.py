"""Rows that come as Arrow data."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from contractforge.errors import UsageError

_ROW_GROUP_ROWS, _ROW_GROUP_BYTES = 100_000, 32 << 20


def is_polars(frame: Any) -> bool:
    return "polars" in sys.modules and isinstance(frame, sys.modules["polars"].DataFrame)


def is_spark_frame(frame: Any) -> bool:
    return type(frame).__module__.startswith("pyspark")


def pandas_index_columns(names: Iterable[str]) -> list[str]:
    """pandas exports an unnamed index, such as the row numbers left by a filter, as a column."""
    return [name for name in names if name.startswith("__index_level_")]


def holds_objects(polars_series: Any) -> bool:
    """Whether the series has polars' Object type, as UUIDs do. polars exports such values as memory addresses."""
    return bool(polars_series.dtype == sys.modules["polars"].Object)


def arrow_table(frame: Any) -> pa.Table:
    for series in filter(holds_objects, frame.get_columns() if is_polars(frame) else ()):
        raise UsageError(f"the source's column '{series.name}' has polars' type Object; convert it, such as to text")
    try:
        table = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException):
        kinds = "a source map, a table's name, a Spark DataFrame or an Arrow-compatible table"
        raise UsageError(f"the source is a {type(frame).__name__} that Arrow can't read; give {kinds}") from None
    require_distinct(table.column_names)
    return table.drop_columns(pandas_index_columns(table.column_names))


def require_distinct(names: Iterable[str]) -> None:
    folded = [name.lower() for name in names]
    if repeated := next((name for name in folded if folded.count(name) > 1), None):
        raise UsageError(f"two of the source's columns are named '{repeated}', letter case aside")


def temporary_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """A writer without dictionaries or statistics, which cost more than they save in a file that is read once."""
    return pq.ParquetWriter(
        path,
        schema,
        use_dictionary=False,
        write_statistics=False,
        store_decimal_as_integer=True,
        compression="lz4",
        store_schema=False,  # the dictionaries of gathered batches may together overflow their Arrow index type
    )


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Combines small batches, since a row group has a fixed cost to write and to read."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        rows += batch.num_rows
        # A buffered batch is copied, since its producer may reuse the batch's memory.
        held.append(batch if rows >= _ROW_GROUP_ROWS else pa.concat_batches([batch]))
        size += held[-1].get_total_buffer_size()
        if rows >= _ROW_GROUP_ROWS or size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Path:
    with temporary_writer(path, schema) as writer:
        for group in _row_groups(batches):
            writer.write_table(group.cast(schema))
    return path


def text_table(columns: Mapping[str, Sequence[str | None]]) -> pa.Table:
    return pa.table({name: pa.array(values, pa.string()) for name, values in columns.items()})
