"""One load of a bundle, in the format's order of work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.ingestion import RESERVED_COLUMNS, Mode
from contractforge.contracts.placeholders import fill
from contractforge.contracts.sources import Family
from contractforge.engines.base import Relation
from contractforge.errors import ContractError, DataError, SqlError
from contractforge.evidence.rows import Counts, RunRow
from contractforge.ingestion import layout, quality, quarantine, repeats, staging
from contractforge.ingestion.columns import as_the_source_names_them, column_errors, follow_transforms, rename_columns
from contractforge.ingestion.journal import Pinned
from contractforge.ingestion.loaded_files import LoadedFiles
from contractforge.ingestion.shape import Loaded, apply_shape
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.transforms import Pipeline, apply_filter, renamed, transform
from contractforge.ingestion.watermark import Watermark
from contractforge.ingestion.writer import Planned, Writer
from contractforge.sources.reading import read_source
from contractforge.sources.request import SourceRows, Wanted
from contractforge.sql import build
from contractforge.storage.base import Table


class Load:
    def __init__(self, writer: Writer, context: RunContext) -> None:
        self._writer = writer
        self._context = context
        self._bundle, self._ingestion = writer.bundle, writer.bundle.ingestion
        self._engine, self._evidence, self._record = writer.engine, writer.evidence, writer.record
        self._source: SourceRows | None = None

    def attempt(self, pinned: Pinned) -> RunRow:
        record, table = self._record, pinned.table
        record.run.idempotency_key = fill(self._ingestion.idempotency_key, self._context.placeholder)
        same_key = repeats.finished_run(self._evidence, record.run, "run_key")
        record.run.skip_reason = repeats.reason_to_skip(self._ingestion, self._evidence, record.run, same_key)
        if record.run.skip_reason:
            return record.close_without_commit("SKIPPED")
        record.warnings += layout.warnings(self._bundle, self._evidence.store, table)
        watermark, files = self._watermark(), self._files()
        with record.timed("read"):
            source = self._read(table, watermark, files)
            record.warnings += files.warnings if files else ()
            record.warnings += map(str, self._bundle.problems((["source"], each) for each in source.warnings))
            pipeline = self._transform(source, table) if source.rows else self._no_rows(table)
            if pipeline is None:
                return (
                    record.close_dry_run(creates=False)
                    if record.run.dry_run
                    else record.close_without_commit("SUCCESS")
                )
            staging.mark_filtered(pipeline)
            with self._explained(source, pipeline):
                if watermark:
                    watermark.mark_already_loaded(pipeline)
                staging.deduplicate(pipeline)
                staged = staging.stage(self._engine, pipeline, staging.judge(pipeline))
        advance = watermark.advance(staged) if watermark else None
        planned = self._writer.plan(self._ingestion, staged, table)
        rejected = self._rejected(staged, planned, watermark, again=same_key is not None)
        state = advance.state if advance else None
        state = (files.advance(state or record.starting_state()) if files else None) or state
        return self._writer.write(pinned, planned, rejected, advance.fingerprints if advance else None, state)

    def _files(self) -> LoadedFiles | None:
        if self._ingestion.source.family is not Family.INCREMENTAL_FILES:
            return None
        state = self._record.starting_state()
        return LoadedFiles(self._bundle.root, self._evidence, self._record.run, state, self._context.secrets)

    def _watermark(self) -> Watermark | None:
        if not self._ingestion.watermark_columns:
            return None
        run, state = self._record.run, self._record.starting_state()
        run.watermark_column = ",".join(self._ingestion.watermark_columns)
        run.watermark_previous = run.watermark_current = state.watermark_value
        return Watermark(self._bundle, self._engine, self._evidence, state)

    def _read(self, table: Table | None, watermark: Watermark | None, files: LoadedFiles | None) -> SourceRows:
        ingestion = self._ingestion
        # Each attempt reads afresh, since a query may read the target. A frame may be a stream that can be read once.
        if self._source is None or ingestion.source.family is not Family.FRAME:
            wanted = Wanted(
                stored=as_the_source_names_them(ingestion, table.schema) if table else None,
                columns=ingestion.select_columns,
                unloaded=files.unloaded if files else None,
            )
            if watermark:
                mark = watermark.for_an_api() if ingestion.source.incremental else None
                wanted = replace(wanted, least=watermark.least, mark=mark)
            try:
                self._source = read_source(self._bundle, self._engine, self._evidence.store, self._context, wanted)
            except SqlError as error:
                raise ContractError(self._bundle.problems([(["source", "query"], str(error))])) from None
        return self._source

    def _transform(self, source: SourceRows, table: Table | None) -> Pipeline:
        assert source.rows
        bundle, naming = self._bundle, rename_columns(self._ingestion, source.rows.schema.names)
        self._record.warnings += map(str, bundle.problems(naming.warnings))
        if naming.errors:
            raise ContractError(bundle.problems(naming.errors))
        pipeline = renamed(bundle, self._engine, source.rows, naming)
        with self._explained(source, pipeline):
            warnings = apply_shape(pipeline, Loaded(table.schema, self._is_blank) if table else None)
        self._record.warnings += map(str, bundle.problems(warnings))
        produced, errors = follow_transforms(self._ingestion, pipeline.data.names)
        if not errors:
            self._record.check(quality.required_columns(self._ingestion, produced))
        if errors := errors + column_errors(bundle, produced, table.schema.names if table else ()):
            raise ContractError(bundle.problems(errors))
        transform(pipeline, self._context.placeholder)
        return pipeline

    def _is_blank(self, rows: str, value: exp.Expr) -> bool:
        return not self._engine.fetch(build.select({"n": build.call("count", value)}, rows))[0]["n"]

    def _no_rows(self, table: Table | None) -> Pipeline | None:
        """For a source so empty that it has no columns. None if the table has none either."""
        if table is None:
            self._record.check(quality.min_rows(self._ingestion, 0))
            if self._ingestion.mode is Mode.SNAPSHOT and not self._ingestion.allow_empty:
                raise DataError("the snapshot has no rows; if that is right, set allow_empty: true")
            self._record.warnings.append("the source is empty and names no columns, so no table was created")
            return None
        technical = (*RESERVED_COLUMNS, *self._ingestion.mode.added_columns)
        nulls = {c.name: build.cast(exp.Null(), c.type) for c in table.schema if c.name.lower() not in technical}
        pipeline = Pipeline(self._bundle, self._engine, self._engine.define(build.no_rows(nulls)))
        apply_filter(pipeline, self._context.placeholder)
        return pipeline

    @contextmanager
    def _explained(self, source: SourceRows, pipeline: Pipeline) -> Iterator[None]:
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
            pipeline.find_fault(self._engine)
            raise

    def _rejected(
        self, staged: Staged, planned: Planned, watermark: Watermark | None, *, again: bool
    ) -> Relation | None:
        """The rejected rows that the quarantine doesn't hold yet."""
        if not planned.tally.rejected:
            return None
        run, engine = self._record.run, self._engine

        def rows(where: exp.Expr) -> exp.Select:
            return quarantine.rejected_rows(staged, self._ingestion, planned.schema.table, where)

        increments = watermark is not None and not run.full_refresh
        if watermark and increments:
            # An increment reads again the rows of its lookback, and those that have no place before or after the mark.
            reread = build.literal(True) if self._ingestion.lookback else watermark.has_null
            earlier = repeats.of_this_bundle(run)
        elif again:
            reread, earlier = build.literal(True), repeats.of_this_bundle(run, run_key=run.run_key)
        else:
            return engine.define(rows(build.literal(True)))
        earlier = build.all_of([earlier, repeats.not_undone(self._evidence, run)])
        unseen = quarantine.not_yet_quarantined(engine, self._evidence, rows(reread), earlier)
        new = engine.materialize(build.union_all(unseen, rows(build.negate(reread))))
        [count] = planned.batch.count_where(new, [build.literal(True)])
        if increments:
            known = planned.tally.rejected - count
            self._record.count(Counts(rows_quarantined=-known, rows_already_loaded=known))
        return new if count else None
