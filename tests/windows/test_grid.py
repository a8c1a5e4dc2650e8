"""How time is cut into windows, and which of them a run chooses."""

from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest

from contractforge.contracts.execution import Catchup, Windows
from contractforge.errors import UsageError
from contractforge.windows import selection
from contractforge.windows.coverage import Coverage
from contractforge.windows.grid import BEGINNING, parse_every
from contractforge.windows.parameters import NAMES, parameters_of
from contractforge.windows.spans import Spans, Window, instant, parse_moment
from tests.windows.feed import at


def grid(every="1 day", start="2025-01-01", **keys):
    return Windows(column="at", every=every, start=start, **keys).grid


def first(count, of):
    return list(islice(of.ending_after(BEGINNING), count))


@pytest.mark.parametrize(
    ("zone", "every", "start", "hours"),
    [
        ("America/New_York", "1 day", "2025-03-08", [24, 23, 24]),
        ("America/New_York", "1 day", "2025-11-01", [24, 25, 24]),
        ("America/New_York", "6 hours", "2025-03-08T18:00", [6, 5, 6]),
        ("America/New_York", "6h", "2025-11-01T18:00", [6, 7, 6]),
        ("America/New_York", "2 hours", "2025-03-09", [2, 1, 2]),
        ("America/New_York", "1 hour", "2025-11-02", [1, 1, 1, 1]),
        ("Europe/Lisbon", "week", "2025-03-26", [167, 168]),
        ("America/Santiago", "1 day", "2025-09-06", [24, 23, 24]),
        ("Pacific/Apia", "1 day", "2011-12-28", [24, 24, 24, 24]),
        ("UTC", "1 month", "2024-01-31", [29 * 24, 31 * 24, 30 * 24]),
    ],
)
def test_windows_follow_the_wall_clock_without_gaps_in_both_directions(zone, every, start, hours):
    cut = grid(every, start, timezone=zone)
    windows = first(len(hours), cut)
    assert [(each.end - each.start) / timedelta(hours=1) for each in windows] == hours
    assert all(earlier.end == later.start for earlier, later in pairwise(windows))
    assert list(cut.ended_by(windows[-1].end)) == windows[::-1]
    assert [instant(parse_moment(each.label), cut.zone) for each in windows] == [each.start for each in windows]
    assert cut.has_whole_days == (parse_every(every).unit != "h")


@pytest.mark.parametrize("every", ["1 hour", "5 hours", "1 day", "2 weeks", "1 month", "7 months"])
def test_the_window_of_a_far_moment_is_found_without_counting_up_to_it(every):
    cut, moment = grid(every, "1931-01-31T02:30", timezone="Europe/Lisbon"), datetime(2925, 3, 25, 1, 45, tzinfo=UTC)
    holding, before = next(cut.ending_after(moment)), next(cut.ended_by(moment))
    assert before.end == holding.start <= moment < holding.end


def test_the_end_cuts_the_last_window_and_a_catchup_without_a_start_is_aligned():
    assert first(9, grid("1 week", end="2025-01-10")) == [Window(at(1), at(8)), Window(at(8), at(10))]
    labels = [next(Catchup(every=every).grid.ending_after(at(9, 7))).label for every in ("6h", "1 week", "3 months")]
    assert labels == ["2025-01-09T06:00", "2025-01-06", "2025-01-01"]


@pytest.mark.parametrize("text", ["0 days", "1.5 days", "30 minutes", "1m", "-1 day", "daily"])
def test_other_lengths_are_refused(text):
    with pytest.raises(ValueError, match="is not a whole number of hours, days, weeks or months"):
        parse_every(text)


def test_missing_windows_and_the_lookback_come_from_the_loaded_spans():
    loaded = Spans.of([Window(at(1), at(2)), Window(at(2), at(3, 6)), Window(at(5), at(6)), Window(at(8), at(9))])
    assert [each.label for each in selection.missing(grid(), loaded, at(7, 5))] == [f"2025-01-0{n}" for n in (3, 4, 6)]
    assert [each.label for each in selection.last_loaded(grid(), loaded, at(7), 2)] == ["2025-01-05", "2025-01-02"]


@pytest.mark.parametrize(
    ("since", "until", "days", "warning"),
    [
        ("2025-01-02", "2025-01-04", [2, 3], None),
        ("2025-01-02T10:00", "2025-01-03 00:01", [2, 3], "widened to 2025-01-02 to 2025-01-04"),
        ("2024-12", "2025-01-02", [1], "no window is between --from 2024-12 and 2025-01-01"),
        ("2025-01-04", "2025-02-01", [4], "no window between 2025-01-05 and --to 2025-02-01 has ended"),
        ("2025-01-03", None, [3, 4], None),
        (None, "2025-01-02", [1], None),
    ],
)
def test_a_range_names_whole_windows_that_have_ended(since, until, days, warning):
    asked = selection.between(grid(), since, until, at(5, 12))
    assert [each.start.day for each in asked.windows] == days
    assert [warning in each for each in asked.warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("since", "until", "message"),
    [
        ("2025-01-02", "2025-01-02", "is not after --from"),
        ("2025-02-01", None, "lies after 2025-02-01; they run from 2025-01-01 to 2025-01-05"),
        ("yesterday", None, "--from: 'yesterday' is not a date"),
        (None, "2025-02-30", "--to: '2025-02-30' is not a date"),
    ],
)
def test_a_range_without_windows_is_refused(since, until, message):
    with pytest.raises(UsageError, match=message):
        selection.between(grid(), since, until, at(5, 12))


def test_a_full_refresh_keeps_the_loaded_part_of_a_window_that_has_not_ended():
    coverage = Coverage(Spans.of([Window(at(1), at(10))]))
    planned = selection.for_a_full_refresh(grid("1 week"), coverage, until=at(2), now=at(12))
    assert list(planned) == [Window(at(1), at(8)), Window(at(8), at(10))]


@pytest.mark.parametrize(("clock_zone", "start"), [("UTC", at(1, 5)), (None, at(1))])
def test_a_new_time_zone_keeps_the_loaded_dates_or_else_the_loaded_instants(clock_zone, start):
    stored = Coverage(Spans.of([Window(at(1), at(2))]), clock_zone=clock_zone).as_json()
    assert [span.start for span in Coverage.parse(stored, ZoneInfo("America/New_York")).loaded] == [start]


def test_a_day_is_a_plain_date_only_in_utc():
    utc, local = (parameters_of(first(1, cut)[0], cut) for cut in (grid(), grid(timezone="America/New_York")))
    assert utc.keys() == NAMES
    assert (utc["window_end"], utc["window_end_time"]) == ("2025-01-02", "2025-01-02T00:00:00Z")
    assert (local["window_end"], local["window_end_utc"]) == ("2025-01-02T00:00:00-05:00", "2025-01-02T05:00:00Z")
