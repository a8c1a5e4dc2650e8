"""The rules on how many rows a load reads, removes and rejects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from contractforge.contracts.quality import Severity
from contractforge.quality.checks import Check
from contractforge.quality.rule import PlannedLoad, Rule

COMPARED_LOADS = 7


class _RatioRule(Rule[float | None]):
    severity = Severity.ABORT

    def judged(self, part: float, whole: float, what: str) -> Check:
        """`what` is a message with `{}` for the percentage."""
        assert self.key
        assert self.setting is not None
        ratio = part / whole if whole else 0.0
        digits = next((n for n in range(1, 8) if f"{ratio:.{n}%}" != f"{self.setting:.{n}%}"), 1)
        message = f"{what.format(f'{ratio:.{digits}%}')}; at most {self.setting * 100:g}% is allowed"
        return self.result(self.key, max(round(part), 1) if ratio > self.setting else 0, message, ratio)


class MaxDropRatio(_RatioRule):
    """The rows read fall at most this far below the median of the last loads."""

    key = "max_drop_ratio"

    def for_replay(self) -> None:
        return None

    def check_load(self, load: PlannedLoad) -> Iterator[Check]:
        if self.setting is None:
            return
        if not (earlier := load.earlier_reads(COMPARED_LOADS)):
            yield self.result(self.key, 0, "there is no earlier load to compare with")
            return
        usual, read = median(earlier), load.counts.rows_read
        loads = "the last load" if len(earlier) == 1 else f"the median of the last {len(earlier)} loads"
        what = f"{read:,} {'row was' if read == 1 else 'rows were'} read, {{}} fewer than {loads} ({usual:,.10g})"
        yield self.judged(max(usual - read, 0), usual, what)

    def when_repeated(self, check: Check) -> Check:
        return replace(check, failed_count=0, observed=None)


class MaxRemovedRatio(_RatioRule):
    """A load removes at most this share of the table's current rows."""

    key = "max_removed_ratio"

    def check_load(self, load: PlannedLoad) -> Iterator[Check]:
        if self.setting is not None:
            removed, current = load.removal()
            yield self.judged(removed, current, f"the load removes {removed:,} of the table's {current:,} rows ({{}})")

    def when_repeated(self, check: Check) -> Check:
        return replace(check, failed_count=0, observed=0)


class MaxQuarantinedRatio(_RatioRule):
    """At most this share of the rows that the rules judge is quarantined."""

    key = "max_quarantined_ratio"

    def for_replay(self) -> None:
        return None

    def check_load(self, load: PlannedLoad) -> Iterator[Check]:
        if self.setting is not None:
            counts, rejected = load.counts, load.counts.rows_quarantined
            judged = counts.rows_read - counts.rows_filtered - counts.rows_already_loaded - counts.rows_deduplicated
            judged -= counts.rows_erased
            yield self.judged(rejected, judged, f"{rejected:,} of {judged:,} rows are rejected ({{}})")
