"""A watermark for each item of `for_each`, taken from the item's stored rows.

One watermark for all would lose the older rows of an item that is new or was away, and the rows that an early item
gained while later ones were read.
"""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_origins import unaltered
from contractforge.contracts.for_each import ForEach
from contractforge.engines.base import Engine
from contractforge.ingestion.progress.watermark import Watermark
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.staging import Staged, load_again
from contractforge.ingestion.transforming.pipeline import Pipeline
from contractforge.ledger.rows import StateRow
from contractforge.sources.request import Wanted
from contractforge.sql import build
from contractforge.sql.types import STRING
from contractforge.storage.base import Table


class ItemWatermarks(Watermark):
    """Only for a keyed mode, in which a row that is loaded again changes nothing."""

    def __init__(
        self, bundle: Bundle, engine: Engine, record: RunRecord, state: StateRow, table: Table | None, items: ForEach
    ) -> None:
        super().__init__(bundle, engine, record, state, None)
        self._table, self._items = table, items

    def narrow(self, wanted: Wanted) -> Wanted:
        wanted = super().narrow(wanted)
        return replace(wanted, item_watermarks=self._by_item()) if wanted.watermark else wanted

    def _by_item(self) -> dict[tuple[str, ...], str | None]:
        kept, first = list(unaltered(self._bundle.ingestion, self._items.names).values()), self._names[0]
        if self._table is None:
            return {}
        rows = self._engine.scan(self._table)
        if len(kept) < len(self._items.names) or not all(name in rows.schema for name in (*kept, first)):
            self._record.warnings.append(
                f"the table doesn't have {', '.join(self._items.names)} as for_each gives it, "
                "so no watermark was sent and every item was read whole"
            )
            return {}
        # Rows past the stored watermark are another writer's.
        is_own = build.operator(exp.LTE, build.column(first), self._order.value(rows.schema, first, self._stored[0]))
        keys = {f"key{at}": build.column(name) for at, name in enumerate(kept)}
        outputs = keys | {"latest": build.call("max", build.column(first))}
        latest = build.select(outputs, rows.name, where=is_own, group_by=keys.values())
        found = self._engine.fetch(build.select({n: build.cast(build.column(n), STRING) for n in outputs}, latest))
        return {tuple(row[key] for key in keys): self._for_an_api(row["latest"]) for row in found}

    def flag_loaded_rows(self, pipeline: Pipeline) -> None:
        super().flag_loaded_rows(pipeline)
        load_again(pipeline, "watermark_columns", build.literal(True))

    def read_again(self, staged: Staged) -> exp.Expr:
        return build.literal(True)
