"""Counting the staged rows by outcome, and applying the quality rules to them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine
from contractforge.ingestion import log_columns
from contractforge.ingestion.bad_values import is_bad
from contractforge.ingestion.staging import Outcome, Staged, has_outcome
from contractforge.ledger.rows import Counts
from contractforge.quality import registry
from contractforge.quality.checks import Check
from contractforge.quality.examples import Examples
from contractforge.quality.rule import RowsRead
from contractforge.sql import build


@dataclass(frozen=True)
class Tally:
    by_outcome: dict[Outcome, int]
    rejected: int
    all_null: frozenset[str]
    """The columns that are null in every row to be written."""
    checks: list[Check]

    @property
    def counts(self) -> Counts:
        return Counts(
            rows_read=sum(self.by_outcome.values()),
            rows_filtered=self.by_outcome[Outcome.FILTERED],
            rows_already_loaded=self.by_outcome[Outcome.ALREADY_LOADED],
            rows_deduplicated=self.by_outcome[Outcome.DEDUPLICATED],
            rows_erased=self.by_outcome[Outcome.ERASED],
            rows_quarantined=self.rejected,
        )

    @property
    def accepted(self) -> int:
        return self.by_outcome[Outcome.CHECKED] - self.rejected


def tally(engine: Engine, staged: Staged, ingestion: Ingestion, examples: Examples | None = None) -> Tally:
    """One query computes the counts and all the rules' aggregates, however many rules there are."""
    is_checked, rules = has_outcome(Outcome.CHECKED), registry.rules_on(ingestion, staged.rows.schema)
    rows = RowsRead(
        engine,
        staged.rows,
        is_checked,
        staged.is_rejected,
        staged.is_deletion,
        is_bad=is_bad(staged.rows.schema),
        place_in_log=(log_columns.POSITION,) if log_columns.CHANGE in staged.rows.schema else (),
    )
    is_null = [build.all_of([is_checked, build.is_null(build.column(name))]) for name in staged.data.names]
    counted = [map(has_outcome, Outcome), [staged.is_rejected], is_null, map(staged.breaks, staged.rules)]
    groups = [*([*map(build.count_where, group)] for group in counted), *(rule.aggregates(rows) for rule in rules)]
    outcomes, [rejected], nulls, failures, *aggregates = _fetch_groups(engine, staged, groups)

    by_outcome = dict(zip(Outcome, outcomes, strict=True))
    total = by_outcome[Outcome.CHECKED]
    checks = registry.check_count(ingestion, total + by_outcome[Outcome.ERASED])
    for condition, count in zip(staged.rules, failures, strict=True):
        effect, message = condition.effect(staged.on_fail), f"{condition.reason} ({count:,} of {total:,} rows)"
        if examples and count and condition.shown:
            keys, judged = _row_names(ingestion), condition.shown
            if condition.unless_in:  # its values are keys too
                keys, judged = [*keys, *judged], ()
            message += examples.of_failures(staged.rows, keys, judged, staged.breaks(condition))
        checks.append(Check(condition.name, condition.severity, effect, count, message, count, condition.binding))
    for rule, values in zip(rules, aggregates, strict=True):
        checks += rule.check_rows(rows, values)
    all_null = frozenset(name.lower() for name, count in zip(staged.data.names, nulls, strict=True) if count == total)
    return Tally(by_outcome, rejected, all_null, checks)


def _row_names(ingestion: Ingestion) -> Sequence[str]:
    """The columns by which a user would look for a row."""
    return (ingestion.keys or ingestion.grain or ingestion.quality_rules.unique_key or ingestion.replace_by)[:3]


def _fetch_groups(engine: Engine, staged: Staged, groups: Sequence[Sequence[exp.Expr]]) -> list[list[Any]]:
    """The values of the aggregates, grouped as they were given."""
    outputs = {f"n{g}_{i}": value for g, group in enumerate(groups) for i, value in enumerate(group)}
    [found] = engine.fetch(build.select(outputs, staged.rows.name))
    return [[found[f"n{g}_{i}"] for i in range(len(group))] for g, group in enumerate(groups)]
