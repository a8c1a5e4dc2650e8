"""The live rows of one data file, a batch at a time. PyIceberg's own reader holds every file's rows in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.table import FileScanTask
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import NestedField

from contractforge.errors import DataError
from contractforge.sources.iceberg.files import TableFiles, shown
from contractforge.sources.iceberg.projection import Projection, mapped_names
from contractforge.storage.locations import open_bytes

_BATCH_ROWS, _BATCH_BYTES = 65_536, 16 << 20


def require_readable(task: FileScanTask) -> None:
    for file in (task.file, *task.delete_files):
        if file.file_format != FileFormat.PARQUET:
            what = "deletion vectors" if file.file_format == FileFormat.PUFFIN else f"{file.file_format.name} files"
            raise DataError(f"the Iceberg table has {what}, which can't be read here; compact it into Parquet files")
        if file.key_metadata:
            raise DataError("the Iceberg table is encrypted, which is not supported")


@contextmanager
def _parquet(file: DataFile, files: TableFiles) -> Iterator[pq.ParquetFile]:
    damaged = DataError(f"a file of the Iceberg table is damaged, or not the one listed: {shown(file.file_path)}")
    with open_bytes(files.locate(file.file_path)) as content:
        try:
            parquet = pq.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us")
            if parquet.metadata.num_rows != file.record_count:
                raise damaged
            yield parquet
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # the disk's failure
                raise
            raise damaged from None


def _live_rows(task: FileScanTask, files: TableFiles) -> pa.BooleanArray | None:
    """Whether each row of the file survives the position deletes, in one bit a row. None without deletes."""
    if not task.delete_files:
        return None
    count = task.file.record_count
    bits = bytearray(b"\xff") * (count // 8 + 1)
    for deletes in task.delete_files:
        with _parquet(deletes, files) as parquet:
            for batch in parquet.iter_batches(columns=["file_path", "pos"], use_threads=False):
                for position in batch["pos"].filter(pc.equal(batch["file_path"], task.file.file_path)).to_pylist():
                    if 0 <= position < count:
                        bits[position >> 3] &= ~(1 << (position & 7))
    return pa.Array.from_buffers(pa.bool_(), count, [None, pa.py_buffer(bits)])


def _batch_rows(parquet: pq.ParquetFile) -> int:
    size = sum(parquet.metadata.row_group(at).total_byte_size for at in range(parquet.num_row_groups))
    return max(1, min(_BATCH_ROWS, int(_BATCH_BYTES * parquet.metadata.num_rows // max(size, 1))))


def batches_of(
    task: FileScanTask, columns: Sequence[NestedField], schema: pa.Schema, metadata: TableMetadata, files: TableFiles
) -> Iterator[pa.RecordBatch]:
    parts = enumerate(metadata.specs()[task.file.spec_id].fields)
    partition = {each.source_id: task.file.partition[at] for at, each in parts if each.transform == IdentityTransform()}
    projection = Projection(dict(mapped_names(metadata.name_mapping() or ())), partition)
    live, start = _live_rows(task, files), 0
    with _parquet(task.file, files) as parquet:
        stored = parquet.schema_arrow
        names = [projection.stored_name(column, stored) for column in columns]
        read = [name for name in names if name is not None]
        for whole in parquet.iter_batches(_batch_rows(parquet), columns=read, use_threads=False):
            batch = whole if live is None else whole.filter(live.slice(start, whole.num_rows))
            length = whole.num_rows if live is None else live.slice(start, whole.num_rows).true_count
            start += whole.num_rows
            values = (None if name is None else batch[name] for name in names)
            arrays = [_projected(projection, *pair, length) for pair in zip(columns, values, strict=True)]
            yield pa.record_batch(arrays, schema=schema)


def _projected(projection: Projection, column: NestedField, values: pa.Array | None, length: int) -> pa.Array:
    try:
        return projection.field(column, values, length)
    except (pa.ArrowException, ValueError, TypeError, AttributeError):
        raise DataError(f"the Iceberg table's column '{column.name}' has a value that its type can't hold") from None
