"""A follower is killed at each point of the commit protocol, and its source changes again before the next run."""

import signal
from unittest import mock

import pytest

from contractforge.backends.folder import EmbeddedFolder
from contractforge.storage.capabilities import Capabilities
from tests.faults.scenario import kill_at, start
from tests.faults.test_exactly_once import KILLS, exit_codes
from tests.followed_table import HISTORY, SOURCE, UPSERT, Followed, current
from tests.projects import Lab

pytestmark = pytest.mark.slow
RULE = {"quality_rules": {"not_null": "v"}, "on_quality_fail": "quarantine"}


def follow(folder, contract, has_commit_markers=True, kill=None):
    """Without commit markers, by the commit protocol of Databricks."""
    if kill:
        kill_at(*kill)
    with mock.patch.object(EmbeddedFolder, "capabilities", Capabilities(has_commit_markers=has_commit_markers)):
        return Lab(folder).load(SOURCE, **contract, **RULE)


@pytest.mark.parametrize(
    ("contract", "has_commit_markers"),
    [(UPSERT, True), (HISTORY, False), ({}, True), ({}, False)],
    ids=["upsert", "history with a redo log", "append", "append with a redo log"],
)
def test_no_change_is_lost_or_doubled(tmp_path, contract, has_commit_markers):
    lab = Lab(tmp_path)
    source = Followed(lab).add((0, "a"))
    follow(tmp_path, contract, has_commit_markers)
    for at, (moment, kill) in enumerate(KILLS.items(), 1):
        source.add((at, "a"), (-at, None))
        if contract:
            source.set("undone", "id = 0").delete(f"id = {at + 9}")
        assert exit_codes([start(follow, tmp_path, contract, has_commit_markers, kill)]) == [-signal.SIGKILL], moment
        source.add((at + 10, "a"))
        if contract:
            source.set("a", "id = 0")
        assert follow(tmp_path, contract, has_commit_markers).changes_note.startswith("the "), moment
        assert current(lab) == [row[:2] for row in source.rows() if row[1]], moment
        assert len(lab.evidence("quarantine")) == at, moment


def test_three_runs_at_once_append_each_row_once(tmp_path):
    source = Followed(lab := Lab(tmp_path))
    for key in (1, 2):
        source.add((key, "a"))
        assert exit_codes([start(follow, tmp_path, {}) for _ in range(3)]) == [0] * 3
    assert current(lab) == [(1, "a"), (2, "a")]
