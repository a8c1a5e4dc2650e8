"""The comment that points an editor at a file's JSON Schema."""

from __future__ import annotations

import os
from pathlib import Path


def schema_line(folder: Path, part: str) -> list[str]:
    """The editor's schema comment, if `contractforge schema --out schemas` has been run in this folder or above."""
    candidates = (each / "schemas" / f"{part}.schema.json" for each in (folder.absolute(), *folder.absolute().parents))
    found = next(filter(Path.is_file, candidates), None)
    return [f"# yaml-language-server: $schema={Path(os.path.relpath(found, folder)).as_posix()}"] if found else []
