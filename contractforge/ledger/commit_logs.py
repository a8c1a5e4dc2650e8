"""The two ways of giving a load its number, so that a later run can tell whether the write landed."""

from __future__ import annotations

import json
from dataclasses import replace
from datetime import timedelta

from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.engines.base import (
    Append,
    Engine,
    KeysTakenError,
    Merge,
    Overwrite,
    Relation,
    Replace,
    Write,
)
from contractforge.errors import (
    ConflictError,
    ContractForgeError,
    DataError,
    SchemaError,
    SqlError,
    StorageError,
    TerminalError,
)
from contractforge.ledger.predicates import at_least
from contractforge.ledger.rows import CommitRow, IntentRow, RunRow, StateRow, now
from contractforge.ledger.tables import NO_STATISTICS, ControlTables, R
from contractforge.retries import on_conflict
from contractforge.sql import build
from contractforge.step_result import Status
from contractforge.storage.base import Marker, Store, StoreWithViews, Table, Transaction

_PERMANENT_ERRORS = (DataError, SchemaError, SqlError)
_MOST_FAILED_REPLAYS = 3
"""After this many transient failures a write is voided, and its rows are read from the source again."""
_LONGEST_WRITE = timedelta(days=1)
_STILL_STAGED = "the rows are staged, and the next run will complete their write"
_LATEST = "sequence is_void"
_WRITES: dict[str, type[Write]] = {kind.__name__: kind for kind in (Append, Overwrite, Merge, Replace)}


def staged_table(tables: ControlTables, intent_id: str) -> TableName:
    """Under a redo log, holds the rows to write until they are written."""
    return tables.name(f"pending_{intent_id}_write")


def keep_rows(engine: Engine, store: Store, name: TableName, rows: Relation) -> None:
    """Put the rows in a new table, where another run can find them."""
    if isinstance(store, StoreWithViews):
        store.create_from_view(name, rows.name, NO_STATISTICS)
    else:
        engine.commit(store.create(name, rows.schema, NO_STATISTICS), Append(rows), None)


class DeltaLog:
    """The write carries its load number as a Delta transaction, and the table's history shows which run took it."""

    def __init__(self, engine: Engine, tables: ControlTables) -> None:
        self._engine = engine
        self._tables, self._store = tables, tables.store
        self.warnings: list[str] = []

    def settled(self, table: Table) -> tuple[Table, Marker]:
        """The table and its last commit marker, after finishing any numbered write that is still outstanding."""
        return table, table.marker()

    def is_still(self, table: Table, marker: Marker) -> bool:
        """Whether the marker that `settled` gave agrees with the control tables as they were read since."""
        return True

    def marker(self, table: Table, at_most: int | None = None) -> Marker:
        return table.marker(at_most)

    def commit(self, table: Table, write: Write, marker: Marker, run: RunRow) -> bool:
        """Returns True if the write is certain to have landed. Otherwise only `marker` can tell."""
        self._engine.commit(table, write, marker.transaction(run.run_id))
        return False

    def discard(self, intent_id: str) -> None:
        """Remove what was kept for an intent that can never land."""


class RedoLog(DeltaLog):
    """For Databricks, where a serverless MERGE carries no transaction and a protected table shows no history.

    The rows to write are staged, the number is taken in a control table, and then the write is made and the staged
    rows are dropped. Whoever finds them still there makes the write again. That is harmless: an append carries a
    transaction of its own, and the other writes give the same table twice.
    """

    def _staged(self, intent_id: str) -> TableName:
        return staged_table(self._tables, intent_id)

    def _newest(self, kind: type[R], by: str, table: Table, at_most: int | None) -> R | None:
        limit = [] if at_most is None else [build.operator(exp.LTE, build.column("sequence"), at_most)]
        name, incarnation = str(table.info.name), table.info.incarnation
        return self._tables.newest(kind, by, *limit, target_table=name, table_incarnation=incarnation)

    def _latest(self, table: Table, at_most: int | None = None) -> CommitRow | None:
        """The newest commit row, read again each time, since another run may be at work."""
        self._tables.refresh(CommitRow)
        return self._newest(CommitRow, _LATEST, table, at_most)

    def _is_outstanding(self, row: CommitRow) -> bool:
        return self._store.open(self._staged(row.intent_id)) is not None

    def settled(self, table: Table) -> tuple[Table, Marker]:
        is_stale = self._store.capabilities.tables_by_path  # a snapshot; a table in a catalog is read as it is now
        replayed = None
        while (row := self._latest(table)) and not row.is_void and row != replayed and self._is_outstanding(row):
            self._replay(row)
            replayed, is_stale = row, True
        table = (is_stale and self._store.open(table.info.name)) or table
        return table, self._marker_of(row, table, None)

    def is_still(self, table: Table, marker: Marker) -> bool:
        """Another run may have taken the next number, or voided the write and dropped its staged rows."""
        row = self._newest(CommitRow, _LATEST, table, None)
        return row is None or (row.sequence, "" if row.is_void else row.intent_id) == (
            marker.sequence,
            marker.intent_id,
        )

    def _marker_of(self, row: CommitRow | None, table: Table, at_most: int | None) -> Marker:
        if row is None:  # another engine may have numbered earlier loads
            self._tables.refresh(StateRow)
            state = self._newest(StateRow, "sequence", table, at_most)
            return Marker(state.sequence if state else 0, "")
        return Marker(row.sequence, "") if row.is_void else Marker(row.sequence, row.intent_id, table.version)

    def marker(self, table: Table, at_most: int | None = None) -> Marker:
        if row := self._latest(table, at_most):
            is_outstanding = self._is_outstanding(row)
            row = self._latest(table, row.sequence) or row  # again, since a write is voided before its rows are dropped
            if is_outstanding and not row.is_void:
                return self.marker(table, row.sequence - 1)
        return self._marker_of(row, table, at_most)

    def commit(self, table: Table, write: Write, marker: Marker, run: RunRow) -> bool:
        assert marker.intent_id
        keep_rows(self._engine, self._store, self._staged(marker.intent_id), write.rows)
        how = {key: value for key, value in vars(write).items() if key != "rows"}
        row = CommitRow(
            **run.identity,
            table_incarnation=table.info.incarnation,
            sequence=marker.sequence,
            intent_id=marker.intent_id,
            write_json=json.dumps({"kind": type(write).__name__, **how}),
        )
        self._tables.append(
            [row], Transaction(f"contractforge/{row.target_table}/{row.table_incarnation}", row.sequence)
        )
        if (winner := self._latest(table, row.sequence)) is None or winner.intent_id != row.intent_id:
            raise ConflictError(f"another run loaded {row.target_table} first")
        try:
            has_written = self._carry_out(row, table)
        except TerminalError:
            self._void(row)
            raise
        except ContractForgeError as error:
            raise _still_staged(error) from None
        self._complete(row)
        if has_written and (self._latest(table, row.sequence) or row).is_void:
            raise DataError(
                f"another run gave up this run's write to {row.target_table}, which then landed after all. "
                "Appended rows may be there twice: check the table, or run a full refresh"
            )
        return has_written

    def _complete(self, row: CommitRow) -> None:
        """The write has landed, so no failure here may void it."""
        try:
            self.discard(row.intent_id)
        except ContractForgeError as error:
            raise _still_staged(error) from None

    def _replay(self, row: CommitRow) -> None:
        """Make another run's write. One that can't land is voided, and this run goes on without it."""
        try:
            self._carry_out(row, None)
        except ContractForgeError as error:
            if not (isinstance(error, _PERMANENT_ERRORS) or self._has_failed_too_often(row)):
                raise _still_staged(error) from None
            if not self._has_landed(row):  # its run may have died just after the write, and only repeating that fails
                self._void(row)
                self.warnings.append(
                    f"the unfinished write of run {row.run_id} was given up ({error}). If it was a MERGE that had "
                    "landed, its rows count as unchanged here"
                )
                return
        self._complete(row)

    def _has_failed_too_often(self, row: CommitRow) -> bool:
        """Whether this is the third later run that the write has failed.

        False while its own run may still be at work.
        """
        self._tables.refresh(IntentRow, RunRow)
        if not (intents := self._tables.read(IntentRow, intent_id=row.intent_id)):
            return False
        began = intents[0].recorded_at_utc
        since = at_least("finished_at_utc", began)
        failed = self._tables.read(RunRow, since, target_table=row.target_table, status=Status.FAILED)
        has_ended = any(run.run_id == row.run_id for run in failed) or now() - began > _LONGEST_WRITE
        stopped = {run.run_id for run in failed if (run.error_message or "").startswith(_STILL_STAGED)} - {row.run_id}
        return has_ended and len(stopped) + 1 >= _MOST_FAILED_REPLAYS

    def _has_landed(self, row: CommitRow) -> bool:
        """A MERGE may carry no transaction. If a voided one has landed, the next load finds its rows unchanged."""
        if json.loads(row.write_json)["kind"] in (Merge.__name__, Replace.__name__):
            return False
        table = self._store.open(TableName.parse(row.target_table))
        return table is not None and self._engine.has_landed(table, _transaction(row))

    def _void(self, row: CommitRow) -> None:
        self._tables.append([replace(row, is_void=True)])
        self.discard(row.intent_id)

    def _carry_out(self, row: CommitRow, opened: Table | None) -> bool:
        """Returns whether it was this run that made the write. The rows stay staged."""
        snapshots = iter([opened])  # each later attempt opens the table afresh

        def attempt() -> bool | KeysTakenError:
            try:
                return self._write(row, next(snapshots, None))
            except KeysTakenError as error:  # returned and not raised, since a retry would meet it again
                return error

        try:
            if isinstance(outcome := on_conflict(attempt), KeysTakenError):
                raise outcome
        except ContractForgeError:
            if self._is_outstanding(row):
                raise
            return False  # another run finished it
        return outcome

    def _write(self, row: CommitRow, opened: Table | None) -> bool:
        store, how = self._store, json.loads(row.write_json)
        staged, table = store.open(self._staged(row.intent_id)), opened or store.open(TableName.parse(row.target_table))
        if not (staged and table):
            return False
        write = _WRITES[how.pop("kind")](self._engine.scan(staged), **how)
        self._engine.commit(table, write, _transaction(row))
        return True

    def discard(self, intent_id: str) -> None:
        self._store.drop(self._staged(intent_id))


def _transaction(row: CommitRow) -> Transaction:
    return Transaction(f"contractforge/{row.intent_id}", 1)


def _still_staged(error: ContractForgeError) -> StorageError:
    return StorageError(f"{_STILL_STAGED}: {error}")
