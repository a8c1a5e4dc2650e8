"""One load of a bundle, in the format's order of work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial, reduce

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.column_origins import unaltered
from contractforge.contracts.for_each import for_each_of
from contractforge.contracts.ingestion import RESERVED_COLUMNS
from contractforge.contracts.mentions import in_expression
from contractforge.contracts.placeholders import fill
from contractforge.contracts.quality import OnBadValue
from contractforge.engines.base import Relation
from contractforge.errors import (
    ConflictError,
    ContractError,
    ContractForgeError,
    DataError,
    PositionLostError,
    SqlError,
)
from contractforge.ingestion import deletion_flag, early_deletions, layout, quarantine, staging, whole_table_rules
from contractforge.ingestion.bare_deletions import with_columns_of_deletions
from contractforge.ingestion.columns import as_the_source_names_them, column_errors, follow_transforms, rename_columns
from contractforge.ingestion.consulted import Consulted
from contractforge.ingestion.erased_rows import ErasedRows
from contractforge.ingestion.erased_upstream import outdated_by_an_erasure
from contractforge.ingestion.failing_row import locating_misfits, place_of_failure
from contractforge.ingestion.lookups import Lookups, outside_the_slices
from contractforge.ingestion.mode_change import history_columns
from contractforge.ingestion.other_writers import OtherWriters
from contractforge.ingestion.planned_load import LoadPlan
from contractforge.ingestion.progress.appended_rows import AppendedRows, last_writing_run
from contractforge.ingestion.progress.bad_rows import BadRows
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.progress.file_progress import file_progress
from contractforge.ingestion.progress.following import Following
from contractforge.ingestion.progress.item_watermarks import ItemWatermarks
from contractforge.ingestion.progress.log_changes import LogChanges
from contractforge.ingestion.progress.position import SourcePosition
from contractforge.ingestion.progress.source_keys import SourceKeys
from contractforge.ingestion.progress.watermark import Watermark
from contractforge.ingestion.progress.whole_slices import WholeSlices
from contractforge.ingestion.progress.window import OneWindow
from contractforge.ingestion.realigning import realigned
from contractforge.ingestion.reassigned_keys import reassigned_keys
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.shape import Loaded, apply_shape, is_blank
from contractforge.ingestion.skipping import reason_to_skip
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.transforms import KEPT, Computed, Pipeline, apply_filter, renamed, transform
from contractforge.ingestion.unchanged_source import UnchangedSource
from contractforge.ingestion.writer import Planned, Writer
from contractforge.ledger.journal import Pinned
from contractforge.ledger.rows import Counts, RunRow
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
        progress = self._progress(start, table, self._appended_rows(table, others))
        following = self._following(table)
        progress += [following] if following else []
        if (following and following.is_up_to_date) or (staged := self._stage_all(table, progress, erased)) is None:
            if not record.run.window_start:  # a later window may create the table
                LoadPlan(self._writer, self._context, consulted, table, None).judge(self._ingestion)
            if record.run.dry_run:
                return record.close_dry_run(creates=False)
            moved = None if table else reduce(lambda s, each: each.advance_without_a_table(s), progress, start.state)
            run = record.close_without_commit(Status.SUCCESS, moved)
            self._acknowledge(progress if moved else [])
            return run
        staged = early_deletions.hold_back(self._engine, record, self._ingestion, staged, table)
        end = reduce(lambda checkpoint, each: each.advance(staged, checkpoint), progress, start)
        record.warnings += staging.filtered_deletions(self._engine, staged, self._ingestion)
        scope = reduce(lambda covered, each: each.extend(staged, covered), progress, Scope())
        scope = erased.extend(staged, scope)
        with locating_misfits(self._source):
            planned = self._plan(staged, table, scope, following)
        rejected, again = self._rejected(staged, planned, progress, is_repeat=same_key is not None)
        has_new_files = bool(end.files)
        LoadPlan(self._writer, self._context, consulted, table, planned).judge(
            self._ingestion, has_new_files=has_new_files
        )
        record.warnings += outdated_by_an_erasure(self._bundle, record, planned.batch)
        unchanged.remember(planned, table, rejected)
        moved_to = None if end is start else end
        with erased.tidying():
            run = self._writer.write(
                pinned, planned, rejected, moved_to, rejected_again=again, last_check=erased.before_writing
            )
        self._acknowledge(progress)
        with suppress(ContractForgeError):  # the load has landed, so a fault in this look must not fail it
            record.warnings += reassigned_keys(self._writer, staged)
        return run

    def _plan(self, staged: Staged, table: Table | None, scope: Scope, following: Following | None) -> Planned:
        """Where the rows are only a part of the table, the rules about a whole load judge the table."""
        ingestion = self._ingestion
        if following:
            planned = self._writer.plan(following.for_the_batch(), staged, table, scope)
            following.check_whole_table(staged)
        elif ingestion.applies_changes:
            planned = self._writer.plan(whole_table_rules.without_them(ingestion), staged, table, scope)
            self._record.check(whole_table_rules.check_after(ingestion, planned.batch, planned.change))
        else:
            planned = self._writer.plan(ingestion, staged, table, scope)
        return planned

    def _acknowledge(self, progress: Sequence[Progress]) -> None:
        for each in [] if self._record.run.dry_run else progress:
            try:
                each.acknowledge()
            except ContractForgeError as error:
                reason = self._context.secrets.redact(str(error))
                self._record.warnings.append(f"the load is committed, but the source could not be told so: {reason}")

    def _following(self, table: Table | None) -> Following | None:
        if not self._ingestion.refresh:
            return None
        with self._record.timed("read"):
            return Following(self._bundle, self._engine, self._store, self._record, self._context, table)

    def _appended_rows(self, table: Table | None, others: OtherWriters) -> AppendedRows | None:
        """For an append with a watermark or a list of files: the stored rows, which it must not append again."""
        ingestion = self._ingestion
        has_progress = ingestion.watermark_columns or ingestion.source.tracks_files
        if not (table and has_progress and ingestion.mode.traits.only_adds_rows) or self._record.run.full_refresh:
            return None
        earlier = last_writing_run(self._bundle, self._record, others)
        is_shared = any(each != earlier for each in (*others.present, *others.elsewhere))
        return AppendedRows(self._bundle, self._engine, table, earlier, is_shared=is_shared)

    def _progress(self, start: Checkpoint, table: Table | None, appended: AppendedRows | None) -> list[Progress]:
        progress: list[Progress] = []
        if self._ingestion.source.keeps_position:
            progress.append(SourcePosition(self._bundle, self._record, start.state, has_table=table is not None))
        if self._ingestion.reads_log:
            progress.append(LogChanges(self._bundle, self._engine, self._record, table))
        if self._ingestion.source.tracks_files:
            earlier = appended.earlier if appended else None
            progress += file_progress(
                self._bundle, self._engine, self._record, self._context, start.state, table, earlier
            )
            appended = None  # a file is read only once, so its rows are new
        if self._ingestion.watermark_columns:
            given, items = (self._bundle, self._engine, self._record, start.state), for_each_of(self._ingestion.source)
            progress.append(ItemWatermarks(*given, table, items) if items else Watermark(*given, appended))
            progress += [WholeSlices(self._ingestion)] if self._ingestion.replace_by else []
        if self._ingestion.detect_deletes and table and not self._record.run.full_refresh:
            progress += self._source_keys(table)
        if self._ingestion.on_bad_value is OnBadValue.QUARANTINE:
            progress.append(BadRows(self._ingestion, self._engine, self._record, table))
        return progress

    def _source_keys(self, table: Table) -> list[Progress]:
        """None for a key that the table lacks, which the load refuses unless the table is empty."""
        if not all(key in table.schema for key in self._ingestion.keys):
            return []

        def read(columns: Sequence[str]) -> SourceRows:
            wanted = replace(self._wanted(table), filtered_rows_too=True, before_initial_value_too=True)
            return self._read(replace(wanted, columns=columns or wanted.columns))

        with self._record.timed("read"):
            return [
                SourceKeys(self._bundle, self._engine, self._record.history, table, read, self._context.placeholder)
            ]

    def _stage_all(self, table: Table | None, progress: Sequence[Progress], erased: ErasedRows) -> Staged | None:
        """Read once more if the rows show that the load needs others too."""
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
            after_reading.callback(source.require_unchanged)
            self._record.warnings += map(str, self._bundle.problems((["source"], each) for each in source.warnings))
            if (pipeline := self._transform(source, table) if source.rows else self._empty_pipeline(table)) is None:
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
        )

    def _read(self, wanted: Wanted) -> SourceRows:
        # Each attempt reads afresh, since a query may read the target. A frame may be a stream that can be read once.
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

    def _transform(self, source: SourceRows, table: Table | None) -> Pipeline:
        assert source.rows
        bundle, naming = self._bundle, rename_columns(self._ingestion, source.rows.schema.names)
        self._record.warnings += map(str, bundle.problems(naming.warnings))
        if naming.errors:
            raise ContractError(bundle.problems(naming.errors))
        pipeline = renamed(bundle, self._engine, source.rows, naming)
        with self._locating_data_errors(source, pipeline):
            warnings = apply_shape(pipeline, Loaded(table.schema, partial(is_blank, self._engine)) if table else None)
        self._record.warnings += map(str, bundle.problems(warnings))
        produced, errors = follow_transforms(self._ingestion, pipeline.data.names)
        errors += deletion_flag.unknown_columns(self._ingestion, source.rows.schema.names, produced)
        if not errors:
            self._record.check(registry.check_columns(self._ingestion, produced))
        if errors := errors + column_errors(
            bundle, produced, table.schema.names if table else (), is_judged=not errors
        ):
            raise ContractError(bundle.problems(errors))
        transform(pipeline, self._context.placeholder)
        return pipeline

    def _empty_pipeline(self, table: Table | None) -> Pipeline | None:
        """For a source so empty that it has no columns. None if the table has none either."""
        if table is None:
            self._record.check(registry.check_count(self._ingestion, 0))
            if self._ingestion.mode.traits.deactivates_absent_keys and not (
                self._ingestion.allow_empty or self._ingestion.reads_log
            ):
                raise DataError("the snapshot has no rows; if that is right, set allow_empty: true")
            self._record.warnings.append("the source is empty and names no columns, so no table was created")
            return None
        # Columns such as valid_from may be the source's own. That matters only if this load would erase a history.
        erases = self._ingestion.mode.traits.replaces_all_rows or self._record.run.full_refresh
        history = history_columns(table.schema, Schema(())) if erases else ()
        technical = (*RESERVED_COLUMNS, *self._ingestion.mode.added_columns, *history)
        nulls = {c.name: build.cast(exp.Null(), c.type) for c in table.schema if c.name.lower() not in technical}
        nulls |= {c.name: build.cast(exp.Null(), c.type) for c in self._new_slice_columns(table)}
        pipeline = Pipeline(self._bundle, self._engine, self._engine.define(build.no_rows(nulls)))
        if all(name in pipeline.data for _, name in in_expression([], self._ingestion.filter_expression)):
            apply_filter(pipeline, self._context.placeholder)
        else:  # the filter uses a column that the table doesn't keep, or doesn't have yet
            pipeline.compute({KEPT: Computed(["filter_expression"], build.literal(True))})
        return pipeline

    def _new_slice_columns(self, table: Table) -> Iterator[Column]:
        """Of an empty source's columns, only those from the path have a known type."""
        from_path = self._ingestion.source.read.path_schema
        types = {new.lower(): from_path[old].type for old, new in unaltered(self._ingestion, from_path.names).items()}
        for name in (each for each in self._ingestion.slice_columns if each not in table.schema):
            if name.lower() not in types:
                raise DataError(
                    f"the table has no {name}, and the source is empty; run a full refresh when it has rows"
                )
            yield Column(name, types[name.lower()])

    @contextmanager
    def _locating_data_errors(self, source: SourceRows, pipeline: Pipeline) -> Iterator[None]:
        """An engine says that some value failed. Going over the steps again finds the line or the key to blame."""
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

    def _rejected(
        self, staged: Staged, planned: Planned, progress: Sequence[Progress], *, is_repeat: bool
    ) -> tuple[Relation | None, Relation | None]:
        """The rejected rows that the quarantine doesn't hold yet and, in a repeated load, the fingerprints of all."""
        if not planned.tally.rejected:
            return None, None
        run, history, engine, everything = self._record.run, self._record.history, self._engine, build.literal(True)

        def rows(where: exp.Expr) -> exp.Select:
            return quarantine.rejected_rows(staged, self._ingestion, planned.schema.table, where)

        overlaps = [] if run.full_refresh else list(filter(None, (each.read_again(staged) for each in progress)))
        # A slice's earlier rejected rows are obsolete. A row with a null in the window's column is in no slice.
        reads_nulls_again = self._ingestion.window_columns and not self._ingestion.watermark_columns
        if overlaps and self._ingestion.slice_columns and not reads_nulls_again:
            overlaps = list(filter(None, (each.read_again(staged) for each in progress if isinstance(each, BadRows))))
        if overlaps:
            reread, earlier, rejected_again = build.any_of(overlaps), history.quarantined(engine), None
        elif is_repeat and not any(name in staged.data for name in planned.schema.retyped):
            reread, earlier = everything, history.quarantined(engine, run_key=run.run_key)
            rejected_again = engine.define(quarantine.counted_fingerprints(rows(everything), run.run_id))
        else:
            return engine.define(rows(everything)), None
        unseen = quarantine.not_yet_quarantined(rows(reread), earlier)
        new = engine.materialize(build.union_all(unseen, rows(build.negate(reread))))
        [count] = planned.batch.count_where(new, [everything])
        if overlaps:
            known = planned.tally.rejected - count
            self._record.count(Counts(rows_quarantined=-known, rows_already_loaded=known))
        return new if count else None, rejected_again
