"""overwrite: the batch's rows replace all of the table's."""

from __future__ import annotations

from contractforge.engines.base import Overwrite, total_rows
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ledger.rows import Counts


def write(batch: Batch) -> Change:
    replaced = total_rows(batch.engine, batch.current) if batch.current else 0
    warnings = []
    if not batch.count and not batch.ingestion.allow_empty:
        warnings.append(f"there are no rows to write, so the table is now empty (it had {replaced:,})")
    overwrite = Overwrite(batch.as_new_rows()) if batch.count or replaced else None
    return Change(overwrite, Counts(rows_inserted=batch.count, rows_overwritten=replaced), warnings)
