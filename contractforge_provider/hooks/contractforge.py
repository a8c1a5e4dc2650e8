from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import Any

from airflow.sdk import BaseHook, Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from contractforge.airflow_connections import Connection as SourceConnection
from contractforge.airflow_connections import Connections
from contractforge.backends.databricks.backend import NO_DATABRICKS
from contractforge.errors import ContractForgeError, UsageError, suggestion
from contractforge.redaction import Secrets
from contractforge.settings import Settings
from contractforge.workspace import Workspace

DEFAULT_CONN_ID = "contractforge_default"
ACCESS_CONN_ID = "contractforge_access"
TEST_EXTRAS = ("test_project", "test_env", "test_role")
"""Only the connection's test reads these."""


def _extras(connection: Connection) -> dict[str, Any]:
    """The connection's extras. Raises for invalid JSON, which Airflow would read as empty."""
    try:
        is_object = isinstance(json.loads(connection.extra or "{}"), dict)
    except ValueError:
        is_object = False
    if not is_object:
        raise UsageError(f"the extra of the connection {connection.conn_id} is not a JSON object")
    return connection.extra_dejson


class ContractForgeHook(BaseHook):
    """Chooses the engine and the warehouse.

    :param conn_id: a connection of type `contractforge`. While neither `contractforge_default` nor
        `contractforge_access` is defined, both mean the embedded engine on the project's own warehouse. If Airflow
        can't tell whether they are defined, as when a secrets backend is down, nothing is assumed.
    """

    conn_name_attr = "conn_id"
    default_conn_name = DEFAULT_CONN_ID
    conn_type = "contractforge"
    hook_name = "ContractForge"

    def __init__(self, conn_id: str = DEFAULT_CONN_ID) -> None:
        super().__init__()
        self.conn_id = conn_id
        self.is_defined = True
        """False once Airflow has answered that there is no such connection."""

    def _find(self, conn_id: str) -> Connection | None:
        try:
            return self.get_connection(conn_id)
        except AirflowNotFoundException:
            from contractforge_provider.hooks.lookup import require_undefined

            require_undefined(conn_id)
            return None

    def get_conn(self) -> Settings:
        connection = self._find(self.conn_id)
        self.is_defined = connection is not None
        if connection is None:
            if self.conn_id == ACCESS_CONN_ID and self._find(DEFAULT_CONN_ID):
                raise UsageError(
                    f"define the connection {ACCESS_CONN_ID}: access is never applied as {DEFAULT_CONN_ID}"
                )
            if self.conn_id not in (DEFAULT_CONN_ID, ACCESS_CONN_ID):
                raise UsageError(f"the connection {self.conn_id} is not defined")
            return Settings()
        given = {key: value for key, value in _extras(connection).items() if value not in (None, "")}
        known = [field.name for field in fields(Settings)] + list(TEST_EXTRAS)
        if unknown := next((key for key in given if key not in known), None):
            raise UsageError(
                f"the connection {self.conn_id} has an unknown extra, '{unknown}'.{suggestion(unknown, known)}"
            )
        settings = Settings(**{key: value for key, value in given.items() if key not in TEST_EXTRAS})
        for name, value in settings.store_options.items():
            if any(word in name.lower() for word in ("key", "secret", "token")):
                mask_secret(value)
        self._require_engine_or_warehouse(connection, settings.with_environment())
        return settings

    def _require_engine_or_warehouse(self, connection: Connection, settings: Settings) -> None:
        """A connection with a host or Databricks settings must not fall back to the worker's own disk."""
        if settings.engine or settings.warehouse:
            return
        for_databricks = [name for name, value in vars(settings).items() if value and name.startswith("databricks_")]
        if unused := "host" if connection.host else next(iter(for_databricks), None):
            raise UsageError(
                f"the connection {self.conn_id} has a {unused} but no engine or warehouse, so it would load on this "
                "worker's own disk: set the extra engine to databricks, spark or embedded"
            )

    def workspace(self, project_root: str | Path, default_warehouse: str | None = None) -> Workspace:
        """`default_warehouse` is the environment's, for a connection that names none."""
        workspace = self._workspace(project_root, default_warehouse)
        chooser = "by the connection" if self.is_defined else "as there is no connection"
        self.log.info("Using %s, %s %s", workspace.describe(), chooser, self.conn_id)
        return workspace

    def _workspace(self, project_root: str | Path, default_warehouse: str | None) -> Workspace:
        settings = self.get_conn().or_warehouse(default_warehouse)
        if (settings.engine or "").lower() != "databricks":
            return Workspace(Path(project_root), settings)
        if not (conn_id := settings.databricks_conn_id):
            if self.conn_id == ACCESS_CONN_ID:
                raise UsageError(f"give {ACCESS_CONN_ID} a databricks_conn_id: access has a principal of its own")
            return Workspace(Path(project_root), settings)
        try:
            from contractforge_provider.hooks.databricks import client_for
        except ModuleNotFoundError:
            raise UsageError(NO_DATABRICKS) from None
        return Workspace(Path(project_root), settings, connect=partial(client_for, conn_id))

    def secrets(self, source_connections: Collection[str] = ()) -> Secrets:
        """A contract can reach the connections `contractforge_secret_<scope>`, those listed here, and no other."""
        return Secrets(self._secret, Connections(cache(self._source_connection), source_connections))

    def _source_connection(self, conn_id: str) -> SourceConnection | None:
        if (connection := self._find(conn_id)) is None:
            return None
        names = ("conn_type", "host", "port", "schema", "login", "password")
        fields = {name: getattr(connection, name) for name in names}
        return SourceConnection.of(conn_id, fields | {"extra": _extras(connection)})

    def _secret(self, scope: str, key: str) -> str | None:
        if (connection := self._find(f"contractforge_secret_{scope}")) is None:
            return None
        field = getattr(connection, key) if key in ("login", "password", "host") else None
        value = (_extras(connection) if field is None else connection.extra_dejson).get(key, field)
        if value is None:
            return None
        mask_secret(str(value))
        return str(value)

    def test_connection(self) -> tuple[bool, str]:
        """Runs the checks of `contractforge doctor`. The message's first line names the warehouse and the principal."""
        from contractforge_provider.hooks.connection_test import run_test

        try:
            extras = _extras(connection) if (connection := self._find(self.conn_id)) else {}
            return run_test(self.workspace, self.secrets(), extras, self.conn_id == ACCESS_CONN_ID)
        except ContractForgeError as error:
            return False, str(error)
