"""A table's state, from attempts that are given oldest first."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from contractforge.state.attempts import AccessFinding, Attempt, Outcome, QualityFinding
from contractforge.state.table import Terms, table_state

START = datetime(2026, 1, 1, tzinfo=UTC)
GOVERNED = Terms(access_digest="v1")


def did(step, outcome="SUCCEEDED", summary="what it said", **more):
    return {"step": step, "outcome": Outcome[outcome], "summary": summary, **more}


def saw(step="validate_access", outcome="SUCCEEDED", mode="apply", **counts):
    return did(step, outcome, access=AccessFinding(mode, **{"digest": "v1"} | counts))


def state_after(*events, terms=GOVERNED):
    """The answer must not depend on the order in which the attempts are listed."""
    attempts = [Attempt(at=START + timedelta(minutes=minute), **event) for minute, event in enumerate(events)]
    state = table_state(terms, attempts, START + timedelta(hours=2))
    random.Random(len(events)).shuffle(attempts)
    assert table_state(terms, attempts, START + timedelta(hours=2)) == state
    return state


@pytest.mark.page_fault(3)
@pytest.mark.parametrize(
    ("events", "text", "step"),
    [
        ([], "Never run", None),
        ([did("validate"), did("ingest"), did("annotate")], "Succeeded", "ingest"),
        ([did("ingest"), did("annotate"), did("ingest", "FAILED")], "Failed", "ingest"),
        ([did("ingest", "FAILED"), did("annotate")], "Failed", "ingest"),
        ([did("ingest", "FAILED"), did("validate")], "Failed", "ingest"),
        ([did("ingest", "FAILED"), did("ingest", "WAITING")], "Waiting", "ingest"),
        ([did("ingest"), did("validate", "FAILED")], "Failed", "validate"),
        ([did("ingest"), did("validate", "HELD_UP")], "Held up", "validate"),
        ([did("validate", "FAILED"), did("ingest")], "Succeeded", "ingest"),
        ([did("annotate", "FAILED"), did("ingest")], "Succeeded", "ingest"),
        ([did("ingest"), did("annotate", "FAILED")], "Failed", "annotate"),
        ([did("ingest", "MARKED"), did("annotate")], "Marked a success by hand", "ingest"),
        ([did("ingest", "DRY_RUN"), did("validate_access")], "Dry run", "ingest"),
    ],
)
def test_the_load_is_that_of_the_latest_attempt(events, text, step):
    load = state_after(*events).load
    assert (load.text, load.attempt and load.attempt.step) == (text, step)


WAITING = [saw(), saw("plan", pending=2), did("approve", "AWAITING_APPROVAL")]


@pytest.mark.page_fault(1)
@pytest.mark.parametrize(
    ("events", "text"),
    [
        ([], "Not checked"),
        ([saw(pending=1), saw("apply", applied=1)], "In sync"),
        ([saw(), saw("plan", "DRY_RUN", pending=2)], "2 pending"),
        (WAITING, "Waiting for approval"),
        ([*WAITING, saw(pending=2)], "Waiting for approval"),
        ([*WAITING, saw()], "In sync"),
        ([*WAITING, did("approve", "REJECTED")], "Rejected"),
        ([saw("plan", pending=2), did("approve", "REJECTED"), saw(pending=2)], "2 pending"),
        ([saw("plan", pending=2), did("approve"), did("apply", "RUNNING")], "Being applied"),
        ([saw(), saw("apply", "FAILED", applied=1, pending=1)], "Partly applied"),
        ([saw(), saw("apply", "FAILED", pending=2)], "Not applied"),
        ([saw(), did("apply", "FAILED", "")], "Not known"),
        ([saw(), did("apply", "MARKED", "")], "Not known"),
        ([saw(), did("validate_access", "FAILED", "")], "Not known"),
        ([saw("verify"), did("validate_access", "MARKED", "")], "Not known"),
        ([saw("verify"), did("validate_access", "RUNNING", "")], "Being checked"),
        ([saw(), saw("apply", "FAILED", unknown=3)], "Not known"),
        ([saw("plan"), saw("apply", "FAILED")], "In sync"),
        ([saw(digest="v0")], "Not known"),
        ([saw(mode=None)], "Not known"),
        ([saw("verify"), saw(outcome="WARNED", drifted=1)], "1 drifted"),
        ([saw(outcome="FAILED")], "Check failed"),
        ([saw(mode="ignore", unknown=3)], "Ignored"),
    ],
)
def test_access_is_whatever_is_newest(events, text):
    assert state_after(*events).access.text == text


@pytest.mark.page_fault(4, 13)
@pytest.mark.parametrize(
    ("terms", "events", "text"),
    [
        (Terms(), [], "No access contract"),
        (Terms(), [saw(in_effect=1)], "In effect with no contract"),
        (Terms(), [saw(in_effect=1), saw(mode=None)], "No access contract"),
        (Terms(problem="a typo", unreadable=frozenset(["access"])), [saw()], "Not known"),
    ],
)
def test_access_without_a_contract_that_can_be_read(terms, events, text):
    assert state_after(*events, terms=terms).access.text == text


@pytest.mark.parametrize(
    ("minutes", "terms", "text"),
    [
        ([], Terms(timedelta(hours=1)), "Stale"),
        ([59], Terms(timedelta(hours=1)), "Stale"),
        ([60, 0], Terms(timedelta(hours=1)), "Fresh"),
        ([0], Terms(), "No SLA"),
        ([119], Terms(unreadable=frozenset(["operations"])), "Not known"),
    ],
)
def test_freshness_counts_from_the_last_load_that_anything_knows_of(minutes, terms, text):
    loads = [did("freshness", loaded_at=START + timedelta(minutes=minute)) for minute in minutes]
    assert state_after(*loads, did("ingest", "FAILED"), terms=terms).freshness.text == text


def test_quality_is_not_carried_over_from_an_earlier_load():
    passed = did("ingest", quality=QualityFinding("PASSED", 5))
    assert state_after(passed).quality.text == "Passed"
    assert state_after(passed, did("ingest", "FAILED", "")).quality.text == "Not known"
    assert state_after(passed, did("ingest", "FAILED", quality=QualityFinding(None))).quality.text == "Not checked"
    no_rules = QualityFinding("NOT_CONFIGURED")
    assert state_after(did("ingest", quality=no_rules)).quality.text == "No rules"
    assert state_after(did("ingest", "FAILED", quality=no_rules)).quality.text == "Not checked"
