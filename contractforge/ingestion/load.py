"""One load of a bundle, in the format's order of work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from sqlglot import exp

from contractforge.context import RunContext, new_id
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.ingestion import RESERVED_COLUMNS, Mode
from contractforge.contracts.sources import Family
from contractforge.engines.base import Append, Engine, Relation
from contractforge.errors import ConflictError, ContractError, DataError, SchemaError, SqlError
from contractforge.evidence.rows import Counts, RunRow
from contractforge.evidence.tables import Evidence, matching
from contractforge.ingestion import quality, quarantine, staging
from contractforge.ingestion.columns import column_errors, name_columns
from contractforge.ingestion.grain import grain_check
from contractforge.ingestion.journal import Intent, Journal, Pinned, finished
from contractforge.ingestion.modes import MODES
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.schema_policy import SchemaPlan, plan_schema, protection_refusals
from contractforge.ingestion.staging import Outcome, Staged
from contractforge.ingestion.transforms import Pipeline, apply_filter, transform
from contractforge.retries import on_conflict
from contractforge.sources.reading import SourceRows, read_source
from contractforge.sql import build
from contractforge.storage.base import INCARNATION_PROPERTY, Table


class Load:
    def __init__(
        self,
        bundle: Bundle,
        context: RunContext,
        engine: Engine,
        evidence: Evidence,
        record: RunRecord,
        protected: Mapping[str, str],
    ) -> None:
        self._bundle = bundle
        self._ingestion = bundle.ingestion
        self._context = context
        self._engine = engine
        self._evidence = evidence
        self._record = record
        self._protected = protected
        self.journal = Journal(bundle.target, engine, evidence)

    def run(self) -> RunRow:
        return on_conflict(self._attempt)

    def _attempt(self) -> RunRow:
        record = self._record
        record.start_attempt()
        if self._ingestion.source.family is not Family.FRAME:  # which may be a stream that can be read only once
            self.__dict__.pop("_source", None)
        pinned = self.journal.pin()
        record.at_table(pinned.table)
        repeats = self._finished_run()
        if repeats and self._ingestion.mode is Mode.APPEND:
            record.run.skip_reason = f"run {repeats.run_id} has already appended under this run key"
            return record.close_without_commit("SKIPPED")
        with record.timed("read"):
            pipeline = self._transform(pinned.table)
            if pipeline is None:
                return record.close_without_commit("SUCCESS")
            staged = self._stage(pipeline)
        with record.timed("check"):
            tally = self._check_quality(staged)
            schema = self._check_schema(staged, tally, pinned.table)
            batch = self._batch(staged, tally, schema, pinned.table)
            record.check(grain_check(batch))
        with record.timed("compare"):
            change = MODES[self._ingestion.mode](batch)
            record.count(change.counts)
            record.warnings += change.warnings
            rejected = self._rejected(staged, again=repeats is not None) if tally.rejected else None
        return self._write(pinned, schema, batch, change, rejected)

    def _same_work(self) -> exp.Expr:
        run = self._record.run
        return matching(
            target_table=run.target_table,
            bundle=run.bundle,
            table_incarnation=run.table_incarnation,
            run_key=run.run_key,
        )

    def _finished_run(self) -> RunRow | None:
        if self._context.run_key is None:
            return None
        return next(
            iter(self._evidence.read(RunRow, build.all_of([self._same_work(), matching(status="SUCCESS")]))), None
        )

    @cached_property
    def _source(self) -> SourceRows:
        try:
            return read_source(self._bundle, self._engine, self._evidence.store, self._context)
        except SqlError as error:
            raise ContractError(self._bundle.problems([(["source", "query"], str(error))])) from None

    def _transform(self, table: Table | None) -> Pipeline | None:
        """None where neither the source nor the table has any columns, so that there is nothing to do."""
        bundle, source = self._bundle, self._source.rows
        if source is None:
            return self._no_rows(table)
        naming = name_columns(self._ingestion, source.schema.names)
        self._record.warnings += map(str, bundle.problems(naming.warnings))
        if not naming.errors:
            self._record.check(quality.required_columns(self._ingestion, naming.produced))
        if errors := naming.errors + column_errors(bundle, naming.produced, table.info.schema.names if table else ()):
            raise ContractError(bundle.problems(errors))
        return transform(bundle, self._engine, source, naming, self._context.placeholder)

    def _no_rows(self, table: Table | None) -> Pipeline | None:
        if table is None:
            self._record.check(quality.min_rows(self._ingestion, 0))
            self._record.warnings.append("the source is empty and names no columns, so no table was created")
            return None
        technical = (*RESERVED_COLUMNS, *self._ingestion.mode.added_columns)
        nulls = {c.name: build.cast(exp.Null(), c.type) for c in table.info.schema if c.name.lower() not in technical}
        pipeline = Pipeline(self._bundle, self._engine, self._engine.define(build.no_rows(nulls)))
        apply_filter(pipeline, self._context.placeholder)
        return pipeline

    def _stage(self, pipeline: Pipeline) -> Staged:
        staging.mark_filtered(pipeline)
        staging.deduplicate(pipeline)
        rules = staging.judge(pipeline)
        with self._explained(pipeline):
            return staging.stage(self._engine, pipeline, rules)

    @contextmanager
    def _explained(self, pipeline: Pipeline) -> Iterator[None]:
        """An engine says that some value failed. Going over the steps again finds the line or the key to blame."""
        try:
            yield
        except DataError:
            self._source.find_fault()
            if rows := self._source.rows:
                counts = {f"n{i}": build.call("count", build.column(name)) for i, name in enumerate(rows.schema.names)}
                try:
                    self._engine.fetch(build.select(counts, rows.name))
                except DataError as error:
                    raise DataError(str(self._bundle.locator.problem(["source"], str(error)))) from None
            pipeline.find_fault(self._engine)
            raise

    def _check_quality(self, staged: Staged) -> quality.Tally:
        tally = quality.tally(self._engine, staged, self._ingestion)
        counts = Counts(
            rows_read=sum(tally.by_outcome.values()),
            rows_filtered=tally.by_outcome[Outcome.FILTERED],
            rows_already_loaded=tally.by_outcome[Outcome.ALREADY_LOADED],
            rows_deduplicated=tally.by_outcome[Outcome.DEDUPLICATED],
            rows_quarantined=tally.rejected,
        )
        self._record.count(counts)
        self._record.check(tally.checks)
        return tally

    def _check_schema(self, staged: Staged, tally: quality.Tally, table: Table | None) -> SchemaPlan:
        plan = plan_schema(self._ingestion, staged.data, tally.all_null, table.info.schema if table else None)
        self._record.schema_changes = plan.changes
        if refusals := [*plan.refusals, *protection_refusals(plan, self._protected)]:
            lines = "\n".join(f"  {refusal}" for refusal in refusals)
            raise SchemaError(f"the rows don't fit {self._bundle.target}, and nothing was written:\n{lines}")
        return plan

    def _batch(self, staged: Staged, tally: quality.Tally, schema: SchemaPlan, table: Table | None) -> Batch:
        engine, run, current = self._engine, self._record.run, None
        rows = engine.define(build.select(schema.supplied, staged.rows.name, where=staged.is_accepted))
        if table:
            current = engine.scan(table)
            if added := {column.name: build.cast(exp.Null(), column.type) for column in schema.added}:
                current = engine.define(build.select(build.columns(current.schema.names) | added, current.name))
        return Batch(engine, self._ingestion, rows, tally.accepted, schema.table, current, run.run_id, run.run_ts_utc)

    def _rejected(self, staged: Staged, *, again: bool) -> Relation | None:
        rows = quarantine.rejected_rows(staged, self._ingestion)
        if not again:
            return self._engine.define(rows)
        new = quarantine.not_yet_quarantined(self._engine, self._evidence, rows, self._same_work())
        return new if self._engine.fetch(build.select({"n": build.count_rows()}, new.name))[0]["n"] else None

    def _write(
        self, pinned: Pinned, schema: SchemaPlan, batch: Batch, change: Change, rejected: Relation | None
    ) -> RunRow:
        record = self._record
        table = pinned.table or self._create(schema)
        record.run.table_incarnation = table.info.incarnation
        record.store_schema(schema.table)
        if not (change.write or rejected or schema.changes):
            record.run.table_version_before = table.info.version
            return record.close_without_commit("SUCCESS")
        record.store_contract()
        sequence = pinned.sequence + 1
        # A run that died after adding columns and before its commit left them for this one to account for.
        inherited = {row.column_name: row for other in pinned.undecided for row in other.schema_changes}
        changes = [
            replace(row, run_id=record.run.run_id) for name, row in inherited.items() if name in table.info.schema
        ]
        intent = Intent(
            id=new_id(),
            sequence=sequence,
            run=finished(record.run, "SUCCESS"),
            state=replace(record.next_state("SUCCESS"), sequence=sequence),
            quality=record.quality_rows(),
            schema_changes=changes + record.schema_change_rows(applied=True),
            has_rejected_rows=rejected is not None,
        )
        write = change.write or Append(self._engine.define(batch.as_table({}, batch.rows.name, build.literal(False))))
        return self.journal.commit(pinned, intent, rejected, lambda: self._altered(table, schema), write)

    def _create(self, schema: SchemaPlan) -> Table:
        """Empty, and only once every check has passed. Two runs that each created it with their rows would both win."""
        table = self._evidence.store.create(self._bundle.target, schema.table, {INCARNATION_PROPERTY: new_id()})
        if table.info.version != 0 or table.info.schema != schema.table:
            raise ConflictError(f"another run created {self._bundle.target} first")
        return table

    def _altered(self, table: Table, schema: SchemaPlan) -> Table:
        if schema.added:
            before = table.info.version
            table.add_columns(schema.added)
            if table.info.version != before + 1:
                raise ConflictError(f"another writer changed {self._bundle.target} first")
        return table
