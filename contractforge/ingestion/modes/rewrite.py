"""Turns a change into an overwrite of the whole table, so that a new type or a full refresh takes one commit."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.engines.base import REMOVES, Append, Merge, Overwrite, Write, is_flagged
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.sql import build
from contractforge.storage.altered import Origins


def as_rewrite(batch: Batch, change: Change, *, retype: bool, origins: Origins) -> Change:
    return replace(change, write=Overwrite(batch.engine.define(rows_after(batch, change.write)), retype, origins))


def rows_after(batch: Batch, write: Write | None) -> exp.Query:
    """All the rows that the table has once the write is made."""
    names = batch.table.names
    is_stored = build.negate(build.column(REMOVES)) if write and is_flagged(write) else None
    parts = [build.select(build.columns(names), write.rows.name, where=is_stored) if write else batch.no_rows()]
    if batch.current and (write is None or isinstance(write, Append)):
        parts.append(build.select(build.columns(names), batch.current.name))
    elif batch.current and write and not isinstance(write, Overwrite):
        if isinstance(write, Merge):
            values = build.columns(names, "t") | build.columns([*write.keys, *write.updated], "s")
            merged = build.select(values, write.rows.name, alias="s", where=is_stored)
            parts = [build.join(merged, batch.current.name, "t", batch.same_key("s", "t"), side="LEFT")]
        parts.append(batch.rows_without_match(batch.current, names, write.rows))
    return build.union_all(*parts)
