"""Writing a query's rows to a file, a batch at a time, with the values as they are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from contractforge.context import new_id
from contractforge.errors import DataError, UsageError
from contractforge.json_values import to_json

Batches = Iterable[pa.RecordBatch]


def _with_floats_as(kind: pa.DataType, other: pa.DataType) -> pa.DataType:
    """The type, with `other` in place of each 32-bit float."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_floats_as(field.type, other)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_with_floats_as(kind.key_type, other), _with_floats_as(kind.item_type, other))
    if pa.types.is_list(kind):
        return pa.list_(_with_floats_as(kind.value_type, other))
    return other if pa.types.is_float32(kind) else kind


def python_values(column: pa.Array, **options: str) -> list[Any]:
    """A 32-bit float goes by way of its text, or 0.1 would become 0.10000000149011612."""
    as_text, as_double = (_with_floats_as(column.type, other) for other in (pa.string(), pa.float64()))
    try:
        return list((column if as_text == as_double else column.cast(as_text).cast(as_double)).to_pylist(**options))
    except OverflowError:
        raise DataError("the result holds a date outside the years 1 to 9999; cast it to string") from None


def _as_json(column: pa.Array) -> list[str | None]:
    """A map with plain keys is an object. Any other map is a list of pairs."""
    try:
        values = python_values(column, maps_as_pydicts="strict")
    except TypeError:
        values = python_values(column)
    return [None if value is None else to_json(value) for value in values]


def _for_csv(column: pa.Array) -> pa.Array:
    """Arrow would write a small decimal with an exponent, an interval with no unit, and no bytes or nested value."""
    kind = column.type
    if pa.types.is_nested(kind):
        return pa.array(_as_json(column), pa.string())
    needs_text = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_duration)
    if any(test(kind) for test in needs_text) or (pa.types.is_decimal(kind) and kind.scale > 6):
        return pa.array([text and text.strip('"') for text in _as_json(column)], pa.string())
    return column


def _write_csv(schema: pa.Schema, batches: Batches, file: BinaryIO) -> None:
    def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch(list(map(_for_csv, batch.columns)), schema.names)

    with pyarrow.csv.CSVWriter(file, converted(pa.RecordBatch.from_pylist([], schema)).schema) as writer:
        for batch in batches:
            writer.write_batch(converted(batch))


def _for_json(column: pa.Array) -> list[Any]:
    """msgspec would write NaN as null, and bytes in base64."""
    is_plain = (pa.types.is_integer, pa.types.is_string, pa.types.is_boolean, pa.types.is_date)
    if any(test(column.type) for test in is_plain):
        return python_values(column)
    return [text and msgspec.Raw(text) for text in _as_json(column)]


def _write_json_lines(schema: pa.Schema, batches: Batches, file: BinaryIO) -> None:
    encoder, names = msgspec.json.Encoder(), schema.names
    for batch in batches:
        rows = zip(*map(_for_json, batch.columns), strict=True)
        file.write(encoder.encode_lines([dict(zip(names, row, strict=True)) for row in rows]))


def _write_parquet(schema: pa.Schema, batches: Batches, file: BinaryIO) -> None:
    try:
        writer = pyarrow.parquet.ParquetWriter(file, schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise UsageError(f"--out: Parquet can't hold a column's type, so cast that column: {error}") from None
    with writer:
        for batch in batches:
            writer.write_batch(batch)


_WRITERS: dict[str, Callable[[pa.Schema, Batches, BinaryIO], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
}


def require_known_format(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"--out: the file's name gives its format, so end '{path.name}' in .csv, .jsonl or .parquet")


def write_file(rows: pa.RecordBatchReader, path: Path) -> int:
    """Returns the number of rows. The file appears whole or not at all, and only then replaces an earlier one."""
    count, partial = 0, path.with_name(f".{path.name}.{new_id()[:8]}")

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in rows:
            count += batch.num_rows
            yield batch

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                _WRITERS[path.suffix.lower()](rows.schema, counted(), file)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"--out: {path} can't be written: {error.strerror or error}") from None
    return count
