"""Two waves of loads in each mode, run in real processes that can be killed. The soak benchmark uses this too."""

import json
import multiprocessing
import os
import signal
from contextlib import chdir
from importlib import import_module
from unittest import mock

from contractforge.backends.folder import EmbeddedFolder
from contractforge.storage.capabilities import Capabilities
from tests.projects import Lab

MODES = ["append", "overwrite", "upsert", "hash_diff_upsert", "historical", "snapshot_reconcile_soft_delete"]
INCREMENTAL_FILES = "incremental_files"
RELOADED_FILES = "reloaded_files"
CHECKED = "checked"
REMOVING = {
    "replace": {"mode": "replace", "replace_by": "id"},
    "deletes": {"mode": "upsert", "sequence_by": "at", "delete_when": "v = 'changed'", "detect_deletes": True},
}
_REDO_LOG = "redo-log"
_WAVES = {
    1: [(1, 1, "a"), (2, 2, "b"), (3, 3, None)],
    2: [(1, 4, "changed"), (4, 5, "new"), (5, 6, None), (6, 6, "at the mark")],
}
_COUNTS = ("rows_read", "rows_inserted", "rows_updated", "rows_quarantined", "rows_deactivated", "rows_expired")
_COUNTS += ("rows_deleted", "rows_overwritten", "accepted_rules_json")

# Forked from a server that has imported everything, so that a process starts in milliseconds.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([__name__, "contractforge.api", "contractforge.engines.embedded.engine"])


def load(folder, mode, wave, run_key=None, **overrides):
    """In a folder that `use_redo_log` has marked, by the commit protocol of Databricks."""
    capabilities = Capabilities(has_commit_markers=not (folder / _REDO_LOG).exists())
    with mock.patch.object(EmbeddedFolder, "capabilities", capabilities):
        return _load(folder, mode, wave, run_key, **overrides)


def use_redo_log(*folders):
    for folder in folders:
        (folder / _REDO_LOG).mkdir(parents=True)


def _load(folder, mode, wave, run_key, **overrides):
    lab, name = Lab(folder), f"wave-{wave}-{os.getpid()}.json"
    rows = [{"id": key, "at": at, "v": value} | ({"added": 1} if wave == 2 else {}) for key, at, value in _WAVES[wave]]
    contract = {"mode": mode, "merge_keys": "id", "quality_rules": {"not_null": "v"}, "on_quality_fail": "quarantine"}
    if mode == INCREMENTAL_FILES:  # with no run key, so that only the record of files can keep a rerun from doubling
        lab.file(f"in/{9 - wave}.json", json.dumps(rows))
        with chdir(folder):
            return lab.load({"type": mode, "path": "in", "format": "json"}, **contract | {"mode": "append"})
    if mode == RELOADED_FILES:  # the second wave corrects one file, and has a slice in common with another
        lab.file("in/corrected.json", json.dumps(rows))
        lab.file("in/other.json", '{"id": 1, "at": 0, "v": "other"}')
        source = {"type": INCREMENTAL_FILES, "path": "in", "format": "json", "read": {"on_changed_file": "reload"}}
        with chdir(folder):
            return lab.load(source, **contract | REMOVING["replace"])
    if mode == CHECKED:
        return _checked_load(lab, wave)
    source = lab.file(name, json.dumps(rows), read={"source_complete": True}) | {"path": str(folder / name)}
    contract |= {} if mode in (MODES[1], MODES[5]) else {"watermark_columns": "at"}
    contract |= REMOVING.get(mode, {})
    return lab.load(source, run_key=run_key or f"wave-{wave}", **contract | overrides)


def _checked_load(lab, wave):
    """The second wave has a bad value, a ragged line, an orphan, and a drop in rows that is accepted."""
    lines = {1: "".join(f"{n},{n},1\n" for n in range(1, 9)), 2: "1,11,1\n2,N/A,1\n9,12\n10,13,77\n11,14,1\n"}
    source = lab.file(f"{wave}.csv", f"id,at,boss\n{lines[wave]}", options={"header": True})
    source |= {"path": str(lab.folder / f"{wave}.csv"), "read": {"schema": "id int, at int, boss int"}}
    rules = {
        "references": {"columns": "boss", "table": "t", "to": "id"},
        "max_drop_ratio": 0.1,
        "max_removed_ratio": 0,
        "queries": {"name": "no_nulls", "query": "SELECT id FROM {{ this }} WHERE at IS NULL"},
    }
    contract = {"mode": "upsert", "merge_keys": "id", "on_bad_value": "quarantine", "on_quality_fail": "quarantine"}
    return lab.load(source, run_key=f"wave-{wave}", accept="max_drop_ratio", quality_rules=rules, **contract)


def kill_at(method, before=None):
    """Die on entering `method` or, with `before`, when it is about to write to that control table."""
    module, owner, name = method.rsplit(".", 2)
    owner = getattr(import_module(module), owner)
    original = getattr(owner, name)

    def die_or_go_on(self, *arguments):
        if (
            before is None
            or getattr(arguments[0], "table", None) == before
            or before == str(getattr(arguments[0], "location", ""))[-len(before) :]
        ):
            os.kill(os.getpid(), signal.SIGKILL)
        return original(self, *arguments)

    setattr(owner, name, die_or_go_on)


def load_until_killed(folder, mode, wave, *kill):
    kill_at(*kill)
    load(folder, mode, wave)


def start(target, *arguments, **keywords):
    process = processes.Process(target=target, args=arguments, kwargs=keywords)
    process.start()
    return process


def outcome(folder):
    """All that an undisturbed run and a killed one must agree on."""
    lab = Lab(folder)
    timeless = [name for name in lab.types() if name not in ("valid_from", "valid_to", "deleted_at")]
    first_commits = {}
    for run in sorted(lab.evidence("runs"), key=lambda run: run["run_ts_utc"]):
        if run["write_committed"]:
            first_commits.setdefault(run["run_key"] or len(first_commits), [run[name] for name in _COUNTS])
    return {
        "rows": lab.rows(*timeless),
        "watermark": max(lab.evidence("state"), key=lambda row: (row["sequence"], row["updated_at_utc"]))[
            "watermark_value"
        ],
        "quarantine": lab.evidence("quarantine", "record_payload"),
        "counts": first_commits,
        "schema_changes": lab.evidence("schema_changes", "column_name", "applied"),
        "left_behind": [path.name for path in lab.warehouse.glob("main/ops/*pending*")],
    }
