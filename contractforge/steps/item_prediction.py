"""Checking `for_each` against the columns of its table, and predicting the columns that it adds."""

from __future__ import annotations

from dataclasses import replace

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.for_each import for_each_of
from contractforge.errors import ContractError
from contractforge.sources.base import Shape
from contractforge.sql.types import Schema


def with_item_columns(bundle: Bundle, records: Shape, table: Shape) -> Shape:
    """The source's columns: the item's columns from `table`, then the columns of `records`. Raises ContractError."""
    from contractforge.sources.http.items import column_errors, item_columns

    for_each, ddl = for_each_of(bundle.ingestion.source), bundle.ingestion.source.read.ddl if records.typed else None
    assert for_each
    assert bundle.item_table
    unchecked: tuple[str, ...] = ()
    if table.names is None:
        unchecked = (f"the columns that for_each needs ({table.unknown_because})",)
    elif errors := list(column_errors(for_each, bundle.item_table, table, ddl)):
        raise ContractError(bundle.problems(errors))
    if records.typed is None:
        return replace(records, unchecked=unchecked)
    own = [column for column in records.typed if column.name.lower() not in map(str.lower, for_each.names)]
    if table.typed:
        return Shape.of(Schema.of([*item_columns(for_each, table.typed, ddl), *own]))
    return Shape([*for_each.names, *(column.name for column in own)], unchecked=unchecked)
