"""The files that an SFTP path names, by the rules of a local path. Only folders that can match are listed."""

from __future__ import annotations

import glob
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import takewhile

from contractforge.errors import SourceUnavailableError, UsageError
from contractforge.redaction import without_partition_values
from contractforge.sources.sftp.address import HOME
from contractforge.sources.sftp.server import SftpFile

_UNFINISHED = (".filepart", ".partial")
"""WinSCP and rclone upload under these endings, and then rename."""
_MOST_LEVELS = 64
Match = tuple[SftpFile, Sequence[str], Sequence[str]]
"""A file, the parts of its path that wildcards matched, and the parts below a folder that the path matched."""


@dataclass(frozen=True)
class Walk:
    is_data: Callable[[str], bool]
    enters: Callable[[str], bool]
    notes: set[str]
    _real_paths: dict[str, str] = field(default_factory=dict)

    def files(self, path: SftpFile) -> Iterator[Match]:
        names = path.key.split("/")
        fixed = list(takewhile(lambda name: not glob.has_magic(name), names))
        start = path.server.find(path, may_be_invalid=fixed != names)
        if start:  # a name may itself have a wildcard's characters
            fixed = names
        elif fixed != names:
            start = path.server.find(SftpFile(path.bucket, "/".join(fixed), server=path.server))
        if start is None:
            hint = "" if names[0] == HOME else f"; a path from the user's own folder starts with {path.bucket}/{HOME}/"
            raise SourceUnavailableError.absent(f"source.path: no file matches {path}{hint}")
        for match in self._matches(start, names[len(fixed) :]):
            by_wildcard = [name for name in match.key.split("/") if name not in names]
            inside = self._inside(match) if match.is_folder else [(match, ())]
            yield from ((file, by_wildcard, below) for file, below in inside)

    def _matches(self, place: SftpFile, patterns: Sequence[str]) -> Iterator[SftpFile]:
        if not patterns:
            yield place
        elif place.is_folder and patterns[0] == "**":
            yield from self._matches(place, patterns[1:])
            for child in self._children(place, self.is_data):
                yield from self._matches(child, patterns) if child.is_folder else ()
        elif place.is_folder and not glob.has_magic(patterns[0]):
            named = place.server.find(place / patterns[0])
            yield from self._matches(named, patterns[1:]) if named else ()
        elif place.is_folder:
            for child in self._children(place, lambda name: self.is_data(name) and fnmatchcase(name, patterns[0])):
                yield from self._matches(child, patterns[1:])

    def _inside(self, folder: SftpFile, below: Sequence[str] = ()) -> Iterator[tuple[SftpFile, Sequence[str]]]:
        """A subfolder that is not entered is reported as one placeholder file, named `-`."""
        for child in self._children(folder, self.is_data):
            names = [*below, child.name]
            if not child.is_folder:
                yield child, names
            else:
                yield from self._inside(child, names) if self.enters(child.name) else [(child, [*names, "-"])]

    def _children(self, folder: SftpFile, is_wanted: Callable[[str], bool]) -> Iterator[SftpFile]:
        """Files and folders, with links followed. Devices and pipes are skipped."""
        if folder.key.count("/") > _MOST_LEVELS:
            raise UsageError(f"{folder.bucket} has folders over {_MOST_LEVELS} deep, or links that form a circle")
        for listed in (each for each in folder.server.children(folder) if is_wanted(each.name)):
            is_plain = listed.is_folder or stat.S_ISREG(listed.mode)
            child = listed if is_plain else folder.server.find(listed, may_be_invalid=True)
            if child is None:
                self._skip(listed, "a link that leads nowhere")
            elif child.is_folder and not is_plain and self._is_a_cycle(child):
                self._skip(listed, "a link to a folder above it")
            elif child.name.endswith(_UNFINISHED):
                self._skip(listed, "an unfinished upload")
            elif stat.S_IFMT(child.mode) in (stat.S_IFDIR, stat.S_IFREG, 0):
                yield child

    def _skip(self, file: SftpFile, what: str) -> None:
        self.notes.add(f"{what} is not read: {without_partition_values(f'/{file.name}')[1:]}")

    def _is_a_cycle(self, link: SftpFile) -> bool:
        """Whether the link points to one of the folders above it."""
        names = link.key.split("/")
        target, *above = (self._real_path(link, "/".join(names[:end])) for end in range(len(names), 0, -1))
        return any(f"{each}/".startswith(f"{target.rstrip('/')}/") for each in above)

    def _real_path(self, near: SftpFile, key: str) -> str:
        if key not in self._real_paths:
            self._real_paths[key] = near.server.real_path(SftpFile(near.bucket, key, server=near.server))
        return self._real_paths[key]
