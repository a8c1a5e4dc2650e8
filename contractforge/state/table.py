"""A table's load, freshness, quality and access, from all its attempts in the order in which they happened."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from contractforge.durations import spoken
from contractforge.state.attempts import AccessFinding, Attempt, Label, Outcome, acceptance, label_of_run

NOT_KNOWN = "Not known"
ORPHAN_REMEDY = "To revoke it, give the bundle an access contract without grants, and apply that"
_QUALITY = {
    "PASSED": Label("Passed", "good"),
    "WARNED": Label("Warned", "warn"),
    "QUARANTINED": Label("Quarantined", "warn"),
    "FAILED": Label("Failed", "bad"),
    "NOT_CONFIGURED": Label("No rules"),
}
_ACCESS_STEPS = ("validate_access", "plan", "approve", "apply", "verify")


@dataclass(frozen=True)
class Terms:
    """The parts of the current contract that a table's state is judged against."""

    sla: timedelta | None = None
    access_digest: str | None = None
    """None without an access contract."""
    problem: str | None = None
    """Why the contract is invalid, if it is."""
    unreadable: frozenset[str] = frozenset()
    """The sections of an invalid contract whose content isn't known."""


@dataclass(frozen=True)
class TableState:
    load: Label
    freshness: Label
    quality: Label
    access: Label
    loaded_at: datetime | None

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.load, self.freshness, self.quality, self.access


def table_state(terms: Terms, attempts: Iterable[Attempt], now: datetime) -> TableState:
    """`attempts` may come in any order and from any run, and must hold the latest of each step."""
    ordered = sorted(attempts, key=lambda attempt: attempt.at)
    latest = {attempt.step: attempt for attempt in ordered}
    loaded_at = max(filter(None, (attempt.loaded_at for attempt in ordered)), default=None)
    load = _load(latest)
    return TableState(
        Label("Invalid", "bad", terms.problem, load.attempt) if terms.problem else load,
        _freshness(terms, loaded_at, now),
        _quality(latest.get("ingest")),
        _access(terms, [attempt for attempt in ordered if attempt.step in _ACCESS_STEPS]),
        loaded_at,
    )


def _load(latest: dict[str, Attempt]) -> Label:
    validation, load = latest.get("validate"), latest.get("ingest")
    if load is None or (validation and validation.at > load.at and validation.outcome is not Outcome.SUCCEEDED):
        if validation and validation.outcome is not Outcome.SUCCEEDED:
            return label_of_run([validation])
        return Label("Never run")
    after = (latest.get(step) for step in ("annotate", "validate_access"))
    return label_of_run([load, *(attempt for attempt in after if attempt and attempt.at >= load.at)])


def _freshness(terms: Terms, loaded_at: datetime | None, now: datetime) -> Label:
    age = f"loaded {spoken(max(now - loaded_at, timedelta(minutes=1)))} ago" if loaded_at else "no load is known"
    if "operations" in terms.unreadable:
        return Label(NOT_KNOWN, "warn", f"{age}; its SLA can't be read")
    if terms.sla is None:
        return Label("No SLA", note=age)
    note = f"{age}; SLA {spoken(terms.sla)}"
    return Label("Fresh", "good", note) if loaded_at and now - loaded_at <= terms.sla else Label("Stale", "bad", note)


def _quality(load: Attempt | None) -> Label:
    if load is None or (load.quality and load.quality.status not in _QUALITY):
        return Label("Not checked", attempt=load)
    if (found := load.quality) is None:
        return Label(NOT_KNOWN, attempt=load)
    if found.status == "NOT_CONFIGURED" and load.outcome.tone == "bad":  # it may have failed before its rules
        return Label("Not checked", attempt=load)
    note = f"{found.rows_quarantined:,} of {found.rows_read:,} rows" if found.rows_quarantined else ""
    note = "; ".join(filter(None, [note, acceptance(found.accepted, found.accepted_by)]))
    label = Label("Accepted", "warn") if found.accepted and found.status == "WARNED" else _QUALITY[str(found.status)]
    return label._replace(note=note, attempt=load)


def _informs_on_access(attempt: Attempt) -> bool:
    """Whether the attempt tells anything about the table's access.

    An approval doesn't until it is applied, and neither does a failed apply that had no change to make to this table.
    """
    if attempt.step == "approve":
        return attempt.outcome is Outcome.REJECTED
    if attempt.step == "validate_access":  # a rerun has replaced the check's earlier finding
        return attempt.outcome not in (Outcome.SKIPPED, Outcome.HELD_UP)
    if attempt.step == "apply" and attempt.outcome is Outcome.FAILED:
        return not _is_settled(attempt.access)
    is_applying = attempt.step == "apply" and attempt.outcome in (Outcome.RUNNING, Outcome.MARKED)
    return bool(attempt.access) or is_applying or attempt.outcome is Outcome.FAILED


def _access(terms: Terms, attempts: Sequence[Attempt]) -> Label:
    informative = list(filter(_informs_on_access, attempts))
    found = next((attempt.access for attempt in reversed(informative) if attempt.access), None)
    if "access" in terms.unreadable:
        return Label(NOT_KNOWN, "warn", "its access contract is invalid", next(reversed(informative), None))
    if terms.access_digest is None:
        if found and found.in_effect:
            return Label("In effect with no contract", "warn", ORPHAN_REMEDY, informative[-1])
        return Label("No access contract")
    if not informative:
        return Label("Not checked")
    last = informative[-1]
    question = next((each for each in reversed(attempts) if each.outcome is Outcome.AWAITING_APPROVAL), None)
    # The wait for approval ends with an answer in another run, or a check that finds nothing left to do.
    is_overtaken = question and any(
        each.at > question.at and (each.step in ("approve", "apply") or _is_settled(each.access))
        for each in informative
    )
    if question and not is_overtaken:
        return question.label._replace(note=_left_to_do(found))
    if last.outcome is Outcome.REJECTED:
        return last.label._replace(note="; ".join(filter(None, [last.summary, _left_to_do(found)])))
    if last.step == "apply" and last.outcome not in (Outcome.SUCCEEDED, Outcome.WARNED):
        return _unfinished_apply(last)
    if last.outcome in (Outcome.RUNNING, Outcome.WAITING):
        return Label("Being checked", attempt=last)
    if last.access is None:
        return Label(NOT_KNOWN, "warn", f"the last check did not succeed: {last.summary or 'it left no result'}", last)
    return _label_of_check(terms, last, last.access)


def _is_settled(found: AccessFinding | None) -> bool:
    return found is not None and not _left_to_do(found)


def _left_to_do(found: AccessFinding | None) -> str:
    counts = {"drifted": found.drifted, "pending": found.pending, "unknown": found.unknown} if found else {}
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count)


def _unfinished_apply(apply: Attempt) -> Label:
    if apply.outcome is Outcome.RUNNING:
        return Label("Being applied", "busy", attempt=apply)
    if apply.outcome is Outcome.MARKED or not apply.summary or (apply.access and apply.access.unknown):
        return Label(NOT_KNOWN, "warn", "the last apply was not read back, and may have changed some of it", apply)
    if apply.access and apply.access.applied:
        return Label("Partly applied", "bad", _left_to_do(apply.access), apply)
    return Label("Not applied", "bad", apply.summary, apply)


def _label_of_check(terms: Terms, check: Attempt, found: AccessFinding) -> Label:
    if found.drifted:
        return Label(f"{found.drifted} drifted", "bad", attempt=check)
    if check.outcome is Outcome.FAILED:
        return Label("Check failed", "bad", check.summary, check)
    if found.mode is None or found.digest not in (None, terms.access_digest):
        return Label(NOT_KNOWN, "warn", "its access contract has changed since the last check", check)
    if found.mode == "ignore":
        return Label("Ignored", attempt=check)
    if left := _left_to_do(found):
        return Label(left, "warn", attempt=check)
    return Label("In sync", "good", attempt=check)
