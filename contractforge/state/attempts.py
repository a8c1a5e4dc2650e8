"""One attempt at a step, and the labels for its outcome."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import Any, Literal, NamedTuple

Tone = Literal["bad", "warn", "busy", "good", "none"]
TONES: Sequence[Tone] = ("bad", "warn", "busy", "good", "none")
"""The most urgent first."""


class Outcome(Enum):
    text: str
    tone: Tone

    SUCCEEDED = "Succeeded", "good"
    WARNED = "Warned", "warn"
    FAILED = "Failed", "bad"
    RETRYING = "Retrying", "warn"
    HELD_UP = "Held up", "warn"
    MARKED = "Marked a success by hand", "warn"
    PENDING = "Pending", "warn"
    REJECTED = "Rejected", "warn"
    AWAITING_APPROVAL = "Waiting for approval", "busy"
    RUNNING = "Running", "busy"
    WAITING = "Waiting", "busy"
    DRY_RUN = "Dry run", "none"
    SKIPPED = "Skipped", "none"

    def __init__(self, text: str, tone: Tone) -> None:
        self.text, self.tone = text, tone


class QualityFinding(NamedTuple):
    status: str | None
    rows_read: int = 0
    rows_quarantined: int = 0
    accepted: Sequence[str] = ()
    """The failed rules that `accepted_by` accepted for this run."""
    accepted_by: str | None = None


def acceptance(rules: Sequence[str], by: str | None) -> str:
    """A sentence that names the accepted rules and who accepted them. Empty without rules."""
    return f"{', '.join(rules)} accepted by {by or 'an unknown user'}" if rules else ""


class AccessFinding(NamedTuple):
    """How the catalog's access compared with the contract when a step ended."""

    mode: str | None
    """None without an access contract."""
    in_effect: int = 0
    pending: int = 0
    drifted: int = 0
    unknown: int = 0
    applied: int = 0
    digest: str | None = None
    """The digest of the access contract that was compared."""


class HeldLog(NamedTuple):
    """The bytes of log that a source's server was keeping for the table when a load began."""

    size: int
    at: datetime


@dataclass(frozen=True, slots=True)
class Attempt:
    step: str
    outcome: Outcome
    at: datetime
    summary: str = ""
    """Empty if the attempt left no result."""
    loaded_at: datetime | None = None
    """The time of the successful load that this attempt made, or found in the control tables."""
    quality: QualityFinding | None = None
    access: AccessFinding | None = None
    place: Any = None
    """The caller's own reference to the attempt's evidence, such as an Airflow task instance."""
    held_log: HeldLog | None = None

    @property
    def label(self) -> Label:
        return Label(self.outcome.text, self.outcome.tone, self.summary, self)


class Label(NamedTuple):
    """A state to display: its text, the tone that colours it, and the attempt that it comes from."""

    text: str
    tone: Tone = "none"
    note: str = ""
    attempt: Attempt | None = None

    def has(self, outcome: Outcome) -> bool:
        return self.attempt is not None and self.attempt.outcome is outcome


def label_of_run(attempts: Sequence[Attempt]) -> Label:
    """The label of a bundle's steps: the worst step's or, if all succeeded, the label of the load or the apply."""
    worst = min(attempts, key=lambda attempt: TONES.index(attempt.outcome.tone))
    if worst.outcome is Outcome.HELD_UP:
        return worst.label._replace(note="a task that it waits for failed")
    if worst.outcome.tone in ("bad", "warn"):
        return worst.label._replace(note=f"{worst.step.replace('_', ' ')}: {worst.summary or 'it left no result'}")
    if worst.outcome.tone == "busy":
        return worst.label
    if dry_run := next((attempt for attempt in attempts if attempt.outcome is Outcome.DRY_RUN), None):
        return dry_run.label
    main = next((attempt for attempt in attempts if attempt.step in ("ingest", "apply")), worst)
    return worst.label._replace(note=main.summary, attempt=main)
