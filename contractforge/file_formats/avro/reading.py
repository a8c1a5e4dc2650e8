"""An Avro file's rows, a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import IO, Any

import pyarrow as pa
from fastavro import parse_schema

from contractforge.file_formats.avro.container import CODECS, MAGIC, Container, block_of
from contractforge.file_formats.avro.schemas import UnsupportedSchemaError, decoding_of, in_microseconds
from contractforge.file_formats.file_faults import FileFaultError
from contractforge.storage.locations import Location, size_of

_BATCH_ROWS, _BATCH_FILE_BYTES = 5000, 1 << 20
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError)
# From these dates on, Spark 2's Julian calendar and Java's old time zones agree with today's.
_FIRST_AGREED_DAY, _FIRST_AGREED_TIME = date(1582, 10, 15), datetime(1900, 1, 1)  # noqa: DTZ001


class AvroFile:
    def __init__(self, file: Location, content: IO[bytes]) -> None:
        self._file, self._content = file, content
        if (start := content.read(len(MAGIC))) != MAGIC:
            raise self._fault("is not an Avro file" if start else "is empty, and an Avro file has at least a header")
        with self._decoding():
            self._container = Container(content, size_of(file))
            decoding = decoding_of(self._container.schema)
            self._block = parse_schema(block_of(decoding.avro))
        if self._container.codec not in CODECS:
            raise self._fault(f"is packed with {self._container.codec[:20]}, and not one of {', '.join(CODECS)}")
        self._as_written = decoding.arrow
        self.schema = pa.schema(in_microseconds(decoding.arrow))

    def _fault(self, text: str) -> FileFaultError:
        return FileFaultError(self._file, None, text)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        """Damaged bytes raise errors of any class, whose text may quote the data."""
        try:
            yield
        except UnsupportedSchemaError as error:
            raise self._fault(str(error)) from None
        except UnicodeDecodeError:
            raise self._fault("is damaged, or has a string that is not UTF-8 text") from None
        except Exception as error:
            if isinstance(error, OSError) and error.errno:  # the disk's failure, and not a codec's
                raise
            raise self._fault("is not a complete Avro file: it is cut short or damaged") from None

    def _groups(self) -> Iterator[list[Any]]:
        records: list[Any] = []
        start = 0
        with self._decoding():
            for block in self._container.blocks(self._block):
                records += block
                if len(records) >= _BATCH_ROWS or self._content.tell() - start >= _BATCH_FILE_BYTES:
                    yield records
                    records, start = [], self._content.tell()
        yield from [records] if records else ()

    def batches(self) -> Iterator[pa.RecordBatch]:
        metadata = self._container.metadata
        is_spark_2 = metadata.get("org.apache.spark.version", b"3") < b"3"
        for records in self._groups():
            try:
                rows = pa.array(records, self._as_written).cast(pa.struct(self.schema))
            except _CONVERSION_ERRORS:
                raise self._conversion_fault(records) from None
            if is_spark_2 or "org.apache.spark.legacyDateTime" in metadata:
                self._require_one_calendar(rows)
            yield pa.RecordBatch.from_struct_array(rows)

    def _conversion_fault(self, records: list[Any]) -> FileFaultError:
        for written, field in zip(self._as_written, self.schema, strict=True):
            try:
                pa.array([record[field.name] for record in records], written.type).cast(field.type)
            except _CONVERSION_ERRORS:
                return self._fault(f"has a value in its column '{field.name}' that the column's own type can't hold")
        return self._fault("has a block that is too large to read")

    def _require_one_calendar(self, rows: pa.StructArray) -> None:
        for field, values in zip(self.schema, rows.flatten(), strict=True):
            if _has_an_early_time(values):
                raise self._fault(
                    f"has an early date or time in its column '{field.name}', in the old calendar of Spark 2; "
                    "use the spark engine, which converts it"
                )


def _has_an_early_time(values: pa.Array) -> bool:
    import pyarrow.compute as pc

    kind = values.type
    if pa.types.is_struct(kind):
        return any(map(_has_an_early_time, values.flatten()))
    if pa.types.is_map(kind) or pa.types.is_list(kind):
        return _has_an_early_time(values.values)
    if not (pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.tz)):
        return False
    first = pa.scalar(_FIRST_AGREED_DAY if pa.types.is_date(kind) else _FIRST_AGREED_TIME, kind)
    return bool(pc.any(pc.less(values, first)).as_py())
