"""One load of a bundle, in the format's order of work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial, reduce

from contractforge.context import RunContext
from contractforge.contracts.fields import Finding
from contractforge.contracts.placeholders import fill
from contractforge.engines.base import Relation
from contractforge.errors import (
    ConflictError,
    ContractError,
    ContractForgeError,
    DataError,
    PositionLostError,
    SqlError,
)
from contractforge.ingestion import (
    deletion_flag,
    early_deletions,
    empty_source,
    layout,
    staging,
    whole_table_rules,
)
from contractforge.ingestion.bare_deletions import with_columns_of_deletions
from contractforge.ingestion.columns import as_the_source_names_them, follow_transforms, rename_columns
from contractforge.ingestion.consulted import Consulted
from contractforge.ingestion.erased.reassigned_keys import reassigned_keys
from contractforge.ingestion.erased.rows import ErasedRows
from contractforge.ingestion.erased.upstream import outdated_by_an_erasure
from contractforge.ingestion.later_columns import with_later_columns
from contractforge.ingestion.lookups import Lookups, outside_the_slices
from contractforge.ingestion.needed_columns import column_errors
from contractforge.ingestion.new_rejections import new_rejections
from contractforge.ingestion.other_writers import OtherWriters
from contractforge.ingestion.planned_load import LoadPlan
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.progress.window import OneWindow
from contractforge.ingestion.progress_choice import ProgressChoice
from contractforge.ingestion.realigning import realigned
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.skipping import reason_to_skip
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.transforming.failing_row import locating_misfits, place_of_failure
from contractforge.ingestion.transforming.pipeline import Pipeline
from contractforge.ingestion.transforming.shape import ExistingTable, apply_shape, is_blank
from contractforge.ingestion.transforming.transforms import renamed, transform
from contractforge.ingestion.unchanged_source import UnchangedSource
from contractforge.ingestion.writer import Planned, Writer
from contractforge.ledger.journal import Pinned
from contractforge.ledger.rows import RunRow, StateRow
from contractforge.quality import registry
from contractforge.sources.reading import read_source
from contractforge.sources.request import SourceRows, Wanted
from contractforge.sql import build
from contractforge.sql.types import Column, Schema, parse_type
from contractforge.step_result import Status
from contractforge.storage.base import Table


class Load:
    def __init__(self, writer: Writer, context: RunContext) -> None:
        self._writer = writer
        self._context = context
        self._bundle, self._ingestion = writer.bundle, writer.bundle.ingestion
        self._engine, self._store, self._record = writer.engine, writer.store, writer.record
        self._source: SourceRows | None = None
        self._consulted = Consulted(self._bundle, self._engine, self._store, None)

    def attempt(self, pinned: Pinned) -> RunRow:
        pinned = realigned(self._writer, pinned)
        record, table = self._record, pinned.table
        record.run.idempotency_key = fill(self._ingestion.idempotency_key, self._context.placeholder)
        same_key = record.history.finished_run(run_key=record.run.run_key)
        record.run.skip_reason = reason_to_skip(self._ingestion, record, same_key)
        if record.run.skip_reason:
            return record.close_without_commit(Status.SKIPPED)
        record.warnings += layout.warnings(self._bundle, self._store, table)
        erased = ErasedRows(self._writer, self._context, table)
        others = OtherWriters(self._bundle, self._context, record.history)
        record.warnings += others.require_no_loss() if table else ()
        consulted = self._consulted = Consulted(self._bundle, self._engine, self._store, table)
        unchanged = UnchangedSource(self._writer, self._context, consulted)
        if repeated := unchanged.repeat(pinned, is_rerun=same_key is not None):
            return repeated
        start = Checkpoint(record.starting_state())
        progress = self._progress(start.state, table, others)
        is_up_to_date = any(each.is_up_to_date for each in progress)
        if is_up_to_date or (staged := self._stage_all(table, progress, erased)) is None:
            return self._without_rows(table, progress, start.state)
        staged = early_deletions.hold_back(self._engine, record, self._ingestion, staged, table)
        end = reduce(lambda checkpoint, each: each.advance(staged, checkpoint), progress, start)
        record.warnings += staging.filtered_deletions(self._engine, staged, self._ingestion)
        scope = reduce(lambda covered, each: each.extend(staged, covered), progress, Scope())
        scope = erased.extend(scope)
        with locating_misfits(self._source):
            planned = self._plan(staged, table, scope, progress)
        rejected, again = new_rejections(self._writer, staged, planned, progress, is_repeat=same_key is not None)
        load_plan = LoadPlan(self._writer, self._context, consulted, table, planned)
        load_plan.judge(self._ingestion, has_new_files=bool(end.files))
        record.warnings += outdated_by_an_erasure(self._bundle, record, planned.batch)
        unchanged.remember(planned, table, rejected)
        moved_to = None if end is start else end
        with erased.removing_uncommitted_files():
            run = self._writer.write(
                pinned, planned, rejected, moved_to, rejected_again=again, last_check=erased.before_writing
            )
        self._acknowledge(progress)
        with suppress(ContractForgeError):  # the load has committed, so this check must not fail it
            record.warnings += reassigned_keys(self._writer, staged)
        return run

    def _progress(self, state: StateRow, table: Table | None, others: OtherWriters) -> list[Progress]:
        return ProgressChoice(self._writer, self._context, table, others, self._read_all).chosen(state)

    def _without_rows(self, table: Table | None, progress: Sequence[Progress], state: StateRow) -> RunRow:
        """End a load that has nothing new to read, or whose source is too empty to create a table from."""
        record = self._record
        if not record.run.window_start:  # a later window may create the table
            LoadPlan(self._writer, self._context, self._consulted, table, None).judge(self._ingestion)
        record.warnings += outdated_by_an_erasure(self._bundle, record)
        if record.run.dry_run:
            return record.close_dry_run(creates=False)
        for each in progress:
            state = each.advance_without_reading(state) if table else each.advance_without_a_table(state)
        run = record.close_without_commit(Status.SUCCESS, state)
        self._acknowledge([] if table else progress)
        return run

    def _plan(self, staged: Staged, table: Table | None, scope: Scope, progress: Sequence[Progress]) -> Planned:
        """Plan the write. If the rows are only a part of the table, the whole-load rules judge the whole table."""
        ingestion = self._ingestion
        if ingestion.applies_changes:
            planned = self._writer.plan(whole_table_rules.disabled(ingestion), staged, table, scope)
            self._record.check(whole_table_rules.check_after(ingestion, planned.batch, planned.change))
            return planned
        others = next(filter(None, (each.rows_that_stay() for each in progress)), None)
        if others is None:
            return self._writer.plan(ingestion, staged, table, scope)
        planned = self._writer.plan(whole_table_rules.disabled(ingestion), staged, table, scope)
        self._record.check(whole_table_rules.check(self._engine, ingestion, staged, others))
        return planned

    def _acknowledge(self, progress: Sequence[Progress]) -> None:
        for each in [] if self._record.run.dry_run else progress:
            try:
                each.acknowledge()
            except ContractForgeError as error:
                reason = self._context.secrets.redact(str(error))
                self._record.warnings.append(f"the load is committed, but the source could not be told so: {reason}")

    def _stage_all(self, table: Table | None, progress: Sequence[Progress], erased: ErasedRows) -> Staged | None:
        """Stage the rows, and do so a second time if a kind of progress finds that it needs more rows."""
        record = self._record
        warnings, checks = list(record.warnings), list(record.checks)
        staged = self._stage(table, progress, erased)
        if staged is None or not [each for each in progress if each.needs_more(staged)]:
            return staged
        record.warnings, record.checks = warnings, checks
        return self._stage(table, progress, erased)

    def _stage(self, table: Table | None, progress: Sequence[Progress], erased: ErasedRows) -> Staged | None:
        """Read and transform the rows, and give each an outcome. None if there are neither columns nor a table."""
        with self._record.timed("read"), ExitStack() as after_reading:
            source = self._read(reduce(lambda wanted, each: each.narrow(wanted), progress, self._wanted(table)))
            for each in progress:
                each.note_read(source)
            source = with_columns_of_deletions(self._engine, self._ingestion, source, table.schema) if table else source
            source, advice = with_later_columns(self._writer, source, table, progress)
            after_reading.callback(source.require_unchanged)
            self._record.warnings += map(str, self._bundle.problems((["source"], each) for each in source.warnings))
            if source.rows:
                pipeline = self._transform(source, table, advice)
            elif table:
                pipeline = empty_source.as_rows_of(table, self._writer, self._context)
            else:
                empty_source.judge_without_a_table(self._ingestion, self._record)
                return None
            staging.set_filter_outcome(pipeline)
            with self._locating_data_errors(source, pipeline):
                for each in progress:
                    each.flag_loaded_rows(pipeline)
                staging.deduplicate(pipeline)
                staged = staging.stage(self._engine, pipeline, staging.judge(pipeline, self._record.accepted))
        with self._record.timed("check"):
            staged = erased.leave_out(staged)
            staying = partial(self._staying_rows, staged, progress)
            staged = Lookups(self._bundle, self._engine, self._consulted, staying).settle(staged)
            return reduce(lambda rows, each: each.settle(rows), progress, staged)

    def _staying_rows(self, staged: Staged, progress: Sequence[Progress], stored: Relation) -> Relation | None:
        if self._ingestion.mode.traits.replaces_all_rows or self._record.run.full_refresh:
            return None
        windows = (each.extend(staged, Scope()).window for each in progress if isinstance(each, OneWindow))
        return outside_the_slices(self._engine, self._ingestion, staged, stored, next(windows, None))

    def _wanted(self, table: Table | None) -> Wanted:
        ingestion = self._ingestion
        published = Schema.of(Column(name, parse_type(each.type)) for name, each in ingestion.columns.items())
        return Wanted(
            stored=as_the_source_names_them(ingestion, table.schema) if table else None,
            published=as_the_source_names_them(ingestion, published),
            columns=deletion_flag.selected_columns(ingestion),
            last_load_at=lambda: self._last_load_at() if table else None,
        )

    def _last_load_at(self) -> datetime | None:
        last = None if self._record.run.full_refresh else self._record.history.last_load()
        return last.started_at_utc if last else None

    def _read_all(self, table: Table, columns: Sequence[str]) -> SourceRows:
        wanted = replace(self._wanted(table), filtered_rows_too=True, before_initial_value_too=True)
        return self._read(replace(wanted, columns=columns or wanted.columns))

    def _read(self, wanted: Wanted) -> SourceRows:
        # Each attempt reads again, since a query may read the target. A frame is kept: it may be a one-pass stream.
        if self._source is None or not self._ingestion.source.is_in_memory:
            try:
                self._source = read_source(self._bundle, self._engine, self._store, self._context, wanted)
            except SqlError as error:
                raise ContractError(self._bundle.problems([(["source", "query"], str(error))])) from None
            except PositionLostError:
                latest = self._store.open(self._bundle.target)
                if (latest and latest.version) != self._record.run.table_version_before:
                    raise ConflictError(f"another load of {self._bundle.target} has moved the source on") from None
                raise
        return self._source

    def _transform(self, source: SourceRows, table: Table | None, advice: Sequence[Finding]) -> Pipeline:
        """`advice` is added to an error about the columns."""
        assert source.rows
        bundle, naming = self._bundle, rename_columns(self._ingestion, source.rows.schema.names)
        self._record.warnings += map(str, bundle.problems(naming.warnings))
        if naming.errors:
            raise ContractError(bundle.problems([*naming.errors, *advice]))
        pipeline = renamed(bundle, self._engine, source.rows, naming)
        with self._locating_data_errors(source, pipeline):
            warnings = apply_shape(
                pipeline, ExistingTable(table.schema, partial(is_blank, self._engine)) if table else None
            )
        self._record.warnings += map(str, bundle.problems(warnings))
        produced, errors = follow_transforms(self._ingestion, pipeline.data.names)
        errors += deletion_flag.unknown_columns(self._ingestion, source.rows.schema.names, produced)
        if not errors:
            self._record.check(registry.check_columns(self._ingestion, produced))
        if errors := errors + column_errors(
            bundle, produced, table.schema.names if table else (), is_judged=not errors
        ):
            raise ContractError(bundle.problems([*errors, *advice]))
        transform(pipeline, self._context.placeholder)
        return pipeline

    @contextmanager
    def _locating_data_errors(self, source: SourceRows, pipeline: Pipeline) -> Iterator[None]:
        """An engine only says that some value failed. Running the steps one by one finds the line or contract key."""
        try:
            yield
        except DataError:
            source.find_fault()
            if rows := source.rows:
                counts = {f"n{i}": build.call("count", build.column(name)) for i, name in enumerate(rows.schema.names)}
                try:
                    self._engine.fetch(build.select(counts, rows.name))
                except DataError as error:
                    raise DataError(str(self._bundle.locator.problem(["source"], str(error)))) from None
            try:
                pipeline.find_fault(self._engine)
            except DataError as error:
                place = place_of_failure(self._bundle, self._engine, source, self._context.placeholder, str(error))
                raise DataError(f"{error} The first such row is in {place}." if place else str(error)) from None
            raise
