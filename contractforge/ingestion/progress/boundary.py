"""The rows at a watermark.

Rows are read from the watermark inclusive, since another row with the very same value may arrive later. Counted
fingerprints of the rows at the watermark tell new rows from loaded ones. That works while a row that is read again has
the same values; where it may not, an append needs to be told what identifies a row.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cached_property

from sqlglot import exp

from contractforge.contracts.bundle import digest_of
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.quality import OnBadValue
from contractforge.engines.base import Engine
from contractforge.errors import DataError
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.fingerprints import fingerprint, with_deletion_suffix
from contractforge.ingestion.progress.appended_rows import AppendedRows
from contractforge.ingestion.renaming.former_names import FINGERPRINTED_AS
from contractforge.ingestion.staging import OUTCOME, Outcome, Staged, has_outcome
from contractforge.ingestion.transforming.pipeline import Computed, Pipeline
from contractforge.ingestion.volatility import run_independent_columns
from contractforge.ledger.history import History
from contractforge.ledger.rows import StateRow
from contractforge.sql import build
from contractforge.sql.types import Column, Schema, parse_type

_FINGERPRINT, _HELD, _COUNT, _IS_SEEN = (f"{INTERNAL_PREFIX}{name}" for name in ("print", "held", "count", "is_seen"))


class Boundary:
    def __init__(
        self, ingestion: Ingestion, engine: Engine, history: History, state: StateRow, appended: AppendedRows | None
    ) -> None:
        self._appended = appended
        self._ingestion = ingestion
        self._engine = engine
        self._keeps_bad_rows = ingestion.on_bad_value is OnBadValue.QUARANTINE
        self._covered: dict[str, dict[str, str]] = json.loads(state.watermark_rows_columns or "{}")
        """The columns that the fingerprints cover, each with its type and a digest of the transforms that made it."""
        self._held: exp.Select | None = None
        if state.watermark_rows_id:
            values = {_HELD: build.column("row_fingerprint"), _COUNT: build.column("row_count")}
            self._held = build.select(values, history.watermark_fingerprints(engine, state))

    def _made_by(self, name: str, mapping: Mapping[str, str] | None = None) -> str:
        blocks = self._ingestion.transform.model_dump(
            include={"standardize", "derive", "composite_keys"}, exclude_defaults=True
        )
        blocks["renamed"] = {
            new: old.lower() for old, new in (self._ingestion.column_mapping if mapping is None else mapping).items()
        }
        own = [rule for block in blocks.values() for key, rule in block.items() if key.lower() == name.lower()]
        return digest_of(own)[:16]

    def _is_made_alike(self, name: str, was: Mapping[str, str]) -> bool:
        """Whether the same transforms make the column as when it was fingerprinted.

        A rename may add a `column_mapping` from the old name to the new, or remove one from the new to the old.
        """
        if was["made_by"] == self._made_by(name):
            return True
        if FINGERPRINTED_AS not in was:
            return False
        mapped = (old for old, new in self._ingestion.column_mapping.items() if new.lower() == name.lower())
        origin = next(mapped, name)
        return was["made_by"] == self._made_by(
            name, {} if origin.lower() == was[FINGERPRINTED_AS].lower() else {origin: name}
        )

    def _intact(self, data: Schema) -> dict[str, dict[str, str]]:
        """The covered columns that still give the same values. Adding or retyping a column changes none."""
        stable = run_independent_columns(self._ingestion, data)
        return {name: was for name, was in self._covered.items() if name in stable and self._is_made_alike(name, was)}

    def is_outdated(self, data: Schema) -> bool:
        """Whether the same rows would now give other fingerprints."""
        return self._intact(data) != self._covered

    def _fingerprint(self, data: Schema, covered: dict[str, dict[str, str]]) -> exp.Expr:
        columns = Schema.of(Column(name, parse_type(was["type"])) for name, was in covered.items())
        value = fingerprint(
            data, columns, {name.lower(): was.get(FINGERPRINTED_AS, name) for name, was in covered.items()}
        )
        return with_deletion_suffix(value) if self._ingestion.delete_when else value

    @cached_property
    def _held_count(self) -> int:
        total = {"n": build.call("sum", build.column(_COUNT))}
        return int(self._engine.fetch(build.select(total, self._held))[0]["n"] or 0) if self._held else 0

    def is_unseen(self, pipeline: Pipeline, at_watermark: exp.Expr, *, can_read_again: bool) -> exp.Expr:
        """Matches the rows at the watermark that no earlier run has read.

        `can_read_again` means that the load has a key, so a row that is wrongly taken for new is not doubled.
        """
        if self._held is None:  # an adopted watermark, whose rows count as loaded
            return build.literal(False)
        if self.is_outdated(pipeline.data):
            if not can_read_again:
                self._require_the_tables_rows(pipeline, at_watermark)
            return at_watermark if can_read_again else build.literal(False)
        fingerprinted, value = (
            build.column(_FINGERPRINT),
            build.case((at_watermark, self._fingerprint(pipeline.data, self._covered))),
        )
        pipeline.compute({_FINGERPRINT: Computed(["watermark_columns"], value)})
        pipeline.join(self._with_replayed(self._held, at_watermark), build.equals(fingerprinted, build.column(_HELD)))
        # Equal rows are numbered, filtered ones last. A filtered row still counts as present in the source.
        group = [*build.columns(self._ingestion.watermark_columns).values(), fingerprinted]
        copy = build.over(build.call("row_number"), group, [build.ordered(build.column(OUTCOME))])
        is_seen = build.operator(exp.LTE, copy, build.call("coalesce", build.column(_COUNT), 0))
        pipeline.compute({_IS_SEEN: Computed(["watermark_columns"], is_seen)})
        return build.all_of([at_watermark, build.negate(build.column(_IS_SEEN))])

    def _with_replayed(self, held: exp.Select, at_watermark: exp.Expr) -> exp.Select:
        """`held`, and the fingerprints of the table's rows at the watermark.

        A bad row was fingerprinted without its bad values, so once it is replayed only the table has its new form.
        """
        appended = self._appended
        if not (self._keeps_bad_rows and appended) or appended.identity or appended.is_shared:
            return held
        if not all(name in appended.table.schema for name in self._covered):
            return held
        stored, key = self._engine.scan(appended.table), build.column(_HELD)
        fingerprinted = build.select(
            {_HELD: self._fingerprint(stored.schema, self._covered)}, stored.name, where=at_watermark
        )
        counted = build.select({_HELD: key, _COUNT: build.count_rows()}, fingerprinted, group_by=[key])
        most = {_HELD: key, _COUNT: build.call("max", build.column(_COUNT))}
        return build.select(most, build.union_all(held, counted), group_by=[key])

    def _require_the_tables_rows(self, pipeline: Pipeline, at_watermark: exp.Expr) -> None:
        """Without usable fingerprints, the rows at the watermark must equal the table's in the unchanged columns."""
        assert self._appended
        stored, intact = self._engine.scan(self._appended.table), self._intact(pipeline.data)
        intact = {name: was for name, was in intact.items() if name in stored.schema}
        sides = [
            build.select(
                {_FINGERPRINT: self._fingerprint(rows.schema, intact), "read": build.literal(read)},
                rows.name,
                where=where,
            )
            for rows, read, where in (
                (pipeline.rows, 1, build.all_of([at_watermark, has_outcome(Outcome.CHECKED)])),
                (stored, 0, at_watermark),
            )
        ]
        read, held = (build.count_where(build.equals(build.column("read"), side)) for side in (1, 0))
        groups = build.select(
            {"read": read, "held": held}, build.union_all(*sides), group_by=[build.column(_FINGERPRINT)]
        )
        matched = build.call("least", build.column("read"), build.column("held"))
        totals = {"read": build.call("sum", build.column("read")), "matched": build.call("sum", matched)}
        [found] = self._engine.fetch(build.select(totals, groups))
        if found["read"] and not found["read"] == found["matched"] <= self._held_count:
            raise DataError(
                "the columns have changed, and not all the rows at the watermark are in the table, so new ones can't "
                f"be told from loaded ones, and nothing was written; {self._appended.way_out}, or run a full refresh"
            )

    def require_unchanged_rows(self, staged: Staged, at_watermark: exp.Expr) -> None:
        """If a row that was read at the watermark is gone, a row that looks new may be that row with other values."""
        if self._appended is None or _IS_SEEN not in staged.rows.schema:
            return
        is_new = build.all_of([at_watermark, has_outcome(Outcome.CHECKED)])
        counts = {"new": build.count_where(is_new), "seen": build.count_where(build.column(_IS_SEEN))}
        [found] = self._engine.fetch(build.select(counts, staged.rows.name))
        if found["new"] and not 0 < self._held_count <= found["seen"]:
            mended = ". If the contract now reads rows that were bad, replay them first" * self._keeps_bad_rows
            raise DataError(
                f"{found['new']:,} rows at the watermark look new, but not all that were read there before are still "
                "as they were, so new ones can't be told from loaded ones, and nothing was written; "
                f"{self._appended.way_out}. If the source delivers each row only once, remove watermark_columns"
                f"{mended}"
            )

    def after(self, rows: str, data: Schema, at_watermark: exp.Expr, *, has_moved: bool) -> tuple[str, exp.Select]:
        """The covered columns to store, and the fingerprints at the watermark once these rows are in."""
        # Under a key or in a slice, a row that was replaced at the watermark and then returns is a change again.
        forgets = has_moved or self._ingestion.mode.traits.matches_stored_rows or self.is_outdated(data)
        held = None if forgets else self._held
        fresh = {
            c.name: {"type": str(c.type), "made_by": self._made_by(c.name)}
            for c in run_independent_columns(self._ingestion, data)
        }
        covered, key = self._covered if held else fresh, build.column(_HELD)
        fingerprinted = build.select({_HELD: self._fingerprint(data, covered)}, rows, where=at_watermark)
        counted = build.select({_HELD: key, _COUNT: build.count_rows()}, fingerprinted, group_by=[key])
        most = {"row_fingerprint": key, "row_count": build.call("max", build.column(_COUNT))}
        return json.dumps(covered), build.select(most, build.union_all(counted, *filter(None, [held])), group_by=[key])
