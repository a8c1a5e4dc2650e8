from datetime import UTC, datetime, timedelta

import pytest

from contractforge.sizes import spoken_size
from contractforge.state.attempts import Attempt, HeldLog, Outcome
from contractforge.state.held_log import held_log
from contractforge.state.table import Terms, table_state

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def attempt(outcome, hour, mib=None, step="ingest"):
    at = NOON + timedelta(hours=hour)
    loaded_at = at if outcome is Outcome.SUCCEEDED and step != "validate" else None
    return Attempt(step, outcome, at, loaded_at=loaded_at, held_log=None if mib is None else HeldLog(mib << 20, at))


def label(*attempts, hour=2, is_paused=False, **terms):
    terms, now = Terms(**terms), NOON + timedelta(hours=hour)
    return held_log(terms, table_state(terms, attempts, now), attempts, now, is_paused=is_paused)[:3]


LOADED = attempt(Outcome.SUCCEEDED, 0, 3)
AT_NOON = "as of 2026-03-02 12:00 UTC"
WELL = ("3 MiB", "none", f"{AT_NOON}, when its last load began")


def test_the_last_measure_stands_while_loads_succeed_or_one_is_running():
    assert label(LOADED) == label(LOADED, attempt(Outcome.RUNNING, 1)) == WELL
    assert label(attempt(Outcome.FAILED, -1, 900), LOADED) == WELL


def test_a_slot_that_is_gone_is_not_growing():
    assert label(attempt(Outcome.FAILED, 0, 0)) == ("None", "none", f"{AT_NOON}, when it had no working slot")


def test_nothing_is_claimed_without_a_measure():
    assert label(is_paused=True) == ("Not known", "none", "no load has measured it")
    assert label(attempt(Outcome.SUCCEEDED, 0)) == ("Not known", "none", "the last load did not measure it")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"is_paused": True}, "its DAG is paused"),
        ({"hour": 25}, "it has not been loaded for 25 h"),
        ({"sla": timedelta(hours=1)}, "it has not been loaded for 2 h"),
        ({"problem": "mode: no such mode"}, "its contract is invalid"),
    ],
)
def test_it_grows_once_loads_have_stopped(given, cause):
    assert label(LOADED, **given) == ("3 MiB and growing", "bad", f"{AT_NOON}; {cause}")


def test_a_weekly_table_is_judged_by_its_sla():
    assert label(LOADED, hour=100, sla=timedelta(days=8)) == WELL


def test_a_failed_load_gives_its_own_measure_until_a_load_elsewhere_succeeds():
    failed = attempt(Outcome.FAILED, 1, 2560)
    assert label(LOADED, failed) == ("2.5 GiB and growing", "bad", "as of 2026-03-02 13:00 UTC; its last load failed")
    assert label(LOADED, failed, attempt(Outcome.SUCCEEDED, 1.5, step="freshness"))[:2] == ("2.5 GiB", "none")


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (attempt(Outcome.FAILED, 1), "its last load failed"),
        (attempt(Outcome.FAILED, 1, step="validate"), "its last load failed"),
        (attempt(Outcome.HELD_UP, 1, step="validate"), "its load is held up"),
        (attempt(Outcome.MARKED, 1), "its last load left no result"),
    ],
)
def test_an_earlier_measure_is_not_passed_off_as_that_of_a_load_without_one(last, cause):
    note = f"it was 3 MiB {AT_NOON}; {cause}, so it is growing if the slot exists"
    assert label(LOADED, last) == ("Not known", "warn", note)


def test_sizes():
    sizes = [56, 1023, 1024, 1536, 10 << 20, 5 << 50]
    assert list(map(spoken_size, sizes)) == ["56 bytes", "1,023 bytes", "1 KiB", "1.5 KiB", "10 MiB", "5,120 TiB"]
