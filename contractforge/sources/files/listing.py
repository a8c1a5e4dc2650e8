"""The files that a source's path names."""

from __future__ import annotations

import glob
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from contractforge.contracts.file_options import file_options
from contractforge.contracts.sources import Source
from contractforge.contracts.store_options import store_options
from contractforge.errors import SourceUnavailableError, UsageError
from contractforge.plurals import counted
from contractforge.sources.files.folder_values import column_of
from contractforge.sources.sftp.address import is_sftp
from contractforge.sources.sftp.server import Server, SftpFile, connected
from contractforge.sources.sftp.walking import Walk
from contractforge.storage.locations import Location, Remote, is_signed, locate, open_bytes, shown_path

Found = tuple[Location, Sequence[str], Sequence[str]]
"""A file, the parts of its path that wildcards matched, and the parts below a folder that the path matched."""


def location_of(source: Source, root: Path) -> Location:
    if is_sftp(source.path):
        return Server(source).path
    location = locate(written := source.path or "", root, store_options(source))
    if is_signed(written):  # it would be taken for part of a name, and be quoted in the libraries' errors
        raise UsageError(
            f"source.path: {shown_path(written)} is followed by a signature; "
            "give a SAS token as auth.sas_token, or read a signed https URL with an http_file source"
        )
    return location


@dataclass(frozen=True)
class _Lookup:
    is_recursive: bool
    columns: Collection[str]
    """Lower-case names of the folder columns."""

    def is_data(self, name: str) -> bool:
        """Spark skips names that start with `.` or `_`: markers, checksums and files still being written.

        Excel keeps a lock file, `~$name`, beside a workbook that is open.
        """
        return not name.startswith((".", "_", "~$")) or column_of(name) in self.columns

    def enters(self, folder: str) -> bool:
        return self.is_recursive or bool(self.columns and column_of(folder))


def _in_folder(folder: Path, lookup: _Lookup, below: Sequence[str] = ()) -> Iterator[tuple[Path, Sequence[str]]]:
    """A subfolder that is not entered is reported as one placeholder file, named `-`."""
    for child in (child for child in folder.iterdir() if lookup.is_data(child.name)):
        names = [*below, child.name]
        if child.is_file():
            yield child, names
        elif child.is_dir():
            yield from _in_folder(child, lookup, names) if lookup.enters(child.name) else [(child, [*names, "-"])]


def _on_disk(path: Path, written: str, root: Path, lookup: _Lookup) -> Iterator[Found]:
    pattern = str(locate(written, Path(glob.escape(str(root))), {}))
    for match in [path] if path.exists() else map(Path, glob.glob(pattern, recursive=True)):  # noqa: PTH207
        by_wildcard = [part for part in match.parts if part not in path.parts]
        inside = _in_folder(match, lookup) if match.is_dir() else [(match, ())]
        yield from ((file, by_wildcard, below) for file, below in inside)


def _in_store(path: Remote) -> Iterator[Found]:
    from fsspec.utils import glob_translate  # fsspec is slow to import

    parts = path.key.split("/") if path.key else []
    if (file := path.head()) and file.size:
        yield file, (), ()
        return
    fixed = next((at for at, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    pattern = re.compile(glob_translate("/".join(parts[fixed:]) or "*"))
    objects = (Remote(path.bucket, "", path.options) / "/".join(parts[:fixed])).objects()
    for file in (each for each in objects if each.size):  # a folder's marker is an empty object
        rest = file.key.split("/")[fixed:]
        ends = (end for end in range(len(rest), 0, -1) if pattern.match("/".join(rest[:end])))
        if (end := 0 if fixed == len(parts) else next(ends, None)) is not None:
            yield file, [name for name in rest[:end] if name not in parts], rest[end:]


def _found(path: Location, written: str, root: Path, lookup: _Lookup, notes: set[str]) -> Iterator[Found]:
    if isinstance(path, SftpFile):
        return Walk(lookup.is_data, lookup.enters, notes).files(path)
    return _on_disk(path, written, root, lookup) if isinstance(path, Path) else _in_store(path)


def list_files(source: Source, root: Path, warnings: list[str]) -> list[Location]:
    with connected(location_of(source, root)) as path:
        return files_at(path, source, root, warnings)


def files_at(path: Location, source: Source, root: Path, warnings: list[str]) -> list[Location]:
    """`path` is the source's path, as `connected` gives it."""
    options, files = file_options(source), {}
    lookup, notes = _Lookup(options.recursiveFileLookup, set(map(str.lower, source.read.folder_columns))), set[str]()
    unnamed: set[str] = set()
    for file, by_wildcard, below in _found(path, source.path or "", root, lookup, notes):
        if not all(map(lookup.is_data, [*by_wildcard, *below])):
            continue
        unlisted = (
            name for name in [*by_wildcard, *below][:-1] if "=" in name and column_of(name) not in lookup.columns
        )
        if partition := next(unlisted, None):
            notes.add(f"the column in the folder name {partition.split('=')[0]}=... is not read")
        if folder := next((name for name in below[:-1] if not lookup.enters(name)), None):
            if column_of(folder):
                raise UsageError(
                    f"{folder.split('=')[0]}=... is a partition folder; list its column in read.folder_columns, "
                    "or set options.recursiveFileLookup to read the files without it"
                )
            if lookup.columns and folder[0].isdigit():
                unnamed.add(folder)
            else:
                notes.add(f"the folder {folder} is not read; for that, set options.recursiveFileLookup")
        elif fnmatchcase(file.name, options.pathGlobFilter or "*") and re.search(
            source.read.file_regex or "", str(file)
        ):
            files[str(file)] = file
    if unnamed:
        notes.add(note := _unnamed_folder(source, min(unnamed)))
        if not files:
            raise UsageError(note)
    warnings += sorted(notes)[:3]
    if not files and not (source.tracks_files and _is_an_empty_inbox(path)):
        looked = f" (looked in {root})" if isinstance(path, Path) else ""
        raise SourceUnavailableError.absent(f"source.path: no file matches {shown_path(source.path or '')}{looked}")
    return [files[name] for name in sorted(files)]


def _unnamed_folder(source: Source, folder: str) -> str:
    return (
        f"the folder {folder} is not read: read.folder_columns needs names such as "
        f"{next(iter(source.read.folder_columns))}=... To take a value from a plain folder name, set "
        "options.recursiveFileLookup and read.file_column in its place, and derive the column from that"
    )


def probe_files(source: Source, root: Path, warnings: list[str]) -> str:
    """One byte is read too, since the right to list is not the right to read."""
    with connected(location_of(source, root)) as path:
        return _probe(path, source, root, warnings)


def _probe(path: Location, source: Source, root: Path, warnings: list[str]) -> str:
    shown = shown_path(source.path or "")
    if source.file_format == "delta":
        log = path / "_delta_log"
        files: Sequence[Location] = list(log.glob("*.json")) if isinstance(log, Path) else log.objects()
        if not (files := [file for file in files if file.suffix == ".json"]):
            raise SourceUnavailableError(f"source.path: there is no Delta table at {shown}")
        found = "is a Delta table"
    else:
        files = files_at(path, source, root, [])
        found = f"has {counted(len(files), 'file')}"
    if not files:
        warnings.append("a load would read nothing; if files should be there, correct source.path")
    for file in files[:1]:
        with open_bytes(file) as content:
            content.read(1)
    return f"{shown} {found}"


def _is_an_empty_inbox(path: Location) -> bool:
    """Whether the path's folder exists. A store has no empty folders, so any prefix counts as existing.

    On an SFTP server, the listing has already failed if the folder is missing.
    """
    return not isinstance(path, Path) or next(p for p in (path, *path.parents) if not glob.has_magic(str(p))).is_dir()
