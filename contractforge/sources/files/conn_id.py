"""Credentials for S3 or an SFTP server from an Airflow connection, read as Airflow's AWS and SSH hooks read it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from contractforge.airflow_connections import Connection
from contractforge.contracts.fields import Finding
from contractforge.contracts.sources import Source
from contractforge.contracts.store_options import OPTIONS
from contractforge.errors import UsageError
from contractforge.sources.connected import (
    GIVEN_BY_THE_CONNECTION,
    ConnectionKeys,
    auth_errors,
    refuse_extras,
    without_empty,
)

_S3, _SFTP = re.compile(r"s3a?://", re.I), re.compile(r"sftp:///", re.I)
_PATHS = "with conn_id, write s3://bucket/folder, or sftp:///folder with no host"
_OWN_OPTIONS = ("region", "max_retries")


def connection_errors(source: Source) -> Iterator[Finding]:
    if source.path and not (_S3.match(source.path) or _SFTP.match(source.path)):
        yield ["path"], _PATHS
    yield from auth_errors(source, "host_key")
    for key in (key for key in source.options if OPTIONS.get(key.lower(), "region") not in _OWN_OPTIONS):
        yield ["options", key], GIVEN_BY_THE_CONNECTION


def path_keys(source: Source, connection: Connection) -> ConnectionKeys:
    path = source.path or ""
    if _S3.match(path):
        return _aws_keys(source, connection)
    if _SFTP.match(path):
        return _sftp_keys(source, connection)
    raise UsageError(f"source.path: {_PATHS}")


def _aws_keys(source: Source, connection: Connection) -> ConnectionKeys:
    """A connection without keys or a profile means the machine's own credentials."""
    connection.require_type("aws")
    remedy = "name a profile that does that in profile_name"
    refuse_extras(connection, "role_arn", "assume_role_method", "s3_config_file", remedy=remedy)
    extra = connection.extra
    auth = {
        "access_key_id": connection.login or extra.get("aws_access_key_id"),
        "secret_access_key": connection.password or extra.get("aws_secret_access_key"),
        "session_token": extra.get("aws_session_token"),
    }
    if bool(auth["access_key_id"]) != bool(auth["secret_access_key"]):
        raise connection.error("needs both a login and a password, or neither")
    for_s3 = extra["service_config"].get("s3", {}) if isinstance(extra.get("service_config"), dict) else {}
    regions = {key: str(value) for key, value in source.options.items() if OPTIONS.get(key.lower()) == "region"}
    for key, region in regions.items():
        if not re.fullmatch(r"[\w-]+", region, re.ASCII):  # it becomes part of the endpoint's host
            raise UsageError(f"source.options.{key}: expected a region's name, such as eu-west-1")
    options = {
        "region": None if regions else extra.get("region_name"),  # a bucket may be in another region
        "endpoint": for_s3.get("endpoint_url") or extra.get("endpoint_url"),
        "profile": extra.get("profile_name"),
    }
    keys = {"auth": without_empty(auth), "options": without_empty(options)}
    return ConnectionKeys(keys, [auth["secret_access_key"], auth["session_token"]])


def _sftp_keys(source: Source, connection: Connection) -> ConnectionKeys:
    """The host key is always checked, even with the extra `no_host_key_check`."""
    connection.require_type("sftp", "ssh")
    refuse_extras(connection, "host_proxy_cmd", remedy="the worker must reach the server itself")
    extra = connection.extra
    key = extra.get("private_key") or _key_in_file(connection)
    if not (connection.login and (connection.password or key)):
        raise connection.error("needs a login, and a password or the extra private_key or key_file")
    auth = {
        "username": connection.login,
        "password": connection.password,
        "private_key": key,
        "passphrase": extra.get("private_key_passphrase"),
        "host_key": _with_key_type(str(extra["host_key"])) if "host_key" in extra else None,
    }
    path = f"sftp://{connection.authority()}/{_SFTP.sub('', source.path or '', count=1)}"
    return ConnectionKeys({"path": path, "auth": without_empty(auth)}, [key, auth["passphrase"]])


def _with_key_type(host_key: str) -> str:
    """For Airflow, a key without its type is an RSA key."""
    return f"ssh-rsa {host_key}" if host_key.startswith("AAAA") else host_key


def _key_in_file(connection: Connection) -> str | None:
    if not (file := connection.extra.get("key_file")):
        return None
    try:
        return Path(file).expanduser().read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise connection.error(f"has a key_file that can't be read: {error.strerror}") from None
