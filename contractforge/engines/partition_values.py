"""Refusing the text values that Delta reads back from a partition column as null."""

from __future__ import annotations

from contractforge.engines.base import QueryEngine, Relation
from contractforge.errors import DataError
from contractforge.sql import build
from contractforge.sql.types import Kind
from contractforge.storage.base import TableInfo

_READ_AS_NULL = ("", "__HIVE_DEFAULT_PARTITION__")


def require_storable_partitions(engine: QueryEngine, table: TableInfo, rows: Relation) -> None:
    """Delta writes a null partition value as either of these two texts, so Spark would read them back as null."""
    columns = filter(None, map(rows.schema.find, table.partition_columns))
    for name in (column.name for column in columns if column.type.kind is Kind.STRING):
        is_lost = build.any_of(build.equals(build.column(name), text) for text in _READ_AS_NULL)
        if count := engine.fetch(build.select({"n": build.count_rows()}, rows.name, where=is_lost))[0]["n"]:
            raise DataError(
                f"the partition column {name} is empty text or {_READ_AS_NULL[1]} in {count:,} of the rows, which "
                f"Delta reads back as null. Say what it should be in transform.derive, such as nullif({name}, '')"
            )
