"""The rows at a watermark.

Rows are read from the mark inclusive, since another row with the very same value may arrive later. Counted
fingerprints of the rows at the mark tell those from the ones already loaded.
"""

from __future__ import annotations

import json

from sqlglot import exp

from contractforge.contracts.bundle import digest_of
from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine
from contractforge.errors import DataError
from contractforge.evidence.rows import FingerprintRow, StateRow
from contractforge.evidence.tables import Evidence, matching
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.quarantine import fingerprint, stable_columns
from contractforge.ingestion.transforms import Computed, Pipeline
from contractforge.sql import build
from contractforge.sql.types import Column, Schema, parse_type

_PRINT, _HELD, _COUNT = (f"{INTERNAL_PREFIX}{name}" for name in ("print", "held", "count"))


class Boundary:
    def __init__(self, ingestion: Ingestion, engine: Engine, evidence: Evidence, state: StateRow) -> None:
        self._ingestion = ingestion
        self._engine = engine
        self._basis: dict[str, dict[str, str]] = json.loads(state.watermark_rows_columns or "{}")
        """The columns that the fingerprints cover, each with its type and how it was made."""
        self._held: exp.Select | None = None
        if state.watermark_rows_id and (table := evidence.store.open(evidence.name(FingerprintRow.table))):
            values = {_HELD: build.column("row_fingerprint"), _COUNT: build.column("row_count")}
            where = matching(intent_id=state.watermark_rows_id, sequence_value=None)
            self._held = build.select(values, engine.scan(table).name, where=where)

    def _made_by(self, name: str) -> str:
        blocks = self._ingestion.transform.model_dump(
            include={"standardize", "derive", "composite_keys"}, exclude_defaults=True
        )
        blocks["renamed"] = {new: old.lower() for old, new in self._ingestion.column_mapping.items()}
        own = [rule for block in blocks.values() for key, rule in block.items() if key.lower() == name.lower()]
        return digest_of(own)[:16]

    def is_outdated(self, data: Schema) -> bool:
        """Whether the same rows would now give other fingerprints. Adding or retyping a column doesn't do that."""
        return any(name not in data or was["made_by"] != self._made_by(name) for name, was in self._basis.items())

    def _fingerprint(self, data: Schema, basis: dict[str, dict[str, str]]) -> exp.Expr:
        return fingerprint(data, Schema.of(Column(name, parse_type(was["type"])) for name, was in basis.items()))

    def is_unseen(self, pipeline: Pipeline, at_mark: exp.Expr) -> exp.Expr:
        """Of the rows at the mark, those that no earlier run has read."""
        if self._held is None:  # an adopted mark, whose rows count as loaded
            return build.literal(False)
        if self.is_outdated(pipeline.data):
            return self._judged_by_count(pipeline, at_mark, self._held)
        printed, value = build.column(_PRINT), build.case((at_mark, self._fingerprint(pipeline.data, self._basis)))
        pipeline.compute({_PRINT: Computed(["watermark_columns"], value)})
        pipeline.join(self._held, build.equals(printed, build.column(_HELD)))
        group = [*build.columns(self._ingestion.watermark_columns).values(), printed]
        copy = build.over(build.call("row_number"), group, [build.ordered(printed)])
        return build.all_of([at_mark, build.operator(exp.GT, copy, build.call("coalesce", build.column(_COUNT), 0))])

    def _judged_by_count(self, pipeline: Pipeline, at_mark: exp.Expr, held: exp.Select) -> exp.Expr:
        [now] = self._engine.fetch(build.select({"n": build.count_where(at_mark)}, pipeline.rows.name))
        [before] = self._engine.fetch(build.select({"n": build.call("sum", build.column(_COUNT))}, held))
        if now["n"] in (0, before["n"]):
            return build.literal(False)
        if self._ingestion.keys:  # which can take a row again without doubling it
            return at_mark
        raise DataError(
            "the columns have changed and so have the rows at the watermark, so new ones can't be told from loaded "
            "ones; load once with the columns as they were, or run a full refresh"
        )

    def after(self, rows: str, data: Schema, at_mark: exp.Expr, *, mark_moved: bool) -> tuple[str, exp.Select]:
        """The basis to store, and the fingerprints at the mark once these rows are in."""
        held = None if mark_moved or self.is_outdated(data) else self._held
        fresh = {
            c.name: {"type": str(c.type), "made_by": self._made_by(c.name)}
            for c in stable_columns(self._ingestion, data)
        }
        basis, key = self._basis if held else fresh, build.column(_HELD)
        printed = build.select({_HELD: self._fingerprint(data, basis)}, rows, where=at_mark)
        counted = build.select({_HELD: key, _COUNT: build.count_rows()}, printed, group_by=[key])
        most = {"row_fingerprint": key, "row_count": build.call("max", build.column(_COUNT))}
        return json.dumps(basis), build.select(most, build.union_all(counted, *filter(None, [held])), group_by=[key])
