"""When a control table, which gains a small file with every run, compacts itself."""

from __future__ import annotations

from contractforge.storage.base import TableInfo

CROWD = 25
"""Compaction starts at this many small files."""
SMALL_FILE = 1024 * 1024


def is_control_table(info: TableInfo) -> bool:
    return "contractforge.ctrl_schema_version" in info.properties
