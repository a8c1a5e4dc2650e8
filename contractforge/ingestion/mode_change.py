"""A table whose technical columns come from another mode than the one that now loads it."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.ingestion import Mode
from contractforge.sql.types import Schema

_REFRESH = "a full refresh with --discard-history"


def keeps(mode: Mode, table: Schema, rows: Schema) -> bool:
    """Whether the table has that mode's technical columns. Ones that the source supplies are plain data."""
    return all(name in table and name not in rows for name in mode.added_columns)


def leftover_columns(mode: Mode, table: Schema, rows: Schema) -> list[str]:
    """The technical columns that other modes have added, and that this one doesn't."""
    kept = (name for other in Mode if keeps(other, table, rows) for name in other.added_columns)
    return [name for name in dict.fromkeys(kept) if name not in mode.added_columns]


def refusals(mode: Mode, table: Schema, rows: Schema, *, full_refresh: bool, discard_history: bool) -> Iterator[str]:
    if mode is not Mode.HISTORICAL and keeps(Mode.HISTORICAL, table, rows) and not (full_refresh and discard_history):
        yield (
            f"the table is a history, which {mode} would {'erase' if full_refresh else 'leave wrong'}; "
            f"keep mode: historical, load another table, or run {_REFRESH}"
        )
    elif mode is Mode.HISTORICAL and keeps(Mode.SNAPSHOT, table, rows) and not full_refresh:
        yield (
            "the table is a snapshot, and a history would take its inactive rows for current ones; "
            f"keep mode: {Mode.SNAPSHOT}, load another table, or run {_REFRESH}"
        )
