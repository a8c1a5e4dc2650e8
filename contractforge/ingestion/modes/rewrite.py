"""A change as a rewrite of the whole table, which is how a wider type or a full refresh lands in one commit."""

from __future__ import annotations

from dataclasses import replace

from contractforge.engines.base import Append, Merge, Overwrite
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.sql import build


def as_rewrite(batch: Batch, change: Change, *, retype: bool) -> Change:
    write, names = change.write, batch.table.names
    parts = [build.select(build.columns(names), write.rows.name) if write else batch.no_rows()]
    if batch.current and (write is None or isinstance(write, Append)):
        parts.append(build.select(build.columns(names), batch.current.name))
    elif batch.current and write and not isinstance(write, Overwrite):
        on = batch.same_key("s", "t")
        if isinstance(write, Merge):
            values = build.columns(names, "t") | build.columns([*write.keys, *write.updated], "s")
            parts = [
                build.join(build.select(values, write.rows.name, alias="s"), batch.current.name, "t", on, side="LEFT")
            ]
        others = build.select(
            build.columns(names, "t"),
            batch.current.name,
            alias="t",
            where=build.is_null(build.column(batch.keys[0], "s")),
        )
        parts.append(build.join(others, write.rows.name, "s", on, side="LEFT"))
    return replace(change, write=Overwrite(batch.engine.define(build.union_all(*parts)), retype))
