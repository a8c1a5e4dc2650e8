"""Reading the actions in a Delta table's commit files."""

from __future__ import annotations

import json
from typing import Any


def actions_in(commit: bytes) -> list[dict[str, Any]]:
    return [json.loads(line) for line in commit.splitlines() if line.strip()]


def base_name(path: str) -> str:
    """A data file's base name holds a UUID and, unlike its folders, is spelled the same in the log and on disk."""
    return path.rpartition("/")[2]
