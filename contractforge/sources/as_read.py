"""The columns that a source adds under `on_bad_value: quarantine`, to record each row's origin and raw text."""

from __future__ import annotations

PREFIX = "__cf_bad_"
FILE, LINE = f"{PREFIX}file", f"{PREFIX}line"
MALFORMED, RECORD = f"{PREFIX}malformed", f"{PREFIX}record"
"""Why a line is malformed, and its raw text. Both are null for a well-formed row."""


def text_of(name: str) -> str:
    """The name of the column with the raw text of `name`. A value that didn't convert is null in `name` itself."""
    return f"{PREFIX}text_{name.lower()}"


def is_added(name: str) -> bool:
    return name.startswith(PREFIX)
