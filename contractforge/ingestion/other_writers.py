"""The other bundles that have rows in a table, and the refusal of a load that would erase those rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.project import Project
from contractforge.contracts.sources import Log
from contractforge.errors import UsageError
from contractforge.ledger.history import History
from contractforge.ledger.rows import RunRow
from contractforge.ledger.runs import in_load_order, replaces_all_rows, standing_runs

SHARED_REMEDY = "give each bundle a table of its own, or drop the table and run them all"


def stems_naming_the_target(bundle: Bundle) -> list[str]:
    """The bundles of the same project whose files may name this bundle's table."""
    return [files.stem for files in Project(bundle.root).mentioning(bundle.target.table)] if bundle.project else []


class OtherWriters:
    """Read from the control tables, which also record the loads of other projects and of `ingest()`."""

    def __init__(self, bundle: Bundle, context: RunContext, history: History) -> None:
        self._bundle = bundle
        self._context = context
        self._history = history

    @cached_property
    def _last_loads(self) -> list[RunRow]:
        """The last load of each other bundle that has rows in the table, oldest first."""
        if not self._history.has_other_bundles():
            return []
        last: dict[str | None, RunRow] = {}
        for run in standing_runs(self._history.successes()):
            if not run.restored_run_id and replaces_all_rows(run):
                last.clear()
            if not (run.restored_run_id or run.is_replay) and (run.rows_written or run.rows_unchanged):
                last[run.bundle] = run
        return in_load_order(run for run in last.values() if run.bundle != self._bundle.stem)

    @cached_property
    def _stems(self) -> Sequence[str]:
        given = self._context.project_stems
        return stems_naming_the_target(self._bundle) if given is None else given

    @cached_property
    def elsewhere(self) -> list[RunRow]:
        """The last loads by other projects, and by `ingest()`."""
        return [run for run in self._last_loads if not self._bundle.project or run.project != self._bundle.project]

    @cached_property
    def removed(self) -> list[RunRow]:
        """The last loads by this project's bundles that have since been renamed or removed."""
        return [run for run in self._last_loads if run not in self.elsewhere and run.bundle not in self._stems]

    @cached_property
    def present(self) -> list[RunRow]:
        return [run for run in self._last_loads if run not in self.elsewhere and run not in self.removed]

    @property
    def active(self) -> list[RunRow]:
        """The last loads by bundles that may still load the table, in this project or elsewhere."""
        return [*self.present, *self.elsewhere]

    def require_no_loss(self) -> list[str]:
        """Stop a load that would erase other bundles' rows. Only warns if their next loads would put the rows back."""
        ingestion, target, context = self._bundle.ingestion, self._bundle.target, self._context
        mode = ingestion.mode
        mirrors = ingestion.applies_changes and ingestion.source.log is not Log.MESSAGES
        detects_deletes = ingestion.detect_deletes or mirrors
        if not (
            context.full_refresh
            or detects_deletes
            or ingestion.refresh
            or (ingestion.reads_whole_source and target not in self._bundle.reads)
        ):
            return []
        losing = self.present + ([] if context.full_refresh and context.discard_history else self.elsewhere)
        if not losing:
            return []
        action, verb, refused = "a full refresh", "erase", losing
        if detects_deletes and not context.full_refresh:
            action, verb = "a source of changes" if mirrors else "detect_deletes", "remove"
        elif ingestion.refresh and not context.full_refresh:
            action = "refresh"
        elif not context.full_refresh:
            is_snapshot = mode.traits.deactivates_absent_keys
            action, verb = f"mode: {mode}", "deactivate" if is_snapshot else "erase"
            # A bundle with progress would never load its rows again. Two snapshots would undo each other for ever.
            lasting = {state.bundle for state in self._history.states_with_progress()}
            refused = [run for run in losing if run.bundle in lasting or (is_snapshot and run.mode == mode)]
        rows = f"the rows that {', '.join(str(run.bundle) for run in refused or losing)} loaded into {target}"
        if not refused:
            return [f"{action} {verb}s {rows}"]
        remedy = "if nothing else loads the table any more, run a full refresh with --discard-history"
        is_here = any(run in self.present for run in refused)
        raise UsageError(f"{action} would also {verb} {rows}; {SHARED_REMEDY if is_here else remedy}")
