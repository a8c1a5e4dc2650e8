"""The reads that a load usually makes from the ledger, so that a catalog can answer them all in one statement."""

from __future__ import annotations

from contractforge.contracts.bundle import Bundle
from contractforge.ledger.history import History
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import RunRow


def prefetch_load(ledger: Ledger, history: History, bundle: Bundle, run: RunRow) -> None:
    """For `ControlTables.read_ahead`. Each question costs a scan, so a rare one is left to a statement of its own."""
    ingestion = bundle.ingestion
    ledger.prefetch_last_load(bundle)
    history.state()
    history.finished_run(run_key=run.run_key)
    if ingestion.mode.traits.matches_stored_rows or ingestion.mode.traits.replaces_all_rows:
        history.last_key_check()
    is_incremental_append = ingestion.mode.traits.only_adds_rows and bool(ingestion.watermark_columns)
    if is_incremental_append or ingestion.source.tracks_files:
        history.last_writing_run()
        history.has_restores()
    removes_keys = ingestion.detect_deletes or ingestion.applies_changes
    if is_incremental_append or ingestion.mode.traits.reads_whole_source or removes_keys:
        history.has_other_bundles()
    if ingestion.mode.traits.replaces_slices or ingestion.delete_when or removes_keys:
        history.has_rejected_rows()
