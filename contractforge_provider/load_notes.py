"""Short notes for a table's history: what a load read from a log, removed, replaced, renamed or accepted."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from contractforge.plurals import counted
from contractforge.state.attempts import acceptance

_MOST_COLUMNS = 3


def accepted_in(load: Mapping[str, Any]) -> list[str]:
    return list(json.loads(load.get("accepted_rules_json") or "[]"))


def acceptance_in(load: Mapping[str, Any]) -> str:
    return acceptance(accepted_in(load), load.get("accepted_by"))


def notes_of(load: Mapping[str, Any], schema_changes: Iterable[Mapping[str, Any]]) -> list[str]:
    """`load` is a load's result. A dry run's notes say what it would do."""
    notes = [load["changes_note"]] if load.get("changes_note") else []
    if loaded := load.get("windows_planned" if load.get("dry_run") else "windows_loaded"):
        notes.append(f"window {load['window_label']}" if load["windows_planned"] == 1 else counted(loaded, "window"))
    if load.get("slices_replaced") and load.get("rows_overwritten"):
        notes.append(f"{counted(load['rows_overwritten'], 'row')} replaced")
    counts = {
        "rows_deleted": ("row", "deleted"),
        "rows_late_ignored": ("late row", "ignored"),
        "rows_erased": ("row", "of erased people left out"),
        "files_reloaded": ("file", "reloaded"),
    }
    notes += [f"{counted(load[key], noun)} {done}" for key, (noun, done) in counts.items() if load.get(key)]
    columns = [words for change in schema_changes if (words := _column_note(change, load))]
    more = [f"{counted(len(columns) - _MOST_COLUMNS, 'more column')} changed"] * (len(columns) > _MOST_COLUMNS)
    return notes + columns[:_MOST_COLUMNS] + more + list(filter(None, [acceptance_in(load)]))


def _column_note(change: Mapping[str, Any], load: Mapping[str, Any]) -> str | None:
    if not (change["applied"] or load.get("dry_run")):
        return None
    if change["change_type"] == "rename_column":
        return f"{change.get('previous_name')} renamed to {change['column_name']}"
    return f"{change['column_name']} dropped" if change["change_type"] == "drop_column" else None
