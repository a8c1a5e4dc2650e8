"""A following aggregate is killed, and its input changes again before the next run."""

import os
import signal
from unittest import mock

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from contractforge.backends.folder import EmbeddedFolder
from contractforge.engines.embedded.engine import EmbeddedEngine
from contractforge.storage.capabilities import Capabilities
from tests.faults.scenario import start
from tests.projects import Lab

pytestmark = pytest.mark.slow
SOURCE = {"type": "sql", "query": "SELECT day, sum(amount) AS total FROM bookings GROUP BY day"}
REFRESH = {"mode": "replace", "replace_by": "day", "refresh": {"changed_in": "bookings", "by": {"day": "day"}}}


def refresh(folder, has_commit_markers):
    """Without commit markers, by the commit protocol of Databricks."""
    with mock.patch.object(EmbeddedFolder, "capabilities", Capabilities(has_commit_markers=has_commit_markers)):
        return Lab(folder).load(SOURCE, **REFRESH)


def refresh_until_killed(folder, has_commit_markers, lands):
    commit = EmbeddedEngine.commit

    def commit_or_die(self, table, *arguments):
        is_the_aggregate = str(table.info.name) == "main.s.t"
        if lands or not is_the_aggregate:
            commit(self, table, *arguments)
        if is_the_aggregate:
            os.kill(os.getpid(), signal.SIGKILL)

    EmbeddedEngine.commit = commit_or_die
    refresh(folder, has_commit_markers)


@pytest.mark.parametrize("has_commit_markers", [True, False], ids=["markers", "redo log"])
def test_a_change_that_is_undone_after_a_kill_is_undone_in_the_aggregate(tmp_path, has_commit_markers):
    lab = Lab(tmp_path)
    write_deltalake(lab.path("main.s.bookings"), pa.table({"day": [1, 2, 3], "amount": [10, 20, 30]}))
    refresh(tmp_path, has_commit_markers)
    for lands, third in ((False, 31), (True, 32)):
        lab.delta("main.s.bookings").update({"day": "4"}, predicate="amount = 10")
        process = start(refresh_until_killed, tmp_path, has_commit_markers, lands)
        process.join(180)
        assert process.exitcode == -signal.SIGKILL
        assert ((4, 10) in lab.rows("day", "total")) == lands
        lab.delta("main.s.bookings").update({"day": "1"}, predicate="amount = 10")
        lab.delta("main.s.bookings").update({"amount": "amount + 1"}, predicate="day = 3")
        note = refresh(tmp_path, has_commit_markers).refresh_note
        assert lab.rows("day", "total") == [(1, 10), (2, 20), (3, third)]
        assert not note.startswith("all"), note
