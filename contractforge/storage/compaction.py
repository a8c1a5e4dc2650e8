"""When a control table, which gains a small file with every run, compacts itself."""

from __future__ import annotations

from contractforge.storage.base import TableInfo

CROWD = 25
"""This many small files are merged."""
SMALL_FILE = 1024 * 1024


def is_control_table(info: TableInfo) -> bool:
    return "contractforge.ctrl_schema_version" in info.properties
