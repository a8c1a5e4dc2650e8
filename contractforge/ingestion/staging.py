"""Adds to each row its outcome and its result under each rule, and materializes the rows for the rest of the run."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from enum import IntEnum

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.mentions import columns_in
from contractforge.contracts.quality import OnQualityFail
from contractforge.engines.base import Engine, Relation, count_rows
from contractforge.errors import DataError
from contractforge.ingestion import bad_values, deletion_flag, log_columns
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ingestion.needed_columns import row_mentions
from contractforge.ingestion.transforming.pipeline import KEPT, Computed, Pipeline
from contractforge.ingestion.volatility import volatile_columns
from contractforge.quality.registry import rules_on
from contractforge.quality.rule import Condition, applies_to_deletions, blaming_the_contract
from contractforge.sources.changes import ChangeKind
from contractforge.sql import build
from contractforge.sql.types import Schema

OUTCOME = f"{INTERNAL_PREFIX}outcome"
_RANK = f"{INTERNAL_PREFIX}rank"


class Outcome(IntEnum):
    CHECKED = 0
    FILTERED = 1
    ALREADY_LOADED = 2
    DEDUPLICATED = 3
    ERASED = 4


def has_outcome(outcome: Outcome) -> exp.Expr:
    return build.equals(build.column(OUTCOME), outcome.value)


def is_kept() -> exp.Expr:
    return build.negate(has_outcome(Outcome.FILTERED))


def verdict_column(index: int) -> str:
    return f"{INTERNAL_PREFIX}passes_{index}"


@dataclass(frozen=True)
class Staged:
    """Every row read, materialized, so that a source that changes during the run has no effect."""

    rows: Relation
    data: Schema
    rules: Sequence[Condition]
    on_fail: OnQualityFail

    def count(self, engine: Engine, where: exp.Expr) -> int:
        return count_rows(engine, self.rows, where)[0]

    def breaks(self, rule: Condition) -> exp.Expr:
        index = next(index for index, each in enumerate(self.rules) if each is rule)
        return build.negate(build.is_true(build.column(verdict_column(index))))

    @property
    def verdict_columns(self) -> list[str]:
        return [verdict_column(index) for index in range(len(self.rules))]

    @property
    def rejecting_rules(self) -> list[Condition]:
        return [rule for rule in self.rules if rule.effect(self.on_fail) is OnQualityFail.QUARANTINE]

    @property
    def is_rejected(self) -> exp.Expr:
        return build.any_of(self.breaks(rule) for rule in self.rejecting_rules)

    @property
    def is_deletion(self) -> exp.Expr:
        return deletion_flag.is_deletion(self.rows.schema)

    @property
    def is_accepted(self) -> exp.Expr:
        return build.all_of([has_outcome(Outcome.CHECKED), build.negate(self.is_rejected)])


def set_filter_outcome(pipeline: Pipeline) -> None:
    if log_columns.CHANGE in pipeline.rows.schema:
        _set_outcome_in_a_log(pipeline)
        return
    outcome = build.case((build.is_true(build.column(KEPT)), Outcome.CHECKED.value), otherwise=Outcome.FILTERED.value)
    pipeline.compute({OUTCOME: Computed(["filter_expression"], outcome)})
    if pipeline.bundle.ingestion.delete_when:  # the watermark and the deduplication need the flag
        flag_deletions(pipeline)
        if DELETES not in pipeline.rows.schema:  # an empty source has only the table's columns
            flag_deletions(pipeline, build.literal(False))


def _set_outcome_in_a_log(pipeline: Pipeline) -> None:
    """An update that takes a row out of the filter deletes it. A TRUNCATE has no values for a rule to judge."""
    is_dropped = build.negate(build.is_true(build.column(KEPT)))
    has_key = (build.is_not_null(build.column(key)) for key in pipeline.bundle.ingestion.keys if key in pipeline.data)
    leaves = build.all_of([is_dropped, log_columns.is_a(ChangeKind.UPDATE), *has_key])
    is_skipped = build.any_of([log_columns.is_a(ChangeKind.TRUNCATE), build.all_of([is_dropped, build.negate(leaves)])])
    outcome = build.case((is_skipped, Outcome.FILTERED.value), otherwise=Outcome.CHECKED.value)
    pipeline.compute({OUTCOME: Computed(["filter_expression"], outcome)})
    flag_deletions(pipeline, leaves)


def flag_deletions(pipeline: Pipeline, known: exp.Expr | None = None) -> None:
    """Add the column `DELETES`. `known` matches rows that are deletions whatever the contract says today."""
    ingestion, is_checked = pipeline.bundle.ingestion, has_outcome(Outcome.CHECKED)
    if conditions := list(filter(None, [known, deletion_flag.condition(ingestion, pipeline.rows.schema)])):
        path = [ingestion.deletion_key]
        pipeline.compute_conditions({DELETES: Computed(path, build.case((is_checked, build.any_of(conditions))))})
        pipeline.compute({DELETES: Computed(path, build.is_true(build.column(DELETES)))})


def set_outcome(pipeline: Pipeline, key: str, condition: exp.Expr, outcome: Outcome) -> None:
    applies = build.all_of([has_outcome(Outcome.CHECKED), condition])
    pipeline.compute({OUTCOME: Computed([key], build.case((applies, outcome.value), otherwise=build.column(OUTCOME)))})


def load_again(pipeline: Pipeline, key: str, condition: exp.Expr) -> None:
    applies = build.all_of([has_outcome(Outcome.ALREADY_LOADED), condition])
    outcome = build.case((applies, Outcome.CHECKED.value), otherwise=build.column(OUTCOME))
    pipeline.compute({OUTCOME: Computed([key], outcome)})


def ranking_columns(ingestion: Ingestion) -> list[str]:
    """The columns by which the deduplication groups and orders rows."""
    rule = ingestion.transform.deduplicate
    return [*rule.keys, *(name for each in rule.order_by for name in columns_in(each.term()))] if rule else []


def deduplicate(pipeline: Pipeline) -> None:
    ingestion, data = pipeline.bundle.ingestion, pipeline.data
    if (rule := ingestion.transform.deduplicate) is None:
        return
    # The row's own values break ties, so that the winner doesn't depend on the order in which rows were read.
    volatile = volatile_columns(ingestion)
    ties = [build.comparable(build.column(c.name), c.type) for c in data if c.name.lower() not in volatile]
    ties = [build.column(DELETES), *ties] if DELETES in pipeline.rows.schema else ties
    order = [*(ordering.term() for ordering in rule.order_by), *(build.ordered(tie, descending=True) for tie in ties)]
    group = [build.column(OUTCOME), *(build.comparable(build.column(key), data[key].type) for key in rule.keys)]
    keyed = []
    if bad_values.REASON in pipeline.rows.schema:  # a bad row competes only if its rank is certain, and loses a tie
        is_unranked = bad_values.is_unranked(pipeline.rows.schema, ranking_columns(ingestion))
        group, keyed = [*group, is_unranked], [build.negate(is_unranked)]
        order.insert(len(rule.order_by), build.ordered(bad_values.is_bad(pipeline.rows.schema)))
    rank = build.over(build.call("row_number"), group, order)
    pipeline.compute({_RANK: Computed(["transform", "deduplicate"], rank)})
    # Rows with a null key are not duplicates of each other: each goes on to fail not_null.
    keyed += [build.is_not_null(build.column(key)) for key in ingestion.keys]
    is_repeat = build.all_of([build.operator(exp.GT, build.column(_RANK), 1), *keyed])
    set_outcome(pipeline, "transform", is_repeat, Outcome.DEDUPLICATED)


def judge(pipeline: Pipeline, accepted: Set[str] = frozenset()) -> list[Condition]:
    """Add a column for each rule's condition. Filtered and deduplicated rows skip the rules, which may fail on them."""
    ingestion, checked = pipeline.bundle.ingestion, has_outcome(Outcome.CHECKED)
    with blaming_the_contract(pipeline.bundle):
        rules = [
            condition for rule in rules_on(ingestion, pipeline.data) for condition in rule.conditions(pipeline.data)
        ]
    rules = [replace(rule, is_accepted=rule.name.lower() in accepted) for rule in rules]
    if DELETES not in pipeline.rows.schema:
        flag_deletions(pipeline)
    deletes, verdicts = DELETES in pipeline.rows.schema, {}
    for index, rule in enumerate(rules):
        # A row's parent is often deleted before the row is.
        skips_deletions = deletes and (rule.unless_in or not applies_to_deletions(ingestion, columns_in(rule.passes)))
        skipped = [(build.column(DELETES), True)] if skips_deletions else []
        passes = build.case(*skipped, (checked, rule.passes), otherwise=True)
        verdicts[verdict_column(index)] = Computed(rule.path, passes)
    if bad_values.REASON in pipeline.rows.schema:  # no other rule judges a bad row, whose nulls are not its values
        is_bad = build.all_of([checked, bad_values.is_bad(pipeline.rows.schema)])
        verdicts = {n: Computed(v.path, build.case((is_bad, True), otherwise=v.value)) for n, v in verdicts.items()}
        verdicts[verdict_column(len(rules))] = Computed(bad_values.RULE.path, build.negate(is_bad))
        rules.append(bad_values.RULE)
    pipeline.compute_conditions(verdicts)
    return rules


def plan_verdicts(pipeline: Pipeline) -> None:
    """Type-check the rules and the deduplication, if the rows have the columns that they name."""
    set_filter_outcome(pipeline)
    if all(name in pipeline.data for _, name in row_mentions(pipeline.bundle.ingestion)):
        deduplicate(pipeline)
        judge(pipeline)
    else:
        flag_deletions(pipeline)


def stage(engine: Engine, pipeline: Pipeline, rules: Sequence[Condition]) -> Staged:
    kept = [name for name in pipeline.rows.schema.names if name not in (KEPT, _RANK)]
    rows = engine.materialize(build.select(build.columns(kept), pipeline.rows.name))
    rules = [
        bad_values.with_causes(engine, rows, has_outcome(Outcome.CHECKED)) if r is bad_values.RULE else r for r in rules
    ]
    return Staged(rows, pipeline.data, rules, pipeline.bundle.ingestion.on_quality_fail)


def filtered_deletions(engine: Engine, staged: Staged, ingestion: Ingestion) -> list[str]:
    """A warning if the filter drops deletions, which often lack the values that the filter tests."""
    if not ingestion.filter_expression or (deletes := deletion_flag.condition(ingestion, staged.rows.schema)) is None:
        return []
    try:
        count = staged.count(engine, build.all_of([has_outcome(Outcome.FILTERED), deletes]))
    except DataError:  # the deletion condition can't be computed on the filtered rows
        return []
    return [f"filter_expression drops {count:,} deletions, so their keys stay current; let them through"] * bool(count)
