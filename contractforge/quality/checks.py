"""The results of rules, and whether they let the run go on."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

from contractforge.contracts.quality import OnQualityFail, Severity
from contractforge.errors import QualityError


@dataclass(frozen=True)
class Check:
    """One rule's result."""

    name: str
    severity: Severity
    effect: OnQualityFail
    failed_count: int
    message: str
    observed: float | None = None
    binding: bool = False
    """The table's integrity depends on the rule, so `--accept` can't override it."""
    is_accepted: bool = False

    @property
    def status(self) -> str:
        if not self.failed_count:
            return "PASSED"
        if self.is_accepted:
            return "ACCEPTED"
        return "WARNED" if self.effect is OnQualityFail.WARN else "FAILED"


def accepting(check: Check, names: Set[str]) -> Check:
    """The check, turned into an accepted warning if it failed and its lower-case name is in `names`."""
    is_chosen = check.name.lower() in names and not check.binding and check.severity is not Severity.WARN
    return replace(check, effect=OnQualityFail.WARN, is_accepted=True) if is_chosen and check.failed_count else check


def quality_status(checks: Sequence[Check]) -> str:
    effects = {check.effect for check in checks if check.failed_count}
    worst_first = {OnQualityFail.FAIL: "FAILED", OnQualityFail.QUARANTINE: "QUARANTINED", OnQualityFail.WARN: "WARNED"}
    return next((worst_first[e] for e in worst_first if e in effects), "PASSED" if checks else "NOT_CONFIGURED")


def enforce(checks: Sequence[Check]) -> None:
    if fatal := [check for check in checks if check.failed_count and check.effect is OnQualityFail.FAIL]:
        lines = "\n".join(f"  {check.name}: {check.message}" for check in fatal)
        error = QualityError(f"quality rules stopped the run, and nothing was written:\n{lines}")
        error.rules = tuple(check.name for check in fatal)
        raise error
