"""An append that kept progress until its contract was edited, and now adds every row that the source gives."""

from __future__ import annotations

from contractforge.errors import DataError
from contractforge.ingestion.progress.following_state import Basis, is_covered
from contractforge.ledger.history import History
from contractforge.ledger.rows import RunRow, StateRow


def check_removed_progress(history: History, run: RunRow, state: StateRow) -> list[str]:
    """Stop if `read.changes` was removed, since the source table still has the loaded rows.

    Other kinds of progress only warn: removing them is right for a source that delivers each row once.
    """
    if not (state.has_progress and (earlier := history.last_writing_run())):
        return []
    followed = Basis.parse(state.refresh_json) if state.refresh_json else None
    if followed and followed.appended and is_covered(history, followed, earlier) and _share_a_source(earlier, run):
        raise DataError(
            f"earlier loads appended this source's rows to {run.target_table} with read.changes, and without it this "
            "load would append them again, so nothing was written. Put read.changes back, set watermark_columns in "
            "its place, or run a full refresh"
        )
    if (removed := _progress_of(earlier)) is None:
        return []
    return [
        f"earlier loads skipped the loaded rows by {removed}, and this one appends every row that the source gives. "
        f"If it gives them again they are doubled; to undo that, restore to run {earlier.run_id}"
    ]


def _share_a_source(earlier: RunRow, run: RunRow) -> bool:
    has_its_path = earlier.source_path is not None and earlier.source_path == run.source_path
    return has_its_path or not set(earlier.source_tables).isdisjoint(run.source_tables)


def _progress_of(run: RunRow) -> str | None:
    if run.watermark_column:
        return "a watermark"
    if run.window_start:
        return "windows"
    return "a list of files" if run.source_type == "incremental_files" else None
