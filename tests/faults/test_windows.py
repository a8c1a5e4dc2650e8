"""A run of three windows, killed in its second at the points of both commit protocols."""

import shutil
import signal
from unittest import mock

import pytest

from contractforge.backends.folder import EmbeddedFolder
from contractforge.storage.capabilities import Capabilities
from tests.faults.scenario import kill_at, start
from tests.faults.test_exactly_once import KILLS, exit_codes
from tests.projects import Lab
from tests.windows.feed import daily, events, labels

pytestmark = pytest.mark.slow
RULES = {"quality_rules": {"expressions": [{"name": "r", "expression": "id != 3"}]}, "on_quality_fail": "quarantine"}
REDO_KILLS = {
    "before the write": ("contractforge.ledger.commit_logs.RedoLog._write",),
    "after the write": ("contractforge.ledger.commit_logs.RedoLog._complete",),
}
RUNS = {
    "backfill": daily() | {"window_from": "2025-01-01"},
    "append": daily("append") | {"window_from": "2025-01-01"},
    "full refresh": daily() | {"full_refresh": True},
}


def run(folder, kind, *, has_redo_log, kill=None):
    def arm(report):
        if kill and report.number == 1:
            kill_at(*kill)

    with mock.patch.object(EmbeddedFolder, "capabilities", Capabilities(has_commit_markers=not has_redo_log)):
        return Lab(folder).load(events(1, 2, 2, 3, value="new"), **RUNS[kind], **RULES, run_key="k", on_window=arm)


@pytest.mark.parametrize(
    ("kind", "has_redo_log", "moments"),
    [
        ("backfill", False, KILLS),
        ("backfill", True, REDO_KILLS),
        ("append", False, ["before the data commit", "between the commit and its evidence"]),
        ("full refresh", False, ["before the run's row"]),
    ],
)
def test_a_killed_run_goes_on_under_its_key_and_loads_no_window_twice(tmp_path, kind, has_redo_log, moments):
    (before := tmp_path / "before").mkdir()
    if kind != "append":
        Lab(before).load(events(1, 2, 3, value="old"), **daily())
    for moment in moments:
        lab = Lab(shutil.copytree(before, tmp_path / moment))
        kill = (REDO_KILLS if has_redo_log else KILLS)[moment]
        assert exit_codes([start(run, lab.folder, kind, has_redo_log=has_redo_log, kill=kill)]) == [-signal.SIGKILL]
        resumed = run(lab.folder, kind, has_redo_log=has_redo_log)
        assert labels(resumed) == (["02", "03"] if moment == "before the data commit" else ["03"]), moment
        assert lab.rows("id", "v") == [(1, "new"), (2, "new"), (4, "new")], moment
        assert len(lab.evidence("quarantine")) == 1, moment
        loads = [each[1:] for each in lab.evidence("runs", "run_key", "window_label", "rows_read") if each[0] == "k"]
        assert loads == [("2025-01-01", 1), ("2025-01-02", 2), ("2025-01-03", 1)], moment
        assert not list(lab.warehouse.glob("main/ops/*pending*")), moment
