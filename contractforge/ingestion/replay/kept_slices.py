"""In a replay, the slices that kept their stored rows because a load had rejected all of their new ones."""

from __future__ import annotations

from sqlglot import exp

from contractforge.engines.base import Engine, Relation, total_rows
from contractforge.ingestion.fingerprints import as_fingerprint_rows, slice_fingerprint, uncancelled, window_of
from contractforge.ingestion.replay.waiting_rows import RUN
from contractforge.ingestion.staging import Staged
from contractforge.ledger.history import History
from contractforge.ledger.rows import FingerprintKind
from contractforge.sql import build
from contractforge.sql.types import Column
from contractforge.storage.base import Table

_RECORD = ("row_fingerprint", "origin_run_id", "sequence_value")


def outdated_slices(
    engine: Engine, history: History, staged: Staged, table: Table, columns: list[Column]
) -> tuple[Relation, Relation] | None:
    """The kept slices that get a row in this replay, and the fingerprint rows that cancel their KEPT_SLICE."""
    values = {f"v{index}": build.column(column.name, "t") for index, column in enumerate(columns)}
    accepted = build.select(
        build.columns([RUN, *(c.name for c in columns)]), staged.rows.name, where=staged.is_accepted
    )
    is_window = build.is_not_null(build.column("sequence_value", "m"))
    is_slice = build.equals(build.column("row_fingerprint", "m"), slice_fingerprint(columns, "t"))
    on = build.equals(build.column("origin_run_id", "m"), build.column(RUN, "t"))
    kept, outputs = (
        uncancelled(history.fingerprints(engine, FingerprintKind.KEPT_SLICE)),
        values | build.columns(_RECORD, "m"),
    )
    pairs = build.select(outputs, accepted, alias="t", where=build.any_of([is_window, is_slice]))
    found = engine.materialize(build.join(pairs, kept, "m", on))
    if not total_rows(engine, found):
        return None

    distinct = build.distinct(build.columns(_RECORD), found.name)
    named = {column.name: build.column(alias) for column, alias in zip(columns, values, strict=True)}
    parts = [build.select(named, found.name)]
    windows = engine.fetch(
        build.select(build.columns(_RECORD), distinct, where=build.is_not_null(build.column(_RECORD[2])))
    )
    if windows:
        within: exp.Expr = build.any_of(window_of(row["sequence_value"], columns[0]).holds() for row in windows)
        parts.append(build.select(build.columns(named), engine.scan(table).name, where=within))
    slices = build.distinct(build.columns(named), build.union_all(*parts))
    cancelling = as_fingerprint_rows(
        FingerprintKind.KEPT_SLICE, distinct, build.column(_RECORD[0]), count=-1, origin=build.column(_RECORD[1])
    )
    return engine.materialize(slices), engine.define(cancelling)
