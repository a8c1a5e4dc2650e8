"""Loading a table that has the technical columns of another write mode."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.modes import Mode
from contractforge.sql.types import Schema


def keeps(mode: Mode, table: Schema, rows: Schema) -> bool:
    """Whether the table has that mode's technical columns. A column that the source supplies is not technical."""
    return all(name in table and name not in rows for name in mode.added_columns)


def leftover_columns(mode: Mode, table: Schema, rows: Schema) -> list[str]:
    """The technical columns that other modes have added, and that this one doesn't."""
    kept = (name for other in Mode if keeps(other, table, rows) for name in other.added_columns)
    return [name for name in dict.fromkeys(kept) if name not in mode.added_columns]


def history_columns(table: Schema, rows: Schema) -> tuple[str, ...]:
    """The table's history columns. Empty if the table is not a history."""
    return next((mode.added_columns for mode in Mode if mode.traits.keeps_history and keeps(mode, table, rows)), ())


def refusals(mode: Mode, table: Schema, rows: Schema, *, full_refresh: bool, discard_history: bool) -> Iterator[str]:
    keeps_history, earlier = mode.traits.keeps_history, [other for other in Mode if keeps(other, table, rows)]
    snapshot = next((other for other in earlier if other.traits.deactivates_absent_keys), None)
    if not keeps_history and history_columns(table, rows) and not (full_refresh and discard_history):
        yield (
            f"the table is a history, which {mode} would {'erase' if full_refresh else 'leave wrong'}; "
            "keep mode: historical, load another table, or run a full refresh with --discard-history"
        )
    elif keeps_history and snapshot and not full_refresh:
        yield (
            "the table is a snapshot, and a history would take its inactive rows for current ones; "
            f"keep mode: {snapshot}, load another table, or run a full refresh"
        )
