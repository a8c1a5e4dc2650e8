"""The brokers and credentials from Airflow's Kafka connection, whose extra holds librdkafka's settings."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.airflow_connections import Connection
from contractforge.contracts.fields import Finding
from contractforge.contracts.sources import Source
from contractforge.sources.connected import GIVEN_BY_THE_CONNECTION, ConnectionKeys, auth_errors, refuse_extras
from contractforge.sources.kafka.client_options import (
    HONOURED,
    JAAS,
    PREFIX,
    PRIVATE_KEYS,
    SIGN_IN_PREFIXES,
    client_options,
    path_of,
)

_SERVERS = "bootstrap.servers"


def connection_errors(source: Source) -> Iterator[Finding]:
    if "bootstrap_servers" in source.model_fields_set:
        yield ["bootstrap_servers"], GIVEN_BY_THE_CONNECTION
    yield from auth_errors(source)
    for name in client_options(source):
        if name.startswith((*SIGN_IN_PREFIXES, _SERVERS)):
            yield path_of(source, name), GIVEN_BY_THE_CONNECTION


def kafka_keys(connection: Connection) -> ConnectionKeys:
    """The connection's settings for consumer groups and producers are ignored."""
    connection.require_type("kafka")
    extra = {name.replace("sasl.mechanisms", "sasl.mechanism"): value for name, value in connection.extra.items()}
    unknown = [name for name in extra if name.startswith((*SIGN_IN_PREFIXES, "oauth")) and name not in HONOURED]
    refuse_extras(connection, *unknown, remedy="sign in with PLAIN, SCRAM or a certificate")
    if connection.login:
        extra = {"sasl.username": connection.login, "sasl.password": connection.password} | extra
    options = {PREFIX + name: value for name, value in extra.items() if name in HONOURED}
    secret = [value for name, value in extra.items() if name.endswith(("password", JAAS, *PRIVATE_KEYS))]
    keys = {"bootstrap_servers": extra.get(_SERVERS) or connection.authority(), "options": options}
    return ConnectionKeys(keys, secret)
