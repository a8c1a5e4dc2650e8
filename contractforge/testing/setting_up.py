"""From a test to the bundle, the tables and the context of its load."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.ingestion import DatabricksExtension, Extensions
from contractforge.contracts.names import TableName
from contractforge.engines.base import Planner, Relation
from contractforge.engines.embedded.planner import SchemaPlanner
from contractforge.errors import ContractForgeError, UsageError
from contractforge.ingestion.columns import as_the_source_names_them, rename_columns, storable
from contractforge.ingestion.transforming.shape import apply_shape
from contractforge.ingestion.transforming.transforms import renamed, transform
from contractforge.sources.reading import read_source
from contractforge.sources.request import Wanted
from contractforge.sources.window_parameters import in_window
from contractforge.sql import build
from contractforge.sql.types import STRING, TIMESTAMP, Schema
from contractforge.testing.columns import Upstreams, in_source, named_of_source, used_of_source, used_of_table
from contractforge.testing.existing import embedded_engine, store_earlier_reads, store_existing
from contractforge.testing.given_log import given_log
from contractforge.testing.given_source import StandIn, stored_values
from contractforge.testing.resolving import Test
from contractforge.testing.tables import Listed, as_arrow, create, listed, schema_for
from contractforge.windows.grid import BEGINNING
from contractforge.windows.spans import Window, instant, parse_moment
from contractforge.workspace import Workspace


def set_up(
    bundle: Bundle, test: Test, workspace: Workspace, context: RunContext, upstreams: Upstreams
) -> tuple[Bundle, RunContext]:
    """Raises ContractError where the test's rows don't fit."""
    engine = embedded_engine(workspace)
    context = context.with_defaults(bundle.environment.default_parameters)
    existing = listed(test.existing, engine) if test.existing else None
    for name, given in test.tables.items():
        _store_table(bundle, workspace, name, listed(given, engine), existing, upstreams)
    windowing = bundle.ingestion.execution.windowing
    if test.now:
        moment = instant(parse_moment(test.now), windowing.zone if windowing else UTC)
        context = replace(context, run_time=moment, started_at=moment)
    bundle = _for_a_test(bundle, test, workspace, context, existing)
    workspace.expect([bundle.ingestion.source])
    loaded = _transformed(bundle, workspace, context) if existing or (windowing and not test.case.window) else None
    if windowing:
        context = _with_windows(bundle, test, workspace, context, loaded)
    if existing:
        store_existing(bundle, workspace, context, existing, loaded)
    if test.case.earlier_reads:
        store_earlier_reads(bundle, workspace, context, test.case.earlier_reads)
    return bundle, context


def _for_a_test(
    bundle: Bundle, test: Test, workspace: Workspace, context: RunContext, existing: Listed | None
) -> Bundle:
    """The contract without the parts that don't affect the rows: governance, retries, idempotency and file layout."""
    ingestion, source, root = bundle.ingestion, bundle.ingestion.source, workspace.project_root
    if test.source and source.log:
        rows = listed(test.source, embedded_engine(workspace))
        source = given_log(ingestion, rows, existing, context.placeholder, context.run_time or datetime.now(UTC))
    elif test.source:
        stand_in = StandIn(ingestion, test.source, root, context.placeholder)
        source, root = stand_in.source(embedded_engine(workspace), existing, bundle.root)
    extension = DatabricksExtension(allow_type_widening=ingestion.extensions.databricks.allow_type_widening)
    changes = {"source": source, "extensions": Extensions(databricks=extension), "dry_run": False}
    ingestion = ingestion.model_copy(update=changes | {"retry_attempts": None, "idempotency_key": None})
    return Bundle(bundle.stem, root, ingestion, environment=bundle.environment, locator=bundle.locator)


def _store_table(
    bundle: Bundle, workspace: Workspace, name: TableName, rows: Listed, existing: Listed | None, upstreams: Upstreams
) -> None:
    ingestion, engine, known = bundle.ingestion, embedded_engine(workspace), upstreams.known(name)
    used, like = [*used_of_table(bundle, name), *(known.writer.mode.added_columns if known.writer else ())], {}
    is_source = name in bundle.reads and not ingestion.source.warehouse_query
    if not known.is_whole:
        rows.refuse_misspellings([*used, *known.types.names, *(named_of_source(ingestion) if is_source else ())])
    if is_source:
        used += used_of_source(ingestion, rows.names)
        used += in_source(ingestion, existing.names) if existing and not rows.rows else []
        like = stored_values(ingestion, existing)
        if not (known.is_whole or known.is_text):
            published = as_the_source_names_them(ingestion, ingestion.declared_schema)
            known = replace(
                known, types=Schema.of([*(c for c in published if c.name not in known.types), *known.types])
            )
    schema = schema_for(rows, known, used, str(name), like)
    if not schema.columns:
        raise rows.given.refusal(f"the columns of {name} aren't known; write {{rows: [], schema: 'id bigint, ...'}}")
    if unfit := next((each for each in schema.names if storable(each) != each), None):
        raise rows.given.refusal(f"a table can't have the column '{unfit}'; it would be '{storable(unfit)}'")
    create(workspace.store, engine, name, engine.readers.frame(as_arrow(rows, schema, known.writer)), {})


def _transformed(bundle: Bundle, workspace: Workspace, context: RunContext) -> Relation | None:
    """The given rows after the transforms, as a lazy relation.

    None if there are no columns, or if the load will fail.
    """
    engine = workspace.load_engine
    try:
        context = _in_all_windows(bundle, context)
        bundle = bundle.with_parameters(context.placeholder)
        if (rows := read_source(bundle, engine, workspace.store, context, Wanted()).rows) is None:
            return None
        planner: Planner = engine
        if not (workspace.capabilities.runs_spark or bundle.ingestion.window_columns):  # the types are all that is used
            planner = by_types = SchemaPlanner()
            rows = by_types.declare(rows.schema)
        pipeline = renamed(bundle, planner, rows, rename_columns(bundle.ingestion, rows.schema.names))
        apply_shape(pipeline)
        transform(pipeline, context.placeholder)
        return Relation(pipeline.rows.name, pipeline.data)
    except (ContractForgeError, KeyError):
        return None


def _in_all_windows(bundle: Bundle, context: RunContext) -> RunContext:
    """A context whose one window spans all windows, so that a query that filters by its window returns every row."""
    if (windowing := bundle.ingestion.execution.windowing) is None:
        return context
    first = next(windowing.grid.ending_after(BEGINNING))
    last = next(windowing.grid.ended_by(datetime.now(UTC)), first)
    return in_window(bundle, context, replace(first, end=last.end))


def _with_windows(
    bundle: Bundle, test: Test, workspace: Workspace, context: RunContext, loaded: Relation | None
) -> RunContext:
    """Set the range of windows: the test's own, or from the earliest given row's window to `now` or the latest row."""
    assert bundle.ingestion.execution.windowing
    grid = bundle.ingestion.execution.windowing.grid
    if asked := test.case.window:
        span = Window(instant(parse_moment(asked.start), grid.zone), instant(parse_moment(asked.end), grid.zone))
    else:
        following = ((at, next(grid.ending_after(at), None)) for at in _moments(bundle, workspace, loaded))
        held = [window for at, window in following if window and window.start <= at]
        last = next(grid.ended_by(context.run_time), None) if context.run_time else None
        if not (windows := [*held, *filter(None, [last])]):
            raise UsageError("the given rows lie in no window; say which to load, as window: {from: ..., to: ...}")
        span = Window(min(each.start for each in windows), last.end if last else max(each.end for each in windows))
    if bundle.ingestion.watermark_columns:  # a catchup starts at the watermark
        return replace(context, run_time=span.end)
    return replace(context, window_from=span.start.isoformat(), window_to=span.end.isoformat())


def _moments(bundle: Bundle, workspace: Workspace, loaded: Relation | None) -> list[datetime]:
    [name], windowing = bundle.ingestion.window_columns, bundle.ingestion.execution.windowing
    if not (loaded and windowing and name in loaded.schema):
        return []
    is_instant = loaded.schema[name].type == TIMESTAMP
    try:
        query = build.select({"at": build.cast(build.column(name), STRING)}, loaded.name)
        texts = {row["at"] for row in workspace.load_engine.fetch(query)} - {None}
    except ContractForgeError:
        return []
    moments = []
    for text in texts:
        try:
            moments.append(instant(parse_moment(text), UTC if is_instant else windowing.zone))
        except ValueError:
            continue
    return moments
