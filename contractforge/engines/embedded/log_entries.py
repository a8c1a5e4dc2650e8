"""What Delta's log records of a file that DuckDB wrote: its partition values and its statistics."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import reduce
from typing import Any

from contractforge.spark_sql import quote_name, quote_text
from contractforge.sql.types import FLOAT_KINDS, INTEGER_DIGITS, Column, Kind, Schema, SqlType
from contractforge.storage.base import TableInfo
from contractforge.storage.statistics import indexed

_LONGEST_BOUND = 64
_AFTER_THE_YEAR = {Kind.DATE: "-%m-%d", Kind.TIMESTAMP: "-%m-%dT%H:%M:%S.%fZ", Kind.TIMESTAMP_NTZ: "-%m-%d %H:%M:%S.%f"}
_FARTHEST_YEAR = 32767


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
    if column.type.kind in FLOAT_KINDS:  # Java reads no other spelling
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
