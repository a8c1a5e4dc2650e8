"""An API's address, credentials and headers from an Airflow connection, read as Airflow's HTTP hook reads it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from contractforge.airflow_connections import Connection
from contractforge.contracts.fields import Finding, as_text
from contractforge.contracts.sources import Auth
from contractforge.errors import UsageError
from contractforge.sources.connected import GIVEN_BY_THE_CONNECTION, ConnectionKeys, auth_errors, refuse_extras
from contractforge.sources.http.config import HttpConfig

_NO_HEADERS = ("timeout", "allow_redirects", "max_redirects", "stream", "check_response", "trust_env", "token_url")
_CERTIFICATE_CHECKS = ("verify", "verify_ssl")
_NOT_SECRET = ("accept", "content-type", "user-agent")
_WHOLE_URL = re.compile(r"[a-z][\w+.-]*://", re.I)
_ONLY_A_PATH = "with conn_id, write only the path below the connection's address, such as /v1/orders"


def connection_errors(source: HttpConfig) -> Iterator[Finding]:
    if _WHOLE_URL.match(source.address):
        yield ["url"] if source.url else ["request", "url"], _ONLY_A_PATH
    for name in source.request.headers if source.request else ():
        if name.lower() == "host":  # a proxy or a gateway chooses the server by it
            yield ["request", "headers", name], GIVEN_BY_THE_CONNECTION
    yield from auth_errors(source, "type", "header", "scope", "scopes", "token_url")
    if source.auth and _WHOLE_URL.match(source.auth.token_url or ""):
        yield ["auth", "token_url"], f"{_ONLY_A_PATH}; or give the connection the extra token_url"


def http_keys(source: HttpConfig, connection: Connection) -> ConnectionKeys:
    connection.require_type("http", "https")
    refuse_extras(connection, "proxies", "proxy", remedy="set HTTPS_PROXY on the worker")
    refuse_extras(connection, "cert", remedy="client certificates are not supported")
    if any(str(connection.extra.get(name, True)).lower() != "true" for name in _CERTIFICATE_CHECKS):
        raise connection.error(
            "has the extra verify, and a source always checks certificates; "
            "to trust an authority of your own, set SSL_CERT_FILE on the worker"
        )
    extra = connection.extra.items()
    headers = {name: str(as_text(value)) for name, value in extra if name not in (*_NO_HEADERS, *_CERTIFICATE_CHECKS)}
    secret = [value for name, value in headers.items() if name.lower() not in _NOT_SECRET]
    base, own = _base_url(connection), source.request.headers if source.request else {}
    if repeated := next((name for name in own if name.lower() in map(str.lower, headers)), None):
        raise UsageError(f"source.request.headers.{repeated}: the connection {connection.conn_id} sets this header")
    url = _below(base, source.address)
    keys: dict[str, Any] = {"request": {"headers": headers}, "auth": _auth(source.auth or Auth(), connection, base)}
    (keys if source.url else keys["request"])["url"] = url
    # Redacting a short value, such as an API version, would cut parts out of other words in every message.
    return ConnectionKeys(keys, [part for value in secret for part in (value, *value.split()) if len(part) > 7])


def _base_url(connection: Connection) -> str:
    if not connection.host:
        raise connection.error("has no host")
    scheme = connection.schema or ("https" if connection.conn_type == "https" else "http")
    written = connection.host if "://" in connection.host else f"{scheme}://{connection.host}"
    if not re.fullmatch(r"https?://[^/?#@\s]+(/[^?#]*)?", written, re.I):
        raise connection.error("needs a host such as https://api.example.org; its schema, if any, is http or https")
    parts = urlsplit(written)
    port = f":{connection.port}" if connection.port and not re.search(r":\d+$", parts.netloc) else ""
    return f"{parts.scheme}://{parts.netloc}{port}{parts.path}"


def _below(base: str, path: str) -> str:
    """Join the path to the base URL. The slash keeps the path from extending the host name."""
    climbs = ".." in re.split(r"[/\\]", unquote(re.split("[?#]", path)[0]))
    if climbs or _WHOLE_URL.match(path):  # a placeholder's value may be a whole URL
        raise UsageError(f"source.request.url: {_ONLY_A_PATH}")
    return f"{base.rstrip('/')}/{path.lstrip('/')}" if path else base


def _auth(auth: Auth, connection: Connection, base: str) -> dict[str, str]:
    """The contract's `auth.type` says how the login and the password are sent."""
    login, password = connection.login, connection.password
    if auth.type == "none":
        return {"type": "basic", "username": login, "password": password} if login else {}
    if not password:
        raise connection.error(f"has no password, which {auth.type} needs")
    if auth.type in ("bearer_token", "api_key"):
        return {"token" if auth.type == "bearer_token" else "value": password}
    if not login:
        raise connection.error(f"has no login, which {auth.type} needs")
    if auth.type != "oauth_client_credentials":
        return {"username": login, "password": password}
    if not (token_url := connection.extra.get("token_url") or (auth.token_url and _below(base, auth.token_url))):
        raise connection.error("needs the extra token_url, unless auth.token_url gives a path below its address")
    return {"client_id": login, "client_secret": password, "token_url": str(token_url)}
