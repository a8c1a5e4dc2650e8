"""DuckDB's SQL for reading a Delta table's Parquet files, and Delta's statistics for a file that DuckDB wrote."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import reduce
from typing import Any

from contractforge.delta.files import DataFile, TableFiles
from contractforge.spark_sql import duckdb_type, quote_name, quote_text
from contractforge.sql.types import INTEGER_DIGITS, Column, Kind, Schema, SqlType
from contractforge.storage.base import TableInfo
from contractforge.storage.statistics import indexed

FILE_NUMBER = "__cf_file"
ORDERED_KINDS = (*INTEGER_DIGITS, Kind.STRING, Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMP_NTZ)
"""The types whose min and max statistics are trusted for file skipping."""
_LONGEST_BOUND = 64
_AFTER_THE_YEAR = {Kind.DATE: "-%m-%d", Kind.TIMESTAMP: "-%m-%dT%H:%M:%S.%fZ", Kind.TIMESTAMP_NTZ: "-%m-%d %H:%M:%S.%f"}
_FARTHEST_YEAR = 32767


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
    if column.type.kind in (Kind.TIMESTAMP, Kind.TIMESTAMP_NTZ):
        least = f"{least} - INTERVAL 1 MILLISECOND"
    elif column.type.kind is Kind.STRING:
        least = f"left({least}, length(high))"
    rest = "AND NOT has_nulls" if greatest is None else f"OR low > {greatest}"
    return f"SELECT n FROM ({files}) WHERE high < {least} {rest}"


def partition_text(column: Column) -> str:
    """SQL for the column's value as a partition value in Delta's log."""
    name = quote_name(column.name)
    if after_year := _AFTER_THE_YEAR.get(column.type.kind):
        # A year that Delta can't parse would make the whole table unreadable.
        year = f"printf(if(year({name}) BETWEEN 0 AND 9999, '%04d', '%+05d'), year({name}))"
        refusal = quote_text(f"the partition column {column.name} holds a date too far away for Delta")
        is_storable = f"{name} IS NULL OR abs(year({name})) < {_FARTHEST_YEAR}"
        text = f"if({is_storable}, {year} || strftime({name}, '{after_year}'), error({refusal}))"
        is_plain_date = f"{name} BETWEEN DATE '0001-01-01' AND DATE '9999-12-31'"  # its cast is many times as fast
        return f"if({is_plain_date}, CAST({name} AS VARCHAR), {text})" if column.type.kind is Kind.DATE else text
    if column.type.kind in (Kind.FLOAT, Kind.DOUBLE):  # Java reads no other spelling
        return f"replace(replace(CAST({name} AS VARCHAR), 'inf', 'Infinity'), 'nan', 'NaN')"
    # DuckDB spells an integer as Delta does, and sorts rows into partitions faster by a number than by text.
    return name if column.type.kind in INTEGER_DIGITS else f"CAST({name} AS VARCHAR)"


def _bound(text: str, sql_type: SqlType) -> object:
    if sql_type.kind in INTEGER_DIGITS:
        return int(text)
    if sql_type.kind is Kind.DATE:
        return date.fromisoformat(text).isoformat()
    if sql_type.kind is Kind.TIMESTAMP:
        return datetime.fromisoformat(text).astimezone(UTC).isoformat().replace("+00:00", "Z")
    if sql_type.kind is Kind.TIMESTAMP_NTZ:
        return datetime.fromisoformat(text).isoformat()
    if sql_type.kind is Kind.STRING and len(text) <= _LONGEST_BOUND:
        return text
    raise ValueError("no bounds are logged for this value")


def delta_statistics(table: TableInfo, count: int, found: Mapping[str, Mapping[str, str]]) -> str:
    """Delta's statistics JSON, from what DuckDB reports for each column and struct field.

    Only indexed columns are included, and the table's properties exclude PII columns from the index.
    """
    statistics: dict[str, Any] = {"numRecords": count, "minValues": {}, "maxValues": {}, "nullCount": {}}

    def record(group: str, path: Sequence[str], value: object) -> None:
        reduce(lambda struct, name: struct.setdefault(name, {}), path[:-1], statistics[group])[path[-1]] = value

    for path in indexed(table.schema, table.properties, table.partition_columns):
        sql_type = reduce(lambda outer, name: Schema(outer.fields)[name].type, path[1:], table.schema[path[0]].type)
        reported = found.get(".".join(map(quote_name, path)), {})
        with suppress(KeyError, ValueError):
            record("nullCount", path, int(reported["null_count"]))
            least, greatest = (_bound(reported[end], sql_type) for end in ("min", "max"))
            if reported["min_is_exact"] == reported["max_is_exact"] == "true":
                record("minValues", path, least)
                record("maxValues", path, greatest)
    return json.dumps(statistics)
