"""Rows that come as data and not as files: Arrow batches from a plug-in, and the frame passed to `ingest`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

import pyarrow as pa

from contractforge.contracts.file_options import truncates_nanoseconds
from contractforge.engines.base import Relation
from contractforge.engines.frames import require_distinct, write_parquet
from contractforge.engines.nanoseconds import frame_in_microseconds
from contractforge.errors import DataError
from contractforge.file_formats.nesting import require_shallow
from contractforge.sources.nanoseconds import REMEDY, refusing_nanoseconds
from contractforge.sources.request import Reading, SourceRows


def read_batches(batches: Iterable[pa.RecordBatch], reading: Reading) -> SourceRows:
    """The batches pass through a Parquet file, so they needn't fit in memory. With no batch, there are no columns."""
    rest, readers = iter(batches), reading.engine.readers
    if (first := next(rest, None)) is None:
        return SourceRows(None)
    require_distinct(first.schema.names)

    def checked(batch: pa.RecordBatch) -> pa.RecordBatch:
        if not batch.schema.equals(first.schema):
            raise DataError("the source's batches differ in their columns or types; give them all one schema")
        return batch

    file = write_parquet(readers.temporary_file("rows.parquet"), first.schema, map(checked, chain([first], rest)))
    [(exact, truncated)] = readers.files_in_microseconds("parquet", readers.reachable([file]))
    return _checked(readers.typed("parquet", [exact]), truncated, reading, REMEDY)


def read_frame(reading: Reading) -> SourceRows:
    frame, truncated = frame_in_microseconds(reading.context.frame)
    remedy = 'to drop the extra digits, pass source_options={"truncateNanoseconds": True}'
    return _checked(reading.engine.readers.frame(frame), truncated, reading, remedy)


def _checked(rows: Relation, truncated: list[str], reading: Reading, remedy: str) -> SourceRows:
    require_shallow(rows.schema)
    places = {} if truncates_nanoseconds(reading.bundle.ingestion.source) else dict.fromkeys(truncated, "source")
    return refusing_nanoseconds(reading.engine, rows, places, remedy)
