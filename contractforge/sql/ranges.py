"""A range of one column's values, such as a window of time."""

from __future__ import annotations

from dataclasses import dataclass

from sqlglot import exp

from contractforge.sql import build
from contractforge.sql.types import Column


@dataclass(frozen=True)
class Range:
    """From `start` inclusive to `end` exclusive. Both are texts that cast to the column's type."""

    column: Column
    start: str
    end: str

    def holds(self, table: str | None = None) -> exp.Expr:
        """Whether a row is in the range. Null if the column is null."""
        value = build.column(self.column.name, table)
        start, end = (build.cast(build.literal(text), self.column.type) for text in (self.start, self.end))
        return build.all_of([build.operator(exp.GTE, value, start), build.operator(exp.LT, value, end)])
