"""Hints for keys that people put at the wrong level of an ingestion contract, or bring from another tool."""

from __future__ import annotations

_CORRECT_PLACES = {
    **dict.fromkeys(("file_column", "folder_columns", "on_changed_file", "changes"), "under source.read"),
    **dict.fromkeys(("window", "catchup"), "under execution"),
    **dict.fromkeys(("replace_by", "delete_when", "sequence_by", "detect_deletes"), "at the top level"),
    **dict.fromkeys(("drop_columns", "refresh", "allow_empty"), "at the top level"),
    **dict.fromkeys(("on_bad_value", "on_quality_fail"), "at the top level"),
    **dict.fromkeys(("ranges", "patterns", "references", "freshness", "queries", "severities"), "under quality_rules"),
    **dict.fromkeys(("max_drop_ratio", "max_removed_ratio", "max_quarantined_ratio"), "under quality_rules"),
    "changed_in": "under refresh",
    "renamed_from": "under the column's new name in columns",
}
_OTHER_TOOLS = {
    "rename_columns": "Rename a source's column with column_mapping, and a table's with renamed_from under columns",
    "replace_where": "Name the slices with replace_by, or a range of time with execution.window",
}


def misplaced(key: str) -> str:
    """A hint for the key, as a sentence with a leading space. Empty if there is no hint."""
    if key in _CORRECT_PLACES:
        return f" It belongs {_CORRECT_PLACES[key]} in an ingestion contract."
    return f" {_OTHER_TOOLS[key]}." if key in _OTHER_TOOLS else ""
