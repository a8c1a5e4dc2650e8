"""The Databricks SDK, signed in with an Airflow connection of the Databricks provider."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from airflow.providers.databricks.hooks.databricks import DatabricksHook
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException
from databricks.sdk import WorkspaceClient
from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter

from contractforge.backends.databricks.api import connect
from contractforge.errors import UsageError
from contractforge_provider.hooks.databricks_sign_in import SignIn
from contractforge_provider.hooks.lookup import require_undefined


class _ThroughProxies(HTTPAdapter):
    """Sends requests through the connection's proxies, for which the SDK has no setting."""

    def __init__(self, proxies: Mapping[str, str]) -> None:
        super().__init__(pool_maxsize=20)
        self._given = proxies

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        kwargs["proxies"] = {**(kwargs.get("proxies") or {}), **self._given}
        return super().send(request, *args, **kwargs)


def client_for(conn_id: str) -> WorkspaceClient:
    hook = DatabricksHook(conn_id, caller="ContractForge")
    try:
        connection, host, proxies = hook.get_conn(), hook.host, hook.proxies or {}
    except AirflowNotFoundException:
        require_undefined(conn_id)
        raise UsageError(f"the connection {conn_id} is not defined") from None
    except AirflowException as error:
        raise UsageError(f"the connection {conn_id} can't be used: {error}") from None
    if not host:
        raise UsageError(f"the connection {conn_id} names no host")
    # The address that the provider's trigger polls. A host that serves several workspaces names one in its query.
    port = f":{connection.port}" if connection.port else ""
    url = f"{connection.schema or 'https'}://{urlsplit(f'//{host}').netloc}{port}"
    query = urlsplit(connection.extra_dejson.get("host") or connection.host or "").query
    sign_in = SignIn(conn_id, connection.login, connection.password, connection.extra_dejson, url, proxies)
    return connect(
        host=f"{url}?{query}" if query else url,
        auth_type=sign_in.auth_type(),
        credentials_strategy=sign_in,
        http_adapter=_ThroughProxies(proxies) if proxies else None,
    )
