"""Merging the quality results and schema changes of several windows, so that they read as one load's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from contractforge.ledger.rows import QualityRow, Row, RunRow, SchemaChangeRow

_WORST_FIRST = ("FAILED", "ACCEPTED", "WARNED", "PASSED")


def findings_of_windows(rows: Sequence[Row], started: datetime) -> list[Sequence[Row]]:
    """`rows` are all the rows that the step wrote, which may include rows of an earlier, killed run."""
    runs = (row for row in rows if isinstance(row, RunRow) and row.window_start and row.started_at_utc >= started)
    labels = {run.run_id: run.window_label for run in runs}
    if len(labels) < 2:
        return []
    own = [row for row in rows if row.run_id in labels]
    by_rule: dict[str, list[QualityRow]] = defaultdict(list)
    for row in own:
        if isinstance(row, QualityRow):
            by_rule[row.rule_name].append(row)
    changes = {(row.change_type, row.column_name): row for row in own if isinstance(row, SchemaChangeRow)}
    return [[_merged(results, labels) for results in by_rule.values()], list(changes.values())]


def _merged(results: Sequence[QualityRow], labels: dict[str, str | None]) -> QualityRow:
    """One rule's worst result, with the failing rows of all windows."""
    worst = min(results, key=lambda row: _WORST_FIRST.index(row.status) if row.status in _WORST_FIRST else 0)
    others = sum(bool(row.failed_count) for row in results) - 1
    more = f"; {others:,} more {'window has' if others == 1 else 'windows have'} such rows" if others > 0 else ""
    message = worst.message and f"in the window {labels[worst.run_id]}: {worst.message}{more}"
    return replace(worst, failed_count=sum(row.failed_count for row in results), message=message)
