"""Applies the rules that judge a load's whole effect, when its write is planned and not yet made."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from contractforge.context import RunContext
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.placeholders import Resolve
from contractforge.engines.base import Relation
from contractforge.errors import QualityError
from contractforge.ingestion.consulted import Consulted
from contractforge.ingestion.modes.rewrite import rows_after
from contractforge.ingestion.removal import removal
from contractforge.ingestion.writer import Planned, Writer
from contractforge.ledger.rows import RunRow
from contractforge.ledger.runs import standing_runs
from contractforge.quality.registry import rules_of
from contractforge.quality.rule import blaming_the_contract
from contractforge.storage.base import Table


class LoadPlan:
    """Implements `PlannedLoad`. `planned` is None for a load that leaves the table as it is."""

    def __init__(
        self, writer: Writer, context: RunContext, consulted: Consulted, table: Table | None, planned: Planned | None
    ) -> None:
        self._writer, self._consulted, self._table, self._planned = writer, consulted, table, planned
        self._record, self._ingestion = writer.record, writer.bundle.ingestion
        self.engine, self.examples = writer.engine, writer.examples
        self.resolve: Resolve = context.placeholder
        self.counts = run = writer.record.run
        self.as_of = min(run.run_ts_utc, run.window_end or run.run_ts_utc)
        self.is_as_of_a_window = self.as_of != run.run_ts_utc
        self._has_new_files = False

    def judge(self, ingestion: Ingestion, *, has_new_files: bool = False) -> None:
        self._has_new_files = has_new_files
        with self._record.timed("check"), blaming_the_contract(self._writer.bundle):
            try:
                self._record.check([check for rule in rules_of(ingestion) for check in rule.check_load(self)])
            except QualityError:
                of_the_write = self._planned.change.warnings if self._planned else []
                self._record.warnings = [each for each in self._record.warnings if each not in of_the_write]
                raise
            self._record.warnings_of_this_load += (warnings := self._large_removal())
            self._record.warnings += warnings

    def _large_removal(self) -> list[str]:
        run, ingestion = self._record.run, self._ingestion
        is_known = ingestion.mode.traits.replaces_all_rows and not run.rows_inserted  # overwrite has its own warning
        is_refilled = run.full_refresh and run.windows_left  # by the windows that follow
        if ingestion.quality_rules.max_removed_ratio is not None or is_known or is_refilled:
            return []
        removed, current = self.removal()
        advice = "set quality_rules.max_removed_ratio to stop such a load, or to 1 to allow it"
        return [f"the load removes {removed:,} of the table's {current:,} rows; {advice}"] * (2 * removed > current)

    @cached_property
    def _after(self) -> Relation | None:
        if self._planned is None:
            return self.engine.scan(self._table) if self._table else None
        return self.engine.define(rows_after(self._planned.batch, self._planned.change.write))

    def after(self) -> Relation | None:
        return self._after

    def table(self, parts: Sequence[str]) -> Relation:
        """The bundle's own table has the columns that this load adds, and no rows before its first load."""
        is_own = self._writer.bundle.consulted_name(parts) == self._writer.bundle.target
        if is_own and self._planned:
            return self._planned.batch.current or self.engine.define(self._planned.batch.no_rows())
        return self._consulted.rows(parts)

    def removal(self) -> tuple[int, int]:
        return removal(self._planned.batch, self._planned.change, self._record.run) if self._planned else (0, 0)

    def earlier_reads(self, most: int) -> list[int]:
        run, ingestion = self._record.run, self._ingestion
        loads = standing_runs(self._record.history.successes()) if self._table else []
        loads = [
            each for each in loads if each.bundle == run.bundle and each.read_rows_of_its_own and not each.is_replay
        ]
        if ingestion.window_columns:
            loads = _comparable_windows(run, loads)
        elif ingestion.watermark_columns or ingestion.source.tracks_files or self._record.resumes_position:
            if not (self._has_new_files or _found_rows(run)):
                return []
            # A load from the beginning reads far more than an increment.
            loads = [each for each in loads[1:] if _found_rows(each) and not each.full_refresh]
        last_tries = {(each.run_key or each.run_id, each.window_start): each for each in loads}
        return [each.rows_read for each in last_tries.values()][-most:]


def _comparable_windows(run: RunRow, loads: Sequence[RunRow]) -> list[RunRow]:
    """The window's own last load or, without one, the last load of each earlier window, in the windows' order."""
    assert run.window_start
    assert run.window_end
    latest = {(each.window_start, each.window_end): each for each in loads if each.window_start and each.window_end}
    if own := latest.get((run.window_start, run.window_end)):
        return [own]
    return [latest[span] for span in sorted(latest) if span[0] < run.window_start]


def _found_rows(run: RunRow) -> bool:
    return run.rows_read > run.rows_already_loaded
