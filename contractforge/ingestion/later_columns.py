"""Files that are older than a nullable column of `columns` get it as null, as if a later file were read with them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine, Relation
from contractforge.ingestion.columns import as_the_source_names_them, is_reserved, storable
from contractforge.ingestion.progress.base import Progress
from contractforge.ingestion.writer import Writer
from contractforge.ledger.history import History
from contractforge.ledger.rows import RunRow
from contractforge.sources.request import SourceRows
from contractforge.sql import build
from contractforge.sql.types import STRING, Column, Schema
from contractforge.storage.base import Table

_ADVICE = "no file of this load has it, or is known to be older than it. If they are older, add it to them, left empty"


def with_later_columns(
    writer: Writer, source: SourceRows, table: Table | None, progress: Sequence[Progress]
) -> tuple[SourceRows, list[Finding]]:
    """Also returns advice on each column that stays missing, for the load to add to its error."""
    old = next((each for each in progress if each.may_read_old_files), None)
    if not (old and table and source.rows):
        return source, []
    engine, record = writer.engine, writer.record
    later: list[Column] = []
    advice: list[Finding] = []
    for name, column in _lacking(writer.bundle.ingestion, source.rows.schema, table.schema):
        if (first := _first_run_with(name, record.history)) and old.is_older_than(name, first):
            later.append(column)
            record.warnings.append(f"the files are older than the column {name}, so it is null in their rows")
        else:
            advice.append((["columns", name], _ADVICE))
    return _with_nulls(engine, source, later) if later else source, advice


def _lacking(ingestion: Ingestion, source: Schema, table: Schema) -> Iterator[tuple[str, Column]]:
    """Each nullable column that the source should supply and doesn't: its declared name, and the source's column."""
    if ingestion.reshaping:
        return
    transform, present = ingestion.transform, {storable(name).lower() for name in source.names}
    excluded = set(map(str.lower, (*ingestion.never_null_columns, *transform.derive, *transform.composite_keys)))
    origins = {new.lower(): old for old, new in ingestion.column_mapping.items()}
    typed = as_the_source_names_them(ingestion, table)
    for name, declared in ingestion.columns.items():
        origin = origins.get(name.lower(), name)
        is_present = any(storable(each).lower() in present for each in (name, origin, *declared.renamed_from))
        if name in table and not (is_present or name.lower() in excluded or is_reserved(ingestion, name)):
            yield name, typed.find(origin) or Column(origin, STRING)


def _first_run_with(name: str, history: History) -> RunRow | None:
    """The bundle's run that added the column or, if none did, the table's first load."""
    for change in reversed(history.schema_changes()):
        if change.change_type == "add_column" and change.column_name.lower() == name.lower():
            return history.finished_run(run_id=change.run_id)
    return next((run for run in history.successes() if run.write_committed), None)


def _with_nulls(engine: Engine, source: SourceRows, columns: Sequence[Column]) -> SourceRows:
    def filled(rows: Relation) -> Relation:
        return engine.define(build.select(build.columns(rows.schema.names) | build.nulls(columns), rows.name))

    assert source.rows
    return replace(
        source, rows=filled(source.rows), locate=lambda attempt: source.locate(lambda some: attempt(filled(some)))
    )
