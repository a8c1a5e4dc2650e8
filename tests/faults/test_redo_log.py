"""The commit protocol of Databricks, on the embedded engine, where a process starts in milliseconds."""

import shutil
import signal
from contextlib import suppress

import pytest

from contractforge import ContractForgeError
from contractforge.errors import SchemaError, StorageError
from contractforge.ledger.commit_logs import RedoLog
from tests.faults.scenario import REMOVING, load, load_until_killed, outcome, start, use_redo_log
from tests.faults.test_exactly_once import exit_codes
from tests.projects import Lab

pytestmark = pytest.mark.slow
KILLS = {
    "before the number is taken": ("contractforge.ledger.tables.ControlTables.write", "commits"),
    "before the write": ("contractforge.ledger.commit_logs.RedoLog._write",),
    "after the write": ("contractforge.ledger.commit_logs.RedoLog._complete",),
    "before the run's row": ("contractforge.ledger.tables.ControlTables.write", "runs"),
}


@pytest.mark.parametrize("mode", ["append", "overwrite", "upsert", "historical", *REMOVING])
def test_a_killed_run_is_completed_as_if_undisturbed_on_a_table_that_another_engine_began(tmp_path, mode):
    load(tmp_path / "first wave", mode, 1)
    load(shutil.copytree(tmp_path / "first wave", tmp_path / "undisturbed"), mode, 2)
    use_redo_log(tmp_path / "first wave")
    for moment, kill in KILLS.items():
        folder = shutil.copytree(tmp_path / "first wave", tmp_path / moment)
        assert exit_codes([start(load_until_killed, folder, mode, 2, *kill)]) == [-signal.SIGKILL]
        load(folder, mode, 2)
        assert outcome(folder) == outcome(tmp_path / "undisturbed"), moment


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_four_processes_with_one_run_key_load_once(tmp_path, mode):
    use_redo_log(tmp_path / "raced")
    for wave in (1, 2):
        load(tmp_path / "alone", mode, wave)
        assert exit_codes([start(load, tmp_path / "raced", mode, wave) for _ in range(4)]) == [0] * 4
        assert outcome(tmp_path / "raced") == outcome(tmp_path / "alone")


def test_a_write_that_the_table_refuses_is_void_and_holds_up_no_later_run(tmp_path):
    use_redo_log(tmp_path)
    lab = Lab(tmp_path)
    load(tmp_path, "append", 1)
    lab.delta().alter.add_constraint({"small": "id < 4"})
    with pytest.raises(ContractForgeError, match="CHECK constraint"):
        load(tmp_path, "append", 2)
    lab.delta().alter.drop_constraint("small")
    assert load(tmp_path, "append", 2).rows_inserted == 3
    assert lab.evidence("runs", "status", "rows_inserted") == [("FAILED", 0), ("SUCCESS", 2), ("SUCCESS", 3)]
    assert not outcome(tmp_path)["left_behind"]


@pytest.mark.parametrize("before", ["settled", "is_still"])
@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_a_rival_that_loads_while_the_table_is_being_pinned_is_not_taken_for_a_put_back(
    tmp_path, monkeypatch, mode, before
):
    use_redo_log(tmp_path / "raced")
    for folder, wave in [("alone", 1), ("alone", 2), ("raced", 1)]:
        load(tmp_path / folder, mode, wave)
    original = getattr(RedoLog, before)

    def after_the_rival(*arguments):
        monkeypatch.setattr(RedoLog, before, original)
        load(tmp_path / "raced", mode, 2)
        return original(*arguments)

    monkeypatch.setattr(RedoLog, before, after_the_rival)
    assert not any("put back" in warning for warning in load(tmp_path / "raced", mode, 2).warnings)
    assert outcome(tmp_path / "raced") == outcome(tmp_path / "alone")


@pytest.mark.parametrize("has_landed", [False, True])
@pytest.mark.parametrize(("error", "failed_runs"), [(StorageError, 2), (SchemaError, 0)])
def test_a_write_that_fails_whenever_it_is_replayed_is_given_up_and_its_rows_load_once(
    tmp_path, monkeypatch, has_landed, error, failed_runs
):
    use_redo_log(tmp_path / "failing")
    for folder, wave in [("alone", 1), ("alone", 2), ("failing", 1)]:
        load(tmp_path / folder, "append", wave)
    write, doomed, ended = RedoLog._write, [], False

    def fail_for_the_first_intent(log, row, table):
        if not doomed:
            doomed.append(row.intent_id)
            if has_landed:
                write(log, row, table)
            raise StorageError("the connection was lost")
        if row.intent_id in doomed:
            raise (error if ended else StorageError)("refused")
        return write(log, row, table)

    monkeypatch.setattr(RedoLog, "_write", fail_for_the_first_intent)
    for _ in range(1 + failed_runs):
        with pytest.raises(StorageError, match="the rows are staged"):
            load(tmp_path / "failing", "append", 2, retry_attempts=2, retry_backoff_seconds=0)
        ended = True
    last = load(tmp_path / "failing", "append", 2)
    assert last.status == ("SKIPPED" if has_landed else "SUCCESS")
    assert any("was given up" in warning for warning in last.warnings) is not has_landed
    changes = [("added", False), ("added", True)]  # the first run recorded its change as not applied
    assert outcome(tmp_path / "failing") == outcome(tmp_path / "alone") | {"schema_changes": changes}


def test_a_write_that_has_landed_is_not_voided_when_its_staged_rows_cannot_be_dropped(tmp_path, monkeypatch):
    use_redo_log(tmp_path / "failing")
    for folder, wave in [("alone", 1), ("alone", 2), ("failing", 1)]:
        load(tmp_path / folder, "append", wave)
    discard = RedoLog.discard

    def refuse(log, intent_id):
        if log._store.open(log._staged(intent_id)):
            raise SchemaError("refused")
        discard(log, intent_id)

    with monkeypatch.context() as patch:
        patch.setattr(RedoLog, "discard", refuse)
        for _ in range(2):
            with pytest.raises(StorageError, match="the rows are staged"):
                load(tmp_path / "failing", "append", 2)
    assert load(tmp_path / "failing", "append", 2).status == "SKIPPED"
    assert Lab(tmp_path / "failing").rows("id") == Lab(tmp_path / "alone").rows("id")


@pytest.mark.parametrize("error", [StorageError, SchemaError])
def test_a_slow_write_is_left_to_its_run_and_that_run_fails_if_a_rival_did_give_it_up(tmp_path, monkeypatch, error):
    use_redo_log(tmp_path)
    load(tmp_path, "append", 1)
    write, slow = RedoLog._write, []

    def while_rivals_fail(log, row, table):
        if row.intent_id in slow:
            raise error("busy")
        if slow:
            return write(log, row, table)
        slow.append(row.intent_id)
        for _ in range(4 if error is StorageError else 1):
            with suppress(StorageError):
                load(tmp_path, "append", 2, run_key="rival")
        return write(log, row, None) or error is SchemaError  # by now its engine would have read the staged rows

    monkeypatch.setattr(RedoLog, "_write", while_rivals_fail)
    if error is StorageError:
        assert load(tmp_path, "append", 2).rows_inserted == 3
        assert len(Lab(tmp_path).rows("id")) == 5
    else:
        with pytest.raises(ContractForgeError, match="landed after all"):
            load(tmp_path, "append", 2)


@pytest.mark.parametrize("error", [StorageError, SchemaError])
def test_a_run_whose_staged_table_the_winner_drops_starts_again(tmp_path, monkeypatch, error):
    use_redo_log(tmp_path / "raced")
    for folder, wave in [("alone", 1), ("alone", 2), ("raced", 1)]:
        load(tmp_path / folder, "append", wave)

    def lose_while_staging(*_):
        monkeypatch.undo()
        load(tmp_path / "raced", "append", 2)
        raise error("the staged table is gone")

    monkeypatch.setattr("contractforge.ledger.commit_logs.keep_rows", lose_while_staging)
    assert load(tmp_path / "raced", "append", 2).status == "SKIPPED"
    assert outcome(tmp_path / "raced") == outcome(tmp_path / "alone")
