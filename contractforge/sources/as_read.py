"""With `on_bad_value: quarantine`, the columns that a source adds to say how each row was read."""

from __future__ import annotations

PREFIX = "__cf_bad_"
FILE, LINE = f"{PREFIX}file", f"{PREFIX}line"
MALFORMED, RECORD = f"{PREFIX}malformed", f"{PREFIX}record"
"""Why a line gave no values, and its text. Both are null in every other row."""


def text_of(name: str) -> str:
    """The column that has this column's values before conversion. A value that didn't convert is null in `name`."""
    return f"{PREFIX}text_{name.lower()}"


def is_added(name: str) -> bool:
    return name.startswith(PREFIX)
