"""The files that a source's path names."""

from __future__ import annotations

import glob
import re
from fnmatch import fnmatchcase
from pathlib import Path

from contractforge.contracts.file_options import file_options
from contractforge.contracts.sources import Source
from contractforge.errors import SourceUnavailableError, UsageError


def local_path(written: str, root: Path) -> Path:
    path = written.removeprefix("project://").removeprefix("file://")
    if re.match(r"[a-z][a-z0-9]+:/", path):
        raise UsageError(f"source.path: {path.split(':')[0]}: paths are not supported yet")
    return root / path


def _is_data(path: Path) -> bool:
    """Spark passes over names that start with these signs: markers, checksums and files still being written."""
    return path.name[0] not in "._"


def _in_folder(folder: Path, recursive: bool) -> list[Path]:
    children = [child for child in folder.iterdir() if _is_data(child)]
    folders = [child for child in children if child.is_dir()]
    if not recursive and (partition := next((child for child in folders if "=" in child.name), None)):
        raise UsageError(
            f"{partition.name} is a partition folder, and columns in folder names are not supported yet; "
            "set options.recursiveFileLookup to read the files without them"
        )
    nested = [file for child in folders for file in _in_folder(child, recursive)] if recursive else []
    return [child for child in children if child.is_file()] + nested


def list_files(source: Source, root: Path) -> list[Path]:
    options, path = file_options(source), local_path(source.path or "", root)
    if path.exists():
        matches = [path]
    else:
        pattern = local_path(source.path or "", Path(glob.escape(str(root))))
        matches = [found for name in glob.glob(str(pattern), recursive=True) if _is_data(found := Path(name))]  # noqa: PTH207
    files = {
        file
        for match in matches
        for file in (_in_folder(match, options.recursiveFileLookup) if match.is_dir() else [match])
        if fnmatchcase(file.name, options.pathGlobFilter or "*") and re.search(source.read.file_regex or "", str(file))
    }
    if not files:
        raise SourceUnavailableError(f"source.path: no file matches {source.path} (looked in {root})")
    return sorted(files)
