"""Which files an incremental_files source has loaded.

Each load's files form a link that names the one before, and the state names the last. So files count from the commit
of their rows, a killed run's never do, and a full refresh simply starts another chain.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from contractforge.context import new_id
from contractforge.errors import SourceUnavailableError
from contractforge.evidence.rows import FileRow, RunRow, StateRow
from contractforge.evidence.tables import Evidence, matching
from contractforge.redaction import Secrets
from contractforge.storage.locations import Location, size_of

_NAMED_AT_MOST = 5


def _modified(file: Location) -> datetime | None:
    return datetime.fromtimestamp(file.stat().st_mtime, UTC) if isinstance(file, Path) else file.modified


def _content_hash(file: Location) -> str | None:
    if not isinstance(file, Path):
        return file.etag
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _differs(file: Location | None, row: FileRow) -> bool:
    """A file that was only copied or touched has another date and the same content."""
    if file is None or size_of(file) != row.size_bytes:
        return True
    return (
        not (isinstance(file, Path) and _modified(file) == row.modified_at_utc)
        and _content_hash(file) != row.content_hash
    )


class LoadedFiles:
    def __init__(self, root: Path, evidence: Evidence, run: RunRow, state: StateRow, secrets: Secrets) -> None:
        self._root = root
        self._evidence = evidence
        self._run = run
        self._previous = state.files_id
        self._secrets = secrets
        self._id = new_id()
        self._new: list[tuple[Location, FileRow]] = []
        self.warnings: list[str] = []

    def _loaded(self) -> dict[str, FileRow]:
        links: dict[str | None, list[FileRow]] = defaultdict(list)
        for row in self._evidence.read(FileRow, matching(target_table=self._run.target_table, bundle=self._run.bundle)):
            links[row.files_id].append(row)
        loaded: dict[str, FileRow] = {}
        link = self._previous
        while rows := links.pop(link, None):
            loaded |= {row.path: row for row in rows}
            link = rows[0].previous_files_id
        return loaded

    def _name(self, file: Location) -> str:
        """From the project's root, so that the project can move."""
        is_inside = isinstance(file, Path) and file.is_relative_to(self._root)
        return self._secrets.redact(Path(str(file)).relative_to(self._root).as_posix() if is_inside else str(file))

    def unloaded(self, files: list[Location]) -> list[Location]:
        loaded, changed, run = self._loaded(), [], self._run
        for file in files:
            if (name := self._name(file)) in loaded:
                changed += [name] if _differs(file, loaded[name]) else []
            elif size := size_of(file):  # an empty one may be about to be written
                row = FileRow(
                    target_table=run.target_table,
                    run_id=run.run_id,
                    bundle=run.bundle,
                    files_id=self._id,
                    previous_files_id=self._previous,
                    path=name,
                    size_bytes=size,
                    modified_at_utc=_modified(file),
                    content_hash=_content_hash(file),
                )
                self._new.append((file, row))
        if changed:
            more = f" and {len(changed) - _NAMED_AT_MOST:,} more" if len(changed) > _NAMED_AT_MOST else ""
            self.warnings.append(
                f"changed since it was loaded, and not loaded again: {', '.join(changed[:_NAMED_AT_MOST])}{more}. "
                "Deliver a correction under a new name, or run a full refresh"
            )
        return [file for file, _ in self._new]

    def advance(self, state: StateRow) -> StateRow | None:
        """Record the new files, once they have been read. Returns the state that makes them count."""
        for file, row in self._new:
            if _differs((file if file.exists() else None) if isinstance(file, Path) else file.head(), row):
                raise SourceUnavailableError(f"{row.path} changed while it was read, so nothing was loaded")
        if not self._run.dry_run:
            self._evidence.append([row for _, row in self._new])
        return replace(state, files_id=self._id) if self._new else None
