"""The columns by which the log's changes are matched to rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from contractforge.contracts.column_origins import altered_columns
from contractforge.contracts.ingestion import Ingestion
from contractforge.errors import SourceRefusedError, UsageError, suggestion
from contractforge.sources.postgres_log.table import SourceTable


@dataclass(frozen=True)
class RowKey:
    columns: Sequence[str]
    """An update that changes one of these is a deletion and an insert."""
    is_always_unique: bool
    """If false, two rows may share a key, at least within a transaction, and `columns` lists every column."""
    warnings: Sequence[str] = ()
    first_warnings: Sequence[str] = ()
    """Shown only on the first load."""


def row_key(table: SourceTable, logged: Collection[str], ingestion: Ingestion, wanted: Sequence[str]) -> RowKey:
    """`logged` are the columns that the log has. `wanted` are the contract's key columns, in lower case."""
    whole_row = RowKey(list(logged), is_always_unique=False)
    if not ingestion.mode.is_keyed:
        indexes = sorted(table.unique_indexes, key=lambda index: not index.is_primary)
        usable = (each for each in indexes if all(table.logs_old(name) and name in logged for name in each.columns))
        own = next((each for each in usable if each.is_primary or not table.logs_old_rows), None)
        return RowKey(own.columns, is_always_unique=True) if own and own.is_immediate else whole_row
    names = {name.lower(): name for name in logged}
    if unknown := next((name for name in wanted if name not in names), None):
        if not ingestion.reshaping:
            raise UsageError(f"merge_keys: the log has no column '{unknown}'.{suggestion(unknown, logged)}")
        _require_old_rows(table, "a shape makes the key")
        unchecked = "a shape makes the key, so the source can't say that it is unique; rows that share one become one"
        return RowKey(whole_row.columns, is_always_unique=False, warnings=[unchecked])
    columns = [names[name] for name in wanted]
    if lacking := [name for name in columns if not table.logs_old(name)]:
        _require_old_rows(table, f"a deletion in the log lacks {', '.join(lacking)}, which the key needs")
    unique = [index for index in table.unique_indexes if set(index.columns) <= set(columns)]
    if not unique:
        raise SourceRefusedError(
            f"{table.name} has no unique index on {', '.join(columns)}, so one row's change could overwrite or delete "
            "another row; choose its primary key as merge_keys, add such an index, or use mode: append"
        )
    cautions = _altered_key_warnings(ingestion)
    if any(index.is_immediate for index in unique):
        return RowKey(columns, is_always_unique=True, first_warnings=cautions)
    _require_old_rows(table, "the key's constraint is deferrable")
    return RowKey(whole_row.columns, is_always_unique=False, first_warnings=cautions)


def _altered_key_warnings(ingestion: Ingestion) -> list[str]:
    altered = altered_columns(ingestion)
    return [
        f"a transform makes the key {key}, so the source can't say that it is unique; if two of its rows come to "
        "share a key, a change of either overwrites or deletes the table's one row"
        for key in ingestion.keys
        if key.lower() in altered
    ]


def _require_old_rows(table: SourceTable, reason: str) -> None:
    if not table.logs_old_rows:
        raise SourceRefusedError(f"{reason}; ask the database's administrator to run: {table.full_identity_sql}")
