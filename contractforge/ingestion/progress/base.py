"""The protocol that each kind of progress follows. A load calls these methods in the order in which they stand here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from contractforge.engines.base import Relation
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.transforming.pipeline import Pipeline
from contractforge.ledger.rows import FileRow, RunRow, StateRow
from contractforge.sources.request import SourceRows, Wanted


@dataclass(frozen=True)
class Checkpoint:
    """Where a load leaves off. It is stored before the commit, and counts only once the commit has landed."""

    state: StateRow
    watermark_fingerprints: Relation | None = None
    files: Sequence[FileRow] = ()
    fingerprint_rows: Sequence[Relation] = ()
    """Other rows for the fingerprints table."""


class Progress:
    is_up_to_date = False
    """The source has nothing new, so the load reads nothing and calls only `advance_without_reading`."""

    def advance_without_reading(self, state: StateRow) -> StateRow:
        """The state is stored with no commit."""
        return state

    def narrow(self, wanted: Wanted) -> Wanted:
        """Tell the source what it need not read."""
        return wanted

    def note_read(self, source: SourceRows) -> None:
        """Called after each read of the source. If there are two, the second counts."""

    @property
    def may_read_old_files(self) -> bool:
        """Whether the files that were read may all be older than one of the table's columns."""
        return False

    def is_older_than(self, column: str, first: RunRow) -> bool:
        """Whether those files are known to be older than the column. `first` is the first run that had it."""
        return False

    def flag_loaded_rows(self, pipeline: Pipeline) -> None:
        """Give the outcome ALREADY_LOADED to the rows that the source could not leave out."""

    def settle(self, staged: Staged) -> Staged:
        """Change outcomes, or add rows, once the rules have judged each row."""
        return staged

    def needs_more(self, staged: Staged) -> bool:
        """Whether the load must drop these rows and start again from `narrow`. Asked only once."""
        return False

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint after these rows, or the same object if they bring nothing new."""
        return checkpoint

    def advance_without_a_table(self, state: StateRow) -> StateRow:
        """In place of `advance`, for a source so empty that no table is created. The state is stored with no commit."""
        return state

    def extend(self, staged: Staged, scope: Scope) -> Scope:
        """Add to what the load covers."""
        return scope

    def rows_that_stay(self) -> Relation | None:
        """The stored rows that the rules about a whole load must judge together with the load's own."""
        return None

    def read_again(self, staged: Staged) -> exp.Expr | None:
        """Matches the rows that every load reads again, and that must be quarantined only once."""
        return None

    def acknowledge(self) -> None:
        """Tell the source what has been committed. A failure only warns, so the next load must make up for it."""
