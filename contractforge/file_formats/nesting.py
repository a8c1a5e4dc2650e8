"""The limit on how deep structs, arrays and maps may be nested."""

from __future__ import annotations

from contractforge.errors import DataError
from contractforge.sql.types import Schema, SqlType

# A Delta log holds a table's schema as JSON, three levels to a struct, and delta-rs reads 128 levels.
MAX_DEPTH = 40
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit"


def depth(sql_type: SqlType) -> int:
    levels, items = 0, sql_type.items
    while items:
        levels, items = levels + 1, tuple(inner for item in items for inner in item.items)
    return levels


def require_shallow(schema: Schema) -> None:
    for column in schema:
        if depth(column.type) > MAX_DEPTH:
            raise DataError(f"the source's column '{column.name}' {TOO_DEEP}")
