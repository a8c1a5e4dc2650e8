"""What the ledger remembers of one table's loads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sqlglot import exp

from contractforge.engines.base import QueryEngine
from contractforge.errors import DataError
from contractforge.ledger.predicates import among, at_least, matching, unlike
from contractforge.ledger.rows import (
    ERASURE_MODES,
    CommitRow,
    FileRow,
    FingerprintKind,
    FingerprintRow,
    QuarantineRow,
    Row,
    RunRow,
    SchemaChangeRow,
    StateRow,
    schema_of,
)
from contractforge.ledger.runs import in_load_order, standing_runs
from contractforge.ledger.tables import ControlTables
from contractforge.sql import build
from contractforge.step_result import Status


@dataclass(frozen=True)
class History:
    """One incarnation of a table. An earlier table under the same name has a history of its own."""

    tables: ControlTables
    target: str
    incarnation: str | None
    bundle: str | None

    @property
    def home(self) -> str:
        """The schema of the control tables, as a commit marker names it."""
        return self.tables.home

    def of_the_table(self, **values: build.Scalar) -> exp.Expr:
        return matching(target_table=self.target, table_incarnation=self.incarnation, **values)

    def _of_the_bundle(self, **values: build.Scalar) -> exp.Expr:
        return self.of_the_table(bundle=self.bundle, **values)

    # Runs

    def successes(self) -> list[RunRow]:
        """The successful runs of all bundles, oldest first."""
        return in_load_order(self.tables.read(RunRow, self.of_the_table(status=Status.SUCCESS)))

    def _has_success(self, condition: exp.Expr) -> bool:
        return bool(self.tables.read(RunRow, self.of_the_table(status=Status.SUCCESS), condition, limit=1))

    def has_other_bundles(self) -> bool:
        return self._has_success(unlike(bundle=self.bundle))

    def has_rejected_rows(self) -> bool:
        return self._has_success(at_least("rows_quarantined", 1))

    def has_restores(self) -> bool:
        return self._has_success(unlike(restored_run_id=None))

    def undone_run_ids(self) -> set[str]:
        runs = self.successes() if self.has_restores() else []
        return {run.run_id for run in runs} - {run.run_id for run in standing_runs(runs)}

    def _not_undone(self) -> exp.Expr:
        """Matches the runs that no restore has undone."""
        return build.negate(among("run_id", sorted(self.undone_run_ids())))

    def _last_standing_run(self, by: str, *conditions: exp.Expr, **values: build.Scalar) -> RunRow | None:
        where = matching(*conditions, self.of_the_table(status=Status.SUCCESS, **values))
        last = self.tables.newest(RunRow, by, where)
        return self.tables.newest(RunRow, by, where, self._not_undone()) if last and self.has_restores() else last

    def finished_run(self, **key: str | None) -> RunRow | None:
        """The bundle's last successful run with that `run_key`, `idempotency_key` or `run_id`."""
        return None if None in key.values() else self._last_standing_run("run_ts_utc", bundle=self.bundle, **key)

    def last_load(self) -> RunRow | None:
        """The bundle's last run that asked its source for rows."""
        is_load = matching(build.negate(among("mode", ERASURE_MODES)), is_replay=False, restored_run_id=None)
        return self._last_standing_run("finished_at_utc", is_load, bundle=self.bundle)

    def last_writing_run(self) -> RunRow | None:
        """The bundle's last load that wrote a row."""
        wrote = matching(at_least("rows_written", 1), is_replay=False, restored_run_id=None)
        return self._last_standing_run("finished_at_utc", wrote, bundle=self.bundle)

    def last_reading_run(self, *, of_any_bundle: bool = False) -> RunRow | None:
        """The last load that read a row, and so saw the source's columns."""
        read = matching(unlike(schema_digest=None), unlike(rows_read=0), is_replay=False)
        return self._last_standing_run("finished_at_utc", read, **({} if of_any_bundle else {"bundle": self.bundle}))

    def last_erasure(self) -> RunRow | None:
        """The last commit that an erasure made under the bundle's contract."""
        return self.tables.newest(RunRow, "finished_at_utc", self._of_the_bundle(status=Status.SUCCESS, mode="erase"))

    def last_commit(self) -> RunRow | None:
        return self.tables.newest(
            RunRow, "finished_at_utc", self.of_the_table(status=Status.SUCCESS, write_committed=True)
        )

    def unfinished_write(self) -> str | None:
        """The id of the run that took the redo log's last number, if it has not recorded its write."""
        last = self.tables.newest(CommitRow, "sequence is_void", self.of_the_table())
        if last is None or last.is_void:
            return None
        recorded = self.tables.read(RunRow, target_table=self.target, intent_id=last.intent_id, write_committed=True)
        return None if recorded else last.run_id

    def last_key_check(self) -> RunRow | None:
        """The bundle's last run that had rows for the table. In a keyed mode, it left the table's keys unique."""
        own = self._of_the_bundle(status=Status.SUCCESS, restored_run_id=None)
        return self.tables.newest(RunRow, "run_ts_utc", own, unlike(rows_inserted=0, rows_updated=0, rows_unchanged=0))

    def runs_with_id(self, run_id: str) -> list[RunRow]:
        """The rows of that run, on this table or on an earlier table of the same name."""
        return self.tables.read(RunRow, target_table=self.target, run_id=run_id)

    def schema_changes(self) -> list[SchemaChangeRow]:
        rows = self.tables.read(SchemaChangeRow, target_table=self.target, bundle=self.bundle, applied=True)
        return sorted(rows, key=lambda row: row.change_ts_utc)

    # Progress

    def state(self) -> StateRow | None:
        return self.tables.newest(StateRow, "sequence updated_at_utc", self._of_the_bundle())

    def position_before_the_table(self) -> str | None:
        """The source's position, if the bundle's last run found no rows and had no table to commit it to."""
        own = matching(target_table=self.target, bundle=self.bundle, last_status=Status.SUCCESS)
        last = self.tables.newest(StateRow, "updated_at_utc", own)
        return last.position_json if last and last.table_incarnation is None else None

    def adopted_state(self) -> StateRow | None:
        """The watermark of the tool that loaded this table before. Its rows name no bundle."""
        rows = self.tables.read(StateRow, target_table=self.target)
        left = [row for row in rows if row.bundle is None and row.watermark_value]
        return max(left, key=lambda row: str(row.last_success_at_utc or ""), default=None)

    def successful_states(self, **values: build.Scalar) -> list[StateRow]:
        """The state after each successful run of any bundle, or of the given `bundle`, `run_id` or `sequence`."""
        return self.tables.read(StateRow, self.of_the_table(last_status=Status.SUCCESS, **values))

    def states_with_progress(self) -> list[StateRow]:
        """The present state of each bundle that keeps a watermark, a list of files or other progress for the table."""
        states = sorted(self.tables.read(StateRow, self.of_the_table()), key=lambda s: (s.sequence, s.updated_at_utc))
        return [state for state in {s.bundle: s for s in states}.values() if state.has_progress]

    def last_sequence(self) -> int:
        """The highest load number on record."""
        state = self.tables.newest(StateRow, "sequence", self.of_the_table())
        return state.sequence if state else 0

    def has_watermark_fingerprints(self, state: StateRow) -> bool:
        return bool(self.tables.read(FingerprintRow, intent_id=state.watermark_rows_id, sequence_value=None, limit=1))

    def loaded_files(self, files_id: str | None) -> list[FileRow]:
        """Each load's list of files names the list before it. These are the files on the chain from `files_id`."""
        lists: dict[str | None, list[FileRow]] = defaultdict(list)
        for row in self.tables.read(FileRow, target_table=self.target, bundle=self.bundle):
            lists[row.files_id].append(row)
        loaded: list[FileRow] = []
        while files_id:
            if not (rows := lists.pop(files_id, None)):
                raise DataError(
                    f"{self.tables.name(FileRow.table)} no longer lists all the files that were loaded, so they "
                    "would load again; put that table back as it was, or run a full refresh"
                )
            loaded += rows
            files_id = rows[0].previous_files_id
        return loaded

    # Rejected rows and fingerprints. There may be millions, so these answers are queries for an engine.

    def _query(self, engine: QueryEngine, kind: type[Row], *conditions: exp.Expr) -> exp.Select:
        schema, table = schema_of(kind), self.tables.open(kind)
        if table is None or "bundle" not in table.schema:  # an adopted table that this product never wrote to
            return build.no_rows(build.nulls(schema))
        rows: str | exp.Select = engine.scan(table).name
        if lacking := build.nulls(c for c in schema if c.name not in table.schema):
            rows = build.select(build.columns(table.schema.names) | lacking, rows)
        return build.select(build.columns(schema.names), rows, where=matching(*conditions))

    def quarantined(self, engine: QueryEngine, *, with_undone: bool = False, **values: str | None) -> exp.Select:
        """The bundle's rejected rows, or those under one `run_key`."""
        standing = build.literal(True) if with_undone else self._not_undone()
        return self._query(engine, QuarantineRow, self._of_the_bundle(**values), standing)

    def quarantined_by(self, engine: QueryEngine, runs: Iterable[RunRow]) -> exp.Select:
        return self._query(engine, QuarantineRow, among("run_id", (run.run_id for run in runs)))

    def rejection_fingerprints(self, engine: QueryEngine, runs: Iterable[RunRow]) -> exp.Select:
        """The fingerprints of the rows that these replays settled, or that these reruns rejected again."""
        theirs = among("intent_id", (run.intent_id for run in runs))
        return self._query(engine, FingerprintRow, theirs, unlike(origin_run_id=None), matching(kind=None))

    def watermark_fingerprints(self, engine: QueryEngine, state: StateRow) -> exp.Select:
        """The fingerprints of the rows that were read at that state's watermark."""
        at_watermark = matching(intent_id=state.watermark_rows_id, sequence_value=None, origin_run_id=None, kind=None)
        return self._query(engine, FingerprintRow, at_watermark)

    def deletion_fingerprints(self, engine: QueryEngine) -> exp.Select:
        """A history's tombstones: the fingerprint of each deleted key, with the sequence value of its deletion."""
        own = matching(target_table=self.target, kind=None)
        return self._query(engine, FingerprintRow, own, unlike(sequence_value=None))

    def all_quarantined(self, engine: QueryEngine) -> exp.Select:
        """The rejected rows of every bundle that loads the table, also those that a restore has undone."""
        return self._query(engine, QuarantineRow, self.of_the_table())

    def fingerprints(self, engine: QueryEngine, kind: FingerprintKind) -> exp.Select:
        """All bundles' fingerprints of this kind since the last full refresh, each with its load's `sequence`."""
        start = self._last_standing_run("finished_at_utc", full_refresh=True, is_replay=False)
        since = at_least("sequence", (start and start.sequence) or 0)
        runs = self._query(engine, RunRow, self.of_the_table(write_committed=True), since, self._not_undone())
        stored = self._query(engine, FingerprintRow, matching(target_table=self.target, kind=kind.value))
        values = build.columns(["origin_run_id", "row_fingerprint", "row_count", "sequence_value"], "m")
        counted = build.select(values | build.columns(["sequence"], "r"), stored, alias="m")
        return build.join(counted, runs, "r", build.equals(*(build.column("intent_id", side) for side in "mr")))
