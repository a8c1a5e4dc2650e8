"""The check that the table, once written, has one row for each value of its `grain`."""

from __future__ import annotations

from sqlglot import exp

from contractforge.contracts.ingestion import Mode
from contractforge.ingestion.modes.batch import Batch
from contractforge.ingestion.quality import Check, count_duplicates, duplicates_check
from contractforge.sql import build


def grain_check(batch: Batch) -> list[Check]:
    grain = [batch.table[name].name for name in batch.ingestion.grain]
    if not grain:
        return []
    if batch.keys and set(batch.keys) <= set(grain):
        return [duplicates_check("grain", grain, (0, 0))]  # the keys are unique, and so is anything that holds them

    def values(alias: str | None) -> dict[str, exp.Expr]:
        return {name: build.comparable(build.column(name, alias), batch.table[name].type) for name in grain}

    parts = [build.select(values(None), batch.rows.name)]
    if batch.current and batch.ingestion.mode is Mode.APPEND:
        parts.append(build.select(values(None), batch.current.name))
    elif batch.current and batch.ingestion.mode in (Mode.UPSERT, Mode.HASH_DIFF_UPSERT):
        untouched = build.is_null(build.column(batch.keys[0], "s"))
        staying = build.select(values("t"), batch.current.name, alias="t", where=untouched)
        parts.append(build.join(staying, batch.rows.name, "s", batch.same_key("s", "t"), side="LEFT"))
    return [duplicates_check("grain", grain, count_duplicates(batch.engine, build.union_all(*parts)))]
