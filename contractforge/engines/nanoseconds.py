"""Finding and dropping the nanoseconds of Arrow, Parquet and ORC times, since Delta holds microseconds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from contractforge.engines.frames import arrow_table, is_spark_frame
from contractforge.storage.locations import Location, open_bytes

_WRITTEN_BY_SPARK = b"org.apache.spark.version"


def _has_nanoseconds(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _has_nanoseconds(kind.value_type)
    inner = (kind.field(at).type for at in range(kind.num_fields))
    return kind.unit == "ns" if pa.types.is_timestamp(kind) else any(map(_has_nanoseconds, inner))


def _times(values: pa.Array) -> Iterator[pa.Array]:
    """The timestamp arrays inside an array, at any depth."""
    kind = values.type
    if pa.types.is_timestamp(kind):
        yield values
    elif pa.types.is_struct(kind):
        for field in values.flatten():
            yield from _times(field)
    elif pa.types.is_map(kind):
        yield from _times(values.cast(pa.list_(kind.field(0).type)))
    elif kind.num_fields:
        yield from _times(values.flatten())


def _floored(values: pa.Array) -> pa.Array:
    """Round times down to microseconds, which drops the last written digits. A cast would round up before 1970."""
    kind = values.type
    if not _has_nanoseconds(kind):
        return values
    if pa.types.is_dictionary(kind):
        return _floored(values.dictionary_decode())
    if pa.types.is_timestamp(kind):
        import pyarrow.compute as pc  # slow to import, and few sources have nanoseconds

        counts = values.cast(pa.int64())
        micros = pc.divide(counts, 1000)
        micros = pc.subtract(micros, pc.less(counts, pc.multiply(micros, 1000)).cast(pa.int64()))
        return micros.cast(pa.timestamp("us", kind.tz))
    if pa.types.is_struct(kind):
        fields = [_floored(field) for field in values.flatten()]
        return pa.StructArray.from_arrays(fields, [field.name for field in kind], mask=values.is_null())
    if pa.types.is_map(kind):
        whole = pa.concat_arrays([values])  # a slice's offsets can't be combined with a mask
        return pa.MapArray.from_arrays(whole.offsets, _floored(whole.keys), _floored(whole.items), mask=whole.is_null())
    whole = pa.concat_arrays([values.cast(pa.list_(kind.value_type))])
    return pa.ListArray.from_arrays(whole.offsets, _floored(whole.values), mask=whole.is_null())


def floored(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([_floored(values) for values in batch.columns], names=batch.schema.names)


def _floored_schema(schema: pa.Schema) -> pa.Schema:
    return floored(pa.RecordBatch.from_pylist([], schema)).schema


def _truncated_columns(pairs: Iterable[tuple[pa.RecordBatch, pa.RecordBatch]]) -> list[str]:
    """The columns that differ between a batch in nanoseconds and the same rows in microseconds."""
    import pyarrow.compute as pc

    truncated: dict[str, None] = {}
    for fine, coarse in pairs:
        for name, given, kept in zip(fine.schema.names, fine.columns, coarse.columns, strict=True):
            given = given.dictionary_decode() if pa.types.is_dictionary(given.type) else given
            for exact, micros in zip(_times(given), _times(kept), strict=False):
                # Beyond the years 1677 to 2262 both sides overflow alike.
                whole = pc.multiply(micros.cast(pa.int64()), 1000)
                if exact.type.unit == "ns" and not exact.cast(pa.int64()).equals(whole):
                    truncated[name] = None
    return list(truncated)


def _nanosecond_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if _has_nanoseconds(field.type)]


def frame_in_microseconds(frame: Any) -> tuple[Any, list[str]]:
    """The rows, and the columns that lost digits."""
    if is_spark_frame(frame):
        return frame, []
    table = arrow_table(frame)
    if not (names := _nanosecond_columns(table.schema)):
        return table, []
    truncated = _truncated_columns((batch, floored(batch)) for batch in table.select(names).to_batches())
    return pa.Table.from_batches(map(floored, table.to_batches()), _floored_schema(table.schema)), truncated


def _orc(file: Location) -> list[str]:
    from pyarrow.orc import ORCFile

    with open_bytes(file) as content:
        orc = ORCFile(content)
        if _WRITTEN_BY_SPARK in orc.metadata or not (names := _nanosecond_columns(orc.schema)):
            return []
        stripes = (orc.read_stripe(at, names) for at in range(orc.nstripes))
        return _truncated_columns((stripe, floored(stripe)) for stripe in stripes)


def _parquet(file: Location, new_file: Callable[[str], Path], always_copy: bool) -> tuple[Location, list[str]]:
    with open_bytes(file) as content:
        parquet = pq.ParquetFile(content)
        if _WRITTEN_BY_SPARK in (parquet.metadata.metadata or {}) or not (
            names := _nanosecond_columns(parquet.schema_arrow)
        ):
            return file, []
        coarse = pq.ParquetFile(content, metadata=parquet.metadata, coerce_int96_timestamp_unit="us")
        batches = (each.iter_batches(columns=names, use_threads=False) for each in (parquet, coarse))
        truncated = _truncated_columns((fine, floored(rest)) for fine, rest in zip(*batches, strict=True))
        # Both engines read the old INT96 times as microseconds.
        if not (truncated or always_copy) or not _nanosecond_columns(coarse.schema_arrow):
            return file, truncated
        with pq.ParquetWriter(copy := new_file(file.name), _floored_schema(coarse.schema_arrow)) as writer:
            for batch in coarse.iter_batches():
                writer.write_batch(floored(batch))
        return copy, truncated


def files_in_microseconds(
    file_format: str, files: Sequence[Location], new_file: Callable[[str], Path], *, always_copy: bool
) -> list[tuple[Location, list[str]]]:
    """For each file, itself or a copy that reads as microseconds, and the columns that lose digits.

    `always_copy` is for an engine that can't open Parquet's nanosecond type at all.
    """

    def one(file: Location) -> tuple[Location, list[str]]:
        try:
            if file_format == "parquet":
                return _parquet(file, new_file, always_copy)
            return file, _orc(file) if file_format == "orc" else []
        except (pa.ArrowException, OSError):
            return file, []  # the engine reports an unreadable file

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(one, files))
