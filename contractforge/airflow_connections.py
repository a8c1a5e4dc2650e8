"""The Airflow connections that sources sign in with. Outside Airflow they come from `AIRFLOW_CONN_<ID>`."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from contractforge.errors import UsageError, suggestion


@dataclass(frozen=True)
class Connection:
    conn_id: str
    conn_type: str = ""
    host: str = ""
    port: int | None = None
    schema: str = ""
    login: str = ""
    password: str = field(default="", repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, conn_id: str, fields: Mapping[str, Any]) -> Connection:
        """From the fields of Airflow's JSON form. Raises ValueError or TypeError, whose text may quote a secret."""
        extra = fields.get("extra") or {}
        extra = json.loads(extra) if isinstance(extra, str) else extra
        texts = {name: str(fields.get(name) or "") for name in ("host", "schema", "login", "password")}
        return cls(
            conn_id,
            conn_type=str(fields.get("conn_type") or "").lower().replace("-", "_"),
            port=int(fields["port"]) if fields.get("port") else None,
            extra={key: value for key, value in {**extra}.items() if value not in (None, "")},
            **texts,
        )

    def error(self, problem: str) -> UsageError:
        return UsageError(f"source.conn_id: the connection {self.conn_id} {problem}")

    def require_type(self, *types: str) -> None:
        if self.conn_type not in (*types, "generic", ""):
            raise self.error(f"is of type {self.conn_type}, and this source takes {' or '.join(types)}")

    def authority(self) -> str:
        """The host and port, as a URL has them."""
        if not self.host:
            raise self.error("has no host")
        if any(sign in self.host for sign in "/?#@ "):
            raise self.error("has more than a name in its host")
        host = f"[{self.host}]" if self.host.count(":") > 1 and "[" not in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def variable_of(conn_id: str) -> str:
    return f"AIRFLOW_CONN_{conn_id.upper()}"


def _fields_of_uri(uri: str) -> dict[str, Any]:
    """A host with a scheme of its own is written as `http://https://host`, or with the host percent-encoded."""
    conn_type, rest = uri.split("://", 1)
    has_scheme = "://" in rest.partition("?")[0]
    parts = urlsplit(rest if has_scheme else f"//{rest}")
    host = unquote(parts.hostname or "")
    host = unquote(parts.netloc.rpartition("@")[2].partition(":")[0]) if "/" in host else host  # keeps a path's case
    query = dict(parse_qsl(parts.query))
    return {
        "conn_type": conn_type,
        "host": f"{parts.scheme}://{host}" if has_scheme else host,
        "port": parts.port,
        "schema": unquote(parts.path[1:]),
        "login": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
        "extra": query.get("__extra__", query),
    }


def from_environment(conn_id: str) -> Connection | None:
    if not (text := os.environ.get(variable := variable_of(conn_id), "").strip()):
        return None
    try:
        return Connection.of(conn_id, json.loads(text) if text.startswith("{") else _fields_of_uri(text))
    except (ValueError, TypeError):
        raise UsageError(
            f"{variable} is neither a connection's URI nor its JSON; in a URI, percent-encode the password"
        ) from None


@dataclass(frozen=True)
class Connections:
    find: Callable[[str], Connection | None] = from_environment
    allowed: Collection[str] | None = None
    """In Airflow, the connection ids that the DAG lists in `source_connections`. None allows any id."""

    def refusal(self, conn_id: str) -> str | None:
        if self.allowed is None or conn_id in self.allowed:
            return None
        hint = suggestion(conn_id, self.allowed)
        return f"the DAG doesn't allow the connection {conn_id}: add it to source_connections in the DAG file.{hint}"

    def get(self, conn_id: str) -> Connection:
        if refusal := self.refusal(conn_id):
            raise UsageError(f"source.conn_id: {refusal}")
        if (connection := self.find(conn_id)) is None:
            where = f"set {variable_of(conn_id)}" if self.allowed is None else "add it in Airflow"
            raise UsageError(f"source.conn_id: the connection {conn_id} is not defined: {where}")
        return connection
