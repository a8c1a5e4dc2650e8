"""Rows as dicts to and from Arrow, through the small Arrow library that delta-rs brings.

pyarrow would import numpy and pandas where they are installed, which takes longer than a step without a load.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

from arro3.core import Array, DataType, Field, RecordBatchReader, Schema, Table
from arro3.core.types import ArrowStreamExportable
from deltalake.exceptions import DeltaError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _Encoding(NamedTuple):
    accepts: Callable[[Any], bool]
    storage: DataType
    encode: Callable[[Any], object] = lambda value: value


_ENCODINGS = (
    (DataType.string(), _Encoding(lambda value: isinstance(value, str), DataType.string())),
    (DataType.bool(), _Encoding(lambda value: type(value) is bool, DataType.bool())),
    (DataType.int64(), _Encoding(lambda value: type(value) is int, DataType.int64())),
    (DataType.float64(), _Encoding(lambda value: type(value) is float, DataType.float64())),
    (
        DataType.date32(),
        _Encoding(lambda value: type(value) is date, DataType.int32(), lambda day: (day - _EPOCH.date()).days),
    ),
    (
        DataType.timestamp("us", tz="UTC"),
        _Encoding(
            lambda value: type(value) is datetime and value.tzinfo is not None,
            DataType.int64(),
            lambda moment: (moment - _EPOCH) // timedelta(microseconds=1),
        ),
    ),
)


def to_arrow(rows: Sequence[Mapping[str, Any]], schema: Schema) -> ArrowStreamExportable:
    """A column that a row lacks is null."""
    columns = [[row.get(name) for row in rows] for name in schema.names]
    plain = (_array(values, schema.field(at)) for at, values in enumerate(columns))
    arrays = [array for array in plain if array is not None]
    if len(arrays) == len(columns):
        return Table.from_arrays(arrays, schema=schema)
    import pyarrow as pa  # an adopted table has types and constraints of its own

    fields = pa.schema(schema)
    cast = [pa.array(values).cast(field.type) for values, field in zip(columns, fields, strict=True)]
    table: ArrowStreamExportable = pa.Table.from_arrays(cast, schema=fields)
    return table


def _array(values: Sequence[Any], field: Field) -> Array | None:
    encoding = next((encoding for each, encoding in _ENCODINGS if each == field.type), None)
    if not (encoding and all(field.nullable if value is None else encoding.accepts(value) for value in values)):
        return None
    return Array([None if value is None else encoding.encode(value) for value in values], encoding.storage).cast(
        field.type
    )


def read_all(scan: RecordBatchReader, *, is_remote: bool) -> Table:
    try:
        if not is_remote:
            return scan.read_all()
        import pyarrow as pa  # unlike arro3, it lets other threads run while it waits

        return Table.from_arrow(pa.table(scan))
    except MemoryError:
        raise
    except Exception as error:  # arro3 raises no narrower class, as for a file that was vacuumed
        raise DeltaError(str(error)) from None


def newest(rows: Table, among: Sequence[int], by: Sequence[str]) -> list[int]:
    """The position of the row with the greatest values in the `by` columns, as a list that is empty without rows.

    Null sorts first, and the first row wins a tie.
    """
    columns = rows.select(list(by)).columns
    keys = [(each.cast(DataType.int64()) if DataType.is_timestamp(each.type) else each).to_pylist() for each in columns]
    return [max(among, key=lambda at: [(key[at] is not None, key[at]) for key in keys])] if among else []


def as_dicts(rows: Table, positions: Sequence[int]) -> list[dict[str, Any]]:
    if not positions:
        return []
    picked = rows.combine_chunks().to_batches()[0].take(Array(list(positions), DataType.int64()))
    columns = [column.to_pylist() for column in picked.columns]
    return [dict(zip(rows.column_names, values, strict=True)) for values in zip(*columns, strict=True)]
