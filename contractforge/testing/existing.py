"""The target as it stands before the load: its rows, and the evidence that loading them would have left."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from contractforge.context import RunContext, new_id
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import renames
from contractforge.contracts.column_origins import altered_columns
from contractforge.contracts.file_options import file_options
from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine, Relation
from contractforge.errors import UsageError
from contractforge.ingestion import staging
from contractforge.ingestion.columns import storable
from contractforge.ingestion.modes.batch import Batch
from contractforge.ingestion.progress.base import Checkpoint
from contractforge.ingestion.progress.watermark import Watermark
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.transforming.pipeline import KEPT, Computed, Pipeline
from contractforge.ledger.journal import Journal
from contractforge.ledger.rows import now
from contractforge.sql import build
from contractforge.sql.types import STRING, Column, Schema, SqlType
from contractforge.step_result import Status
from contractforge.storage.base import INCARNATION_PROPERTY
from contractforge.testing.columns import cast_types
from contractforge.testing.given_source import family
from contractforge.testing.tables import NO_COLUMNS, Listed, as_arrow, create
from contractforge.testing.values import distinct, inferred, is_moment, typed
from contractforge.workspace import Workspace

_LONG_AGO = datetime(1800, 1, 1, tzinfo=UTC)


def store_existing(
    bundle: Bundle, workspace: Workspace, context: RunContext, rows: Listed, loaded: Relation | None
) -> None:
    """Create the target with the `existing` rows. `loaded` is the transformed given rows, which supply its columns."""
    engine, ingestion = embedded_engine(workspace), bundle.ingestion
    if not (schema := _schema(ingestion, rows, loaded.schema if loaded else NO_COLUMNS)).columns:
        return
    schema = Schema.of(
        [*(c for c in schema if c.name not in ingestion.mode.technical_schema), *ingestion.mode.technical_schema]
    )
    stored = _with_row_hash(engine, ingestion, engine.readers.frame(as_arrow(rows, schema, ingestion)))
    create(workspace.store, engine, bundle.target, stored, {INCARNATION_PROPERTY: new_id()})
    if rows.rows and ingestion.watermark_columns and all(name in schema for name in ingestion.watermark_columns):
        _store_watermark(bundle, workspace, context, stored)


def store_earlier_reads(bundle: Bundle, workspace: Workspace, context: RunContext, reads: Sequence[int]) -> None:
    """Record `earlier_reads` as successful runs that changed nothing."""
    if (table := workspace.store.open(bundle.target)) is None:
        raise UsageError("earlier_reads needs a table, and its columns aren't known; give a row under existing")
    ingestion, ledger = bundle.ingestion, workspace.ledger(bundle.evidence_home)
    is_incremental = not ingestion.window_columns and (ingestion.watermark_columns or ingestion.source.tracks_files)
    counts = [0, *reads] if is_incremental else reads  # `max_drop_ratio` ignores the initial load
    with ledger.step():
        record = RunRecord(bundle, context, workspace.engine_name, ledger)
        record.at_table(table)
        run = replace(record.run, status=Status.SUCCESS, run_key=None)
        for at, count in enumerate(counts):
            began = run.run_ts_utc - timedelta(days=len(counts) - at)
            earlier = replace(run, run_id=new_id(), run_ts_utc=began, rows_read=count)
            if ingestion.window_columns:  # before any window that the test loads
                earlier.window_start, earlier.window_end = (_LONG_AGO + timedelta(days=at + n) for n in (0, 1))
            ledger.add([earlier])
        ledger.publish()


def embedded_engine(workspace: Workspace) -> Engine:
    """Tables are set up and read back without Spark, whichever engine loads."""
    engine: Engine = workspace.quick_engine  # type: ignore[assignment]
    return engine


def _schema(ingestion: Ingestion, rows: Listed, loaded: Schema) -> Schema:
    published, written = ingestion.declared_schema, set(map(str.lower, rows.names))
    formerly = {old: new for old, new in renames(ingestion) if old in written}
    if published.columns:
        allowed = [*published.names, *ingestion.mode.technical_schema.names, *formerly, *ingestion.drop_columns]
        rows.require_among([*allowed, *rows.stated.names], "the table")
    elif not formerly:
        rows.refuse_misspellings([*loaded.names, *ingestion.mode.technical_schema.names])
    for at, row in enumerate(rows.rows):
        if name := next((name for name in row if storable(name) != name), None):
            raise rows.given.refusal(f"a table can't have this name; it would be '{storable(name)}'", at, name)
    not_yet = {new.lower() for new in formerly.values()} - written
    names = [n for n in distinct([*loaded.names, *published.names, *rows.names]) if n.lower() not in not_yet]

    def type_of(name: str) -> SqlType:
        current = formerly.get(name.lower(), name)
        if found := rows.stated.find(name) or published.find(current):
            return found.type
        if (found := loaded.find(current)) and not _needs_another_type(ingestion, found, rows.values(name)):
            return found.type
        found = cast_types(ingestion).find(current) or rows.in_file.find(name)
        return found.type if found else inferred(rows.values(name))

    return Schema.of(Column(name, type_of(name)) for name in names)


def _needs_another_type(ingestion: Ingestion, column: Column, values: list[object]) -> bool:
    """Whether the column's type was inferred from the given rows alone, and the existing rows need another type."""
    source, kind = ingestion.source, family(ingestion.source.file_format)
    infers = kind == "json" or (kind in ("csv", "excel") and file_options(source).inferSchema)
    if source.read.ddl or not infers or column.name.lower() in altered_columns(ingestion):
        return False
    if column.type == STRING:  # also the type of a column without values
        return inferred(values) != STRING and not any(map(is_moment, values)) and column.name not in ingestion.keys
    try:
        for value in values:
            typed(value, column.type)
    except ValueError:
        return True
    return False


def _with_row_hash(engine: Engine, ingestion: Ingestion, rows: Relation) -> Relation:
    if "row_hash" not in ingestion.mode.technical_schema:
        return rows
    batch = Batch(
        engine,
        ingestion,
        _without_technical_columns(engine, ingestion, rows),
        0,
        rows.schema,
        None,
        None,
        None,
        "",
        now(),
    )
    if not all(name in rows.schema for name in ingestion.listed_compared):
        return rows
    row_hash = build.call("coalesce", build.column("row_hash"), batch.row_hash())
    return engine.define(build.select(build.columns(rows.schema.names) | {"row_hash": row_hash}, rows.name))


def _without_technical_columns(engine: Engine, ingestion: Ingestion, rows: Relation) -> Relation:
    names = (name for name in rows.schema.names if name not in ingestion.mode.technical_schema)
    return engine.define(build.select(build.columns(names), rows.name))


def _store_watermark(bundle: Bundle, workspace: Workspace, context: RunContext, stored: Relation) -> None:
    """Store the watermark with its boundary rows' fingerprints, so that a new row with the same value still loads."""
    engine, ledger = embedded_engine(workspace), workspace.ledger(bundle.evidence_home)
    with ledger.step():
        record = RunRecord(bundle, replace(context, run_id=new_id()), workspace.engine_name, ledger)
        record.at_table(workspace.store.open(bundle.target))
        record.run.intent_id = new_id()
        start = Checkpoint(record.starting_state())
        watermark = Watermark(bundle, engine, record, start.state, None)
        pipeline = Pipeline(bundle, engine, _without_technical_columns(engine, bundle.ingestion, stored))
        pipeline.compute({KEPT: Computed(["filter_expression"], build.literal(True))})
        staging.set_filter_outcome(pipeline)
        watermark.flag_loaded_rows(pipeline)
        end = watermark.advance(staging.stage(engine, pipeline, []), start)
        if end.watermark_fingerprints:
            Journal(bundle, engine, ledger).keep_fingerprints(record.run, [end.watermark_fingerprints])
            state = replace(end.state, watermark_rows_id=record.run.intent_id)
            ledger.publish(record.next_state(Status.SUCCESS, state))
