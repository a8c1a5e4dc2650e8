"""Vacuuming with delta-rs without deleting a file whose tombstone a checkpoint has dropped too early."""

from __future__ import annotations

import math
import time
from datetime import timedelta

from deltalake import DeltaTable

from contractforge.delta.commit_log import actions_in, base_name
from contractforge.delta.store_client import file_reader
from contractforge.storage import retention
from contractforge.storage.locations import Location
from contractforge.storage.mirror import commit_file


def vacuum(delta: DeltaTable, location: Location, span: timedelta) -> int:
    """Delete the files that have been unused for `span`. Returns how many."""
    hours = math.ceil(span / timedelta(hours=1))
    # `full` also finds the files without a tombstone, such as those of a run that was killed before its commit.
    candidates = set(map(base_name, delta.vacuum(hours, dry_run=True, enforce_retention_duration=False, full=True)))
    if not candidates:
        return 0
    needed, oldest, is_complete = _versions_that_need(candidates, delta.version(), location, span)
    is_complete = is_complete or retention.has_every_tombstone(delta.metadata().configuration, span)
    full = is_complete and all(version >= oldest for version in needed)
    kept = needed if full and needed else None
    return len(delta.vacuum(hours, dry_run=False, enforce_retention_duration=False, full=full, keep_versions=kept))


def _versions_that_need(
    files: set[str], latest: int, location: Location, span: timedelta
) -> tuple[list[int], int, bool]:
    """Read the log back over `span`.

    Returns the versions that used one of the files, the oldest version read, and whether the log covers `span`.
    """
    cutoff = (time.time() - span.total_seconds()) * 1000
    needed: list[int] = []
    read = file_reader(location)
    for version in range(latest, -1, -1):
        try:
            actions = actions_in(read(commit_file(version)))
        except FileNotFoundError:
            return needed, version + 1, False
        removals = [action["remove"] for action in actions if "remove" in action]
        if any(base_name(each["path"]) in files and (each.get("deletionTimestamp") or 0) > cutoff for each in removals):
            needed.append(version - 1)
        if any(action.get("commitInfo", {}).get("timestamp", math.inf) <= cutoff for action in actions):
            return needed, version, True
    return needed, 0, True
