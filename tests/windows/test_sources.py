"""Windows over each type of column, and sources that read only their window."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
import yaml

from tests.projects import outcomes
from tests.servers.http import Answer
from tests.test_docs import blocks
from tests.windows.feed import at, daily, events

NEW_YORK = {"timezone": "America/New_York"}
ONE_DAY = daily(end="2025-01-02", **NEW_YORK)


@pytest.mark.parametrize(
    "values",
    [
        [date(2024, 12, 31), date(2025, 1, 1), date(2025, 1, 2)],
        [datetime.fromisoformat(text) for text in ("2024-12-31 23:59", "2025-01-01 00:00", "2025-01-02 00:00")],
        ["2024-12-31", "2025-01-01T23:59:59", "2025-01-02 00:00"],
    ],
    ids=["date", "timestamp_ntz", "text"],
)
def test_dates_and_wall_clock_times_are_those_of_the_time_zone(embedded, values):
    embedded.load(pa.table({"id": [1, 2, 3], "at": values}), **ONE_DAY)
    again = embedded.load(pa.table({"id": [4, 5, 6], "at": values}), **ONE_DAY, window_from="2025-01-01")
    assert (again.rows_read, embedded.rows("id")) == (1, [(5,)])


@pytest.mark.parametrize(
    ("values", "keys", "message"),
    [
        ([20250101], {}, "at is bigint, and windows need a date or a time"),
        ([date(2025, 1, 1)], {"every": "6 hours"}, "must start and end at midnight"),
        (["2025-01-01"], {"every": "6 hours"}, "add transform.cast: {at: timestamp}"),
        (["2025-01-01", "31/12/2030"], {}, "1 of its values are not a date"),
        (["2025-01-01T01:00:00Z"], NEW_YORK, "1 of its values are not a date"),
        ([at(9), None], {}, "at_not_null"),
    ],
)
def test_a_value_that_is_in_no_window_stops_the_load(embedded, values, keys, message):
    embedded.refuses(pa.table({"at": values}), message, **daily(**keys))


def test_a_window_without_a_file_fails_unless_it_may_be_empty(embedded):
    embedded.file("2025-01-02.csv", "id,at\n")
    embedded.file("2025-01-03.csv", "id,at\n1,2025-01-03\n2,2025-01-04\n")
    source = {
        "type": "csv",
        "path": "{{ parameter:window_start }}.csv",
        "options": {"header": True, "inferSchema": True},
    }
    embedded.refuses(source, "no file matches 2025-01-01.csv .* set allow_empty: true", **daily(**NEW_YORK))
    result = embedded.load(source, **daily(**NEW_YORK), allow_empty=True)
    assert outcomes(result) == {"inserted": 1, "filtered": 1}
    assert any(
        each.startswith("window 2025-01-03: the source gave rows whose at is outside") for each in result.warnings
    )
    assert embedded.types()["at"] == "date", "the empty file did not decide the types"
    assert embedded.load(source, **daily(**NEW_YORK)).status == "SKIPPED"


def test_a_table_is_read_without_its_other_windows_files(embedded):
    embedded.load(events(9), target_table="o")
    [other] = embedded.path("main.s.o").glob("*.parquet")
    embedded.load(events(1), target_table="o")
    query = "SELECT * FROM main.s.o WHERE at >= {{ parameter:window_start }} AND at < '{{ parameter:window_end }}'"
    assert outcomes(embedded.load({"type": "sql", "query": query}, **ONE_DAY)) == {"inserted": 1}
    other.write_bytes(b"x" * other.stat().st_size)
    assert embedded.load("main.s.o", **ONE_DAY, window_from="2025-01-01").rows_inserted == 1


def test_the_manuals_path_and_catchup_load(embedded):
    _, by_path, catchup = map(yaml.safe_load, blocks("docs/windows.md", "yaml"))
    embedded.file("events/2025-01-01/a.json", '{"id": 1, "at": "2025-01-01"}')
    assert embedded.load(by_path["source"], **daily(end="2025-01-02")).rows_inserted == 1
    orders = [{"order_id": 1, "updated_at": datetime(2026, 1, day, tzinfo=UTC)} for day in (1, 2)]
    result = embedded.load(orders, **catchup, target_table="u", run_time=datetime(2026, 1, 3, tzinfo=UTC))
    assert (result.windows_loaded, outcomes(result)) == (2, {"inserted": 1, "updated": 1})


def test_validate_asks_for_no_window_parameter(project):
    source = "{type: csv, path: '{{ parameter:window_start }}.csv'}"
    window = "execution: {window: {column: at, every: 1 day, start: 2025-01-01}}"
    project.bundle("a", source, f"filter_expression: at < {{{{ parameter:window_end }}}}\n{window}")
    printed = project.cli("validate").output
    assert "the path depends on the window" in printed
    assert "parameter" not in printed


def test_an_api_is_asked_for_each_window_and_a_stream_serves_them_all(embedded, api):
    api.answers(Answer([]), Answer([{"id": 1, "at": "2025-01-02T10:00:00Z"}]))
    source = api.source(request={"params": {"day": "{{ parameter:window_start }}"}})
    assert embedded.load(source, **daily(end="2025-01-03")).windows_loaded == 2
    assert [request.query["day"] for request in api.requests] == ["2025-01-01", "2025-01-02"]
    embedded.source = lambda rows: rows
    assert embedded.load(events(1, 2).to_reader(), **daily(end="2025-01-03"), target_table="u").rows_inserted == 2


def test_postgres_sends_only_the_window_and_the_nulls(lab, database):
    """The view fails on any other row."""
    database.run("""
        CREATE TABLE t (n int, at timestamptz);
        INSERT INTO t VALUES (0, '2025-01-01 04:59Z'), (1, '2025-01-01 05:00Z'), (0, '2025-01-02 05:00Z'), (1, NULL);
        CREATE VIEW v AS SELECT 1 / n AS id, at FROM t;
    """)
    result = lab.load(database.source(table="v"), **ONE_DAY, on_quality_fail="quarantine")
    assert outcomes(result) == {"inserted": 1, "quarantined": 1}
