"""What a load needs of the server and of the user, before it makes anything there."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from contractforge.contracts.sources import Source
from contractforge.errors import SourceRefusedError, SourceUnavailableError
from contractforge.sources.postgres_log import settings
from contractforge.sources.postgres_log.connecting import Session, connect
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
