"""The one result of a run that loads many windows."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from contractforge.ledger.rows import DRY_RUN, Counts
from contractforge.results import IngestResult
from contractforge.step_result import Status
from contractforge.windows.reports import WindowReport
from contractforge.windows.spans import Window

MOST_LISTED = 50
_LONGEST_SUMMARY, _LISTED_SLICES = 300, 20
_WORST_FIRST = ("FAILED", "QUARANTINED", "WARNED", "PASSED")


@dataclass(kw_only=True)
class WindowedResult(IngestResult):
    """The row counts are totals, and `window_start` and `window_end` span the windows that were tried.

    `run_id` and the other values of one load are those of the first window that failed, or else of the last window.
    """

    windows_planned: int = 0
    windows_loaded: int = 0
    windows_skipped: int = 0
    windows_failed: int = 0
    windows_left: int = 0
    """The windows that were not tried because an earlier window failed."""
    windows: list[dict[str, Any]] = field(default_factory=list)
    """At most 50 `WindowReport`s, in order: the failed windows, and the latest of the others."""

    def summary(self) -> str:
        if not self.windows_planned or (self.windows_planned == 1 and self.windows_skipped):
            return super().summary()
        if self.windows_planned == 1:
            return f"window {self.window_label}: {super().summary()}"
        others = {"skipped": self.windows_skipped, "failed": self.windows_failed, "not tried": self.windows_left}
        notes = ", ".join(f"{count:,} {name}" for name, count in others.items() if count)
        return f"{self.windows_planned:,} windows{f' ({notes})' if notes else ''}: {super().summary()}"


def without_windows(result: IngestResult) -> WindowedResult:
    return WindowedResult(**{each.name: getattr(result, each.name) for each in fields(IngestResult)})


class Totals:
    """Adds up the windows' results as they come."""

    def __init__(self, planned: int = 0) -> None:
        self._planned = planned
        self._reports: list[WindowReport] = []
        self._results: list[IngestResult] = []
        self._labels_by_warning: dict[str, list[str]] = {}

    @property
    def has_rows(self) -> bool:
        return any(result.rows_written for result in self._results)

    @property
    def has_committed(self) -> bool:
        return any(result.write_committed for result in self._results)

    def add(self, window: Window, result: IngestResult) -> WindowReport:
        counts = {name: result[name] for name in ("rows_read", "rows_written", "rows_quarantined", "rows_overwritten")}
        summary = (result.error_message or result.summary()).strip().partition("\n")[0][:_LONGEST_SUMMARY]
        place = len(self._reports) + 1, self._planned, window.label, window.start.isoformat(), window.end.isoformat()
        self._reports.append(WindowReport(*place, str(result.status), result.run_id, **counts, summary=summary))
        self._results.append(result)
        for warning in dict.fromkeys(result.warnings):
            self._labels_by_warning.setdefault(warning, []).append(window.label)
        return self._reports[-1]

    def result(self, warnings: list[str]) -> WindowedResult:
        """The combined result. `warnings` are about the run as a whole."""
        results = self._results
        failed = [result for result in results if result.error_type]
        skipped = [result for result in results if result.skip_reason not in (None, DRY_RUN)]
        total = without_windows(failed[0] if failed else results[-1])
        for count in fields(Counts):
            setattr(total, count.name, sum(result[count.name] for result in results))
        if total.dry_run and total.full_refresh:  # each window would replace the same rows
            total.rows_overwritten = max(result.rows_overwritten for result in results)
        total.windows_planned, total.windows_left = self._planned, self._planned - len(results)
        total.windows_failed, total.windows_skipped = len(failed), len(skipped)
        total.windows_loaded = 0 if total.dry_run else len(results) - len(failed) - len(skipped)
        total.windows = [asdict(report) for report in self._listed()]
        total.warnings = [*warnings, *self._warnings(known=warnings)]
        if len(results) > 1:
            self._span_the_loads(total)
        if not failed and len(skipped) < len(results):
            total.status, total.skip_reason = (Status.SKIPPED, DRY_RUN) if total.dry_run else (Status.SUCCESS, None)
        return total

    def _span_the_loads(self, total: WindowedResult) -> None:
        results, first = self._results, self._results[0]
        total.window_start = min(result.window_start for result in results if result.window_start)
        total.window_end = max(result.window_end for result in results if result.window_end)
        total.started_at_utc, total.finished_at_utc = first.started_at_utc, results[-1].finished_at_utc
        total.duration_seconds = round(sum(result.duration_seconds or 0 for result in results), 3)
        total.table_version_before, total.watermark_previous = first.table_version_before, first.watermark_previous
        total.table_version_after = results[-1].table_version_after
        total.write_committed, total.full_refresh = self.has_committed, first.full_refresh
        total.alterations = list(dict.fromkeys(each for result in results for each in result.alterations))
        if replaced := [result.slices_replaced for result in results if result.slices_replaced is not None]:
            slices = [each for result in results for each in json.loads(result.slices_json or "[]")]
            most_lost = sorted(slices, key=lambda each: -each["rows_before"])[:_LISTED_SLICES]
            total.slices_replaced, total.slices_json = sum(replaced), json.dumps(most_lost, ensure_ascii=False)
        if accepting := [result for result in results if result.accepted_rules]:
            names = dict.fromkeys(name for result in accepting for name in result.accepted_rules)
            total.accepted_rules_json = json.dumps(list(names), ensure_ascii=False)
            total.accepted_by = accepting[0].accepted_by
        statuses = {result.quality_status for result in results}
        total.quality_status = next((each for each in _WORST_FIRST if each in statuses), total.quality_status)

    def _listed(self) -> list[WindowReport]:
        by_rank = sorted(self._reports, key=lambda report: (report.status != Status.FAILED, -report.number))
        return sorted(by_rank[:MOST_LISTED], key=lambda report: report.number)

    def _warnings(self, known: list[str]) -> list[str]:
        def placed(warning: str, labels: list[str]) -> str:
            more = f" and {len(labels) - 1:,} more" if len(labels) > 1 else ""
            return warning if len(labels) == len(self._results) else f"window {labels[0]}{more}: {warning}"

        found = [placed(*each) for each in self._labels_by_warning.items() if each[0] not in known]
        return found[:MOST_LISTED] + [f"and {len(found) - MOST_LISTED:,} more warnings"] * (len(found) > MOST_LISTED)
