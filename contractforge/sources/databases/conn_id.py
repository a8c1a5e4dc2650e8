"""A database's address and credentials from an Airflow connection, read as that database's Airflow hook reads it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from contractforge.airflow_connections import Connection
from contractforge.contracts.fields import Finding
from contractforge.contracts.sources import Source
from contractforge.sources.connected import (
    GIVEN_BY_THE_CONNECTION,
    ConnectionKeys,
    auth_errors,
    refuse_extras,
    without_empty,
)

_TYPES = {
    "postgres": ("postgres", "postgresql"),
    "mysql": ("mysql", "mariadb"),
    "mariadb": ("mariadb", "mysql"),
    "sqlite": ("sqlite",),
    "sqlserver": ("mssql",),
    "oracle": ("oracle",),
    "redshift": ("redshift",),
    "db2": ("db2",),
    "jdbc": ("jdbc",),
}
"""For each kind of source, its types of connection."""
_SQLALCHEMY_SCHEMES = {
    "postgres": "postgresql+psycopg2",
    "mssql": "mssql+pymssql",
    "oracle": "oracle+oracledb",
    "redshift": "redshift+redshift_connector",
    "db2": "db2+ibm_db",
}
_OWN_OPTIONS = (
    *("dbtable", "query", "fetchsize", "truncatenanoseconds", "currentschema", "querytimeout", "sockettimeout"),
    *("zerodatetimebehavior", "tinyint1isbit", "yearisdatetype"),
)
"""The options that a contract may still set. Any other could redirect the credentials, or weaken TLS."""
_HOOK_ONLY_EXTRAS = ("cursor", "client", "local_infile", "iam", "redshift", "sqlalchemy_scheme", "driver_path")
_JDBC_NAMES = {
    "connect_timeout": "connectTimeout",
    "application_name": "ApplicationName",
    "channel_binding": "channelBinding",
    "target_session_attrs": "targetServerType",
    "driver_class": "driver",
}


def connection_errors(source: Source) -> Iterator[Finding]:
    yield from (([key], GIVEN_BY_THE_CONNECTION) for key in ("url", "path") if getattr(source, key))
    yield from auth_errors(source)
    for key in (key for key in source.options if key.lower() not in _OWN_OPTIONS):
        yield ["options", key], "with conn_id, this belongs in the connection's extra"


def database_keys(source: Source, connection: Connection) -> ConnectionKeys:
    if source.kind in _TYPES:
        connection.require_type(*_TYPES[source.kind])
    if source.kind == "sqlite":
        if not (path := connection.host or connection.schema):
            raise connection.error("has no host, which is the file's path")
        return ConnectionKeys({"path": path.removeprefix("sqlite:///").removeprefix("file:")})
    refuse_extras(connection, "iam", "azure_conn_id", remedy="use a connection with a password")
    options = _options(source.kind, connection)
    auth = without_empty({"username": connection.login, "password": connection.password})
    secret = [value for name, value in options.items() if "password" in name.lower()]
    return ConnectionKeys({"url": _url(source.kind, connection), "options": options, "auth": auth}, secret)


def _url(kind: str, connection: Connection) -> str:
    if kind == "jdbc":
        if not connection.host.startswith("jdbc:"):
            raise connection.error("needs a JDBC URL as its host")
        return connection.host
    # Oracle's hook doesn't take `schema` for the database: the extra service_name or sid chooses the database.
    database = connection.extra.get("sid", "") if connection.conn_type == "oracle" else connection.schema
    return f"{_scheme(kind, connection)}://{connection.authority()}/{quote(str(database), safe='')}"


def _scheme(kind: str, connection: Connection) -> str:
    if kind in ("postgres", "mysql", "mariadb"):
        return "jdbc:postgresql" if kind == "postgres" else kind
    name = _TYPES[kind][0] if kind in _TYPES else connection.conn_type
    if not (scheme := connection.extra.get("sqlalchemy_scheme")) and name in ("", "generic"):
        raise connection.error("needs the extra sqlalchemy_scheme, such as trino")
    return str(scheme or _SQLALCHEMY_SCHEMES.get(name, name))


def _options(kind: str, connection: Connection) -> dict[str, Any]:
    extra = {name: value for name, value in connection.extra.items() if name not in (*_HOOK_ONLY_EXTRAS, "sid")}
    if kind in ("postgres", "jdbc"):
        return {_JDBC_NAMES.get(name, name): value for name, value in extra.items()}
    if {kind, connection.conn_type} & {"mysql", "mariadb"} and (files := _ssl_files(connection)) is not None:
        del extra["ssl"]
        return {"requireSSL": True, **extra, **{f"ssl_{name}": value for name, value in files.items()}}
    return extra


def _ssl_files(connection: Connection) -> Mapping[str, Any] | None:
    """MySQL's extra `ssl` is a map with `ca`, `cert` and `key`, or that map's JSON."""
    given = connection.extra.get("ssl")
    try:
        given = json.loads(given) if isinstance(given, str) and given.startswith("{") else given
    except ValueError:
        raise connection.error("has an extra ssl that is not JSON") from None
    return given if isinstance(given, Mapping) else None
