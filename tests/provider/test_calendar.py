"""The calendar of windows, from the control tables to the page, with a dictionary for Airflow's database."""

import html
import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from contractforge.context import RunContext
from contractforge.contracts.execution import Catchup, Windows
from contractforge.contracts.loading import Loader
from contractforge.errors import ContractForgeError
from contractforge.ledger.rows import now
from contractforge.settings import Settings
from contractforge.steps.ingest import ingest
from contractforge.windows.coverage import Coverage
from contractforge.windows.grid import BEGINNING
from contractforge.windows.spans import Spans, Window
from contractforge.workspace import Workspace
from contractforge_provider.calendars import Calendar, packed, unpacked
from contractforge_provider.reports import LOADED, Card, Loads
from contractforge_provider.ui.calendar import calendar_view, cells_of, gaps_label

DAYS = """
mode: replace
transform: {cast: {day: date}}
quality_rules: {not_null: [id]}
on_quality_fail: fail
execution: {window: {column: day, every: 1 day, start: 2026-03-01, end: 2026-03-05}}
"""
ROWS = "id,day\n1,2026-03-01\n2,2026-03-01\n3,2026-03-02\n4,2026-03-03\n5,2026-03-04\n"
JULY = datetime(2026, 7, 4, 14, tzinfo=UTC)


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", str(markup).replace("<wbr>", ""))).split())


class Killed(BaseException):
    pass


class Stage:
    """One bundle, its tasks' XComs, and its page."""

    def __init__(self, project, monkeypatch):
        from contractforge_provider.operators import calendar

        self.project, self.xcoms, self.state, self.operators = project, {}, "success", calendar
        project.write("rows.csv", ROWS)
        project.bundle("t", extra=DAYS)
        monkeypatch.setattr(calendar, "push", lambda context, key, value: self.push(context["ti"].task_id, key, value))
        monkeypatch.setattr(calendar.BaseXCom, "get_one", lambda key, task_id, **_: self.xcoms.get((task_id, key)))

    def push(self, task_id, key, value):
        self.xcoms[task_id, key] = value.dumped()

    @property
    def bundle(self):
        return Loader(self.project.root / "t", None).single().require()

    def _task(self, task_id):
        context = {"ti": SimpleNamespace(dag_id="d", task_id=task_id, run_id="r", map_index=-1)}
        return Workspace(self.project.root, Settings(engine="embedded")), context

    def load(self, after_a_window=lambda report: None, **options):
        workspace, context = self._task("t.ingest")
        with self.operators.calendar_kept(self.bundle, workspace, RunContext(run_key="k", **options), context) as run:
            return ingest(
                self.bundle, workspace, replace(run, on_window=lambda r: (run.on_window(r), after_a_window(r)))
            )

    def check_freshness(self):
        bundle = self.bundle
        digest = self.operators.check_calendar(bundle, bundle.ingestion.execution.windowing, *self._task("check"))
        self.push("check", LOADED, Loads(at={}, calendars={"t": digest}, checked_at=now()))

    def history(self, kind, slot, most):
        from contractforge_provider.ui.database import Found

        return [Found(slot, "r", -1, value)] if (value := kind.parsed(self.xcoms.get(slot[1:]))) else []

    def newest(self, kind, keys, dag_ids):
        from contractforge_provider.ui.database import Slot

        slots = [Slot("f" if task == "check" else "d", task, key) for task, key in self.xcoms if key in keys]
        return [found for slot in slots if slot.dag_id in dag_ids for found in self.history(kind, slot, 1)]

    def latest_tries(self, tasks):
        return {}

    def current_access_runs(self, dag_ids):
        return []

    def contracts(self):
        return [self.contract]

    def broken_projects(self):
        return []

    def list_page(self, **query):
        from contractforge_provider.ui.routes import contracts

        return text_of(contracts(self, **query).body.decode().partition("<main")[2])

    def tries_in(self, runs, task_ids=()):
        from contractforge_provider.ui.database import Instance, Try

        return [Try(Instance(*run, "t.ingest", -1, self.state, None, None, None, None), None, None) for run in runs]

    @property
    def panel(self):
        from contractforge_provider.ui.windows_panel import windows_panel

        return windows_panel(self, self.contract, "", now())

    @property
    def contract(self):
        from contractforge_provider.ui.database import Contract

        tasks, bundle = {"validate": "t.validate", "ingest": "t.ingest"}, self.bundle
        card = Card(stem="t", table=str(bundle.target), tasks=tasks, contract=bundle.resolved, freshness_dag_id="f")
        return Contract("d", False, Card.parsed(card.dumped()))

    @property
    def page(self):
        from contractforge_provider.ui.rendering import _templates

        return text_of(_templates.get_template("windows.html").module.panel(self.panel, self.contract))

    @property
    def days(self):
        """What each cell shows."""
        cells = [cell for group in self.panel.view.groups for _, cell in group.cells]
        return [
            cell.rows if cell.state.name == "LOADED" and cell.rows is not None else cell.state.mark for cell in cells
        ]


@pytest.fixture
def stage(project, monkeypatch):
    return Stage(project, monkeypatch)


def test_a_backfill_shows_its_progress_and_after_a_kill_what_is_not_known(stage):
    seen = []

    def look_and_die(report):
        seen.append((stage.page, stage.days))
        raise Killed

    stage.state = "running"
    with pytest.raises(Killed):
        stage.load(look_and_die)
    [(page, days)] = seen
    assert "Loading: 1 of 4 windows done" in page
    assert days == [2, "○", "○", "○"]

    stage.state = "failed"
    assert "Stopped after at least 1 of 4 windows" in stage.page
    assert "Clear the task, and it goes on from there" in stage.page
    assert stage.days == [2, "?", "?", "?"]
    stage.check_freshness()
    assert stage.days == [2, "○", "○", "○"]

    assert stage.load().windows_loaded == 3
    assert stage.days == [2, 1, 1, 1]
    assert "Stopped" not in stage.page
    assert "✓ 4 loaded 5 rows" in stage.page

    with pytest.raises(Killed):
        stage.load(look_and_die, window_from="2026-03-02")
    assert stage.days == [2, 1, "✓", "✓"]


def test_the_calendar_follows_failures_the_command_line_a_restore_and_a_cleaning(stage, project):
    assert "Not known: no task that Airflow still has on record" in stage.page
    project.edit("rows.csv", "3,2026-03-02", ",2026-03-02")
    with pytest.raises(ContractForgeError):
        stage.load()
    assert stage.days == [2, "✕", "○", "○"]
    assert re.search("2026-03-02 Failed .*id_not_null.* 1 Load it 2026-03-03 through 2026-03-04 Missing 2", stage.page)

    project.write("rows.csv", ROWS + "6,2026-03-02\n")
    project.cli("run")
    assert "from the command line since then is not known" in stage.page
    stage.check_freshness()
    assert stage.days == [2, 2, 1, 1]

    stored, read_at = dict(stage.xcoms), stage.panel.read_at
    stage.check_freshness()
    assert [key for key in stored if stored[key] != stage.xcoms[key]] == [("check", LOADED)]
    assert stage.panel.read_at > read_at

    project.write("rows.csv", ROWS)
    assert stage.load(window_from="2026-03-02", window_to="2026-03-03").rows_overwritten == 2
    assert stage.days == [2, 1, 1, 1]
    [third] = [run for label, run in project.evidence("runs", "window_label", "run_id") if label == "2026-03-03"]
    project.cli("restore", "t", "--to-run", third, "--yes")
    stage.check_freshness()
    assert stage.days == [2, 2, 1, "○"]

    del stage.xcoms["check", "contractforge_calendar:t"]
    assert "Not known: they have changed since they were last read" in stage.page


def test_the_list_of_contracts_flags_a_table_while_it_has_failed_or_missing_windows(stage, project):
    assert "Missing windows" not in stage.list_page()
    stage.load(window_from="2026-03-02", window_to="2026-03-03")
    assert stage.days == ["○", 1, "○", "○"]
    assert "1 Missing windows" in stage.list_page()
    assert "Windows: 3 missing" in stage.list_page(show="gaps")
    assert "Windows: 3 missing" in stage.list_page(q="missing")

    project.edit("rows.csv", "4,2026-03-03", ",2026-03-03")
    with pytest.raises(ContractForgeError):
        stage.load()
    assert "Windows: 1 failed, 1 missing" in stage.list_page()

    project.write("rows.csv", ROWS)
    project.cli("run")
    stage.check_freshness()
    assert "Windows:" not in stage.list_page()
    assert "No contract matches" in stage.list_page(show="gaps")


@pytest.mark.parametrize(
    ("windowing", "text"),
    [
        (Windows(column="at", every="1 day", start="2026-06-28"), "2 missing"),
        (Windows(column="at", every="2 days", start="2026-06-28"), "2 partly loaded"),
        (Windows(column="at", every="1 hour", start="2020-01-01"), "At least 1,000 missing"),
        (Windows(column="at", windows=[{"start": f"2026-0{n}", "end": f"2026-0{n + 1}"} for n in (5, 7)]), "1 missing"),
        (Catchup(every="1 day"), "1 missing"),
    ],
)
def test_the_list_counts_the_gaps_that_the_calendar_shows(windowing, text):
    loaded = Spans.of([Window(datetime(2026, 6, 29, tzinfo=UTC), datetime(2026, 7, 3, tzinfo=UTC))])
    calendar = Calendar(at=JULY, table="t", coverage=Coverage(loaded).as_json())
    assert gaps_label(windowing, calendar, JULY, JULY).text == text
    assert gaps_label(windowing, calendar, BEGINNING, JULY) is None


def test_a_new_grid_keeps_what_is_loaded_and_a_table_that_is_gone_or_put_back_has_nothing(stage, project, tmp_path):
    stage.load(window_to="2026-03-02")
    shutil.copytree(project.path(), tmp_path / "copy")
    stage.load(window_from="2026-03-02", window_to="2026-03-04")
    project.edit("t.ingestion.yaml", "1 day", "2 days")
    assert stage.days == ["✓", "◐"]
    shutil.rmtree(project.path())
    stage.check_freshness()
    assert stage.days == ["○", "○"]
    shutil.copytree(tmp_path / "copy", project.path())
    stage.check_freshness()
    assert "Not known: the table is older than its last load" in stage.page


def viewed(windowing, period="", loaded=slice(None, -1)):
    """All but the last window are loaded, with ten rows each."""
    windows = list(windowing.grid.ended_by(JULY))[::-1][loaded]
    coverage, rows = Coverage(Spans.of(windows)).as_json(), packed(dict.fromkeys(windows, 10))
    calendar = Calendar.parsed(Calendar(at=JULY, table="t", coverage=coverage, rows=rows).dumped())
    assert unpacked(calendar.rows) == dict.fromkeys(windows, 10)
    return calendar_view(windowing, cells_of(windowing, calendar, JULY, JULY), period)


@pytest.mark.parametrize(
    ("every", "start", "periods", "title", "caption", "column"),
    [
        ("1 day", "2024-02-29", ["2024", "2025", "2026"], "February 2024", "29", 4),
        ("6 hours", "2026-05-31T12:00", ["May 2026", "Jun 2026", "Jul 2026"], "Sun 31 May", "12:00", 3),
        ("1 week", "2025-11-03", ["2025", "2026"], "Q4 2025", "3 Nov", 1),
        ("3 months", "2019-07", ["2010s", "2020s"], "2019", "Jul", 3),
    ],
)
def test_each_length_of_window_has_its_layout(every, start, periods, title, caption, column):
    windowing = Windows(column="at", every=every, start=start, timezone="Europe/Lisbon")
    latest = viewed(windowing, "no such period")
    assert ([each.name for each in latest.periods], latest.period) == (periods, periods[-1])
    assert [sum(each.counts.values()) for each in latest.periods] == [0] * len(periods[1:]) + [1]
    first = viewed(windowing, periods[0]).groups[0]
    assert (first.title, first.cells[0][0], first.first_column) == (title, caption, column)


def test_the_hour_that_the_clocks_repeat_has_two_cells_that_load_different_windows():
    view = viewed(Windows(column="at", every="1 hour", start="2025-10-26", end="2025-10-27", timezone="Europe/Lisbon"))
    [day] = view.groups
    repeated = [view.edges(cell.window)["from"] for caption, cell in day.cells if caption == "01:00"]
    assert (len(day.cells), repeated) == (25, ["2025-10-26T01:00+01:00", "2025-10-26T01:00+00:00"])


def test_listed_windows_keep_their_labels_as_text_and_a_catchup_starts_at_its_first_load():
    from contractforge_provider.ui.rendering import _templates
    from contractforge_provider.ui.windows_panel import WindowsPanel

    listed = [{"start": f"2026-0{n}", "end": f"2026-0{n + 1}", "label": f'"><b>{n}'} for n in (5, 6, 7)]
    windowing = Windows(column="at", windows=listed)
    panel, contract = WindowsPanel(windowing, viewed(windowing), JULY), SimpleNamespace(dag_id="d", group="t")
    markup = _templates.get_template("windows.html").module.panel(panel, contract)
    assert '"><b>5 10 "><b>6 ○ "><b>7 …' in text_of(markup)
    assert "t/run?from=2026-06-01&amp;to=2026-07-01" in markup

    view = viewed(Catchup(every="1 day", start="2026-01-01"), loaded=slice(-3, -1))
    assert {state.text: count for state, count in view.counts.items()} == {"Loaded": 2, "Missing": 1}


def test_a_window_that_ended_after_the_last_reading_is_not_known():
    windowing = Windows(column="at", every="1 day", start="2026-07-01")
    cells = cells_of(windowing, Calendar(at=JULY, table="t"), JULY - timedelta(days=1), JULY)
    assert [cell.state.text for cell in cells] == ["Missing", "Missing", "Not known"]
