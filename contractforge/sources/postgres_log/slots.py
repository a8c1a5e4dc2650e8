"""A server's replication slots, as its catalog shows them."""

from __future__ import annotations

from dataclasses import dataclass

from contractforge.sources.postgres_log.connecting import Session
from contractforge.sources.postgres_log.position import lsn_number

_SLOTS = """
    SELECT slot_name, plugin, database IS NOT DISTINCT FROM current_database(), temporary, wal_status,
        wal_status IS NOT DISTINCT FROM 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
        confirmed_flush_lsn::text, active_pid, coalesce(
            CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - restart_lsn, 0
        )::int8, coalesce(to_jsonb(s) ->> 'two_phase' = 'true', false)
    FROM pg_replication_slots s
"""


@dataclass(frozen=True)
class SlotState:
    name: str
    plugin: str | None
    is_of_this_database: bool
    is_temporary: bool
    wal_status: str | None
    is_invalid: bool
    confirmed: str | None
    reader: int | None
    """The pid of the server process that is using the slot."""
    held_bytes: int
    is_two_phase: bool

    @property
    def misfit(self) -> str | None:
        """Why the slot can't be used by a bundle that reads this database. None if it can."""
        if self.plugin != "pgoutput":
            return f"is for the plug-in {self.plugin}" if self.plugin else "is a physical slot"
        if not self.is_of_this_database:
            return "belongs to another database"
        if self.is_two_phase:
            return "is for two-phase decoding, which gives transactions before they commit"
        return "is temporary" if self.is_temporary else None

    @property
    def is_usable(self) -> bool:
        return self.misfit is None

    @property
    def state(self) -> str:
        if self.misfit or self.is_invalid:
            return "unusable" if self.misfit else "invalid"
        return "in use" if self.reader else "at risk" if self.wal_status == "unreserved" else "idle"

    def gap(self, lsn: str) -> str | None:
        """Why the slot can't give the changes from `lsn` on."""
        if not self.is_usable:
            return f"the slot {self.name} {self.misfit}"
        if self.is_invalid:
            return f"the server has given up the log that the slot {self.name} held"
        if self.confirmed is None or lsn_number(self.confirmed) > lsn_number(lsn):
            return (
                f"the slot {self.name} is at {self.confirmed}, past the last load's {lsn}: another reader has used it, "
                "it was made again, or the target was taken back to an earlier state"
            )
        return None


def all_slots(session: Session) -> list[SlotState]:
    return [SlotState(*row) for row in session.rows(f"{_SLOTS} ORDER BY slot_name")]


def find_slot(session: Session, name: str) -> SlotState | None:
    return next((SlotState(*row) for row in session.rows(f"{_SLOTS} WHERE slot_name = %s", name)), None)


def drop_slot(session: Session, name: str) -> None:
    """The server refuses to drop a slot that is in use."""
    session.rows("SELECT pg_drop_replication_slot(%s)", name)


def server_id(session: Session) -> str:
    """The server's start time, which is the same under every address. Copies share a system identifier."""
    return str(session.value("SELECT extract(epoch FROM pg_postmaster_start_time())"))
