"""A data file's values under the table's current schema. Fields are matched by their ids, as the format requires.

PyIceberg's own projection turns a null list or map of structs into an empty one, and drops nanoseconds in silence.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import types
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.table.name_mapping import MappedField

from contractforge.errors import DataError

_FIELD_ID = b"PARQUET:field_id"
_AS_TEXT = (types.StringType, types.UUIDType, types.TimeType, types.UnknownType)
_AS_BINARY = (types.BinaryType, types.FixedType, types.GeometryType, types.GeographyType)


def arrow_type(iceberg: types.IcebergType) -> pa.DataType:
    """The type as which a column is loaded."""
    if isinstance(iceberg, types.StructType):
        return pa.struct({field.name: arrow_type(field.field_type) for field in iceberg.fields})
    if isinstance(iceberg, types.ListType):
        return pa.list_(arrow_type(iceberg.element_type))
    if isinstance(iceberg, types.MapType):
        return pa.map_(arrow_type(iceberg.key_type), arrow_type(iceberg.value_type))
    if isinstance(iceberg, _AS_TEXT + _AS_BINARY):
        return pa.string() if isinstance(iceberg, _AS_TEXT) else pa.binary()
    return schema_to_pyarrow(iceberg)


def mapped_names(mapping: Iterable[MappedField]) -> Iterator[tuple[int | None, Sequence[str]]]:
    """Each field's id and its names in files that have no ids, at any depth."""
    for field in mapping:
        yield field.field_id, field.names
        yield from mapped_names(field.fields)


@dataclass(frozen=True)
class Projection:
    names: Mapping[int | None, Sequence[str]]
    """By a field's id, its names in a file without ids."""
    partition: Mapping[int, Any]
    """By a field's id, the value that the file's partition gives it."""

    def stored_name(self, field: types.NestedField, stored: Iterable[pa.Field]) -> str | None:
        """The field's name among a file's `stored` fields. None if it was added after the file was written."""
        ids = {each.name: (each.metadata or {}).get(_FIELD_ID) for each in stored}
        if any(ids.values()):
            return next((name for name, found in ids.items() if found == b"%d" % field.field_id), None)
        if not self.names:
            raise DataError("a data file of the Iceberg table has no field ids, and the table has no name mapping")
        return next((name for name in ids if name in self.names.get(field.field_id, ())), None)

    def field(self, field: types.NestedField, values: pa.Array | None, length: int) -> pa.Array:
        if values is not None:
            return self._values(field.field_type, values)
        value = self.partition.get(field.field_id, field.initial_default)
        if value is None:
            if field.required and length:
                raise DataError(f"a data file of the Iceberg table lacks the required field '{field.name}'")
            return pa.nulls(length, arrow_type(field.field_type))
        if isinstance(field.field_type, types.UUIDType):
            return pa.repeat(str(UUID(bytes=value) if isinstance(value, bytes) else value), length)
        return self._values(field.field_type, pa.repeat(pa.scalar(value, schema_to_pyarrow(field.field_type)), length))

    def _values(self, iceberg: types.IcebergType, values: pa.Array) -> pa.Array:
        values = values.storage if isinstance(values, pa.ExtensionArray) else values
        to = arrow_type(iceberg)
        if isinstance(iceberg, types.StructType):
            names = [self.stored_name(each, values.type) for each in iceberg.fields]
            inner = (None if name is None else values.field(name) for name in names)
            fields = [self.field(*pair, len(values)) for pair in zip(iceberg.fields, inner, strict=True)]
            return pa.StructArray.from_arrays(fields, fields=list(to), mask=values.is_null())
        if isinstance(iceberg, types.ListType):
            whole = pa.concat_arrays([values.cast(pa.list_(values.type.value_field))])  # a slice can't take a mask
            items = self._values(iceberg.element_type, whole.values)
            return pa.ListArray.from_arrays(whole.offsets, items, to, mask=whole.is_null())
        if isinstance(iceberg, types.MapType):
            whole = pa.concat_arrays([values])
            keys, items = self._values(iceberg.key_type, whole.keys), self._values(iceberg.value_type, whole.items)
            return pa.MapArray.from_arrays(whole.offsets, keys, items, to, mask=whole.is_null())
        if isinstance(iceberg, types.UUIDType):
            return pa.array([each and str(UUID(bytes=each)) for each in values.to_pylist()], to)
        if isinstance(iceberg, types.TimeType):  # as databases print it
            return pc.replace_substring_regex(values.cast(to), r"\.0+$|(\.\d*[1-9])0+$", r"\1")
        return values.cast(to)
