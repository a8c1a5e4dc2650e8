"""The moment at which a read ends: a log position (LSN), and the database snapshot that goes with it."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from contractforge.contracts.sources import Source
from contractforge.engines.base import Database
from contractforge.errors import SourceUnavailableError
from contractforge.sources.databases.adbc import Connections
from contractforge.sources.postgres_log.connecting import Session, connect
from contractforge.sources.postgres_log.names import PREFIX
from contractforge.sources.postgres_log.own_slot import making_a_slot

_NOW = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8"
_XIDS = 1 << 32


@dataclass(frozen=True)
class Moment:
    lsn: str
    snapshot: str
    """The name of an exported snapshot. It shows no transaction that commits at `lsn` or later."""
    shows: Callable[[int], bool]
    """Whether the snapshot shows a transaction that commits before `lsn`, by its id."""
    micros: int


class RowConnections(Connections):
    """Connections with the settings under which a value's text is exact."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._settings |= {"extra_float_digits": "3", "bytea_output": "hex", "row_security": "off"}
        self._settings |= {"array_nulls": "on"}


def limit_waits(session: Session, seconds: float) -> None:
    """Set the lock timeout, and turn off the idle timeout: a snapshot's session is idle while rows are read."""
    session.rows(
        "SELECT set_config('lock_timeout', %s, false), set_config('idle_in_transaction_session_timeout', '0', false)",
        str(max(round(seconds * 1000), 1)),
    )


@contextmanager
def exact_moment(source: Source, session: Session, timeout_seconds: float) -> Iterator[Moment]:
    """Only a new slot gives a snapshot of exactly the transactions before a log position."""
    name = f"{PREFIX}snapshot_{uuid.uuid4().hex}"
    with connect(source, replication=True) as holder:
        limit_waits(holder, timeout_seconds)
        with making_a_slot(holder, session):
            [(_, lsn, snapshot, _)] = holder.rows(
                f"CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT"
            )
        yield Moment(lsn, snapshot, lambda transaction: True, session.value(_NOW))


@contextmanager
def present_moment(source: Source, session: Session, timeout_seconds: float) -> Iterator[Moment]:
    """Waits for no transaction, so the log may have a few transactions that the snapshot doesn't show."""
    with connect(source) as holder:
        limit_waits(holder, timeout_seconds)
        holder.rows("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        [(snapshot, bounds)] = holder.rows("SELECT pg_export_snapshot(), pg_current_snapshot()::text")
        lsn = session.value("SELECT pg_current_wal_insert_lsn()::text")
        _await_flush(session, lsn, timeout_seconds)
        yield Moment(lsn, snapshot, _visibility(bounds), session.value(_NOW))


def _visibility(bounds: str) -> Callable[[int], bool]:
    """The log has only the low 32 bits of a transaction's id, which wrap around."""
    _, first_unseen, listed = bounds.split(":")
    limit, running = int(first_unseen), {int(each) % _XIDS for each in listed.split(",") if each}
    return lambda transaction: transaction not in running and (transaction - limit) % _XIDS >= _XIDS // 2


def _await_flush(session: Session, lsn: str, timeout_seconds: float) -> None:
    """Only flushed log is decoded, and with synchronous_commit off a commit returns before that."""
    is_flushed = "SELECT pg_current_wal_flush_lsn() >= %s"
    if session.value(is_flushed, lsn):
        return
    session.rows("SELECT pg_current_xact_id()")  # an empty commit, without which an idle server might not flush
    deadline = time.monotonic() + timeout_seconds
    while not session.value(is_flushed, lsn):
        if time.monotonic() > deadline:
            raise SourceUnavailableError(f"{session.server} has not flushed its log within limits.timeout_seconds")
        time.sleep(0.02)
