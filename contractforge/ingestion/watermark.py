"""Loading only what lies past the stored mark.

Rows are read from the mark inclusive, since another row with the very same value may arrive later. Counted
fingerprints of the rows at the mark tell those from the ones already loaded.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.lookback import parse_lookback
from contractforge.engines.base import Engine, Relation
from contractforge.errors import ContractError
from contractforge.evidence.rows import FingerprintRow, StateRow
from contractforge.evidence.tables import Evidence, matching
from contractforge.ingestion.columns import INTERNAL_PREFIX, Naming, altered_columns
from contractforge.ingestion.quarantine import fingerprint, stable_columns
from contractforge.ingestion.staging import Outcome, Staged, has_outcome, set_outcome
from contractforge.ingestion.transforms import Computed, Pipeline
from contractforge.sql import build
from contractforge.sql.types import INTEGER_DIGITS, STRING, Kind, Schema, SqlType

_PRINT, _IS_NEW, _HELD, _COUNT = (f"{INTERNAL_PREFIX}{name}" for name in ("print", "is_unseen", "held", "count"))
_TIMES = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMP_NTZ)
_PATH = ["watermark_columns"]


@dataclass(frozen=True)
class Advance:
    state: StateRow
    fingerprints: Relation


class Watermark:
    def __init__(self, bundle: Bundle, engine: Engine, evidence: Evidence, state: StateRow) -> None:
        self._bundle = bundle
        self._engine = engine
        self._evidence = evidence
        self._state = state
        self._names = bundle.ingestion.watermark_columns
        stored = {name.lower(): part["value"] for name, part in json.loads(state.watermark_value or "{}").items()}
        if stored and stored.keys() != {name.lower() for name in self._names}:
            raise self._refusal(_PATH, f"the stored mark is on {', '.join(stored)}; to change that, run a full refresh")
        self._mark: list[str] = [str(stored[name.lower()]) for name in self._names] if stored else []

    def _refusal(self, path: list[str], message: str) -> ContractError:
        return ContractError(self._bundle.problems([(path, message)]))

    def _start(self, first: SqlType) -> str | None:
        """The least value of the first column that is read."""
        text = self._bundle.ingestion.lookback
        lookback = parse_lookback(text) if text else None
        is_number = first.kind in (*INTEGER_DIGITS, Kind.DECIMAL, Kind.DOUBLE, Kind.FLOAT)
        if lookback is not None and not (first.kind in _TIMES if isinstance(lookback, timedelta) else is_number):
            message = f"doesn't suit {self._names[0]}, which is {first}: a time takes a duration, and a number a number"
            raise self._refusal(["watermark_lookback"], message)
        if not self._mark or lookback is None:
            return next(iter(self._mark), None)
        if isinstance(lookback, timedelta):
            start = datetime.fromisoformat(self._mark[0]) - lookback
            return str(start.date() if first.kind is Kind.DATE else start)
        number = Decimal(self._mark[0]) - lookback
        return str(int(number)) if first.kind in INTEGER_DIGITS else format(number, "f")

    def narrow(self, source: Relation, naming: Naming) -> Relation:
        """Have the source skip earlier rows, where the column reaches the mark as the source has it."""
        first, altered = self._names[0].lower(), altered_columns(self._bundle.ingestion)
        origin = next((old for new, old in naming.renamed.items() if new.lower() == first), None)
        if origin is None or first in altered or source.schema[origin].type.is_nested:
            return source
        column = source.schema[origin]
        # An empty file's columns are all text, whatever they usually are.
        start = self._start(column.type) if column.type != STRING or not self._bundle.ingestion.lookback else None
        return self._engine.narrow(source, column, start) if start is not None else source

    def _compared(self, data: Schema, mark: Sequence[str]) -> tuple[exp.Expr, exp.Expr]:
        """Whether a row is past that mark, and whether it is at it. Several columns compare in their order."""
        pairs = [
            (build.column(n), build.cast(build.literal(text), data[n].type))
            for n, text in zip(self._names, mark, strict=True)
        ]
        equal = [build.equals(*pair) for pair in pairs]
        past = build.any_of(build.all_of([*equal[:at], build.operator(exp.GT, *pair)]) for at, pair in enumerate(pairs))
        return build.is_true(past), build.is_true(build.all_of(equal))

    @property
    def has_null(self) -> exp.Expr:
        return build.any_of(build.is_null(build.column(name)) for name in self._names)

    def _held(self) -> exp.Select | None:
        table = self._evidence.store.open(self._evidence.name(FingerprintRow.table))
        if table is None or self._state.watermark_rows_id is None:
            return None
        values = {_HELD: build.column("row_fingerprint"), _COUNT: build.column("row_count")}
        return build.select(
            values, self._engine.scan(table).name, where=matching(intent_id=self._state.watermark_rows_id)
        )

    def _fingerprinted(self, data: Schema) -> list[str]:
        """The columns that the stored fingerprints cover. A column added since doesn't make a row a new one."""
        return [name for name in json.loads(self._state.watermark_rows_columns or "[]") if name in data]

    def mark_already_loaded(self, pipeline: Pipeline) -> None:
        data = pipeline.data
        if nested := next((name for name in self._names if data[name].type.is_nested), None):
            raise self._refusal(_PATH, f"{nested} is {data[nested].type}, which has no order")
        lookback = self._bundle.ingestion.lookback and not pipeline.is_empty(self._engine, self._names[0])
        start = self._start(data[self._names[0]].type) if lookback else None
        is_new = build.literal(True)
        if self._mark:
            is_new, at_mark = self._compared(data, self._mark)
            # An adopted mark has no fingerprints, and the rows at it count as loaded.
            if held := self._held():
                is_new = build.any_of([is_new, self._is_another_copy(pipeline, at_mark, held)])
        pipeline.compute({_IS_NEW: Computed(_PATH, is_new)})
        wanted = [build.column(_IS_NEW), self.has_null]
        if start is not None:
            first = data[self._names[0]]
            wanted.append(
                build.operator(exp.GTE, build.column(first.name), build.cast(build.literal(start), first.type))
            )
        set_outcome(pipeline, _PATH[0], build.negate(build.any_of(wanted)), Outcome.ALREADY_LOADED)

    def _is_another_copy(self, pipeline: Pipeline, at_mark: exp.Expr, held: exp.Select) -> exp.Expr:
        data, printed = pipeline.data, build.column(_PRINT)
        counted = build.all_of([has_outcome(Outcome.CHECKED), at_mark])
        pipeline.compute({_PRINT: Computed(_PATH, build.case((counted, fingerprint(data, self._fingerprinted(data)))))})
        pipeline.join(held, build.equals(printed, build.column(_HELD)))
        copy = build.over(
            build.call("row_number"), [*build.columns(self._names).values(), printed], [build.ordered(printed)]
        )
        return build.all_of([counted, build.operator(exp.GT, copy, build.call("coalesce", build.column(_COUNT), 0))])

    def advance(self, staged: Staged) -> Advance | None:
        """The state after these rows, or None if they bring nothing past the mark. Quarantined rows count too."""
        data, engine = staged.data, self._engine
        read = build.all_of([build.negate(has_outcome(Outcome.FILTERED)), build.negate(self.has_null)])
        texts = {f"text{index}": build.cast(build.column(name), STRING) for index, name in enumerate(self._names)}
        newest = build.select(texts, staged.rows.name, where=build.all_of([read, build.column(_IS_NEW)]))
        newest = newest.order_by(*(build.ordered(build.column(name), descending=True) for name in self._names)).limit(1)
        if not (found := engine.fetch(newest)):
            return None
        mark = list(found[0].values())
        held = self._held() if mark == self._mark else None
        columns = self._fingerprinted(data) if held else stable_columns(self._bundle.ingestion, data)
        at_mark = build.select(
            {_HELD: fingerprint(data, columns)},
            staged.rows.name,
            where=build.all_of([read, self._compared(data, mark)[1]]),
        )
        counted: exp.Query = build.select(
            {_HELD: build.column(_HELD), _COUNT: build.count_rows()}, at_mark, group_by=[build.column(_HELD)]
        )
        most = {"row_fingerprint": build.column(_HELD), "row_count": build.call("max", build.column(_COUNT))}
        fingerprints = build.select(
            most, build.union_all(counted, held) if held else counted, group_by=[build.column(_HELD)]
        )
        value = {
            name: {"type": str(data[name].type), "value": text} for name, text in zip(self._names, mark, strict=True)
        }
        state = replace(
            self._state,
            watermark_column=",".join(self._names),
            watermark_value=json.dumps(value),
            watermark_rows_columns=json.dumps(columns),
        )
        return Advance(state, engine.define(fingerprints))
