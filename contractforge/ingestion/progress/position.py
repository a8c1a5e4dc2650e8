"""A source's own position, such as a function's state or a log's offset, committed with the rows that lead up to it."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.errors import DataError, LimitError
from contractforge.formats import require_readable
from contractforge.ingestion.progress.appended_rows import last_writing_run
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.staging import Staged
from contractforge.ledger.history import History
from contractforge.ledger.rows import StateRow
from contractforge.sources.request import SourceRows, Wanted
from contractforge.sql import build

POSITION_FORMAT = 1
MAX_BYTES = 1 << 20


def stored_position(state: StateRow | None, history: History) -> str | None:
    if state and state.table_incarnation and (state.sequence or state.position_json):
        return state.position_json
    return history.position_before_the_table()


def read_position(text: str) -> tuple[str, Mapping[str, Any]]:
    """The kind of source that saved it, and the position."""
    try:
        stored = json.loads(text)
        require_readable("the source's saved position", stored["format"], POSITION_FORMAT)
        return stored["kind"], dict(stored["position"])
    except (ValueError, KeyError, TypeError):
        raise DataError("the source's saved position is not in a form that can be read; run a full refresh") from None


class SourcePosition(Progress):
    def __init__(self, bundle: Bundle, record: RunRecord, state: StateRow, *, has_table: bool) -> None:
        self._bundle, self._ingestion, self._record, self._has_table = bundle, bundle.ingestion, record, has_table
        self._reason_to_start_over = self._why_it_starts_over()
        resumes = not (record.run.full_refresh or self._reason_to_start_over)
        self._stored = stored_position(state, record.history) if resumes else None
        self._reached: str | None = None
        self._acknowledge: Callable[[], None] | None = None
        record.resumes_position = self._stored is not None

    def _why_it_starts_over(self) -> str | None:
        """Why the saved position can't be used: loading only the new rows would lose the others."""
        ingestion, traits = self._ingestion, self._ingestion.mode.traits
        if ingestion.execution.windowing:
            return "each window needs all of its rows"
        if ingestion.reads_whole_source:
            return f"{ingestion.mode} needs all of the source's rows"
        if traits.replaces_slices and not ingestion.source.read.source_complete:
            return "a slice needs all of its rows. If it always gives whole slices, set read.source_complete: true"
        return None

    def _position(self) -> Mapping[str, Any] | None:
        if self._stored is None:
            return None
        kind = self._ingestion.source.kind
        saved_by, position = read_position(self._stored)
        if saved_by != kind:
            raise DataError(f"the saved position is that of a {saved_by} source; to read {kind}, run a full refresh")
        return position

    def narrow(self, wanted: Wanted) -> Wanted:
        return replace(wanted, position=self._position())

    def note_read(self, source: SourceRows) -> None:
        self._reached = self._acknowledge = None
        if source.position is None:
            return
        if self._reason_to_start_over:
            self._record.warnings.append(
                f"the source starts without its saved state in every load, since {self._reason_to_start_over}"
            )
        if self._ingestion.execution.windowing:  # it may lie past rows that no window has loaded
            return
        self._require_no_second_append()
        stored = {"format": POSITION_FORMAT, "kind": self._ingestion.source.kind, "position": source.position}
        self._reached = json.dumps(stored, separators=(",", ":"))
        self._acknowledge = source.acknowledge
        if len(self._reached) > MAX_BYTES:
            raise LimitError(
                f"the source's state takes {len(self._reached):,} bytes and the limit is {MAX_BYTES:,}, so nothing "
                "was loaded; keep a cursor in it, and not the rows or their keys"
            )

    def _require_no_second_append(self) -> None:
        """An append without a saved position starts over, which doubles the rows that the source has already given."""
        record = self._record
        is_first = self._has_table and self._stored is None and not record.run.full_refresh
        if not (is_first and self._ingestion.mode.traits.only_adds_rows):
            return
        earlier = last_writing_run(self._bundle, record, record.other_writers())
        if not earlier or earlier.source_connector != record.run.source_connector:
            return
        if earlier.bundle != self._bundle.stem:
            raise DataError(
                f"the source's state is saved under the bundle's name, and {earlier.bundle} has loaded "
                f"{self._bundle.target}, so this load would append those rows again; if the bundle was renamed, "
                "give it its old name, or run a full refresh"
            )
        if self._ingestion.watermark_columns:  # it skips the stored rows
            return
        if earlier.window_start or earlier.mode != record.run.mode:
            how = "by windows" if earlier.window_start else f"in {earlier.mode} mode"
            raise DataError(
                f"{self._bundle.target} was loaded {how} with no state saved, so this load would append those rows "
                "again; run a full refresh"
            )
        record.warnings.append(
            "no state was saved with the table's rows, so the source started from its beginning; "
            "if it gave those rows again, run a full refresh"
        )

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        """Rows that are filtered or quarantined move the position too."""
        if self._reached == checkpoint.state.position_json:
            return checkpoint
        return replace(checkpoint, state=replace(checkpoint.state, position_json=self._reached))

    def advance_without_a_table(self, state: StateRow) -> StateRow:
        return replace(state, position_json=self._reached)

    def read_again(self, staged: Staged) -> exp.Expr | None:
        """Matches no row.

        With a saved position, a rerun under the same run key reads new rows, and not the same ones.
        """
        return build.literal(False) if self._stored else None

    def acknowledge(self) -> None:
        if self._acknowledge:
            self._acknowledge()
