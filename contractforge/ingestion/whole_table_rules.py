"""Applies `min_rows`, `unique_key` and `max_null_ratio` to the whole table, when a load computes only a part of it."""

from __future__ import annotations

from contractforge.contracts.ingestion import Ingestion, Mode
from contractforge.contracts.quality import QualityRules
from contractforge.engines.base import Engine, Relation
from contractforge.ingestion import quality
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ingestion.modes.rewrite import rows_after
from contractforge.ingestion.staging import OUTCOME, Outcome, Staged, has_outcome
from contractforge.quality.checks import Check
from contractforge.sql import build
from contractforge.sql.types import Schema

_KEYS = ("min_rows", "unique_key", "max_null_ratio")


def _settings(rules: QualityRules) -> dict[str, object]:
    return {key: getattr(rules, key) for key in _KEYS}


def are_set(ingestion: Ingestion) -> bool:
    return _settings(ingestion.quality_rules) != _settings(QualityRules())


def disabled(ingestion: Ingestion) -> Ingestion:
    rules = ingestion.quality_rules.model_copy(update=_settings(QualityRules()))
    return ingestion.model_copy(update={"quality_rules": rules})


def check(engine: Engine, ingestion: Ingestion, staged: Staged, others: Relation) -> list[Check]:
    """Judge the staged rows together with `others`, the stored rows of the slices that stay, which have passed."""
    data = build.columns(staged.data.names)
    passed = dict.fromkeys(staged.verdict_columns, build.literal(True))
    is_judged = build.all_of([has_outcome(Outcome.CHECKED), build.negate(staged.is_deletion)])
    outcome = {OUTCOME: build.literal(Outcome.CHECKED.value)}
    rows = build.union_all(
        build.select(data | build.columns(passed) | outcome, staged.rows.name, where=is_judged),
        build.select(data | passed | outcome, others.name),
    )
    return _judged(engine, ingestion, Staged(engine.define(rows), Schema(()), staged.rules, staged.on_fail))


def check_after(ingestion: Ingestion, batch: Batch, change: Change) -> list[Check]:
    """Judge the rows that are current once the change is written. A load that changes none judges nothing anew."""
    if not are_set(ingestion) or (batch.current and not change.write):
        return []
    flag, outcome = ingestion.mode.traits.current_flag, {OUTCOME: build.literal(Outcome.CHECKED.value)}
    is_current = build.column(flag) if flag else None
    rows = build.select(build.columns(batch.table.names) | outcome, rows_after(batch, change.write), where=is_current)
    whole = Staged(batch.engine.define(rows), Schema(()), (), ingestion.on_quality_fail)
    return _judged(batch.engine, ingestion.model_copy(update={"mode": Mode.APPEND}), whole)


def _judged(engine: Engine, ingestion: Ingestion, whole: Staged) -> list[Check]:
    kept = _settings(ingestion.quality_rules) | {"severities": ingestion.quality_rules.severities}
    alone = ingestion.model_copy(update={"quality_rules": QualityRules().model_copy(update=kept)})
    of_rows = {rule.name for rule in whole.rules}
    return [found for found in quality.tally(engine, whole, alone).checks if found.name not in of_rows]
