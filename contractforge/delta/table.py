"""One Delta table in a folder or an object store, read and committed to through delta-rs."""

from __future__ import annotations

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from secrets import randbelow
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import deltalake
from arro3.core import Table as ArrowTable
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError
from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.delta import plain_rows
from contractforge.delta.errors import delta_errors
from contractforge.delta.fence import Fence, fence_in
from contractforge.delta.folder_files import FolderFiles
from contractforge.delta.held_rows import HeldRows
from contractforge.delta.store_client import file_reader, storage_options
from contractforge.delta.vacuum import vacuum
from contractforge.errors import (
    ConflictError,
    ContractForgeError,
    StorageError,
    UsageError,
)
from contractforge.retries import on_conflict
from contractforge.sql.types import Column, Schema, struct, type_from_json, type_to_json
from contractforge.storage import features, retention
from contractforge.storage.base import (
    LOADS_APP_ID,
    Marker,
    TableInfo,
    Transaction,
    newest_marker,
    numbered_up_to,
    only_keep_rows,
)
from contractforge.storage.compaction import SMALL_FILE
from contractforge.storage.locations import Location
from contractforge.storage.mirror import Mirror, commit_file, is_reachable_without_the_sdk
from contractforge.storage.properties import Checkpoint, Purged, canonical, is_constraint, turned_off
from contractforge.storage.statistics import COLUMNS_PROPERTY
from contractforge.storage.store_failures import is_a_store_failure

if TYPE_CHECKING:
    from contractforge.delta.purging import Remnants

log = logging.getLogger(__name__)

# With delta-rs's default of 15, some of 16 writers that append at once give up.
_COMMIT_RETRIES = 100
_WRITE_IDS = 256
"""Every checkpoint lists all application ids, so `commit_once` picks its id from a set of this size."""
_SMALL_FILES_TO_COMPACT = 10
"""Compaction starts at this many small files. In an object store, each file costs every reader a request."""
_COMPACTED_SIZE = 4 << 20
_MOST_BYTES_MIRRORED = 16 << 20
_MOST_BYTES_HELD = 512 << 10
"""Total size of the Parquet files. Above it, filtering the rows in Python takes longer than another scan."""
_Matches = tuple[ArrowTable, Sequence[int]]
"""Rows, and the positions of the rows that meet a condition."""
_PLAIN_NAME = re.compile(r"[\w.-]+\.parquet")


def commit_properties(transaction: Transaction | None, *, is_blind: bool = True) -> CommitProperties:
    """delta-rs can't tell what was read to compute a write, so unless it is blind, any other commit is a conflict."""
    retries = _COMMIT_RETRIES if is_blind else 0
    if transaction is None:
        return CommitProperties(max_commit_retries=retries)
    return CommitProperties(
        custom_metadata={"userMetadata": transaction.note} if transaction.note else None,
        max_commit_retries=retries,
        app_transactions=[deltalake.Transaction(transaction.app_id, transaction.version)],
    )


def delta_schema(columns: Sequence[Column]) -> deltalake.Schema:
    return deltalake.Schema.from_json(json.dumps(type_to_json(struct(columns))))


def address(path: Location) -> Path | str:
    if not isinstance(path, Path):
        return str(path)
    if sign := re.search(r"[][|\\\t\r\n]|%[0-9A-Fa-f]{2}", path.as_posix()):  # it would panic, or use another folder
        raise UsageError(f"delta-rs can't use a path that holds {sign[0]!r}: {path}. Choose another warehouse folder")
    return path


def _delta_table(path: Location, version: int | None = None) -> DeltaTable:
    return DeltaTable(address(path), version, storage_options(path))


class FolderTable:
    def __init__(
        self, name: TableName, path: Location, version: int | None = None, mirror: Mirror | None = None
    ) -> None:
        self._name = name
        self.location = path
        self._mirror = mirror
        self._first_version = version
        self._cached_info: tuple[int, TableInfo] | None = None
        self._opened_with: Mapping[str, str] | None = None
        self._cached_rows: tuple[int, HeldRows] | None = None
        self._stamp: tuple[int, ...] | None = None

    @cached_property
    def _handle(self) -> DeltaTable:
        with delta_errors(self._name):
            return self.pinned()._handle

    def pinned(self) -> FolderTable:
        """Read the log now. Otherwise it is read at first use, and many new tables are never used."""
        self._open(self._mirror.folder if self._mirror else self.location, self._first_version)
        return self

    def _open(self, path: Location, version: int | None) -> None:
        self._opened_with, self._handle = storage_options(path), _delta_table(path, version)
        self._stamp = self._commit_stamp()

    def _commit_stamp(self) -> tuple[int, ...] | None:
        """Identifies this version's commit file on a local disk, to detect that the table has been replaced."""
        if isinstance(self.location, Path):
            with suppress(OSError):
                found = (self.location / commit_file(self.version)).stat()
                return self.version, found.st_ino, found.st_ctime_ns, found.st_size
        return None

    @property
    def delta(self) -> DeltaTable:
        """The table at its real location, not in a mirror, for work on its data files."""
        version = self.version
        if self._mirror or self._opened_with != storage_options(self.location):  # a handle never renews its credentials
            self._open(self.location, version)
            self._mirror = None
        return self._handle

    @property
    def snapshot(self) -> DeltaTable:
        """For reading the log alone, which a mirror answers without a request."""
        return self._handle if self._mirror and self._mirror.is_usable else self.delta

    def commit(self, action: Callable[[DeltaTable], object]) -> None:
        """Make one commit that reads no data file: through the mirror or, if that loses a race, in the store."""
        # Only delta-rs's own commits remove the store's expired log files.
        if (mirror := self._mirror) and mirror.is_usable and not self._is_due_for_cleanup:
            handle, self._first_version, self._mirror = self._handle, self.version, None
            del self._handle  # if the commit fails, the next use reopens this version in the store
            if mirror.commit(lambda: action(handle)):
                self._handle, self._mirror = handle, mirror
                return
        self._require_permission()
        self._drop_checkpoint_checksum()
        action(self.delta)

    @property
    def _is_due_for_cleanup(self) -> bool:
        """Looking for expired log files lists the whole log, so only one commit in a hundred does it."""
        return self.version % 100 == 98

    def _hooks(self) -> PostCommitHookProperties:
        return PostCommitHookProperties(cleanup_expired_logs=None if self._is_due_for_cleanup else False)

    def _require_permission(self) -> None:
        """delta-rs would panic, and print the panic, if it couldn't create a data file."""
        for folder in (self.location, self.location / "_delta_log"):
            if isinstance(folder, Path) and not os.access(folder, os.W_OK | os.X_OK) and folder.exists():
                raise StorageError(f"{self._name}: this user can't write in {folder}")

    def _drop_checkpoint_checksum(self) -> None:
        """Remove Spark's checksum of `_last_checkpoint`.

        Once it is stale, Spark waits seconds when it reads the log.
        """
        if isinstance(self.location, Path):
            with suppress(OSError):
                (self.location / "_delta_log" / "._last_checkpoint.crc").unlink()

    def commit_once(self, write: Callable[[DeltaTable, Transaction | None], object], once: Transaction | None) -> None:
        """Like `commit`, but safe when an object store's response is lost.

        delta-rs then mistakes its own commit for another writer's, and commits again. A transaction prevents that, so a
        remote write without one gets a random transaction, which also shows whether the write was committed.
        """

        def attempt(delta: DeltaTable) -> None:
            if once or isinstance(self.location, Path) or delta.table_uri.startswith("file:"):
                write(delta, once)
                return
            own = Transaction(f"contractforge/write/{randbelow(_WRITE_IDS)}", randbelow(1 << 53))
            try:
                write(delta, own)
            except CommitFailedError:
                if _delta_table(self.location).transaction_version(own.app_id) != own.version:
                    raise

        self.commit(attempt)

    @property
    def info(self) -> TableInfo:
        if not (self._cached_info and self._cached_info[0] == self.version):
            metadata, schema = self._handle.metadata(), json.loads(self._handle.schema().to_json())
            comments = {f["name"]: f["metadata"]["comment"] for f in schema["fields"] if "comment" in f["metadata"]}
            protocol, notes = self._handle.protocol(), [field["metadata"] for field in schema["fields"]]
            info = TableInfo(
                name=self._name,
                delta_id=str(metadata.id),
                schema=Schema(type_from_json(schema).fields),
                description=metadata.description,
                comments=comments,
                properties=metadata.configuration,
                partition_columns=tuple(metadata.partition_columns),
                features=features.implied_by(protocol.min_writer_version)
                if protocol.min_writer_version < 7
                else frozenset(protocol.writer_features or ()),
                reader_features=frozenset(protocol.reader_features or ()),
                always_generates_an_identity=any(n.get("delta.identity.allowExplicitInsert") is False for n in notes),
            )
            self._cached_info = self.version, info
        return self._cached_info[1]

    @property
    def schema(self) -> Schema:
        return self.info.schema

    @property
    def properties(self) -> Mapping[str, str]:
        return self.info.properties

    @property
    def version(self) -> int:
        return self._handle.version()

    @property
    def features(self) -> set[str]:
        return set(map(str.lower, self.info.features))

    def is_latest(self) -> bool:
        with delta_errors(self._name):
            return _delta_table(self.location).version() == self.version

    def is_untouched(self) -> bool:
        if not (self._stamp and isinstance(self.location, Path)):
            return False
        has_moved_on = os.path.lexists(self.location / commit_file(self.version + 1))
        return not has_moved_on and self._commit_stamp() == self._stamp

    def marker(self, at_most: int | None = None) -> Marker:
        found = newest_marker(self.history(), numbered_up_to(at_most))
        # The transaction and the commit that carries the marker expire independently.
        if found.intent_id or (sequence := self._transaction_version(LOADS_APP_ID)) is None:
            return found
        return Marker(sequence if at_most is None else min(sequence, at_most))

    def history(self) -> Iterator[dict[str, Any]]:
        """Reads the log's files, since delta-rs's own history starts at the latest version and not at this snapshot."""
        with delta_errors(self._name), suppress(FileNotFoundError):
            read = file_reader(self.location)
            for version in range(self.version, -1, -1):
                path, mirror = commit_file(version), self._mirror
                commit = copy.read_bytes() if mirror and (copy := mirror.folder / path).exists() else read(path)
                actions = (json.loads(a) for a in commit.splitlines() if b'"commitInfo"' in a)
                yield next((a["commitInfo"] for a in actions if "commitInfo" in a), {}) | {"version": version}

    def _transaction_version(self, app_id: str) -> int | None:
        with delta_errors(self._name):
            return self.snapshot.transaction_version(app_id)

    def has_landed(self, transaction: Transaction) -> bool:
        """delta-rs records a transaction but doesn't skip one that is repeated, so writers ask first."""
        landed = self._transaction_version(transaction.app_id)
        return landed is not None and landed >= transaction.version

    def has_the_rows_of(self, version: int) -> bool:
        return only_keep_rows(self.history(), self.version - version)

    def as_of(self, version: int) -> FolderTable:
        with delta_errors(self._name):
            return FolderTable(self._name, self.location, version).pinned()

    def delete_rows(self, where: exp.Expr) -> int:
        with self.beside_purges(copies_rows=True):
            deleted: int = self.delta.delete(where.sql())["num_deleted_rows"] or 0
        return deleted

    def vacuum(self, hours: int | None) -> int:
        stored = self.info.properties
        span = retention.of_files(stored) if hours is None else timedelta(hours=hours)
        durations = [key for key in (retention.FILES_PROPERTY, retention.LOG_PROPERTY) if key in stored]
        respelled = dict({canonical(key, stored[key]) for key in durations} - stored.items())
        if changes := respelled | retention.lengthened(stored, span):
            self.set_properties(changes)
        with self.beside_purges():
            removed = vacuum(self.delta, self.location, span)
            self._drop_checkpoint_checksum()
            self.delta.create_checkpoint()
            if stored.get("delta.enableExpiredLogCleanup", "true").lower() == "true":
                self.delta.cleanup_metadata()
        return removed

    def _latest(self) -> FolderTable:
        return FolderTable(self._name, self.location).pinned()

    def purge(
        self, properties: Mapping[str, str], *, hides_partitions: bool, checkpoint: Checkpoint | None = None
    ) -> Purged:
        from contractforge.delta.purging import sidecars

        with delta_errors(self._name):
            listed, latest = (files := FolderFiles(self.location)).names(), self._latest()
            fence = Fence(latest.version, hides_partitions)
            remnants = latest._fenced_remnants(listed, fence, properties, checkpoint)
            files.delete(sidecars(listed))
            removed = remnants.remove()
        late = self.remove_unused_files(checkpoint)  # from a write that ended between the listing and the fence
        return Purged(removed + late.files_removed, late.files_left)

    def remove_unused_files(self, checkpoint: Checkpoint | None = None) -> Purged:
        def attempt() -> Purged:
            with delta_errors(self._name):
                listed, latest = FolderFiles(self.location).names(), self._latest()
                if not (fence := fence_in(latest.properties)) or not latest._remnants(listed, fence).exist():
                    return Purged(0, 0)
                remnants = latest._fenced_remnants(listed, fence.again(latest.version), {}, checkpoint)
                return Purged(remnants.remove(), remnants.count_left())

        return on_conflict(attempt)

    def _fenced_remnants(
        self, listed: Collection[str], fence: Fence, properties: Mapping[str, str], checkpoint: Checkpoint | None
    ) -> Remnants:
        """Commit the fence, with a checkpoint from which the table can be read without its earlier log."""
        from contractforge.delta.purging import newest_checkpoint

        before, properties = self.version, {**properties, **fence.as_property()}
        if checkpoint:
            checkpoint(properties)
            if newest_checkpoint(FolderFiles(self.location)) <= before:
                raise StorageError(f"Spark wrote no checkpoint of {self._name}, so its earlier files were kept")
            return self._latest()._remnants(listed, fence)
        with self.beside_purges():
            self.set_properties(properties)
        with (latest := self._latest()).beside_purges():
            latest._drop_checkpoint_checksum()
            latest.delta.create_checkpoint()
            return latest._remnants(listed, fence)

    def _remnants(self, listed: Collection[str], fence: Fence) -> Remnants:
        from contractforge.delta.purging import Remnants, Snapshot  # it imports pyarrow

        return Remnants(FolderFiles(self.location), listed, fence, Snapshot(self.version, self._file_sizes()))

    @contextmanager
    def beside_purges(self, *, copies_rows: bool = False, can_repeat: bool = True) -> Iterator[None]:
        """Turn a failure that a concurrent purge caused into a `ConflictError`, so that the work is retried.

        With `copies_rows`, the failed write may have copied erased rows into a new file, so unused files are removed.
        """
        before = self.properties
        try:
            with delta_errors(self._name):
                yield
        except ContractForgeError as error:
            if is_a_store_failure(error) or (found := self._fence_since(before)) is None:
                raise
            if copies_rows and not found.has_the_purge_of(fence_in(before)):
                self.remove_unused_files()
            if can_repeat:
                raise ConflictError(f"an erasure changed {self._name} first") from None
            raise

    def _fence_since(self, properties: Mapping[str, str]) -> Fence | None:
        with suppress(ContractForgeError), delta_errors(self._name):  # the first error is the one to report
            if (found := fence_in(self._latest().properties)) != fence_in(properties):
                return found
        return None

    def add_columns(self, columns: Sequence[Column]) -> None:
        with delta_errors(self._name):
            self.delta.alter.add_columns(delta_schema(columns).fields)

    def set_description(self, column: str | None, text: str) -> None:
        with delta_errors(self._name):
            if column is None:
                self.delta.alter.set_table_description(text)
            else:
                self.delta.alter.set_column_metadata(column, {"comment": text})

    def set_properties(self, properties: Mapping[str, str]) -> None:
        with delta_errors(self._name):
            # delta-rs would add the feature that a stored property claims, and then be unable to write.
            changes = turned_off(self.info.properties, self.features) | dict(properties)
            self.delta.alter.set_table_properties(changes, raise_if_not_exists=False)

    def retract_unsupported_properties(self) -> bool:
        stored, before = self.info.properties, self.version
        if changes := turned_off(stored, self.features):
            self.set_properties(changes)
        for key in () if "checkconstraints" in self.features else filter(is_constraint, stored):
            with delta_errors(self._name):
                self.delta.alter.drop_constraint(key.split(".", 2)[2], raise_if_not_exists=False)
        return self.version != before

    def append_rows(self, rows: Sequence[Mapping[str, Any]], once: Transaction | None = None) -> None:
        with self.beside_purges(can_repeat=once is not None):
            if once and self.has_landed(once):
                return
            data = plain_rows.to_arrow(rows, self._handle.schema().to_arrow())

            append = partial(write_deltalake, data=data, mode="append", post_commithook_properties=self._hooks())

            self.commit_once(lambda delta, own: append(delta, commit_properties=commit_properties(own)), once)
        # In an object store, a commit whose response is lost may succeed without advancing the handle.
        self.compact_if_crowded(is_current=isinstance(self.location, Path))
        self._stamp = self._commit_stamp() if self._stamp else None

    def compact_if_crowded(self, *, is_current: bool = False) -> None:
        try:
            with self.beside_purges(copies_rows=True):
                if not is_current:  # an engine's commit doesn't advance the handle
                    self.snapshot.update_incremental()
                sizes = self._file_sizes()
                if self._most_small_files_in_a_partition(sizes) >= _SMALL_FILES_TO_COMPACT:
                    self._mirror_files([path for path, size in sizes.items() if size <= _COMPACTED_SIZE])
                    hooks = self._hooks()
                    self.commit(
                        lambda delta: delta.optimize.compact(
                            target_size=_COMPACTED_SIZE, post_commithook_properties=hooks
                        )
                    )
        except ContractForgeError as error:
            log.info("%s was not compacted this time: %s", self._name, error)

    def _most_small_files_in_a_partition(self, sizes: Mapping[str, int]) -> int:
        """Files of different partitions can't be merged, and an adopted control table has a partition for each day."""
        is_partitioned = bool(self.info.partition_columns)
        folders = (path.rpartition("/")[0] * is_partitioned for path, size in sizes.items() if size < SMALL_FILE)
        return max(Counter(folders).values(), default=0)

    def _file_sizes(self) -> dict[str, int]:
        adds = self.snapshot.get_add_actions()
        return dict(zip(adds["path"].to_pylist(), adds["size_bytes"].to_pylist(), strict=True)) if len(adds) else {}

    def _mirror_files(self, paths: Collection[str]) -> DeltaTable:
        """The mirrored table, after fetching these data files. The remote table if they are large or unusual."""
        if self._mirror:
            are_small = sum(map(self._file_sizes().__getitem__, paths)) <= _MOST_BYTES_MIRRORED
            are_plain = self._handle.protocol().min_reader_version == 1 and all(map(_PLAIN_NAME.fullmatch, paths))
            holds_rejected_rows = COLUMNS_PROPERTY in self.info.properties  # a killed process would leave copies behind
            if are_small and are_plain and not holds_rejected_rows and self._mirror.fetch(paths):
                return self.snapshot
        return self.delta

    def has_whole_files(self) -> bool:
        folder = self.location
        with delta_errors(self._name), suppress(FileNotFoundError):
            logged = {unquote(path): size for path, size in self._file_sizes().items()}
            if isinstance(folder, Path):
                return all((folder / path).stat().st_size == size for path, size in logged.items())
            if is_reachable_without_the_sdk(folder):
                stored = {each.key: each.size for each in folder.objects()}
                return all(stored.get((folder / path).key) == size for path, size in logged.items())
        return False

    def fetch_files(self) -> None:
        with delta_errors(self._name):
            self._mirror_files(self._file_sizes() if self._mirror else ())

    def read_rows(
        self, where: exp.Expr, newest_by: Sequence[str] = (), limit: int | None = None
    ) -> list[dict[str, Any]]:
        with delta_errors(self._name):
            if not (files := self._file_sizes()):
                return []
            rows, positions = self._from_memory(files, where) or self._from_a_scan(files, where)
        if newest_by:
            positions = plain_rows.newest(rows, positions, newest_by)
        return plain_rows.as_dicts(rows, positions[:limit])

    def _from_memory(self, files: Mapping[str, int], where: exp.Expr) -> _Matches | None:
        if sum(files.values()) > _MOST_BYTES_HELD or not (self._mirror or isinstance(self.location, Path)):
            return None  # in a store, a filtered scan saves the requests for the files that it skips
        if not (self._cached_rows and self._cached_rows[0] == self.version):
            try:
                self._cached_rows = self.version, HeldRows(self._scan(files, None).combine_chunks(), self.schema)
            except DeltaError:
                return None  # the condition may rule out the damaged file
        positions = self._cached_rows[1].matching(where)
        return None if positions is None else (self._cached_rows[1].rows, positions)

    def _from_a_scan(self, files: Mapping[str, int], where: exp.Expr) -> _Matches:
        rows = self._scan(files, where.sql())
        return rows, range(rows.num_rows)

    def _scan(self, files: Collection[str], predicate: str | None) -> ArrowTable:
        delta = self._mirror_files(files)
        return plain_rows.read_all(delta.scan(predicate=predicate), is_remote=not delta.table_uri.startswith("file:"))
