import shutil
import signal

import pytest

from tests.faults.scenario import (
    CHECKED,
    INCREMENTAL_FILES,
    MODES,
    RELOADED_FILES,
    REMOVING,
    load,
    load_until_killed,
    outcome,
    start,
)
from tests.projects import Lab

pytestmark = pytest.mark.slow
KILLS = {
    "before the data commit": ("contractforge.engines.embedded.engine.EmbeddedEngine.commit", "main/s/t"),
    "between the commit and its evidence": ("contractforge.ledger.journal.Journal._publish",),
    "after the quarantine": ("contractforge.ledger.tables.ControlTables.write", "quality"),
    "before the run's row": ("contractforge.ledger.tables.ControlTables.write", "runs"),
}


def exit_codes(started):
    for process in started:
        process.join(180)
    return [process.exitcode for process in started]


@pytest.mark.parametrize("mode", [*MODES, *REMOVING, INCREMENTAL_FILES, RELOADED_FILES, CHECKED])
def test_a_killed_run_is_completed_as_if_undisturbed(tmp_path, mode):
    load(tmp_path / "first wave", mode, 1)
    load(shutil.copytree(tmp_path / "first wave", tmp_path / "undisturbed"), mode, 2)
    for moment, kill in KILLS.items():
        folder = shutil.copytree(tmp_path / "first wave", tmp_path / moment)
        assert exit_codes([start(load_until_killed, folder, mode, 2, *kill)]) == [-signal.SIGKILL]
        load(folder, mode, 2)
        assert outcome(folder) == outcome(tmp_path / "undisturbed"), moment


@pytest.mark.parametrize("mode", ["append", "upsert", "historical"])
def test_four_processes_with_one_run_key_load_once(tmp_path, mode):
    for wave in (1, 2):
        load(tmp_path / "alone", mode, wave)
        assert exit_codes([start(load, tmp_path / "raced", mode, wave) for _ in range(4)]) == [0] * 4
        assert outcome(tmp_path / "raced") == outcome(tmp_path / "alone")


@pytest.mark.parametrize(("mode", "copies"), [("append", 4), ("upsert", 1)])
def test_four_processes_with_their_own_run_keys_lose_and_double_nothing(tmp_path, mode, copies):
    started = [start(load, tmp_path, mode, 1, f"key-{number}", watermark_columns=[]) for number in range(4)]
    assert exit_codes(started) == [0] * 4
    lab = Lab(tmp_path)
    assert lab.rows("id") == sorted([(1,), (2,)] * copies)
    assert lab.evidence("quarantine", "run_key") == lab.evidence("runs", "run_key") == [(f"key-{n}",) for n in range(4)]


def test_sixteen_bundles_at_once_on_a_new_warehouse_lose_no_evidence(tmp_path):
    names = sorted((f"main.s.t{number}",) for number in range(16))
    assert exit_codes([start(load, tmp_path, "upsert", 1, target_table=name[7:]) for (name,) in names]) == [0] * 16
    for table in ("runs", "state", "quarantine", "fingerprints"):
        assert Lab(tmp_path).evidence(table, "target_table") == names
    assert len(Lab(tmp_path).evidence("steps")) == 3 * 16
