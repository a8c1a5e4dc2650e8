"""Converting Airflow's task instances and their headlines into the attempts of `contractforge.state`."""

from __future__ import annotations

from contractforge.state.attempts import AccessFinding, Attempt, HeldLog, Outcome, QualityFinding
from contractforge_provider.reports import Headline
from contractforge_provider.ui.database import Instance

ACCESS_STEPS = ("plan", "approve", "apply", "verify")
_BY_STATE = {
    "failed": Outcome.FAILED,
    "up_for_retry": Outcome.RETRYING,
    "upstream_failed": Outcome.HELD_UP,
    "awaiting_input": Outcome.AWAITING_APPROVAL,
    "running": Outcome.RUNNING,
    "deferred": Outcome.RUNNING,
    "skipped": Outcome.SKIPPED,
    "removed": Outcome.SKIPPED,
}
_BY_STATUS = {
    "SUCCESS": Outcome.SUCCEEDED,
    "WARNED": Outcome.WARNED,
    "REJECTED": Outcome.REJECTED,
    "SKIPPED": Outcome.SKIPPED,
    "FAILED": Outcome.FAILED,
}


def _outcome(step: str, state: str | None, headline: Headline | None) -> Outcome:
    """Airflow's state takes precedence, since a task can die, or have its state set by hand, and leave no result."""
    reported = _BY_STATUS.get(headline.status) if headline else None
    if headline and headline.dry_run and reported is not Outcome.FAILED:
        reported = Outcome.DRY_RUN
    if headline and (headline.step, headline.status) == ("plan_erasure", "SKIPPED") and not headline.dry_run:
        reported = Outcome.SUCCEEDED  # the library calls a plan skipped, since it changes nothing
    if headline and headline.status == "PENDING" and state in ("success", "failed"):
        return Outcome.PENDING
    if reported and step in ACCESS_STEPS and state in ("success", "failed"):
        return reported  # one task works on many tables, and fails if any of them does
    if state == "success":
        return Outcome.MARKED if reported in (None, Outcome.FAILED) else reported or Outcome.MARKED
    return _BY_STATE.get(state or "", Outcome.WAITING)


def _quality(load: Headline) -> QualityFinding:
    accepted = tuple(load.accepted_rules or ())
    return QualityFinding(load.quality, load.rows_read, load.rows_quarantined, accepted, load.accepted_by)


def _access(step: str, headline: Headline) -> AccessFinding | None:
    # Release 0.1.0 counted no items in effect, and left what a failed apply had not done uncounted.
    is_counted = headline.access_mode and not (step == "apply" and headline.status == "FAILED")
    has_no_contract = step == "validate_access" and headline.status == "SUCCESS"
    if headline.in_effect is None and not (is_counted or has_no_contract):
        return None
    counts = headline.in_effect or 0, headline.pending, headline.drifted, headline.unknown, headline.applied
    return AccessFinding(headline.access_mode, *counts, headline.access_digest)


def _held_log(load: Headline) -> HeldLog | None:
    return None if load.held_log_bytes is None else HeldLog(load.held_log_bytes, load.held_log_at or load.at)


def attempt_of(step: str, task: Instance, headline: Headline | None) -> Attempt:
    """A task that was cleared or is running again still has its last try's headline, which is ignored."""
    outcome = _outcome(step, task.state, headline)
    if headline is None or task.state not in ("success", "failed", "up_for_retry"):
        return Attempt(step, outcome, task.at, loaded_at=headline.loaded_at if headline else None, place=task)
    was_marked_failed = outcome is Outcome.FAILED and headline.status != "FAILED"
    return Attempt(
        step,
        outcome,
        task.at,
        "it was marked as failed, or failed after its work" if was_marked_failed else headline.summary,
        headline.loaded_at,
        _quality(headline) if step == "ingest" else None,
        _access(step, headline),
        task,
        _held_log(headline),
    )
