"""`conn_id`: a source that takes its address and credentials from an Airflow connection.

The credentials go only to the connection's own address. Otherwise a contract could send a password anywhere.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from contractforge.airflow_connections import Connection
from contractforge.contracts.documents import merged
from contractforge.contracts.fields import Finding, Name
from contractforge.contracts.sources import Source, parse_source
from contractforge.redaction import Secrets

GIVEN_BY_THE_CONNECTION = "the connection that conn_id names gives this; keep one of the two"


@dataclass(frozen=True)
class ConnectionKeys:
    keys: Mapping[str, Any]
    """The source's keys, as a contract would write them. They are merged over the contract's."""
    secret: Sequence[object] = ()
    """The values to redact from messages, in addition to the password."""


class TakesConnection(Source):
    conn_id: Name | None = None

    @abstractmethod
    def connection_keys(self, connection: Connection) -> ConnectionKeys: ...


def connected(source: Source, secrets: Secrets) -> Source:
    """The source with the keys that its connection gives, if it names one."""
    if not (source.conn_id and isinstance(source, TakesConnection)):
        return source
    connection = secrets.connections.get(source.conn_id)
    given = source.connection_keys(connection)
    for value in filter(None, (connection.password, *given.secret)):
        secrets.hide(str(value))
    return parse_source(dict(merged(source.model_dump(exclude_defaults=True), given.keys)))


def without_empty(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, "")}


def auth_errors(source: Source, *allowed: str) -> Iterator[Finding]:
    written = source.auth.model_fields_set if source.auth else set()
    return ((["auth", key], GIVEN_BY_THE_CONNECTION) for key in sorted(written - set(allowed)))


def refuse_extras(connection: Connection, *names: str, remedy: str) -> None:
    """Refuse the extras that affect authentication, which would otherwise be silently ignored."""
    if name := next((name for name in names if connection.extra.get(name) not in (None, False, "false")), None):
        raise connection.error(f"has the extra {name}, which a source can't honour; {remedy}")
