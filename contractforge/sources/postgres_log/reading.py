"""From a `postgres_cdc` source's keys to its rows: what is checked, in which order, and what is then read."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from contractforge.contracts.sources import Source
from contractforge.errors import PositionLostError, SourceRefusedError, SourceUnavailableError, UsageError
from contractforge.sources.changes import SNAPSHOT_NOTES, ChangesWanted, Snapshot
from contractforge.sources.databases.adbc import Connections
from contractforge.sources.databases.jdbc_database import jdbc_database
from contractforge.sources.databases.libpq import unread_properties
from contractforge.sources.databases.reading import read_database
from contractforge.sources.postgres_log.columns import Columns, plan_columns
from contractforge.sources.postgres_log.connecting import Session, connect
from contractforge.sources.postgres_log.moment import Moment, RowConnections, exact_moment, limit_waits, present_moment
from contractforge.sources.postgres_log.names import SLOT_NAME, SLOT_NAME_RULE, default_name, names_in_use
from contractforge.sources.postgres_log.own_slot import OwnSlot
from contractforge.sources.postgres_log.position import KnownTable, Position
from contractforge.sources.postgres_log.publication import (
    NotPublishedError,
    Publication,
    ensure_publication,
    find_publication,
)
from contractforge.sources.postgres_log.row_key import RowKey, row_key
from contractforge.sources.postgres_log.server import require_log, server_gap, system_identifier, timeline
from contractforge.sources.postgres_log.shared_slot import require_own_slot
from contractforge.sources.postgres_log.table import Part, SourceTable, describe_table
from contractforge.sources.postgres_log.table_read import TableRead, snapshot_position
from contractforge.sources.postgres_log.unlogged import UnloggedChange, unlogged_change
from contractforge.sources.request import Reading, SourceRows

_TRIES = 3
_SLOT_TAKEN = "is active for PID"
_SHADOW_POSITION = {"format": 1, "is_shadow": True}


@dataclass(frozen=True)
class LogKeys:
    database: Source
    slot: str | None
    publication: str | None
    timeout_seconds: float
    may_skip_incomplete: bool


def read_log(keys: LogKeys, reading: Reading) -> SourceRows:
    if not (wanted := reading.wanted.changes):
        return read_database(keys.database, None, reading)
    if keys.slot and not SLOT_NAME.fullmatch(keys.slot):
        raise UsageError(f"source.slot: {SLOT_NAME_RULE}")
    if reading.bundle.shadow and reading.wanted.position and not reading.bundle.ingestion.mode.is_keyed:
        kept = "a shadow has no slot, so it keeps its first snapshot; for a new one, run a full refresh"
        return SourceRows(None, warnings=[kept], position=_SHADOW_POSITION, note="nothing")
    with connect(keys.database) as session, closing(RowConnections(jdbc_database(keys.database))) as connections:
        limit_waits(session, keys.timeout_seconds)
        for _ in range(_TRIES):
            if found := _LogRead(keys, reading, wanted, session, connections).attempt():
                return found
    raise SourceUnavailableError(
        f"{keys.database.table} was altered or truncated, or its slot taken, in each of {_TRIES} reads"
    )


def _acknowledge(keys: LogKeys, position: Position) -> None:
    with connect(keys.database) as session:
        OwnSlot(session, position.slot, keys.timeout_seconds).advance(position.lsn)


class _LogRead:
    def __init__(
        self, keys: LogKeys, reading: Reading, wanted: ChangesWanted, session: Session, connections: Connections
    ) -> None:
        self._keys, self._reading, self._wanted = keys, reading, wanted
        self._session, self._connections, self._ingestion = session, connections, reading.bundle.ingestion
        stored = None if reading.bundle.shadow else reading.wanted.position or wanted.position_before_a_rename()
        self._is_renamed = bool(stored) and not reading.wanted.position
        default = default_name(reading.bundle, reading.store)
        slot, self._publication = names_in_use(keys.slot, keys.publication, stored, default)
        self._slot = OwnSlot(session, slot, keys.timeout_seconds)
        last = Position.from_stored(stored) if stored else None
        self._since = last if last and last.slot == self._slot.name else None
        self._may_write = not (reading.context.dry_run or self._ingestion.dry_run or reading.bundle.shadow)
        unread = unread_properties(jdbc_database(keys.database))
        self._warnings = [f"the JDBC property {name} has no effect on this source" for name in unread]
        if last and not self._since and OwnSlot(session, last.slot, 0).state():
            self._warnings.append(
                f"the former slot {last.slot} still holds the server's log back; drop it with: "
                f"contractforge slots drop --name {last.slot}"
            )

    def attempt(self) -> SourceRows | None:
        """None if the table was altered meanwhile, or another load took the slot."""
        keys, since, session = self._keys, self._since, self._session
        self._note_held_log()
        require_log(session, keys.database, is_first=not since)
        server = system_identifier(session), timeline(session)
        if since:
            self._resume(since)
        elif keys.slot:
            require_own_slot(self._reading.bundle, keys.slot)
        table = describe_table(session, str(keys.database.table))
        publication = self._published(table)
        try:
            columns, key = self._plan(table, publication)
        except SourceRefusedError:
            if self._is_unchanged(table, publication, has_read_it=False):
                raise
            return None
        if not since and self._may_write:
            publication = publication or ensure_publication(session, self._publication, table)
            self._slot.ensure()
            self._note_held_log()
        unlogged = self._unlogged(table, publication, columns)

        mode = self._ingestion.mode
        takes_snapshot = not since or bool(unlogged and mode.is_keyed)
        needs_changes = not takes_snapshot or mode.traits.keeps_history
        begin = exact_moment if takes_snapshot else present_moment
        with begin(keys.database, session, keys.timeout_seconds) as moment:
            given = (self._reading, self._connections, table, columns, key, moment, since if needs_changes else None)
            read = TableRead(*given, takes_snapshot, unlogged, keys.may_skip_incomplete)
            try:
                rows = read.rows()
            except (SourceRefusedError, SourceUnavailableError) as error:
                if _SLOT_TAKEN not in str(error) and self._is_unchanged(table, publication, has_read_it=True):
                    raise
                return None
        if not self._is_unchanged(table, publication, has_read_it=read.has_read_the_table):
            return None

        position = publication and self._reached(moment, server, table, publication, takes_snapshot=takes_snapshot)
        taken_at = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=moment.micros)
        return SourceRows(
            rows,
            warnings=[
                *self._warnings,
                *columns.warnings,
                *key.warnings,
                *(key.first_warnings if not since else ()),
                *read.warnings,
            ],
            position=position.to_stored() if position and not self._reading.bundle.shadow else _SHADOW_POSITION,
            acknowledge=partial(_acknowledge, keys, position) if position and self._may_write else lambda: None,
            snapshot=Snapshot(snapshot_position(moment), taken_at) if takes_snapshot else None,
            note=self._note(unlogged),
        )

    def _note_held_log(self) -> None:
        state = self._slot.state()
        self._wanted.note_held_log(state.held_bytes if state and state.is_usable and not state.is_invalid else 0)

    def _lost(self, reason: str) -> PositionLostError:
        return PositionLostError(
            f"{reason}, so changes may be missing and nothing was loaded; to start again, "
            f"{self._ingestion.source.how_to_start_over}"
        )

    def _resume(self, since: Position) -> None:
        if gap := server_gap(self._session, self._keys.database, since):
            raise self._lost(gap)
        self._slot.when_free()
        self._require_slot(since)
        if self._may_write:
            self._slot.advance(since.lsn)  # the last load may have been killed before it advanced the slot

    def _require_slot(self, since: Position) -> None:
        state = self._slot.state()
        if gap := state.gap(since.lsn) if state else f"the slot {since.slot} no longer exists":
            raise self._lost(gap)

    def _published(self, table: SourceTable) -> Publication | None:
        """None if the bundle's own publication has not been created yet."""
        try:
            publication = find_publication(self._session, self._publication, table)
        except NotPublishedError:
            if self._since:
                raise self._lost(f"the publication {self._publication} is gone, or lacks {table.name}") from None
            if self._keys.publication:
                raise
            return None
        if self._since and (gap := self._since.gap(table, publication)):
            raise self._lost(gap)
        return publication

    def _plan(self, table: SourceTable, publication: Publication | None) -> tuple[Columns, RowKey]:
        numbers, selected = publication.column_numbers if publication else None, self._reading.wanted.columns
        columns = plan_columns(self._keys.database, self._connections, table, numbers, selected)
        return columns, row_key(table, columns.logged, self._ingestion, self._wanted.key_columns)

    def _unlogged(self, table: SourceTable, publication: Publication | None, columns: Columns) -> UnloggedChange | None:
        if not (self._since and publication):
            return None

        def is_empty(part: Part) -> bool:
            return not self._session.value("SELECT pg_relation_size(%s::oid)", part.id)

        loaded = [column.name for column in columns.loaded]
        known, is_in_target = self._since.table, self._wanted.has_column
        found = unlogged_change(known, table, loaded, is_empty, is_in_target, is_named=publication.names_the_table)
        if self._is_renamed:  # the contract may have been edited too
            return found or UnloggedChange("the bundle was renamed", frozenset())
        if found and not self._ingestion.mode.is_keyed:
            self._warnings.append(
                f"{found.cause} in the source, and the log doesn't say what that did to the rows; for their present "
                f"values, {self._ingestion.source.how_to_start_over}"
            )
        return found

    def _is_unchanged(self, table: SourceTable, publication: Publication | None, *, has_read_it: bool) -> bool:
        """Whether the table and publication are unchanged.

        After a TRUNCATE or rewrite, an older snapshot sees no rows.
        """
        if self._since:
            self._require_slot(self._since)
        now = describe_table(self._session, str(self._keys.database.table))
        is_same = now == table if has_read_it else now.without_files() == table.without_files()
        return is_same and self._published(now) == publication

    def _reached(
        self,
        moment: Moment,
        server: tuple[str, int],
        table: SourceTable,
        publication: Publication,
        *,
        takes_snapshot: bool,
    ) -> Position:
        micros = self._since.snapshot_micros if self._since and not takes_snapshot else moment.micros
        identifier, line = server
        known = (publication.version, publication.entries, KnownTable.of(table))
        return Position(self._slot.name, publication.name, moment.lsn, identifier, line, *known, micros)

    def _note(self, unlogged: UnloggedChange | None) -> str | None:
        first, later = SNAPSHOT_NOTES
        if not self._since:
            return first
        return f"{later}, since {unlogged.cause}" if unlogged and self._ingestion.mode.is_keyed else None
