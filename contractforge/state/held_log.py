"""How much log a source's server keeps for a table, as its loads measured it, and whether that is growing."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from contractforge.durations import spoken
from contractforge.sizes import spoken_size
from contractforge.state.attempts import Attempt, HeldLog, Label, Outcome
from contractforge.state.table import NOT_KNOWN, TableState, Terms

STOPPED_AFTER = timedelta(days=1)
"""How long a table without a freshness SLA may go unloaded before its log counts as growing."""
_STOPPED_BY = {
    Outcome.FAILED: "its last load failed",
    Outcome.RETRYING: "its last load failed",
    Outcome.HELD_UP: "its load is held up",
    Outcome.MARKED: "its last load left no result",
    Outcome.DRY_RUN: "a dry run releases none of it",
}


def held_log(terms: Terms, state: TableState, attempts: Iterable[Attempt], now: datetime, *, is_paused: bool) -> Label:
    """The held log's label. It warns while loads aren't succeeding, since only a successful load releases the log."""
    ended = sorted(filter(_is_an_ended_load, attempts), key=lambda attempt: attempt.at)
    if not (ended or state.loaded_at):
        return Label(NOT_KNOWN, note="no load has measured it")
    last = ended[-1] if ended else None
    measured = next((attempt.held_log for attempt in reversed(ended) if attempt.held_log), None)
    cause = _why_it_grows(terms, state, last, now, is_paused=is_paused)
    if last and last.held_log and not last.held_log.size:  # a working slot always holds a few bytes
        return Label("None", note=f"{_as_of(last.held_log)}, when it had no working slot", attempt=last)
    if last and last.held_log:
        size, when = spoken_size(last.held_log.size), _as_of(last.held_log)
        if cause:
            return Label(f"{size} and growing", "bad", f"{when}; {cause}", last)
        return Label(size, note=f"{when}, when its last load began", attempt=last)
    notes = [
        f"it was {spoken_size(measured.size)} {_as_of(measured)}" if measured else "the last load did not measure it"
    ]
    notes += [f"{cause}, so it is growing if the slot exists"] if cause else []
    return Label(NOT_KNOWN, "warn" if cause else "none", "; ".join(notes), last)


def _is_an_ended_load(attempt: Attempt) -> bool:
    """A validation counts if it kept the load from starting."""
    if attempt.step == "validate":
        return attempt.outcome in (Outcome.FAILED, Outcome.HELD_UP)
    return attempt.step == "ingest" and attempt.outcome.tone != "busy"


def _as_of(held: HeldLog) -> str:
    return f"as of {held.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _why_it_grows(
    terms: Terms, state: TableState, last: Attempt | None, now: datetime, *, is_paused: bool
) -> str | None:
    if terms.problem:
        return "its contract is invalid"
    if last and last.outcome in _STOPPED_BY and not (state.loaded_at and state.loaded_at > last.at):
        return _STOPPED_BY[last.outcome]
    if is_paused:
        return "its DAG is paused"
    if state.loaded_at and now - state.loaded_at > (terms.sla or STOPPED_AFTER):
        return f"it has not been loaded for {spoken(now - state.loaded_at)}"
    return None
