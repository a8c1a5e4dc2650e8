"""A load's use of its slot: creating it, waiting for it, and advancing it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from contractforge.errors import ContractForgeError, SourceRefusedError, SourceUnavailableError
from contractforge.sources.postgres_log.connecting import Session
from contractforge.sources.postgres_log.slots import SlotState, drop_slot, find_slot

_TRIES = 3
_IN_USE, _EXISTS, _LOCK_TIMEOUT, _NO_FREE_SLOT, _ALREADY_PAST = "55006", "42710", "55P03", "53400", "55000"
_LONGEST_WAIT_SECONDS = 10
_OLDEST_WRITER = """
    SELECT 'the server process ' || pid, age(backend_xid) FROM pg_stat_activity WHERE backend_xid IS NOT NULL
    UNION ALL SELECT 'the prepared transaction ' || quote_literal(gid), age(transaction) FROM pg_prepared_xacts
    ORDER BY 2 DESC LIMIT 1
"""


class OwnSlot:
    def __init__(self, session: Session, name: str, timeout_seconds: float) -> None:
        self._session, self.name = session, name
        self._patience = min(timeout_seconds, _LONGEST_WAIT_SECONDS)

    def state(self) -> SlotState | None:
        return find_slot(self._session, self.name)

    def when_free(self) -> SlotState | None:
        """The slot's state, once it is free. A killed load's server process holds the slot until it notices."""
        deadline = time.monotonic() + self._patience
        while (state := self.state()) and state.is_usable and state.reader:
            if time.monotonic() > deadline:
                raise SourceUnavailableError(
                    f"the slot {self.name} is in use by the server's process {state.reader}; a slot has one reader"
                )
            time.sleep(0.05)
        return state

    def ensure(self) -> None:
        """Create the slot. A working slot is never recreated, since a load that then failed would lose its changes."""
        session, state = self._session, self.when_free()
        if state and not state.is_usable:
            raise SourceRefusedError(f"source.slot: {self.name} {state.misfit}; name another")
        if state and not state.is_invalid:
            return
        if state:
            drop_slot(session, self.name)
        try:
            with making_a_slot(session, session):
                session.rows("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", self.name)
        except ContractForgeError:
            if session.state != _EXISTS or not self.when_free():
                raise

    def advance(self, lsn: str) -> None:
        statement = (
            "SELECT pg_replication_slot_advance(slot_name, %s) FROM pg_replication_slots"
            " WHERE slot_name = %s AND confirmed_flush_lsn < %s"
        )
        for tries_left in reversed(range(_TRIES)):
            try:
                self._session.rows(statement, lsn, self.name, lsn)
                return
            except ContractForgeError:
                # Another load has the slot, or has just moved it further.
                if not tries_left or self._session.state not in (_IN_USE, _ALREADY_PAST):
                    raise
            self.when_free()


@contextmanager
def making_a_slot(maker: Session, session: Session) -> Iterator[None]:
    """Explains the two usual failures of creating a slot."""
    try:
        yield
    except ContractForgeError:
        if maker.state == _NO_FREE_SLOT:
            raise SourceUnavailableError(
                f"{maker.server} has no free replication slot, and a snapshot needs a second one while it is read; "
                "drop an unused slot, or raise max_replication_slots"
            ) from None
        if maker.state == _LOCK_TIMEOUT:
            oldest = session.value(_OLDEST_WRITER)
            raise SourceUnavailableError(
                "a snapshot can start only once the transactions that are open have ended, and one has outlasted "
                f"limits.timeout_seconds{f' ({oldest})' if oldest else ''}; try again later"
            ) from None
        raise
