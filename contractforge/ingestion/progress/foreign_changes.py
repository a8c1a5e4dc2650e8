"""Whether anything but the bundle's own loads has changed a target table since its last load."""

from __future__ import annotations

from contractforge.ledger.history import History
from contractforge.ledger.rows import RunRow
from contractforge.ledger.runs import standing_runs
from contractforge.storage.base import Table, newest_marker
from contractforge.storage.versions import Commit, changes_rows, commits_from

_LAYOUT_OPERATIONS = ("CREATE TABLE", "ADD COLUMN", "ADD COLUMNS", "CLUSTER BY")


def foreign_change(table: Table, last: RunRow | None, replays_in: History | None = None) -> str | None:
    """Why the table may differ from how the run `last` left it. With `replays_in`, the bundle's replays are ignored."""
    if table.version is None:
        return "the table's history can't be read, so others' changes to it can't be seen"
    load, causes = ("load", "a restore, an erasure") if replays_in else ("refresh", "a restore, a replay")
    changed = f"the table has been changed since its last {load}, by {causes} or another writer"
    if last is None or last.table_version_before is None or last.table_version_after is None:
        return f"the record of the table's last {load} is gone"
    commits = commits_from(table, last.table_version_before + 1)
    if table.version < last.table_version_after:
        return changed
    if len(commits) != table.version - last.table_version_before:
        return f"the table's log no longer shows all that happened since its last {load}"
    others = [
        c for c in commits if changes_rows(c) and c.get("operation") not in _LAYOUT_OPERATIONS and not _is_of(last, c)
    ]
    if others and replays_in:
        runs = standing_runs(replays_in.successes())
        replays = [run for run in runs if run.is_replay and run.write_committed and run.bundle == last.bundle]
        others = [commit for commit in others if not any(_is_of(run, commit) for run in replays)]
    return changed if others else None


def _is_of(run: RunRow, commit: Commit) -> bool:
    return commit["version"] == run.table_version_after and newest_marker([commit]).intent_id in (None, run.intent_id)
