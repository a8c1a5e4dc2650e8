"""Taking a table and its bundles' state back to a run.

The old rows are written again as a new load. Delta's own RESTORE would also revert comments and properties.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from sqlglot import exp

from contractforge.engines.base import Overwrite, QueryEngine, Relation
from contractforge.errors import RestoreError, UsageError
from contractforge.impact.restored_columns import Protections, RestoredColumns
from contractforge.impact.restoring_in_place import require_same_columns
from contractforge.impact.versions import reading_version, rows_at
from contractforge.ingestion.fingerprints import fingerprint
from contractforge.ledger.column_lineage import RENAME, ColumnLineage
from contractforge.ledger.erasures import Action
from contractforge.ledger.history import History
from contractforge.ledger.journal import Journal, Pinned
from contractforge.ledger.rewind import Rewind, commit_rewind, plan_rewind
from contractforge.ledger.rows import RunRow, SchemaChangeRow, StateRow
from contractforge.sql import build
from contractforge.sql.types import Schema
from contractforge.step_result import Status
from contractforge.storage.altered import Origins
from contractforge.storage.base import Table, newest_marker
from contractforge.storage.capabilities import Capabilities


@dataclass(frozen=True)
class RestorePlan:
    to: RunRow
    rewind: Rewind
    rows: Relation
    origins: Origins
    changes: Sequence[SchemaChangeRow]
    emptied: Sequence[str]
    """The later columns that Unity Catalog keeps, as null."""
    version_now: int | None
    rows_now: int
    rows_restored: int
    rows_lost: int
    rows_returning: int


def _require_after_erasures(to: RunRow, runs: Sequence[RunRow]) -> None:
    """Refuse to restore across an erasure: a platform may still have the earlier version, with the person in it."""
    if any(run.mode == Action.ERASE for run in runs[runs.index(to) :]):
        raise RestoreError(f"people have been erased from {to.target_table} since run {to.run_id}; name a later run")
    if to.mode == Action.LIFT:
        raise RestoreError(f"run {to.run_id} lifted an erasure, and loaded nothing; name a load")


@dataclass(frozen=True)
class Restore:
    run: RunRow
    """The restore's own row."""
    engine: QueryEngine
    history: History
    capabilities: Capabilities
    protections: Protections

    def plan(self, table: Table, run_id: str) -> RestorePlan:
        runs = self.history.successes()
        to = next((run for run in runs if run.run_id == run_id), None) or self._refuse(run_id)
        _require_after_erasures(to, runs)
        if (version := to.table_version_after) is None:
            raise RestoreError(self._no_version(to))
        rewind = plan_rewind(self.history, run_id)
        self._require_its_version(table, to, rewind)
        if not self.history.successful_states(run_id=run_id):
            raise RestoreError(
                f"ctrl_ingestion_state no longer has the progress of run {run_id}; name a run that it has"
            )
        rows, lineage = rows_at(self.engine, table, version), ColumnLineage(self.history)
        origins: Origins = {}
        emptied = []
        if self.capabilities.replaces_schemas:
            columns = RestoredColumns(lineage, run_id, rows.schema, table.schema)
            if refusals := columns.refusals(self.protections):
                raise RestoreError(". ".join(refusals))
            rows, origins = self._with_protected(rows, table.schema), columns.origins
        else:
            require_same_columns(table, version, rows.schema, lineage.since(run_id))
            emptied = [name for name in table.schema.names if name not in rows.schema]
            rows = self._in_todays_columns(rows, table.schema)
        self._require_fingerprints(rewind.states)
        changes = list(self._changes(table.schema, rows.schema, origins))
        # A SQL warehouse keeps no rows, so there the counts are the first to read that version's files.
        with reading_version(table, version) if self.capabilities.submits_jobs else nullcontext():
            counts = self._counts(self.engine.scan(table), rows, origins)
        return RestorePlan(to, rewind, rows, origins, changes, emptied, table.version, *counts)

    def _no_version(self, to: RunRow) -> str:
        if self.capabilities.has_commit_markers:
            return f"the log of {to.target_table} no longer shows which version run {to.run_id} left"
        return (
            f"run {to.run_id} recorded no version of {to.target_table}: Databricks hid the table's history from it, as "
            "under a filter or mask. Nothing was changed. Name a run that has a table_version_after in "
            "ctrl_ingestion_runs, or correct the source and load it again"
        )

    def _require_its_version(self, table: Table, to: RunRow, rewind: Rewind) -> None:
        """Refuse if the table was put back from a copy that lacks the run's version, or has reused its number."""
        has_markers = self.capabilities.has_commit_markers
        if table.version is None or (version := to.table_version_after) is None or not has_markers:
            return
        last = next((run.intent_id for run in reversed(rewind.kept) if run.write_committed), None)
        markers = (commit for commit in table.history() if commit["version"] <= version)
        found = newest_marker(markers, lambda marker: marker.evidence in (None, self.history.home))
        if version > table.version or (found.is_exact and found.intent_id != last and found.sequence != to.sequence):
            raise RestoreError(
                f"{table.info.name} was put back from a copy that lacks the version which run {rewind.run_id} left; "
                "restore to a run that the copy holds"
            )

    def _require_fingerprints(self, states: Sequence[StateRow]) -> None:
        for state in states:
            if state.watermark_rows_id and not self.history.has_watermark_fingerprints(state):
                raise RestoreError(
                    "maintain has vacuumed the record of the rows at that run's watermark, so the next load would take "
                    "them again. Restore to a later run, or run a full refresh"
                )

    def _refuse(self, run_id: str) -> RunRow:
        found = self.history.runs_with_id(run_id)
        if not found:
            raise UsageError(f"{self.run.target_table} has no run '{run_id}'; ctrl_ingestion_runs lists its run_id")
        if not any(run.bundle for run in found):
            raise RestoreError(f"run {run_id} is another tool's; name a run since this product took the table over")
        if not any(run.status == Status.SUCCESS for run in found):
            raise UsageError(f"run {run_id} is {found[0].status}; name one that succeeded")
        raise RestoreError(f"run {run_id} left no version of today's {self.run.target_table}, which was created later")

    def _with_protected(self, rows: Relation, current: Schema) -> Relation:
        """A column that a filter or mask depends on stays, as null if the table didn't have it then."""
        protected = self.protections.depended_on
        guarded = [column for column in current if column.name.lower() in protected]
        for column in guarded:
            if column.name in rows.schema and rows.schema[column.name].type != column.type:
                guard = protected[column.name.lower()]
                raise RestoreError(f"{column.name} can't change its type back while the {guard} depends on it")
        nulls = build.nulls(c for c in guarded if c.name not in rows.schema)
        return self.engine.define(build.select(build.columns(rows.schema.names) | nulls, rows.name))

    def _in_todays_columns(self, rows: Relation, current: Schema) -> Relation:
        """The rows in today's columns and order, since an overwrite by name matches columns by position."""
        values = {c.name: build.column(c.name) if c.name in rows.schema else build.null(c.type) for c in current}
        return self.engine.define(build.select(values, rows.name))

    def _changes(self, current: Schema, restored: Schema, origins: Origins) -> Iterator[SchemaChangeRow]:
        for name, origin in origins.items():
            if name != origin:
                yield SchemaChangeRow(
                    **self.run.identity,
                    change_type=RENAME,
                    column_name=name,
                    source_type=str(restored[name].type),
                    target_type=str(current[origin].type),
                    applied=True,
                    previous_name=origin,
                )
        current = Schema.of(column for column in current if column.name not in origins.values())
        restored = Schema.of(column for column in restored if column.name not in origins)
        for name in dict.fromkeys([*current.names, *restored.names]):
            was, back = current.find(name), restored.find(name)
            if was != back:
                yield SchemaChangeRow(
                    **self.run.identity,
                    change_type="type_change" if was and back else "add_column" if back else "drop_column",
                    column_name=name,
                    source_type=str(back.type) if back else None,
                    target_type=str(was.type) if was else None,
                    applied=True,
                )

    def _counts(self, current: Relation, restored: Relation, origins: Origins) -> list[int]:
        """Four counts: today's rows, the restored rows, the rows that would be lost, and those that would return."""
        sides = [
            build.select(
                {
                    "print": fingerprint(rows.schema, rows.schema, names),
                    "now": build.literal(n),
                    "then": build.literal(1 - n),
                },
                rows.name,
            )
            for rows, n, names in (
                (current, 1, {}),
                (restored, 0, {then.lower(): now for then, now in origins.items()}),
            )
        ]
        present, past = build.column("now"), build.column("then")
        sums = {"now": build.call("sum", present), "then": build.call("sum", past)}
        counted = build.select(sums, build.union_all(*sides), group_by=[build.column("print")])
        for name, pair in {"lost": (present, past), "returning": (past, present)}.items():
            sums[name] = build.call("sum", build.call("greatest", build.operator(exp.Sub, *pair), 0))
        return [int(count or 0) for count in self.engine.fetch(build.select(sums, counted))[0].values()]

    def carry_out(self, plan: RestorePlan, journal: Journal, pinned: Pinned, table: Table) -> RunRow:
        count = plan.rows_restored
        run = replace(
            self.run, rows_read=count, rows_inserted=count, rows_written=count, rows_overwritten=plan.rows_now
        )
        retype = self.capabilities.replaces_schemas and (plan.rows.schema != table.schema or bool(plan.origins))
        write = Overwrite(plan.rows, retype, plan.origins)
        return commit_rewind(journal, pinned, plan.rewind, run, write, plan.changes)
