"""Streaming a query's rows."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa

from contractforge.sources.databases.adbc import Connections

_BATCH_SIZE = {"adbc.postgresql.batch_size_hint_bytes": str(4 << 20)}


def query_batches(
    connections: Connections, query: str, *parameters: str, snapshot: str | None = None
) -> Generator[pa.RecordBatch, None, None]:
    """The query's rows, in batches that are never empty."""
    with connections.transaction(snapshot) as cursor:
        cursor.adbc_statement.set_options(**_BATCH_SIZE)
        cursor.execute(query, parameters or None)
        yield from (batch for batch in cursor.fetch_record_batch() if batch.num_rows)


def while_receiving(
    batches: Generator[pa.RecordBatch, None, None], convert: Callable[[pa.RecordBatch], Iterable[pa.RecordBatch]]
) -> Iterator[pa.RecordBatch]:
    """A second thread converts the batches in order, while the main thread, which can be interrupted, receives."""
    with closing(batches), ThreadPoolExecutor(1) as pool:
        previous: Future[list[pa.RecordBatch]] = pool.submit(list)
        for batch in batches:
            previous, done = pool.submit(lambda each: list(convert(each)), batch), previous
            yield from done.result()
        yield from previous.result()
