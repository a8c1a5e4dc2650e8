"""`doctor`'s checks of a followed table, its publication and its slot. They change nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from contractforge.contracts.sources import Source
from contractforge.errors import SourceRefusedError, SourceUnavailableError, UsageError
from contractforge.sizes import spoken_size
from contractforge.sources.postgres_log import settings
from contractforge.sources.postgres_log.connecting import Session, connect
from contractforge.sources.postgres_log.names import SLOT_NAME, SLOT_NAME_RULE, default_name, names_in_use
from contractforge.sources.postgres_log.position import Position
from contractforge.sources.postgres_log.publication import NotPublishedError, Publication, find_publication
from contractforge.sources.postgres_log.row_key import row_key
from contractforge.sources.postgres_log.server import server_gap
from contractforge.sources.postgres_log.settings import ask_for
from contractforge.sources.postgres_log.slots import SlotState, all_slots, server_id
from contractforge.sources.postgres_log.table import SourceTable, describe_table
from contractforge.sources.request import Condition, Probing

_RIGHTS = """
    SELECT has_database_privilege(current_database(), 'CREATE') AND pg_has_role(relowner, 'USAGE')
        AND current_setting('transaction_read_only') = 'off'
    FROM pg_class WHERE oid = %s
"""
_UNREADABLE = "SELECT name FROM unnest(%s::text[]) name WHERE NOT has_column_privilege(%s::oid, name, 'SELECT')"
_UNNAMED = "its name is in the control tables, which were not read"


def probe_log(database: Source, slot: str | None, publication: str | None, probing: Probing) -> str:
    if slot and not SLOT_NAME.fullmatch(slot):
        raise UsageError(f"source.slot: {SLOT_NAME_RULE}")
    with connect(database, timeout_seconds=probing.timeout_seconds) as session:
        probing.conditions.extend(_Probe(session, database, slot, publication, probing).conditions())
        return f"signed in to {session.server}"


def _refused(subject: str, error: Exception, remedy: str) -> Condition:
    """A load's error as a finding. The error gives the fault and, after a semicolon, the remedy."""
    fault, _, own_remedy = str(error).removeprefix("source.table: ").partition("; ")
    return Condition(subject, "FAILED", fault, own_remedy or remedy)


class _Probe:
    def __init__(
        self, session: Session, database: Source, slot: str | None, publication: str | None, probing: Probing
    ) -> None:
        self._session, self._database, self._probing = session, database, probing
        self._makes_publication = publication is None
        default = default_name(probing.bundle, probing.store) if probing.store else ""
        self._slot, self._publication = names_in_use(slot, publication, probing.position, default)
        self._last = Position.from_stored(probing.position) if probing.position else None
        self._since = self._last if self._last and self._last.slot == self._slot else None
        self._start_over = probing.bundle.ingestion.source.how_to_start_over

    def conditions(self) -> Iterator[Condition]:
        session = self._session
        yield (kind := settings.server_kind(session))
        if kind.status != "OK":
            return
        given, slots = settings.server_settings(session), {slot.name: slot for slot in all_slots(session)}
        yield settings.wal_level(given)
        yield self._free_slots(given, slots)
        seconds = self._probing.timeout_seconds
        sign_in = partial(connect, self._database, timeout_seconds=seconds, replication=True)
        yield from settings.replication(session, given, sign_in)
        yield settings.log_limit(given)
        yield from self._table_conditions()
        yield self._slot_condition(slots.get(self._slot))
        if self._last and not self._since and (former := slots.get(self._last.slot)):
            message = f"{former.name} still holds back {spoken_size(former.held_bytes)} of log"
            yield Condition("former slot", "WARNING", message, f"contractforge slots drop --name {former.name}")

    def _free_slots(self, given: dict[str, str], slots: dict[str, SlotState]) -> Condition:
        planned, key = self._probing.to_be_taken, f"slots of {server_id(self._session)}"
        if self._slot and self._slot not in slots:
            planned[key] += 1
        is_first = bool(self._probing.store) and not self._since
        return settings.free_slots(given, len(slots), planned[key], needs_snapshot=is_first)

    def _table_conditions(self) -> Iterator[Condition]:
        try:
            table = describe_table(self._session, str(self._database.table))
        except SourceRefusedError as error:
            is_denied = self._session.state == "42501"
            remedy = ask_for(f"GRANT USAGE ON SCHEMA {str(error).rpartition('schema ')[2]} TO {self._role()}")
            yield _refused("table", error, remedy if is_denied else "correct source.table")
            yield Condition("publication", "NOT_CHECKED", "it depends on the table, which failed")
            return
        published, publication = self._published(table)
        numbers = publication.column_numbers if publication else None
        listed = (each for each in table.attributes if numbers is None or each.number in numbers)
        logged = [each.name for each in listed if not each.is_generated]
        if self._session.rows(_UNREADABLE, logged, table.id):
            grant = ask_for(f"GRANT SELECT ON {table.name} TO {self._role()}")
            yield Condition("table", "FAILED", f"the role may not read all of {table.name}", grant)
        else:
            yield Condition("table", "OK", f"{table.name} can be read")
        yield self._identity(table, logged)
        yield published

    def _role(self) -> str:
        return str(self._session.value("SELECT quote_ident(current_user)"))

    def _identity(self, table: SourceTable, logged: list[str]) -> Condition:
        try:
            row_key(table, logged, self._probing.bundle.ingestion, self._probing.key_columns)
        except (SourceRefusedError, UsageError) as error:
            return _refused("replica identity", error, "correct the contract's key")
        identity = "the whole row" if table.logs_old_rows else ", ".join(filter(table.logs_old, logged))
        return Condition("replica identity", "OK", f"a deletion in the log has {identity}")

    def _published(self, table: SourceTable) -> tuple[Condition, Publication | None]:
        name = self._publication
        if not name:
            return Condition("publication", "NOT_CHECKED", _UNNAMED), None
        try:
            publication = find_publication(self._session, name, table)
        except NotPublishedError as error:
            if self._since:
                return Condition(
                    "publication", "FAILED", f"{name} is gone, or lacks {table.name}", self._start_over
                ), None
            if self._makes_publication and self._session.value(_RIGHTS, table.id):
                return Condition("publication", "OK", f"the role may create {name}, which the next load does"), None
            return _refused("publication", error, "correct source.publication"), None
        except SourceRefusedError as error:
            return _refused("publication", error, "correct source.publication"), None
        if self._since and (gap := self._since.gap(table, publication)):
            return Condition("publication", "FAILED", gap, self._start_over), publication
        return Condition("publication", "OK", f"{name} gives every change of {table.name}"), publication

    def _server_gap(self, since: Position) -> str | None:
        with suppress(SourceRefusedError, SourceUnavailableError):  # the replication finding reports the error
            return server_gap(self._session, self._database, since)
        return None

    def _slot_condition(self, slot: SlotState | None) -> Condition:
        name, since, of_slot = self._slot, self._since, partial(Condition, "slot")
        if not name or not (self._probing.store or (slot and not slot.is_invalid)):
            return of_slot("NOT_CHECKED", "the control tables were not read", "contractforge slots list shows it")
        if slot and slot.misfit:
            return of_slot("FAILED", f"{name} {slot.misfit}", "give source.slot another name")
        if since and (gap := self._server_gap(since)):
            return of_slot("FAILED", gap, self._start_over)
        if since and (gap := slot.gap(since.lsn) if slot else f"the slot {name} no longer exists"):
            return of_slot("FAILED", gap, self._start_over)
        if slot is None or slot.is_invalid:
            return of_slot("OK", f"the next load creates {name}, and takes a snapshot")
        message = f"{name} is {slot.state}, and holds back {spoken_size(slot.held_bytes)} of log"
        if slot.wal_status in ("extended", "unreserved"):
            limit = "max_wal_size" if slot.wal_status == "extended" else "max_slot_wal_keep_size"
            remedy = f"load {self._probing.bundle.stem} now, or drop its slot with contractforge slots drop"
            return of_slot("WARNING", f"{message}, which is more than {limit}", remedy)
        if slot.reader:
            remedy = f"unless a load is running, have the server's process {slot.reader} stopped; a slot has one reader"
            return of_slot("WARNING", message, remedy)
        return of_slot("OK", message)
