"""Removing a table's earlier versions: at once if its folder can be reached, or else after its retention period."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, cast

from contractforge.contracts.names import TableName
from contractforge.engines.base import Engine
from contractforge.erasure.request import TableReport
from contractforge.ledger.erasures import later_than
from contractforge.ledger.rows import now
from contractforge.retries import on_conflict
from contractforge.storage import checkpoints, features, retention
from contractforge.storage.base import Store, StoreWithFolders, Table
from contractforge.storage.named import NamedTable, by_name
from contractforge.storage.properties import Checkpoint, by_path
from contractforge.subjects.stamps import Stamp, stamp_in

_PURGED_PROPERTY = "contractforge.erasurePurged"
"""On a catalog's table: the time of the last erasure stamp whose earlier files are known to be gone."""
_CLEANUP_PROPERTY = "delta.enableExpiredLogCleanup"
_HIDDEN_LOG = (
    "it was vacuumed, but a filter or mask hides whether its log has expired. Verify it once while it has none"
)
_LONGEST_RUN = timedelta(days=1)


def purge(store: Store, engine: Engine, name: TableName, report: TableReport, erasure_id: str, kinds: set[str]) -> None:
    """Stamp the table with the erasure, and remove the old files that can go now.

    `kinds` is empty for a control table.
    """

    def drop_hidden_rows() -> None:
        if (table := store.open(name)) and "deletionvectors" in map(str.lower, table.info.features):
            engine.drop_hidden_rows(table)

    def attempt() -> None:
        if (table := store.open(name)) is None:
            return
        earlier = stamp_in(table.info.properties)
        subjects = tuple(sorted(kinds.union(earlier.subjects if earlier else ())))
        stamp = Stamp(erasure_id, subjects, later_than(earlier.at if earlier else None))
        if folder := _opened_by_path(store, table):
            _purge_by_path(store, engine, folder, stamp, report)
        else:  # Delta removes expired commits only up to a checkpoint
            engine.checkpoint(table, stamp.as_property(), drops_tombstones=_hides_partitions(table, stamp))

    on_conflict(drop_hidden_rows)
    on_conflict(attempt)


def _opened_by_path(store: Store, table: Table) -> Table | None:
    if table.location:
        return table
    return store.open_by_path(table.info.name) if isinstance(store, StoreWithFolders) else None


def _hides_partitions(table: Table, stamp: Stamp) -> bool:
    return bool(stamp.subjects and table.info.partition_columns)


def _engine_checkpoint(engine: Engine, table: Table, stamp: Stamp) -> Checkpoint | None:
    if not features.beyond(features.IN_DELTA_RS, table.info.features):
        return None
    return partial(engine.checkpoint, table, drops_tombstones=_hides_partitions(table, stamp))


def purge_again(engine: Engine, table: Table, report: TableReport) -> None:
    """Remove any files of purged versions that a killed writer, or a backup copied over the folder, has left."""
    if table.location and (stamp := stamp_in(table.info.properties)):
        purged = by_path(table).remove_unused_files(_engine_checkpoint(engine, table, stamp))
        report.files_removed, report.found_afterwards = purged.files_removed, purged.files_left


def _purge_by_path(store: Store, engine: Engine, table: Table, stamp: Stamp, report: TableReport) -> None:
    hides, by_engine = _hides_partitions(table, stamp), _engine_checkpoint(engine, table, stamp)
    purged = by_path(table).purge(stamp.as_property(), hides_partitions=hides, checkpoint=by_engine)
    report.files_removed, report.found_afterwards = purged.files_removed, purged.files_left
    if not (store.capabilities.tables_by_path or purged.files_left) and (latest := store.open(table.info.name)):
        latest.set_properties({_PURGED_PROPERTY: stamp.at.isoformat()})


def check(store: Store, engine: Engine, table: Table, report: TableReport) -> None:
    """For a table in a catalog: remove the expired files, and report what the erasure still waits for."""
    if (stamp := stamp_in(table.info.properties)) is None:
        return
    report.stamped_at = stamp.at
    if store.capabilities.tables_by_path or table.info.properties.get(_PURGED_PROPERTY) == stamp.at.isoformat():
        return
    if folder := _opened_by_path(store, table):  # it was stamped from another machine
        rows_found = report.found_afterwards or 0
        on_conflict(_purge_by_path, store, engine, folder, stamp, report)
        report.found_afterwards = (report.found_afterwards or 0) + rows_found
        return
    expiry = _Expiry(by_name(table), engine, stamp.at, store.capabilities.keeps_dropped_tables_for)
    report.waits_for = expiry.not_due() if report.loses_history else on_conflict(expiry.clean_up)
    report.clean_before = expiry.clean_before
    if not report.waits_for:
        on_conflict(table.set_properties, {_PURGED_PROPERTY: stamp.at.isoformat()})


class _Expiry:
    """Waits for a catalog table's old files and log to expire.

    Neither can be hurried: a vacuum without retention could delete the files of a running write, and no statement
    rewrites the log.
    """

    def __init__(self, table: NamedTable, engine: Engine, stamped_at: datetime, keeps_dropped: timedelta) -> None:
        self._table, self._engine, self._stamped_at, self._keeps_dropped = table, engine, stamped_at, keeps_dropped
        self.clean_before: datetime | None = None
        """Rows that were removed before this time are gone from all files."""

    @property
    def _due(self) -> datetime:
        properties = self._table.info.properties
        # Delta rounds the log's cut-off down to midnight.
        log_expires = _midnight(self._stamped_at + retention.of_log(properties)) + timedelta(days=1)
        return max(log_expires, self._stamped_at + max(retention.of_files(properties), self._keeps_dropped))

    def not_due(self) -> str:
        return f"its earlier files and log can be verified gone from {self._due:%Y-%m-%d %H:%M} UTC"

    def clean_up(self) -> str | None:
        """Vacuum the table and clean its log. Returns what the erasure still waits for, or None."""
        table, began = self._table, now()
        table.restore_retention()  # a killed vacuum may have left a shorter one
        properties = table.info.properties
        if not retention.has_every_tombstone(properties, retention.of_files(properties)):
            return "its retention was lengthened, so it can't be vacuumed yet"
        table.vacuum(None)
        if properties.get(_CLEANUP_PROPERTY, "true").lower() == "false":
            return f"its log never expires, since {_CLEANUP_PROPERTY} is false"
        has_expired = began >= self._stamped_at + retention.of_log(properties)
        if checkpoints.was_cut_short(properties) or (has_expired and not self._log_starts_at_the_stamp()):
            self._engine.checkpoint(cast(Table, table), {}, drops_tombstones=False)  # Delta then cleans its log
            table.refresh()
        files_gone = began - max(retention.of_files(properties), self._keeps_dropped)
        if table.version is None:
            return self.not_due() if began < self._due else _HIDDEN_LOG
        self.clean_before = min(files_gone, _time_of(self._oldest_commit()))
        if files_gone >= self._stamped_at and self._log_starts_at_the_stamp():
            return None
        return self.not_due() if began < self._due else "Delta has not yet cleaned its log; verify it again tomorrow"

    def _oldest_commit(self) -> dict[str, Any]:
        return min(self._table.history(), key=lambda commit: commit["version"])

    def _log_starts_at_the_stamp(self) -> bool:
        """Whether no commit before the stamp's remains.

        That commit is found by its content, since clocks may differ.
        """
        if self._table.version is None:
            return False
        commits = sorted(self._table.history(), key=lambda commit: commit["version"])
        stamps = [each for each in commits if self._stamped_at.isoformat() in str(each.get("operationParameters"))]
        return stamps[0] is commits[0] if stamps else _time_of(commits[0]) > self._stamped_at


def _time_of(commit: dict[str, Any]) -> datetime:
    moment: datetime = commit["timestamp"]
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)


def of_other_runs(remove_abandoned: Callable[[datetime], bool]) -> TableReport | None:
    """Remove other runs' temporary Spark files. Returns a report if some stay because their run may still be active."""
    if not remove_abandoned(now() - _LONGEST_RUN):
        return None
    return TableReport(
        "Temporary files",
        waits_for="they hold rows of runs that are at work or were killed, and can be removed when they are a day old",
    )
