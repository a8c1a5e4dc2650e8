"""What a load needs of the server and of the user, and whether the server still has the log that was read."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from contractforge.contracts.sources import Source
from contractforge.errors import SourceRefusedError, SourceUnavailableError
from contractforge.sources.postgres_log import settings
from contractforge.sources.postgres_log.connecting import Session, connect
from contractforge.sources.postgres_log.position import Position, lsn_number
from contractforge.sources.request import Condition


def require_log(session: Session, database: Source, *, is_first: bool) -> None:
    for condition in _conditions(session, database, is_first=is_first):
        if condition.status == "FAILED":
            error = SourceUnavailableError if condition.subject == "max_wal_senders" else SourceRefusedError
            raise error(f"{condition.subject}: {condition.message}; {condition.remedy}")


def _conditions(session: Session, database: Source, *, is_first: bool) -> Iterator[Condition]:
    yield settings.server_kind(session)
    given = settings.server_settings(session)
    yield settings.wal_level(given)
    if is_first:
        yield from settings.replication(session, given, partial(connect, database, replication=True))


def system_identifier(session: Session) -> str:
    return str(session.value("SELECT system_identifier FROM pg_control_system()"))


def timeline(session: Session) -> int:
    return int(session.value("SELECT pg_walfile_name(pg_current_wal_lsn())")[:8], 16)


def server_gap(session: Session, database: Source, since: Position) -> str | None:
    """Why the server's log does not continue what was loaded. None if it does."""
    if system_identifier(session) != since.server:
        return f"{session.server} is not the server that the last load read"
    if lsn_number(session.value("SELECT pg_current_wal_flush_lsn()::text")) < lsn_number(since.lsn):
        return "the server's log ends before the last load's position, as after a restore"
    if (now := timeline(session)) != since.timeline:
        ends = _timeline_ends(database, now) if now > since.timeline else {}
        if ends.get(since.timeline, 0) < lsn_number(since.lsn):
            return "the server was promoted or recovered without all of the log that the last load read"
    return None


def _timeline_ends(database: Source, present: int) -> dict[int, int]:
    """For each ancestor of the current timeline, the log position at which it ended."""
    with connect(database, replication=True) as session:
        [(_, history)] = session.rows(f"TIMELINE_HISTORY {present}")
    text = history if isinstance(history, str) else bytes(history).decode(errors="replace")
    entries = (line.split() for line in text.splitlines() if line[:1].isdigit())
    return {int(number): lsn_number(end) for number, end, *_ in entries}
