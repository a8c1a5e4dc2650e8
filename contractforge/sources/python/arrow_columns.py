"""One column of a function's Arrow data or pandas frame, in a form that every engine reads exactly."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from contractforge.engines.frames import holds_objects
from contractforge.engines.nanoseconds import frame_in_microseconds
from contractforge.sources.python.values import Unloadable, plain, with_nanoseconds
from contractforge.sql.types import MAX_PRECISION

Values = Any
"""A list of plain values, or an Arrow array."""
_FAULTS = (pa.ArrowException, ValueError, OverflowError, KeyError)


def contains(kind: pa.DataType, test: Callable[[pa.DataType], bool]) -> bool:
    if pa.types.is_dictionary(kind):
        return contains(kind.value_type, test)
    return test(kind) or any(contains(kind.field(at).type, test) for at in range(kind.num_fields))


def _has_no_column_type(kind: pa.DataType) -> bool:
    return bool(pa.types.is_duration(kind) or pa.types.is_interval(kind))


def _needs_converting(kind: pa.DataType) -> bool:
    """Types that an engine can't read from Parquet, or would round."""
    if pa.types.is_decimal(kind):
        return not 0 <= kind.scale <= kind.precision <= MAX_PRECISION
    return bool(isinstance(kind, pa.BaseExtensionType) or pa.types.is_time(kind) or pa.types.is_union(kind))


def _in_plain_layout(kind: pa.DataType) -> pa.DataType:
    """The canonical Arrow type. Libraries, and even one library's batches, lay out the same values differently."""
    if pa.types.is_dictionary(kind):
        return _in_plain_layout(kind.value_type)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return pa.string()
    if pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind) or pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_in_plain_layout(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, _in_plain_layout(each.type)) for each in kind])
    if pa.types.is_timestamp(kind):
        return pa.timestamp(kind.unit if kind.unit == "ns" else "us", kind.tz and "UTC")
    if pa.types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale)
    return {pa.date64(): pa.date32(), pa.float16(): pa.float32()}.get(kind, kind)


def _unloadable(kind: object, count: int) -> list[Unloadable]:
    return [Unloadable(f"holds a {kind} that can't be loaded; convert it in the function", str(kind))] * count


def as_plain_values(values: pa.Array, *, truncates: bool = False) -> list[Any]:
    try:
        return [plain(value, truncates) for value in values.to_pylist(maps_as_pydicts="strict")]
    except _FAULTS:
        return _unloadable(values.type, len(values))


def from_arrow(values: pa.Array, *, truncates: bool) -> Values:
    """`truncates` allows times to lose their nanoseconds."""
    kind = values.type
    try:
        if contains(kind, _has_no_column_type):
            return _unloadable(kind, len(values))
        if pa.types.is_time(kind):  # as Python writes a time, but with any nanoseconds
            texts = values.cast(pa.time64("ns")).cast(pa.string()).to_pylist()
            return [text and text.removesuffix("000").removesuffix(".000000") for text in texts]
        if contains(kind, _needs_converting) or pa.types.is_run_end_encoded(kind):
            return as_plain_values(values, truncates=truncates)
        layout = _in_plain_layout(kind)
        values = values.dictionary.cast(layout).take(values.indices) if pa.types.is_dictionary(kind) else values
        # A slice would be stored with all of its parent's buffers, so it is copied.
        table, truncated = frame_in_microseconds(pa.table({"values": pa.concat_arrays([values.cast(layout)])}))
    except _FAULTS:
        return _unloadable(kind, len(values))
    if truncated and not truncates:
        return [with_nanoseconds(kind)] * len(values)
    return table.column(0).combine_chunks()


def from_polars(series: Any, *, truncates: bool) -> Values:
    if holds_objects(series):
        return [plain(value, truncates) for value in series.to_list()]
    try:
        return from_arrow(pa.chunked_array(series).combine_chunks(), truncates=truncates)
    except _FAULTS:  # a type that Arrow lacks, such as Int128
        return _unloadable(series.dtype, len(series))


def from_pandas(series: Any, *, truncates: bool) -> Values:
    """NaN is null. An object column is converted value by value, since Arrow would coerce its mixed values."""
    if series.dtype.kind in "biufM" or hasattr(series.dtype, "pyarrow_dtype"):
        try:
            values = pa.array(series, from_pandas=True)
        except _FAULTS:
            return _unloadable(series.dtype, len(series))
        return from_arrow(
            values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values, truncates=truncates
        )
    pairs = zip(series.tolist(), series.isna().tolist(), strict=True)
    return [None if is_null else plain(value, truncates) for value, is_null in pairs]
