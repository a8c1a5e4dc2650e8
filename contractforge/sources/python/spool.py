"""What a function yields, kept in a file until the last row has shown the columns and their types."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from contractforge.engines.frames import is_polars, pandas_index_columns, require_distinct
from contractforge.errors import DataError
from contractforge.sources.python.arrow_columns import Values, from_arrow, from_pandas, from_polars
from contractforge.sources.python.inference import Profile
from contractforge.sources.python.values import AS_THEY_ARE, fields_of, plain

_MOST_ROWS, _MOST_ARROW_ROWS, _CHUNK_BYTES = 10_000, 65_536, 4 << 20
_MOST_COLUMNS = 10_000


@dataclass(frozen=True)
class Chunk:
    rows: int
    columns: dict[str, Values]


@dataclass
class Seen:
    """What one column has held so far."""

    profile: Profile = field(default_factory=Profile)
    """The profile of the values that came as Python objects."""
    arrow_types: set[pa.DataType] = field(default_factory=set)
    """The types of the Arrow arrays that had a non-null value."""
    blank_type: pa.DataType | None = None
    """The type of an Arrow array that had only nulls."""


def is_a_table(item: Any) -> bool:
    return hasattr(type(item), "__arrow_c_stream__") or hasattr(type(item), "__arrow_c_array__") or _is_pandas(item)


def tables_in(item: Any) -> Iterator[Any]:
    """The batches of a stream, such as a query's result, as it computes them. Any other item is yielded unchanged."""
    is_whole = _is_pandas(item) or is_polars(item) or isinstance(item, pa.Table | pa.RecordBatch)
    if is_whole or not hasattr(type(item), "__arrow_c_stream__"):
        yield item
    elif isinstance(item, Iterator) and not isinstance(item, pa.RecordBatchReader):  # as polars' `collect_batches`
        yield from item
    else:
        reader = item if isinstance(item, pa.RecordBatchReader) else _reader(item)
        yield reader.schema.empty_table()
        yield from reader


def _reader(table: Any) -> pa.RecordBatchReader:
    try:
        is_stream = hasattr(table, "__arrow_c_stream__")
        return pa.RecordBatchReader.from_stream(table) if is_stream else pa.table(table).to_reader()
    except (pa.ArrowException, TypeError, ValueError):
        raise DataError(f"the function gave a {type(table).__name__} that is no table of columns") from None


def _is_pandas(item: Any) -> bool:
    return "pandas" in sys.modules and isinstance(item, sys.modules["pandas"].DataFrame)


class Spool:
    def __init__(self, path: Path, *, truncates: bool) -> None:
        """`truncates` allows times to lose their nanoseconds."""
        self._path, self._truncates = path, truncates
        self._waiting: list[dict[Any, Any]] = []
        self._rows_in_a_chunk = 8
        self.columns: dict[str, Seen] = {}
        self.rows = 0
        path.write_bytes(b"")

    def add(self, item: Any) -> None:
        if type(item) is dict:
            self._add_row(item)
        elif is_a_table(item):
            self.flush()
            (self._add_pandas if _is_pandas(item) else self._add_polars if is_polars(item) else self._add_table)(item)
        elif (fields := fields_of(item)) is not None:
            self._add_row(fields)
        elif isinstance(item, list | tuple):
            for each in item:
                self.add(each)
        else:
            raise DataError(
                f"the function gave a {type(item).__name__} in place of a row; "
                "give dicts, lists of dicts, Arrow data or data frames"
            )

    def _add_row(self, row: Mapping[Any, Any]) -> None:
        truncates = self._truncates
        self._waiting.append({k: v if type(v) in AS_THEY_ARE else plain(v, truncates) for k, v in row.items()})
        if len(self._waiting) >= self._rows_in_a_chunk:
            self.flush()

    def flush(self) -> None:
        """Write the waiting rows as a chunk. Chunks start small, and grow until they reach the target size."""
        rows, self._waiting = self._waiting, []
        if rows:
            names = dict.fromkeys(name for row in rows for name in row)
            size = self._write(Chunk(len(rows), {_name(name): [row.get(name) for row in rows] for name in names}))
            self._rows_in_a_chunk = max(1, min(_MOST_ROWS, 4 * len(rows), _CHUNK_BYTES * len(rows) // size))

    def _add_table(self, table: Any) -> None:
        batches = _reader(table)
        require_distinct(batches.schema.names)
        self._add_batch(pa.record_batch({each.name: pa.nulls(0, each.type) for each in batches.schema}))
        for batch in batches:
            self._add_batch(batch)

    def _add_batch(self, batch: pa.RecordBatch) -> None:
        batch = batch.drop_columns(pandas_index_columns(batch.schema.names))
        step = max(1, min(_MOST_ARROW_ROWS, _CHUNK_BYTES * len(batch) // max(1, batch.nbytes)))
        for start in range(0, len(batch) or 1, step):
            part = batch.slice(start, step)
            columns = zip(map(_name, part.schema.names), part.columns, strict=True)
            self._write(
                Chunk(len(part), {name: from_arrow(values, truncates=self._truncates) for name, values in columns})
            )

    def _add_polars(self, frame: Any) -> None:
        require_distinct(frame.columns)
        for start in range(0, len(frame) or 1, _MOST_ROWS):
            part = frame.slice(start, _MOST_ROWS)
            columns = {_name(each.name): from_polars(each, truncates=self._truncates) for each in part.get_columns()}
            self._write(Chunk(len(part), columns))

    def _add_pandas(self, frame: Any) -> None:
        if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(level=named)
        require_distinct(map(_name, frame.columns))
        for start in range(0, len(frame) or 1, _MOST_ROWS):
            part = frame.iloc[start : start + _MOST_ROWS]
            self._write(
                Chunk(
                    len(part), {name: from_pandas(series, truncates=self._truncates) for name, series in part.items()}
                )
            )

    def _write(self, chunk: Chunk) -> int:
        for name, values in chunk.columns.items():
            seen = self.columns.get(name) or self.columns.setdefault(name, Seen())
            if isinstance(values, list):
                seen.profile.add(values)
            elif values.null_count < len(values):
                seen.arrow_types.add(values.type)
            elif not pa.types.is_null(values.type):
                seen.blank_type = values.type
        if len(self.columns) > _MOST_COLUMNS:
            raise DataError(f"the function's rows have over {_MOST_COLUMNS:,} keys; a row's keys are its columns")
        self.rows += chunk.rows
        with self._path.open("ab") as file:
            return file.write(pickle.dumps(chunk, pickle.HIGHEST_PROTOCOL))

    def __iter__(self) -> Iterator[Chunk]:
        with self._path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)


def _name(key: Any) -> str:
    if not (isinstance(key, str) and key):
        what = "empty" if isinstance(key, str) else f"of type {type(key).__name__}"
        raise DataError(f"one of the function's column names is {what}; name each column with text")
    return str.__str__(key)
