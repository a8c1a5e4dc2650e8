"""Rows that a caller passes in, as an Arrow table."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from contractforge.errors import UsageError


def arrow_table(frame: Any) -> pa.Table:
    try:
        table = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException):
        kinds = "a source map, a table's name, a Spark DataFrame or an Arrow-compatible table"
        raise UsageError(f"the source is a {type(frame).__name__} that Arrow can't read; give {kinds}") from None
    folded = [name.lower() for name in table.column_names]
    if repeated := next((name for name in folded if folded.count(name) > 1), None):
        raise UsageError(f"two of the source's columns are named '{repeated}', letter case aside")
    # pandas exports an unnamed index, such as the row numbers left by a filter, as a column.
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
