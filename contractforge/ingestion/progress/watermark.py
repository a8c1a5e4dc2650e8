"""Loading only what lies past the stored watermark."""

from __future__ import annotations

import json
import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.lookback import parse_lookback
from contractforge.engines.base import Engine
from contractforge.errors import ContractError, SqlError
from contractforge.ingestion.columns import INTERNAL_PREFIX, unaltered_origin
from contractforge.ingestion.progress.appended_rows import AppendedRows
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.progress.boundary import Boundary
from contractforge.ingestion.progress.order import WatermarkOrder
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.staging import Outcome, Staged, is_kept, set_outcome
from contractforge.ingestion.text_order import require_sortable
from contractforge.ingestion.transforming.pipeline import Computed, Pipeline
from contractforge.ingestion.volatility import stable_columns
from contractforge.ledger.rows import StateRow, now
from contractforge.sources.request import Least, Wanted
from contractforge.sql import build
from contractforge.sql.types import (
    DATETIME_KINDS,
    FLOAT_KINDS,
    INTEGER_DIGITS,
    NUMBER_KINDS,
    STRING,
    TIMESTAMP_KINDS,
    Kind,
    Schema,
    SqlType,
    parse_type,
)

_IS_NEW = f"{INTERNAL_PREFIX}is_unseen"
_PATH = ["watermark_columns"]


class Watermark(Progress):
    def __init__(
        self, bundle: Bundle, engine: Engine, record: RunRecord, state: StateRow, appended: AppendedRows | None
    ) -> None:
        self._appended = appended
        self._bundle = bundle
        self._engine = engine
        self._record = record
        self._names = bundle.ingestion.watermark_columns
        self._boundary = Boundary(bundle.ingestion, engine, record.history, state, appended)
        record.run.watermark_column = ",".join(self._names)
        record.run.watermark_previous = record.run.watermark_current = state.watermark_value
        try:
            parts = json.loads(state.watermark_value or "{}").items()
            stored = {
                name.lower(): (str(part["value"]), parse_type(part.get("type") or "string")) for name, part in parts
            }
        except (ValueError, AttributeError, KeyError, TypeError, SqlError):
            raise self._refusal(
                _PATH, "the stored watermark is not in a form that can be read; run a full refresh"
            ) from None
        if stored and stored.keys() != {name.lower() for name in self._names}:
            raise self._refusal(
                _PATH, f"the stored watermark is on {', '.join(stored)}; to change that, run a full refresh"
            )
        if any(kind.kind in FLOAT_KINDS and not math.isfinite(float(text)) for text, kind in stored.values()):
            raise self._refusal(
                _PATH, "the stored watermark is NaN or infinite, and no row is past it; run a full refresh"
            )
        self._stored = [stored[name.lower()][0] for name in self._names] if stored else []
        self._order = WatermarkOrder(self._names, {name: sql_type for name, (_, sql_type) in stored.items()})

    def _refusal(self, path: list[str], message: str) -> ContractError:
        return ContractError(self._bundle.problems([(path, message)]))

    def _start(self, first: SqlType, latest: str | None = None) -> str | None:
        """The least value of the first column that is read. `latest` stands in for the stored watermark."""
        latest = next(iter(self._stored), None) if latest is None else latest
        text = self._bundle.ingestion.lookback
        lookback = parse_lookback(text) if text else None
        is_number = first.kind in NUMBER_KINDS
        if lookback is not None and not (
            first.kind in DATETIME_KINDS if isinstance(lookback, timedelta) else is_number
        ):
            message = f"doesn't suit {self._names[0]}, which is {first}: a time takes a duration, and a number a number"
            raise self._refusal(["watermark_lookback"], message)
        if latest is None or lookback is None:
            return latest
        if isinstance(lookback, timedelta):
            moment = datetime.fromisoformat(latest)
            start = moment - min(lookback, moment - datetime.min.replace(tzinfo=moment.tzinfo))
            return str(start.date() if first.kind is Kind.DATE else start)
        number = Decimal(latest) - lookback
        return str(int(number)) if first.kind in INTEGER_DIGITS else format(number, "f")

    def narrow(self, wanted: Wanted) -> Wanted:
        cursor = self._for_an_api() if self._bundle.ingestion.source.incremental else None
        return replace(wanted, least=self._lower_bound, watermark=cursor)

    def _lower_bound(self, source: Schema) -> Least | None:
        """The least value for the source to read, if no transform changes the column before it is compared."""
        first = self._names[0]
        if (column := unaltered_origin(self._bundle.ingestion, source, first)) is None:
            return None
        # Text and fractions are read whole, so that values which sort wrongly or not at all are noticed.
        if (
            column.type.kind in (Kind.STRING, *FLOAT_KINDS)
            or column.type.is_nested
            or self._order.type_of(first, column.type) != column.type
        ):
            return None
        start = self._start(column.type)
        return None if start is None else (column, start)

    def _for_an_api(self, latest: str | None = None) -> str | None:
        """The watermark to send to an API: a time in ISO 8601, and text as the API gave it."""
        if not self._stored:
            return None
        stored = self._order.stored_types[self._names[0].lower()]
        start = str(self._start(stored, latest))
        if stored.kind not in TIMESTAMP_KINDS:
            return start
        moment = datetime.fromisoformat(start)
        text = (moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment).isoformat()
        return f"{text}Z" if stored.kind is Kind.TIMESTAMP else text

    def flag_loaded_rows(self, pipeline: Pipeline) -> None:
        data, first = pipeline.data, self._names[0]
        if nested := next((name for name in self._names if data[name].type.is_nested), None):
            raise self._refusal(_PATH, f"{nested} is {data[nested].type}, which has no order")
        looks_back = self._bundle.ingestion.lookback and not pipeline.is_empty(self._engine, first)
        start = self._start(self._order.type_of(first, data[first].type)) if looks_back else None
        is_new = build.literal(True)
        if self._stored:
            has_key = self._appended is None or bool(self._appended.identity)
            is_unseen = self._boundary.is_unseen(
                pipeline, self._order.is_at(data, self._stored), can_read_again=has_key
            )
            is_new = build.any_of([self._order.is_past(data, self._stored), is_unseen])
        pipeline.compute({_IS_NEW: Computed(_PATH, is_new)})
        wanted = [build.column(_IS_NEW), self._order.is_unordered(data)]
        if start is not None:
            wanted.append(build.operator(exp.GTE, build.column(first), self._order.value(data, first, start)))
        set_outcome(pipeline, _PATH[0], build.negate(build.any_of(wanted)), Outcome.ALREADY_LOADED)
        if self._appended:
            self._appended.flag_stored_rows(pipeline, self._order, self._stored)

    def _require_new_rows(self, staged: Staged) -> list[str]:
        """Stop an append that might load a row twice. Otherwise return its warnings."""
        if self._appended is None:
            return []
        stable = stable_columns(self._bundle.ingestion, staged.data)
        if self._names[0] not in stable:
            return [f"{self._names[0]} comes from the clock or from chance, so every run appends all the rows again"]
        if self._appended.identity:
            return self._appended.warnings(staged)
        self._appended.require_no_overlap(staged, self._order)
        if self._stored:
            self._boundary.require_unchanged_rows(staged, self._order.is_at(staged.data, self._stored))
        return []

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        """Quarantined rows move the watermark too."""
        checkpoint = self._next_checkpoint(staged, checkpoint)
        self._record.warnings += self._require_new_rows(staged)
        return checkpoint

    def read_again(self, staged: Staged) -> exp.Expr:
        """The rows of the lookback, and the rows that are neither before nor after a watermark."""
        return build.literal(True) if self._bundle.ingestion.lookback else self._order.is_unordered(staged.data)

    def _next_checkpoint(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        data, engine, rows = staged.data, self._engine, staged.rows.name
        read = build.all_of([is_kept(), build.negate(self._order.is_unordered(data))])
        for index, name in enumerate(self._names):
            if data[name].type == STRING:
                values = [build.column(name), *map(build.literal, self._stored[index : index + 1])]
                require_sortable(engine, name, *(build.select({"text": value}, rows, where=read) for value in values))

        counted: exp.Expr = build.column(_IS_NEW)
        if self._stored and self._boundary.is_outdated(data):  # fingerprint the rows at the watermark again
            counted = build.any_of([counted, self._order.is_at(data, self._stored)])
        kinds = {name: self._order.type_of(name, data[name].type) for name in self._names}
        if (watermark := self._order.greatest(engine, staged.rows, build.all_of([is_kept(), counted]))) is None:
            return checkpoint
        at_watermark = build.all_of([is_kept(), self._order.is_at(data, watermark)])
        covered, fingerprints = self._boundary.after(rows, data, at_watermark, has_moved=watermark != self._stored)
        value = {
            name: {"type": str(kinds[name]), "value": text} for name, text in zip(self._names, watermark, strict=True)
        }
        state = replace(
            checkpoint.state,
            watermark_column=",".join(self._names),
            watermark_value=json.dumps(value),
            watermark_rows_columns=covered,
        )
        first = self._names[0]
        if kinds[first].kind in DATETIME_KINDS and (
            watermark[0].startswith("+") or watermark[0][:4] > str(now().year + 1)
        ):
            self._record.warnings.append(
                f"the watermark is now {watermark[0]}, and no earlier row will load; "
                f"if that {first} is wrong, mend or filter it and run a full refresh"
            )
        return replace(checkpoint, state=state, watermark_fingerprints=engine.define(fingerprints))
