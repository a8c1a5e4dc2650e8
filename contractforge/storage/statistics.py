"""Which columns get min and max statistics in Delta's log, according to two table properties."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from contractforge.sql import statements
from contractforge.sql.types import Column, Kind, Schema

COLUMNS_PROPERTY = "delta.dataSkippingStatsColumns"
COUNT_PROPERTY = "delta.dataSkippingNumIndexedCols"
DEFAULT_COUNT = 32
_NAME = r"`(?:[^`]|``)+`|[^`.,\s]+"
# Spark refuses a list that names a column of one of these types.
_WITHOUT_BOUNDS = (Kind.BOOLEAN, Kind.BINARY, Kind.ARRAY, Kind.MAP, Kind.VOID)

FieldPath = tuple[str, ...]
"""A column's name, followed by the names that lead to a field inside it."""


def _leaves(columns: Iterable[Column]) -> Iterator[tuple[FieldPath, Kind]]:
    for column in columns:
        if column.type.kind is Kind.STRUCT:
            yield from (((column.name, *path), kind) for path, kind in _leaves(column.type.fields))
        else:
            yield (column.name,), column.type.kind


def _parsed(listed: str) -> set[FieldPath]:
    paths = re.findall(rf"(?:{_NAME})(?:\.(?:{_NAME}))*", listed.lower())
    return {
        tuple(name[1:-1].replace("``", "`") if name[0] == "`" else name for name in re.findall(_NAME, path))
        for path in paths
    }


def indexed_count(properties: Mapping[str, str]) -> int:
    """How many leading columns get statistics when no columns are listed. -1 means all."""
    stated = properties.get(COUNT_PROPERTY, "")
    return int(stated) if re.fullmatch(r"-1|[0-9]+", stated) else DEFAULT_COUNT


def indexed(schema: Schema, properties: Mapping[str, str], partition_columns: Sequence[str] = ()) -> list[FieldPath]:
    """The columns and fields for which a new file gets statistics."""
    leaves = list(_leaves(column for column in schema if column.name not in partition_columns))
    if COLUMNS_PROPERTY in properties:
        listed = _parsed(properties[COLUMNS_PROPERTY])
        leaves = [
            (path, kind)
            for path, kind in leaves
            if any(tuple(map(str.lower, path[: len(each)])) == each for each in listed)
        ]
    elif (count := indexed_count(properties)) >= 0:
        leaves = leaves[:count]
    return [path for path, kind in leaves if kind not in _WITHOUT_BOUNDS]


def indexing(paths: Iterable[FieldPath]) -> dict[str, str]:
    """The properties that limit statistics to these paths. The count is for a writer that ignores an empty list."""
    listed = ",".join(".".join(map(statements.name, path)) for path in dict.fromkeys(paths))
    return {COLUMNS_PROPERTY: listed} | ({} if listed else {COUNT_PROPERTY: "0"})
