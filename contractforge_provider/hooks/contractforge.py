from __future__ import annotations

from dataclasses import fields
from functools import partial
from pathlib import Path

from airflow.sdk import BaseHook, Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from contractforge.errors import ContractForgeError, UsageError, suggestion
from contractforge.redaction import Secrets
from contractforge.settings import Settings
from contractforge.workspace import NO_DATABRICKS, Workspace

DEFAULT_CONN_ID = "contractforge_default"
ACCESS_CONN_ID = "contractforge_access"


class ContractForgeHook(BaseHook):
    """Chooses the engine and the warehouse.

    :param conn_id: a connection of type `contractforge`. While neither `contractforge_default` nor
        `contractforge_access` is defined, both mean the embedded engine on the project's own warehouse.
    """

    conn_name_attr = "conn_id"
    default_conn_name = DEFAULT_CONN_ID
    conn_type = "contractforge"
    hook_name = "ContractForge"

    def __init__(self, conn_id: str = DEFAULT_CONN_ID) -> None:
        super().__init__()
        self.conn_id = conn_id

    def _find(self, conn_id: str) -> Connection | None:
        try:
            return self.get_connection(conn_id)
        except AirflowNotFoundException:
            return None

    def get_conn(self) -> Settings:
        if (connection := self._find(self.conn_id)) is None:
            if self.conn_id == ACCESS_CONN_ID and self._find(DEFAULT_CONN_ID):
                raise UsageError(
                    f"define the connection {ACCESS_CONN_ID}: access is never applied as {DEFAULT_CONN_ID}"
                )
            if self.conn_id not in (DEFAULT_CONN_ID, ACCESS_CONN_ID):
                raise UsageError(f"the connection {self.conn_id} is not defined")
            self.log.info("No connection %s: using the embedded engine and the default warehouse", self.conn_id)
            return Settings()
        given = {key: value for key, value in connection.extra_dejson.items() if value not in (None, "")}
        known = [field.name for field in fields(Settings)]
        if unknown := next((key for key in given if key not in known), None):
            raise UsageError(
                f"the connection {self.conn_id} has an unknown extra, '{unknown}'.{suggestion(unknown, known)}"
            )
        settings = Settings(**given)
        for name, value in settings.store_options.items():
            if any(word in name.lower() for word in ("key", "secret", "token")):
                mask_secret(value)
        return settings

    def workspace(self, project_root: str | Path) -> Workspace:
        settings = self.get_conn().with_environment()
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

    def secrets(self) -> Secrets:
        """A scope is the connection `contractforge_secret_<scope>`, so a contract can reach no other connection."""
        return Secrets(self._secret)

    def _secret(self, scope: str, key: str) -> str | None:
        if (connection := self._find(f"contractforge_secret_{scope}")) is None:
            return None
        value = connection.extra_dejson.get(
            key, getattr(connection, key) if key in ("login", "password", "host") else None
        )
        if value is None:
            return None
        mask_secret(str(value))
        return str(value)

    def test_connection(self) -> tuple[bool, str]:
        try:
            workspace = self.workspace(Path.cwd())
            return True, workspace.describe() + (
                f", as {workspace.jobs.api.principal}" if workspace.submits_jobs else ""
            )
        except ContractForgeError as error:
            return False, str(error)
