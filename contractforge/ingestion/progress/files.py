"""Which files an incremental_files source has loaded.

Each load stores a list of its files, with the id of the previous list, and the state has the last id. So files count
from the commit of their rows, a killed run's files never count, and a full refresh simply starts another chain.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from sqlglot import exp

from contractforge.context import new_id
from contractforge.contracts.bundle import Bundle
from contractforge.errors import DataError, SourceUnavailableError
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.progress.file_records import (
    Arrival,
    LoadedFile,
    first_few,
    folders_of,
    identity,
    latest_versions,
)
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.staging import Staged
from contractforge.ledger.rows import FileRow, RunRow, StateRow
from contractforge.redaction import Secrets
from contractforge.sources.files.folder_values import withholding
from contractforge.sources.files.paths import withheld_folders
from contractforge.sources.listed_files import FILE_NUMBER, ListedFile
from contractforge.sources.request import Wanted
from contractforge.sql import build
from contractforge.storage.locations import Location, size_of

_REDACTED = "***"
_LISTED_RELOADS = 20


def _modified(file: Location) -> datetime | None:
    return datetime.fromtimestamp(file.stat().st_mtime, UTC) if isinstance(file, Path) else file.modified


def _content_hash(file: Location) -> str | None:
    if not isinstance(file, Path):
        return file.content_hash()
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _differs(file: Location | None, row: FileRow) -> bool:
    """A file that was only copied or touched has another date and the same content."""
    if file is None or size_of(file) != row.size_bytes:
        return True
    goes_by_date = isinstance(file, Path) or not (file.has_etag or file.modified is None)
    return not (goes_by_date and _modified(file) == row.modified_at_utc) and _content_hash(file) != row.content_hash


def _has_only_a_redacted_path(row: FileRow) -> bool:
    """Release 0.1.0 kept only the path, from which secrets were redacted."""
    return row.path_digest is None and _REDACTED in row.path


def _has_a_precise_date(row: FileRow) -> bool:
    """A date in whole seconds may be one that an archive gives to all of its files."""
    return bool(row.modified_at_utc and row.modified_at_utc.microsecond)


def _is_same_file(name: str, row: FileRow, loaded: FileRow, source_has_moved: bool) -> bool:
    """Whether a new file with a vanished file's content is that file, moved or renamed. A move keeps the date."""
    if _has_only_a_redacted_path(loaded) and re.fullmatch(
        ".+".join(map(re.escape, loaded.path.split(_REDACTED))), name
    ):
        return True
    has_its_name, has_its_date = (
        Path(row.path).name == Path(loaded.path).name,
        row.modified_at_utc == loaded.modified_at_utc,
    )
    return (has_its_name and source_has_moved) or (has_its_date and (_has_a_precise_date(row) or has_its_name))


class LoadedFiles(Progress):
    def __init__(
        self, bundle: Bundle, record: RunRecord, state: StateRow, secrets: Secrets, earlier: RunRow | None
    ) -> None:
        """`earlier` is the last run that wrote this source's rows, if loading a file again would double them."""
        self._bundle, self._read = bundle, bundle.ingestion.source.read
        self._record, self._run = record, record.run
        self._previous = state.files_id
        self._secrets, self._withheld = secrets, withheld_folders(bundle)
        self._earlier = earlier
        self._id = new_id()
        self._warnings: list[str] | None = None
        """None until the files have been compared with the list."""
        self._moved: list[FileRow] = []
        """Loaded files under their new paths."""
        self.loaded: list[LoadedFile] = []
        self.run_ids: set[str] = set()
        """The ids of the runs that listed the `loaded` files."""
        self._loads: dict[str, int] = {}
        """Run id to the index of its load, as in `LoadedFile.load`."""
        self.arrivals: list[Arrival] = []
        """The new files, and those that are reloaded."""
        self.read_again_too: list[LoadedFile] = []
        """Unchanged files that the write mode needs to read again, beside the arrivals."""

    @property
    def others(self) -> list[LoadedFile]:
        """The loaded files that no arrival corrects."""
        corrected = {each.corrects for each in self.arrivals}
        return [file for file in self.loaded if file not in corrected]

    @property
    def read_arrivals(self) -> list[Arrival]:
        """The arrivals that are not empty. A file of no bytes has no rows, in any format."""
        return [each for each in self.arrivals if each.row.size_bytes]

    @property
    def to_read(self) -> list[ListedFile]:
        again = filter(None, (file.listed for file in self.read_again_too))
        return [*(each.listed for each in self.read_arrivals), *again]

    @property
    def has_arrived(self) -> exp.Expr:
        """Matches the rows of arrivals, and not those of files that are read again."""
        return build.operator(exp.LT, build.column(FILE_NUMBER), len(self.read_arrivals))

    def narrow(self, wanted: Wanted) -> Wanted:
        return replace(wanted, unloaded=self._unloaded)

    @property
    def may_read_old_files(self) -> bool:
        return all(each.corrects for each in self.read_arrivals)

    def is_older_than(self, column: str, first: RunRow) -> bool:
        added = self._loads.get(first.run_id, 0)
        return all(each.corrects and each.corrects.load < added for each in self.read_arrivals)

    def _name(self, file: ListedFile) -> str:
        """The path from the project's root, so that the project can move."""
        path, root = file.location, self._bundle.root
        return path.relative_to(root).as_posix() if isinstance(path, Path) and path.is_relative_to(root) else str(path)

    def _shown(self, file: ListedFile) -> str:
        return self._secrets.redact(withholding(self._name(file), self._withheld))

    def _row(self, file: ListedFile) -> FileRow:
        return FileRow(
            **self._run.identity,
            files_id=self._id,
            previous_files_id=self._previous,
            path=self._shown(file),
            path_digest=identity(self._name(file)),
            size_bytes=size_of(file.location),
            modified_at_utc=_modified(file.location),
            content_hash=_content_hash(file.location),
        )

    def listed_again(self, file: LoadedFile) -> FileRow:
        """The file's row in this load's list."""
        return replace(file.row, **self._run.identity, files_id=self._id, previous_files_id=self._previous)

    def _unloaded(self, files: list[ListedFile]) -> list[ListedFile]:
        self.compare(files)
        return self.to_read

    def compare(self, files: list[ListedFile]) -> None:
        """Compare the files with the loaded ones, once for each load. A file in a skipped folder is not opened."""
        if self._warnings is None:
            self._warnings = self._compare(files)
        self._record.warnings += self._warnings
        paths, run = [each.row.path for each in self.arrivals if each.corrects], self._record.run
        run.files_reloaded = len(paths) or None
        run.reloaded_files_json = json.dumps(paths[:_LISTED_RELOADS], ensure_ascii=False) if paths else None

    def _compare(self, files: list[ListedFile]) -> list[str]:
        read, ingestion = self._read, self._bundle.ingestion
        follows_moves = bool(ingestion.slice_columns or read.folder_columns or read.on_changed_file != "warn")
        chain = self._record.history.loaded_files(self._previous)
        known, self.run_ids = latest_versions(chain, forgets_old_paths=follows_moves), {row.run_id for row in chain}
        runs = {row.files_id: row.run_id for row in reversed(chain)}
        self._loads = {run_id: load for load, run_id in enumerate(runs.values())}
        listed = {identity(self._name(file)): file for file in files}
        changed = []
        for key, loaded in known.items():
            loaded.listed = file = listed.get(key)
            if file and not file.is_skipped and _differs(file.location, loaded.row):
                changed.append((file, loaded, None))
        # An empty file may be about to be written.
        unknown = [f for key, f in listed.items() if key not in known and not f.is_skipped and size_of(f.location)]
        self.loaded = list(known.values())
        refiled = self._find_new_and_moved(unknown, [file for file in self.loaded if file.listed is None])
        self._require_never_loaded()
        return self._settle_changes([*changed, *((file, loaded, loaded.row.path_digest) for file, loaded in refiled)])

    def _find_new_and_moved(
        self, unknown: list[ListedFile], absent: list[LoadedFile]
    ) -> list[tuple[ListedFile, LoadedFile]]:
        """Returns the files that were moved to a folder with other values, which changes their rows."""
        by_content: dict[str | None, list[LoadedFile]] = defaultdict(list)
        for loaded in absent:
            by_content[loaded.row.content_hash].append(loaded)
        refiled, has_new_path = [], bool(self._earlier and self._earlier.source_path != self._run.source_path)
        for file in unknown:
            row, columns = self._row(file), self._read.folder_schema
            same_content = by_content[row.content_hash] if row.content_hash else []
            same = (each for each in same_content if self._was_moved(file, row, each.row, has_new_path))
            if (origin := next(same, None)) is None:
                self.arrivals.append(Arrival(file, row))
                continue
            same_content.remove(origin)
            origin.listed = file
            if folders_of(origin.row, columns) in (None, file.folders):
                origin.row = replace(row, moved_from=origin.row.path_digest, slices_json=origin.row.slices_json)
                self._moved.append(origin.row)
            else:
                refiled.append((file, origin))
        return refiled

    def _was_moved(self, file: ListedFile, row: FileRow, loaded: FileRow, source_has_moved: bool) -> bool:
        """Two days' files may have one name and content, so a move to another day's folder needs better proof."""
        if folders_of(loaded, self._read.folder_schema) in (None, file.folders):
            return _is_same_file(self._name(file), row, loaded, source_has_moved)
        has_its_date = row.modified_at_utc == loaded.modified_at_utc and _has_a_precise_date(row)
        return has_its_date and isinstance(file.location, Path) and not (self._bundle.root / loaded.path).exists()

    def _settle_changes(self, changed: Sequence[tuple[ListedFile, LoadedFile, str | None]]) -> list[str]:
        """Apply `on_changed_file`, and return warnings.

        Each item has the file, its loaded version, and the digest of its old path if it was moved.
        """
        if not changed:
            return []
        for _, loaded, _ in changed:
            loaded.has_changed = True
        policy = self._read.on_changed_file
        names = first_few(
            self._shown(file) + (f" (moved from {loaded.row.path})" if moved else "") for file, loaded, moved in changed
        )
        if policy == "fail":
            raise DataError(f"changed since it was loaded, so nothing was loaded: {names}. {self._advice()}")
        if policy == "warn":
            return [f"changed since it was loaded, and not loaded again: {names}. {self._advice()}"]
        for file, loaded, moved in changed:
            self.arrivals.append(Arrival(file, replace(self._row(file), moved_from=moved), loaded))
        return []

    def _require_never_loaded(self) -> None:
        nameless = [file.row for file in self.loaded if file.listed is None and _has_only_a_redacted_path(file.row)]
        earlier, run = self._earlier, self._run
        is_listed = earlier and earlier.bundle == run.bundle and earlier.source_connector == run.source_connector
        read_until = earlier.finished_at_utc if earlier and not is_listed and self._overlaps(earlier) else None
        doubtful = [
            row.path
            for row in (each.row for each in self.arrivals)
            if (read_until and row.modified_at_utc and row.modified_at_utc <= read_until)
            or any(row.path == each.path for each in nameless)
        ]
        if doubtful:
            raise DataError(
                f"an earlier run may have loaded {first_few(doubtful)} without listing it for this bundle, so nothing "
                "was written; run a full refresh, or move the files that are already in the table out of the folder"
            )

    def _overlaps(self, earlier: RunRow) -> bool:
        """Whether that run read this folder, a part of it, or more."""
        first, second = (Path(re.split(r"[*?\[{]", run.source_path or "")[0]) for run in (earlier, self._run))
        return bool(earlier.source_path) and (first.is_relative_to(second) or second.is_relative_to(first))

    def _advice(self) -> str:
        ingestion, reload = self._bundle.ingestion, "set read.on_changed_file: reload"
        if ingestion.slice_columns:
            return f"To replace its rows, {reload}"
        if ingestion.keys and not ingestion.watermark_columns:
            return (
                "Deliver the corrected rows in a new file, which updates their keys; a row that it lacks stays. "
                f"Or {reload}"
            )
        here = {file.row.content_hash for file in self.loaded if file.listed}
        gone = [file.row.path for file in self.loaded if file.row.content_hash not in here]  # the others were moved
        missing = f" after putting back {first_few(gone)}" if gone else ""
        return (
            f"To replace its rows, run a full refresh{missing}: that loads the files which are there now, and no others"
        )

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        read = [(each.listed, each.row) for each in self.arrivals]
        read += [(file.listed, file.row) for file in self.read_again_too if file.listed]
        for file, row in ((listed.location, row) for listed, row in read):
            if _differs((file if file.exists() else None) if isinstance(file, Path) else file.head(), row):
                raise SourceUnavailableError(f"{row.path} changed while it was read, so nothing was loaded")
        files = [*(each.row for each in self.arrivals), *self._moved]
        return (
            replace(checkpoint, state=replace(checkpoint.state, files_id=self._id), files=files)
            if files
            else checkpoint
        )
