"""Telling which rows an append has already loaded, where its watermark or its list of files doesn't say."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.quality import Severity
from contractforge.engines.base import Engine, Relation
from contractforge.errors import DataError
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.other_writers import OtherWriters
from contractforge.ingestion.progress.order import WatermarkOrder
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.staging import Outcome, Staged, has_outcome, is_kept, set_outcome
from contractforge.ingestion.transforming.pipeline import Computed, Pipeline
from contractforge.ledger.rows import RunRow
from contractforge.quality.uniqueness import UniqueKey
from contractforge.sql import build
from contractforge.sql.types import Schema
from contractforge.storage.base import Table

_COPIES, _IS_STORED = f"{INTERNAL_PREFIX}stored_copies", f"{INTERNAL_PREFIX}is_stored"


def row_identity(ingestion: Ingestion, table: Schema, *, is_shared: bool) -> list[str]:
    """In an append with a watermark, the declared key and the watermark's columns, if the table has them all.

    Only a grain holds for the whole table. Under a unique_key, another bundle's row may have the same values.
    """
    only_warns = UniqueKey(ingestion).severity_of(UniqueKey.key) is Severity.WARN
    key = ingestion.grain or (() if is_shared or only_warns else ingestion.quality_rules.unique_key)
    if not ingestion.mode.traits.only_adds_rows or not (key and ingestion.watermark_columns):
        return []
    names = list({name.lower(): name for name in (*key, *ingestion.watermark_columns)}.values())
    return names if all(name in table for name in names) else []


def stored_copies(pipeline: Pipeline, table: Relation, identity: list[str]) -> exp.Expr:
    """For each row, how many of the table's rows have its identity."""
    stored = {
        f"{_COPIES}_{index}": build.comparable(build.column(name), table.schema[name].type)
        for index, name in enumerate(identity)
    }
    own = (build.comparable(build.column(name), pipeline.data[name].type) for name in identity)
    counted = build.select(stored | {_COPIES: build.count_rows()}, table.name, group_by=stored.values())
    pipeline.join(counted, build.all_of(build.equals(build.column(a), b) for a, b in zip(stored, own, strict=True)))
    return build.call("coalesce", build.column(_COPIES), 0)


class AppendedRows:
    """The target of an append that keeps progress. `earlier` is the last run that wrote this source's rows to it."""

    def __init__(
        self, bundle: Bundle, engine: Engine, table: Table, earlier: RunRow | None, *, is_shared: bool
    ) -> None:
        self._stem = bundle.stem
        self._engine = engine
        self.table = table
        self._untracked = None if earlier and earlier.bundle == bundle.stem and earlier.watermark_column else earlier
        """A run whose rows the stored watermark doesn't cover."""
        self.earlier = earlier
        self.is_shared = is_shared
        self.identity = row_identity(bundle.ingestion, table.schema, is_shared=is_shared)
        keys = "grain" if is_shared else "quality_rules.unique_key or grain"
        self.way_out = f"declare the columns that identify a row in the table, as {keys}"

    def flag_stored_rows(self, pipeline: Pipeline, order: WatermarkOrder, watermark: Sequence[str]) -> None:
        """Flag the rows whose identity the table already has, at least as many times as the source has it."""
        if not (self.identity and (watermark or self._untracked)):
            return
        stored = self._engine.scan(self.table)
        if not self._untracked:
            at_watermark = build.select(
                build.columns(self.identity), stored.name, where=order.is_at(stored.schema, watermark)
            )
            stored = self._engine.define(at_watermark)
        copies = stored_copies(pipeline, stored, self.identity)
        identity = (build.comparable(build.column(name), pipeline.data[name].type) for name in self.identity)
        is_stored = build.operator(exp.LTE, build.over(build.count_where(is_kept()), identity), copies)
        path = ["watermark_columns"]
        pipeline.compute({_IS_STORED: Computed(path, build.all_of([has_outcome(Outcome.CHECKED), is_stored]))})
        set_outcome(pipeline, path[0], build.column(_IS_STORED), Outcome.ALREADY_LOADED)

    def warnings(self, staged: Staged) -> list[str]:
        count = staged.count(self._engine, build.column(_IS_STORED)) if _IS_STORED in staged.rows.schema else 0
        known = f"{count:,} rows were loaded before under the same {', '.join(self.identity)}"
        return [f"{known}, and an append keeps their first values"] if count else []

    def require_no_overlap(self, staged: Staged, order: WatermarkOrder) -> None:
        """Stop if rows were loaded without this watermark, and the source has rows no later than the table's latest."""
        if (run := self._untracked) is None:
            return
        doubtful = [has_outcome(Outcome.CHECKED), build.negate(order.is_unordered(staged.data))]
        if all(name in self.table.schema for name in order.names):
            latest = order.greatest(self._engine, self._engine.scan(self.table), build.literal(True))
            doubtful += [build.negate(order.is_past(self.table.schema, latest))] if latest else []
        if staged.count(self._engine, build.all_of(doubtful)):
            how = "without this watermark" if run.bundle == self._stem else f"as the bundle {run.bundle}"
            raise DataError(
                f"run {run.run_id} may have loaded this source {how}, and the source has rows that are no later than "
                f"the table's, so new ones can't be told from loaded ones; run a full refresh, or {self.way_out}"
            )


def last_writing_run(bundle: Bundle, record: RunRecord, others: OtherWriters) -> RunRow | None:
    """The last load that may have put this source's rows in the table: by this bundle, or under an earlier name."""
    if own := record.history.last_writing_run():
        return own
    if others.removed:
        return others.removed[-1]
    wanted = _what_it_reads(bundle.resolved)
    if any(kind == "parameter" for kind, _ in PLACEHOLDER.findall(wanted)):
        return None  # with parameters, two equal contracts may read different rows
    for other in reversed(others.elsewhere):
        if (contract := record.ledger.contract(other.contract_digest)) and _what_it_reads(contract) == wanted:
            return other
    return None


def _what_it_reads(contract: dict[str, Any]) -> str:
    return json.dumps(
        [contract.get(key) for key in ("source", "filter_expression", "transform")], sort_keys=True, default=str
    )
