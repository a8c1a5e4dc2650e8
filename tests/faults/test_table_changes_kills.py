"""A follower is killed at each point of the commit protocol, while its source keeps changing."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from unittest import mock

import pytest

from contractforge.backends.folder import EmbeddedFolder
from contractforge.storage.capabilities import Capabilities
from tests.faults.scenario import kill_at, start
from tests.faults.test_exactly_once import KILLS, exit_codes
from tests.faults.test_windows import REDO_KILLS
from tests.followed_table import HISTORY, SOURCE, UPSERT, Followed, current
from tests.projects import Lab

pytestmark = pytest.mark.slow
MOMENTS = {"before the intent": ("contractforge.ledger.tables.ControlTables.write", "intents"), **KILLS}
MOMENTS["after the state"] = ("contractforge.ledger.journal.Journal._quarantine",)
REDO_MOMENTS = REDO_KILLS | {moment: kill for moment, kill in KILLS.items() if "commit" in moment}
RULE = {"quality_rules": {"not_null": "v"}, "on_quality_fail": "quarantine"}


def follow(folder, contract, has_commit_markers=True, kill=None):
    """Without commit markers, by the commit protocol of Databricks."""
    if kill:
        kill_at(*kill)
    with mock.patch.object(EmbeddedFolder, "capabilities", Capabilities(has_commit_markers=has_commit_markers)):
        return Lab(folder).load(SOURCE, **contract, **RULE)


class Writer:
    """Commits to the source from a thread, all through a test. For an append it only adds rows."""

    def __init__(self, source, *, only_adds):
        self._source, self._only_adds, self._keys = source, only_adds, count(100)
        self.turn, self.stop = threading.Lock(), threading.Event()

    def write(self):
        while not self.stop.wait(0.3):
            with self.turn:
                self._source.add((key := next(self._keys), "a"))
                if not self._only_adds:
                    self._source.set(f"v{key}", f"id = {key - 1}").delete(f"id = {key - 2} AND id % 2 = 0")


@pytest.mark.parametrize(
    ("contract", "has_commit_markers"),
    [(UPSERT, True), (HISTORY, False), ({}, True), ({}, False)],
    ids=["upsert", "history with a redo log", "append", "append with a redo log"],
)
def test_no_change_is_lost_or_doubled(tmp_path, contract, has_commit_markers):
    """A row that a killed load has seen is changed back, so the next load must know whether that one has landed."""
    lab = Lab(tmp_path)
    source = Followed(lab).add((0, "a"))
    follow(tmp_path, contract, has_commit_markers)
    writer = Writer(source, only_adds=not contract)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(writer.write)
        try:
            for at, (moment, kill) in enumerate((MOMENTS if has_commit_markers else REDO_MOMENTS).items(), 1):
                with writer.turn:
                    source.add((at, "a"), (-at, None))
                    if contract:
                        source.set("undone", "id = 0").delete(f"id = {at - 1} AND id > 0")
                killed = start(follow, tmp_path, contract, has_commit_markers, kill)
                assert exit_codes([killed]) == [-signal.SIGKILL], moment
                with writer.turn:
                    if contract:
                        source.set("a", "id = 0")
                    assert follow(tmp_path, contract, has_commit_markers).changes_note[:3] != "all", moment
                    assert current(lab) == [row[:2] for row in source.rows() if row[1]], moment
                assert len(lab.evidence("quarantine")) == at, moment
        finally:
            writer.stop.set()
        writing.result()


def test_three_runs_at_once_append_each_row_once(tmp_path):
    source = Followed(lab := Lab(tmp_path))
    for key in (1, 2):
        source.add((key, "a"))
        assert exit_codes([start(follow, tmp_path, {}) for _ in range(3)]) == [0] * 3
    assert current(lab) == [(1, "a"), (2, "a")]
