"""A load whose source is so empty that it names no columns."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.context import RunContext
from contractforge.contracts.column_origins import unaltered
from contractforge.contracts.ingestion import RESERVED_COLUMNS, Ingestion
from contractforge.contracts.mentions import in_expression
from contractforge.errors import DataError
from contractforge.ingestion.mode_change import history_columns
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.transforming.pipeline import KEPT, Computed, Pipeline
from contractforge.ingestion.transforming.transforms import apply_filter
from contractforge.ingestion.writer import Writer
from contractforge.quality import registry
from contractforge.sql import build
from contractforge.sql.types import Column, Schema
from contractforge.storage.base import Table


def judge_without_a_table(ingestion: Ingestion, record: RunRecord) -> None:
    record.check(registry.check_count(ingestion, 0))
    if ingestion.mode.traits.deactivates_absent_keys and not (ingestion.allow_empty or ingestion.reads_log):
        raise DataError("the snapshot has no rows; if that is right, set allow_empty: true")
    record.warnings.append("the source is empty and names no columns, so no table was created")


def as_rows_of(table: Table, writer: Writer, context: RunContext) -> Pipeline:
    """No rows, with the table's columns."""
    ingestion, engine = writer.bundle.ingestion, writer.engine
    # Columns such as valid_from may be the source's own. That matters only if this load would erase a history.
    erases = ingestion.mode.traits.replaces_all_rows or writer.record.run.full_refresh
    history = history_columns(table.schema, Schema(())) if erases else ()
    technical = (*RESERVED_COLUMNS, *ingestion.mode.added_columns, *history)
    nulls = build.nulls(c for c in table.schema if c.name.lower() not in technical)
    nulls |= build.nulls(_new_slice_columns(ingestion, table))
    pipeline = Pipeline(writer.bundle, engine, engine.define(build.no_rows(nulls)))
    if all(name in pipeline.data for _, name in in_expression([], ingestion.filter_expression)):
        apply_filter(pipeline, context.placeholder)
    else:  # the filter uses a column that the table doesn't keep, or doesn't have yet
        pipeline.compute({KEPT: Computed(["filter_expression"], build.literal(True))})
    return pipeline


def _new_slice_columns(ingestion: Ingestion, table: Table) -> Iterator[Column]:
    """The slice columns that the table lacks. In an empty source, only columns from the path have a known type."""
    from_path = ingestion.source.read.path_schema
    types = {new.lower(): from_path[old].type for old, new in unaltered(ingestion, from_path.names).items()}
    for name in (each for each in ingestion.slice_columns if each not in table.schema):
        if name.lower() not in types:
            raise DataError(f"the table has no {name}, and the source is empty; run a full refresh when it has rows")
        yield Column(name, types[name.lower()])
