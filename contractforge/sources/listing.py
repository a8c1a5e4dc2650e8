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


def _is_data(name: str) -> bool:
    """Spark passes over names that start with these signs: markers, checksums and files still being written."""
    return name[0] not in "._"


def _in_folder(folder: Path, recursive: bool, warnings: list[str]) -> list[Path]:
    children = [child for child in folder.iterdir() if _is_data(child.name)]
    folders = [child for child in children if child.is_dir()]
    if folders and not recursive:
        if partition := next((child for child in folders if "=" in child.name), None):
            raise UsageError(
                f"{partition.name} is a partition folder, and columns in folder names are not supported yet; "
                "set options.recursiveFileLookup to read the files without them"
            )
        warnings.append(f"the folder {min(folders).name} is not read; for that, set options.recursiveFileLookup")
    nested = [file for child in folders for file in _in_folder(child, recursive, warnings)] if recursive else []
    return [child for child in children if child.is_file()] + nested


def _matches(written: str, root: Path, warnings: list[str]) -> list[Path]:
    if (path := local_path(written, root)).exists():
        return [path]
    pattern = local_path(written, Path(glob.escape(str(root))))
    found = [Path(name) for name in glob.glob(str(pattern), recursive=True)]  # noqa: PTH207
    by_wildcard = {match: [part for part in match.parts if part not in path.parts] for match in found}
    if partition := next((part for parts in by_wildcard.values() for part in parts[:-1] if "=" in part), None):
        warnings.append(f"the column in the folder name {partition.split('=')[0]}=... is not read")
    return [match for match, parts in by_wildcard.items() if all(map(_is_data, parts))]


def list_files(source: Source, root: Path, warnings: list[str]) -> list[Path]:
    options = file_options(source)
    files = {
        file
        for match in _matches(source.path or "", root, warnings)
        for file in (_in_folder(match, options.recursiveFileLookup, warnings) if match.is_dir() else [match])
        if fnmatchcase(file.name, options.pathGlobFilter or "*") and re.search(source.read.file_regex or "", str(file))
    }
    if not files:
        raise SourceUnavailableError(f"source.path: no file matches {source.path} (looked in {root})")
    return sorted(files)
