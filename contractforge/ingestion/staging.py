"""Giving each row its outcome so far and its verdict under each rule, and fixing the rows for the rest of the run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from sqlglot import exp

from contractforge.contracts.quality import OnQualityFail
from contractforge.engines.base import Engine, Relation
from contractforge.ingestion.columns import INTERNAL_PREFIX, row_mentions, volatile_columns
from contractforge.ingestion.rules import Rule, row_rules
from contractforge.ingestion.transforms import KEPT, Computed, Pipeline
from contractforge.sql import build
from contractforge.sql.types import Schema

OUTCOME = f"{INTERNAL_PREFIX}outcome"
_RANK = f"{INTERNAL_PREFIX}rank"


class Outcome(IntEnum):
    CHECKED = 0
    FILTERED = 1
    ALREADY_LOADED = 2
    DEDUPLICATED = 3


def has_outcome(outcome: Outcome) -> exp.Expr:
    return build.equals(build.column(OUTCOME), outcome.value)


def _verdict(index: int) -> str:
    return f"{INTERNAL_PREFIX}passes_{index}"


@dataclass(frozen=True)
class Staged:
    """Every row read, once and for all. A source that changes afterwards changes nothing here."""

    rows: Relation
    data: Schema
    rules: Sequence[Rule]
    on_fail: OnQualityFail

    def breaks(self, rule: Rule) -> exp.Expr:
        index = next(index for index, each in enumerate(self.rules) if each is rule)
        return build.negate(build.is_true(build.column(_verdict(index))))

    @property
    def rejecting_rules(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.effect(self.on_fail) is OnQualityFail.QUARANTINE]

    @property
    def is_rejected(self) -> exp.Expr:
        return build.any_of(self.breaks(rule) for rule in self.rejecting_rules)

    @property
    def is_accepted(self) -> exp.Expr:
        return build.all_of([has_outcome(Outcome.CHECKED), build.negate(self.is_rejected)])


def mark_filtered(pipeline: Pipeline) -> None:
    outcome = build.case((build.is_true(build.column(KEPT)), Outcome.CHECKED.value), otherwise=Outcome.FILTERED.value)
    pipeline.compute({OUTCOME: Computed(["filter_expression"], outcome)})


def set_outcome(pipeline: Pipeline, key: str, condition: exp.Expr, outcome: Outcome) -> None:
    applies = build.all_of([has_outcome(Outcome.CHECKED), condition])
    pipeline.compute({OUTCOME: Computed([key], build.case((applies, outcome.value), otherwise=build.column(OUTCOME)))})


def deduplicate(pipeline: Pipeline) -> None:
    ingestion, data = pipeline.bundle.ingestion, pipeline.data
    if (rule := ingestion.transform.deduplicate) is None:
        return
    # The row's own values break ties, so that the winner doesn't depend on the order in which rows were read.
    volatile = volatile_columns(ingestion)
    ties = [build.comparable(build.column(c.name), c.type) for c in data if c.name.lower() not in volatile]
    order = [*(ordering.term() for ordering in rule.order_by), *(build.ordered(tie, descending=True) for tie in ties)]
    group = [build.column(OUTCOME), *(build.comparable(build.column(key), data[key].type) for key in rule.keys)]
    pipeline.compute(
        {_RANK: Computed(["transform", "deduplicate"], build.over(build.call("row_number"), group, order))}
    )
    # Rows without a key are no versions of one another: each goes on to fail not_null.
    keyed = [build.negate(build.is_null(build.column(key))) for key in ingestion.keys]
    is_repeat = build.all_of([build.operator(exp.GT, build.column(_RANK), 1), *keyed])
    set_outcome(pipeline, "transform", is_repeat, Outcome.DEDUPLICATED)


def judge(pipeline: Pipeline) -> list[Rule]:
    """Add each rule's verdict. Rows already set aside pass unseen, since a rule may not be computable on them."""
    rules = row_rules(pipeline.bundle.ingestion, pipeline.data)
    pipeline.compute_conditions(
        {
            _verdict(index): Computed(
                rule.path, build.case((has_outcome(Outcome.CHECKED), rule.passes), otherwise=True)
            )
            for index, rule in enumerate(rules)
        }
    )
    return rules


def plan_verdicts(pipeline: Pipeline) -> None:
    """Type-check the rules and the deduplication, if the rows have the columns that they name."""
    if all(name in pipeline.data for _, name in row_mentions(pipeline.bundle.ingestion)):
        mark_filtered(pipeline)
        deduplicate(pipeline)
        judge(pipeline)


def stage(engine: Engine, pipeline: Pipeline, rules: Sequence[Rule]) -> Staged:
    kept = [name for name in pipeline.rows.schema.names if name not in (KEPT, _RANK)]
    rows = engine.materialize(build.select(build.columns(kept), pipeline.rows.name))
    return Staged(rows, pipeline.data, rules, pipeline.bundle.ingestion.on_quality_fail)
