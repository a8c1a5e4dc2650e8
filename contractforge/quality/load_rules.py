"""The rules that a load passes or fails as a whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sqlglot import exp

from contractforge.contracts.quality import Severity
from contractforge.quality.checks import Check
from contractforge.quality.rule import RowsRead, Rule
from contractforge.sql import build


class RequiredColumns(Rule[tuple[str, ...]]):
    """The rows have each listed column."""

    key = "required_columns"
    severity = Severity.ABORT

    @property
    def only_warns(self) -> bool:
        return self.severity_of(self.key) is Severity.WARN

    def for_replay(self) -> tuple[str, ...]:
        return () if self.only_warns else self.setting

    def check_columns(self, names: Sequence[str]) -> Iterator[Check]:
        if self.setting:
            missing = [name for name in self.setting if name.lower() not in map(str.lower, names)]
            yield self.result(self.key, len(missing), f"the rows lack {', '.join(missing)}")


class MinRows(Rule[int | None]):
    """A load has at least this many rows to check."""

    key = "min_rows"
    severity = Severity.ABORT

    def for_replay(self) -> None:
        return None

    def check_count(self, count: int) -> Iterator[Check]:
        if (least := self.setting) is not None:
            yield self.result(self.key, max(least - count, 0), f"{count:,} rows, and {least:,} are required", count)


class MaxNullRatio(Rule[dict[str, float]]):
    """In each listed column, at most this share of a load's values is null."""

    key = "max_null_ratio"
    severity = Severity.WARN

    def for_replay(self) -> dict[str, float]:
        return {}

    def aggregates(self, rows: RowsRead) -> list[exp.Expr]:
        has_values = build.all_of([rows.is_checked, build.negate(rows.is_deletion), build.negate(rows.is_bad)])
        nulls = [build.all_of([has_values, build.is_null(build.column(name))]) for name in self.setting]
        return [build.count_where(condition) for condition in (has_values, *nulls)]

    def check_rows(self, rows: RowsRead, values: Sequence[Any]) -> Iterator[Check]:
        total, *null_counts = values
        for (name, limit), nulls in zip(self.setting.items(), null_counts, strict=True):
            ratio = nulls / (total or 1)
            message = f"{ratio:.2%} of {name} is null, above {limit:.2%}"
            yield self.result(f"{name}_max_null_ratio", nulls if ratio > limit else 0, message, ratio)
