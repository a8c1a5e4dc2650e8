"""DuckDB's SQL for reading a Delta table's Parquet files, and for skipping files by their statistics."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from contractforge.delta.files import DataFile, TableFiles
from contractforge.spark_sql import duckdb_type, quote_name, quote_text
from contractforge.sql.types import DATETIME_KINDS, INTEGER_DIGITS, TIMESTAMP_KINDS, Column, Kind, SqlType
from contractforge.storage.base import TableInfo

FILE_NUMBER = "__cf_file"
ORDERED_KINDS = (*INTEGER_DIGITS, Kind.STRING, *DATETIME_KINDS)
"""The types whose min and max statistics are trusted for file skipping."""


def paths(files: Iterable[object]) -> str:
    # DuckDB takes each path as a pattern, so a name such as `sales[1].csv` has to be escaped.
    literal = ("".join(f"[{char}]" if char in "*?[" else char for char in str(file)) for file in files)
    return f"[{', '.join(map(quote_text, literal))}]"


def list_of(texts: Iterable[str | None], sql_type: SqlType, cast: str = "CAST") -> str:
    items = ", ".join("NULL" if text is None else quote_text(text) for text in texts)
    return f"{cast}([{items}] AS {duckdb_type(sql_type)}[])"


def rows_query(table: TableInfo, files: Sequence[DataFile], addresses: Sequence[object]) -> str:
    """The files' rows, and in `FILE_NUMBER` each row's index in `files`. A column that a file lacks is null.

    Given the schema, DuckDB opens no file until the query runs. It matches columns and struct fields by name.
    """
    stored, outputs = [], []
    for n, column in enumerate(table.schema):
        value, sql_type = f"c{n}", duckdb_type(column.type)  # renamed, or a column could hide DuckDB's `file_index`
        if not files:
            value = f"CAST(NULL AS {sql_type})"
        elif column.name in table.partition_columns:
            values = list_of((file.partition[column.name] for file in files), column.type)
            value = f"{values}[CAST(file_index AS BIGINT) + 1]"
        else:
            layout = f"{{name: '{value}', type: {quote_text(sql_type)}, default_value: NULL}}"
            stored.append(f"{quote_text(column.name)}: {layout}")
        outputs.append(f"{value} AS {quote_name(column.name)}")
    if not files:
        return f"SELECT {', '.join(outputs)}, 0 AS {FILE_NUMBER} WHERE false"
    options = f"schema = MAP {{{', '.join(stored)}}}, hive_partitioning = false, can_have_nan = true"
    if all(file.rows for file in files):  # DuckDB would guess from the first file, and may join the wrong way round
        options += f", explicit_cardinality = {sum(file.rows for file in files)}"
    return f"SELECT {', '.join(outputs)}, file_index AS {FILE_NUMBER} FROM read_parquet({paths(addresses)}, {options})"


def skipped_files_query(table: TableFiles, column: Column, least: str, greatest: str | None) -> str:
    """Selects the indexes of the files with no value between two SQL expressions. An open range includes null."""
    *bounds, has_nulls = table.bounds(column.name)
    lows, highs = (list_of(texts, column.type, "TRY_CAST") for texts in bounds)
    files = (
        f"SELECT unnest(range({len(has_nulls)})) AS n, unnest({lows}) AS low, unnest({highs}) AS high,"
        f" unnest({has_nulls}) AS has_nulls"
    )
    # Other writers truncate a timestamp's bounds to milliseconds, and a string's bounds to a prefix.
    if column.type.kind in TIMESTAMP_KINDS:
        least = f"{least} - INTERVAL 1 MILLISECOND"
    elif column.type.kind is Kind.STRING:
        least = f"left({least}, length(high))"
    rest = "AND NOT has_nulls" if greatest is None else f"OR low > {greatest}"
    return f"SELECT n FROM ({files}) WHERE high < {least} {rest}"
