"""From staged rows to the commit: quality, schema policy, write. Loads and replays both end here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from contractforge.context import new_id
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Append, Engine, Overwrite, Relation, select_all, total_rows
from contractforge.errors import DataError, GovernanceError, SchemaError
from contractforge.ingestion import layout, log_columns, mode_change, quality
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ingestion.missing_columns import missing_columns
from contractforge.ingestion.modes import MODES
from contractforge.ingestion.modes.absent_keys import with_absent_keys
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ingestion.modes.latest_changes import latest_changes
from contractforge.ingestion.modes.rewrite import as_rewrite
from contractforge.ingestion.modes.upsert import require_one_row_a_key
from contractforge.ingestion.obsolete_rows import obsolete_rows
from contractforge.ingestion.pii_statistics import pii_columns
from contractforge.ingestion.planned_table import check_table
from contractforge.ingestion.progress.base import Checkpoint
from contractforge.ingestion.renaming.column_metadata import settle_properties
from contractforge.ingestion.renaming.former_names import FormerNames
from contractforge.ingestion.renaming.retired_columns import require_no_retired_columns
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.schema_policy import SchemaPlan, plan_schema, protection_refusals, with_column_changes
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import Outcome, Staged, has_outcome
from contractforge.ingestion.stored_rows import stored_rows
from contractforge.ledger.intents import Intent
from contractforge.ledger.journal import Journal, Pinned
from contractforge.ledger.rows import RunRow, StateRow
from contractforge.ledger.runs import finished, replaces_all_rows
from contractforge.quality.examples import Examples
from contractforge.sql import build
from contractforge.sql.types import SqlType
from contractforge.step_result import Status
from contractforge.storage.altered import as_stored, origins_of
from contractforge.storage.base import Store, Table


@dataclass(frozen=True)
class Planned:
    tally: quality.Tally
    schema: SchemaPlan
    batch: Batch
    change: Change


@dataclass(frozen=True)
class Writer:
    bundle: Bundle
    engine: Engine
    store: Store
    record: RunRecord
    journal: Journal
    protected: Mapping[str, str]
    """Column name to the filter or mask that depends on it."""
    gate: Callable[[Mapping[str, SqlType]], list[str]]
    """Takes the columns that a load would fill. Raises if that breaks a consumer, and otherwise returns warnings."""
    examples: Examples

    def plan(self, ingestion: Ingestion, staged: Staged, table: Table | None, scope: Scope) -> Planned:
        """Check the rows and work out the write, changing nothing."""
        record = self.record
        with record.timed("check"):
            tally = quality.tally(self.engine, staged, ingestion, self.examples)
            record.count(tally.counts)
            record.check(tally.checks)
            schema = self._check_schema(ingestion, staged, tally, table)
            is_checked = bool(table and ingestion.keys and not schema.changes and self._keys_were_checked(table, scope))
            stored = stored_rows(self.engine, ingestion, table, schema, record.run, is_checked) if table else None
            batch = self._batch(ingestion, staged, tally, schema, stored.rows if stored else None)
            batch = replace(batch, is_known_unique=is_checked, scope=scope)
            afresh, choices = self._chosen_changes(replace(batch, current=None) if record.run.full_refresh else batch)
            record.check(check_table(afresh))
        with record.timed("compare"):
            rewrites = schema.rewrites or bool(stored and stored.has_filled_flags)
            if afresh.current and (ingestion.mode.traits.keeps_history or (rewrites and ingestion.keys)):
                require_one_row_a_key(batch, afresh.current)
            change = MODES[ingestion.mode](afresh)
            if record.run.full_refresh and batch.current:
                if not change.write and not ingestion.allow_empty:
                    raise DataError("a full refresh found no rows to load; to empty the table, set allow_empty: true")
                change.counts.rows_overwritten = total_rows(batch.engine, batch.current)
            names = FormerNames(self.engine, record.history, table)
            obsolete = obsolete_rows(afresh, change, record.history, names) if afresh.current else None
            change = replace(
                change,
                fingerprint_rows=[
                    *filter(None, [obsolete]),
                    *(rows for each in (*choices, change) for rows in each.fingerprint_rows),
                ],
            )
            if table and (rewrites or record.run.full_refresh):
                change = as_rewrite(afresh, change, retype=schema.rewrites, origins=schema.origins)
        if isinstance(change.write, Overwrite) and record.overwrite_refusal:
            raise GovernanceError(record.overwrite_refusal)
        for each in (*choices, change):
            record.count(each.counts)
        record.warnings += change.warnings
        if change.slices:
            identifying = (name.lower() for names in ingestion.subject_columns.values() for name in names)
            pii = pii_columns(self.bundle, table.properties if table else {})
            record.list_slices(change.slices, {*self.protected, *pii, *identifying})
        return Planned(tally, schema, batch, change)

    def _chosen_changes(self, batch: Batch) -> tuple[Batch, list[Change]]:
        """The batch after `detect_deletes` and `sequence_by`, and the counts and fingerprint rows that they add."""
        choices = []
        if batch.current and batch.scope.source_keys:
            batch, choice = with_absent_keys(batch, batch.current, batch.scope.source_keys)
            choices.append(choice)
        if batch.ingestion.change_order:
            batch, choice = latest_changes(batch, self.record.history)
            choices.append(choice)
        return batch, choices

    def _check_schema(
        self, ingestion: Ingestion, staged: Staged, tally: quality.Tally, table: Table | None
    ) -> SchemaPlan:
        run, existing = self.record.run, table.schema if table else None
        plan = plan_schema(ingestion, staged.data, tally.all_null, existing, afresh=run.full_refresh)
        plan = with_column_changes(plan, table, self.store.capabilities)
        self.record.schema_changes = plan.changes
        require_no_retired_columns(self.record, table, [column.name for column in plan.new_columns])
        if not run.is_replay and run.rows_read:
            missing = missing_columns(ingestion, self.record, plan)
            self.record.schema_changes = [*plan.changes, *missing.changes]
            self.record.warnings += [] if plan.refusals else missing.warnings
        if not run.is_replay and (run.rows_read or plan.changes or not table):
            self.record.gate_warnings = self.gate(plan.published)
            self.record.warnings += self.record.gate_warnings
        refusals = [*plan.refusals, *protection_refusals(plan, self.protected)]
        if existing:
            refusals += mode_change.refusals(
                ingestion.mode,
                existing,
                staged.data,
                full_refresh=run.full_refresh,
                discard_history=self.record.may_discard_history,
            )
        if refusals := refusals + layout.refusals(self.bundle, self.store, table, plan.table):
            lines = "\n".join(f"  {refusal}" for refusal in refusals)
            raise SchemaError(f"the rows don't fit {self.bundle.target}, and nothing was written:\n{lines}")
        return plan

    def _batch(
        self,
        ingestion: Ingestion,
        staged: Staged,
        tally: quality.Tally,
        schema: SchemaPlan,
        current: Relation | None,
    ) -> Batch:
        engine, run, keys_read = self.engine, self.record.run, None
        values = schema.supplied | build.columns([DELETES] * (DELETES in staged.rows.schema))
        traits = ingestion.mode.traits
        # The result must equal a full refresh, which would keep no value of a column that the source has lost.
        if ingestion.source.read.changes and not run.is_replay:
            values |= build.nulls(c for c in schema.table if c.name in schema.missing)
        if traits.keeps_history and log_columns.CHANGE in staged.rows.schema:
            values |= build.columns([log_columns.POSITION, log_columns.CHANGED_AT])
        rows = engine.define(build.select(values, staged.rows.name, where=staged.is_accepted))
        # With refresh the table equals an overwrite, which keeps no stored row in place of a quarantined one.
        may_keep_slices = traits.replaces_slices and tally.rejected and not ingestion.refresh
        if (traits.deactivates_absent_keys or may_keep_slices) and not run.is_replay:
            keys = {
                name: schema.supplied[schema.table[name].name] for name in ingestion.keys or ingestion.slice_columns
            }
            # Every window reads a row that has a null in the window's column, so such a row names no slice.
            dated = (build.is_not_null(build.column(name)) for name in ingestion.window_columns)
            is_read = build.all_of([has_outcome(Outcome.CHECKED), *dated])
            keys_read = engine.define(build.select(keys, staged.rows.name, where=is_read))
        return Batch(
            engine,
            ingestion,
            rows,
            tally.accepted,
            schema.table,
            current,
            keys_read,
            self._deletions(ingestion),
            run.run_id,
            run.run_ts_utc,
            is_replay=run.is_replay,
            new_columns=[column.name for column in schema.new_columns],
        )

    def _keys_were_checked(self, table: Table, scope: Scope) -> bool:
        """Whether the rows are still those that a load in this mode, and with these keys, checked and left."""
        if scope.mirrors and scope.changed_keys:
            return True
        if (last := self.last_load_that_left(table)) is None:
            return False
        if last.contract_digest == self.bundle.digest:
            return True
        then, now = self.record.ledger.contract(last.contract_digest) or {}, self.bundle.resolved
        return all(then.get(key) == now.get(key) for key in ("mode", *self.bundle.ingestion.mode.traits.keys_from))

    def last_load_that_left(self, table: Table) -> RunRow | None:
        """The bundle's last load that had rows for the table, if the table's rows are still as it left them."""
        run = self.record.run
        last = self.record.history.last_key_check()
        if last is None or last.sequence != run.sequence:  # a restored backup may reuse version numbers
            return None
        checked, left = last.table_version_before, last.table_version_after
        # An append lands even if another writer has committed since the check.
        is_alone = checked is not None and left is not None and left - checked <= 1
        return last if is_alone and table.has_the_rows_of(left or 0) else None

    def _deletions(self, ingestion: Ingestion) -> Relation | None:
        if not ingestion.sequence_column or ingestion.scd2_effective_from_column:
            return None
        stored = self.record.history.deletion_fingerprints(self.engine)
        return self.engine.define(build.select(build.columns(["row_fingerprint", "sequence_value"]), stored))

    def write(
        self,
        pinned: Pinned,
        planned: Planned,
        rejected: Relation | None = None,
        checkpoint: Checkpoint | None = None,
        *,
        settled: Relation | None = None,
        rejected_again: Relation | None = None,
        last_check: Callable[[], None] = lambda: None,
    ) -> RunRow:
        """Commit the planned change, with the `checkpoint` if the load has moved it.

        `settled` holds the fingerprints of the quarantined rows that a replay has dealt with, and forces a commit.
        `rejected_again` holds the fingerprints of the rows that a rerun rejects, and is stored even without a commit.
        `last_check` runs once the table exists and before any row is written, and may raise.
        """
        record, schema = self.record, planned.schema
        if record.run.dry_run:
            return record.close_dry_run(creates=pinned.table is None)
        table = pinned.table or layout.create_table(self.bundle, self.store, schema)
        record.at_table(table)
        record.store_schema(schema)
        intent_id = new_id()
        if not (
            planned.change.write
            or planned.change.fingerprint_rows
            or rejected
            or checkpoint
            or settled
            or schema.changes
        ):
            if rejected_again:
                record.run.intent_id = intent_id
                self.journal.keep_fingerprints(record.run, [rejected_again])
            return record.close_without_commit(Status.SUCCESS)
        last_check()
        record.store_contract()
        state, fingerprints = (checkpoint.state, checkpoint.watermark_fingerprints) if checkpoint else (None, settled)
        state = replace(state, watermark_rows_id=intent_id) if state and fingerprints else state
        record.ledger.add(checkpoint.files if checkpoint else ())
        intent = self._intent(intent_id, pinned, table, state, has_rejected_rows=rejected is not None)
        write = planned.change.write or Append(self.engine.define(planned.batch.no_rows()))
        if schema.alters_in_place:  # its query may read the table, under names that are about to go
            write = replace(
                write,
                rows=self.engine.materialize(select_all(write.rows)),
            )
        stored = as_stored(table)
        before = stored.info if schema.pending else None
        run = self.journal.commit(
            pinned,
            intent,
            rejected,
            [
                *filter(None, [fingerprints, rejected_again]),
                *planned.change.fingerprint_rows,
                *(checkpoint.fingerprint_rows if checkpoint else ()),
            ],
            lambda: layout.prepare_for_write(self.bundle, stored, schema),
            write,
        )
        if before:
            record.warnings += settle_properties(self.bundle, self.store, before, origins_of(schema.pending))
        if planned.change.write:
            record.warnings += layout.optimize_after_write(self.bundle, self.engine, self.store)
        return run

    def write_no_rows(self, pinned: Pinned, table: Table, rejected: Relation | None) -> RunRow:
        """End a load that leaves the table's rows as they are. Only rejected rows make it commit."""
        if rejected is None:
            return self.record.close_without_commit(Status.SUCCESS)
        nulls = build.nulls(table.schema)
        self.record.store_contract()
        intent = self._intent(new_id(), pinned, table, None, has_rejected_rows=True)
        write = Append(self.engine.define(build.no_rows(nulls)))
        return self.journal.commit(pinned, intent, rejected, [], lambda: as_stored(table), write)

    def _intent(
        self, intent_id: str, pinned: Pinned, table: Table, moved: StateRow | None, *, has_rejected_rows: bool
    ) -> Intent:
        record, sequence = self.record, pinned.sequence + 1
        state = record.next_state(Status.SUCCESS, moved)
        # A run that died after adding columns and before its commit left them for this one to account for.
        inherited = {
            row.column_name: row
            for other in pinned.undecided
            for row in other.schema_changes
            if row.change_type in ("add_column", "add_field")
        }
        changes = [
            replace(row, run_id=record.run.run_id)
            for name, row in inherited.items()
            if name in table.schema and str(table.schema[name].type) == row.source_type
        ]
        return Intent(
            id=intent_id,
            sequence=sequence,
            run=replace(
                finished(record.run, Status.SUCCESS), intent_id=intent_id, watermark_current=state.watermark_value
            ),
            state=replace(state, sequence=sequence),
            quality=record.quality_rows(),
            schema_changes=changes + record.schema_change_rows(applied=True),
            has_rejected_rows=has_rejected_rows,
            other_states=self._cleared_states(pinned, sequence),
        )

    def _cleared_states(self, pinned: Pinned, sequence: int) -> list[StateRow]:
        """Empty states for the other bundles, if this load replaces their rows, so that they start over."""
        run = self.record.run
        if not (pinned.table and replaces_all_rows(run)):
            return []
        return [
            replace(state.without_progress(), run_id=run.run_id, last_status=Status.SUCCESS, sequence=sequence)
            for state in self.record.history.states_with_progress()
            if state.bundle != run.bundle
        ]
