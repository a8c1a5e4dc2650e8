"""Distinguishing an undefined connection from a failed lookup. Airflow reports both as "not found"."""

from __future__ import annotations

from typing import Any

from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import ErrorResponse, GetConnection
from airflow.sdk.execution_time.secrets import ExecutionAPISecretsBackend
from airflow.sdk.execution_time.supervisor import ensure_secrets_backend_loaded

from contractforge.errors import ConnectionLookupError


def _from_api_server(conn_id: str) -> Any:
    """Airflow's execution API backend returns None for any failure, so the server is asked directly."""
    answer = task_runner.SUPERVISOR_COMMS.send(GetConnection(conn_id=conn_id))
    if isinstance(answer, ErrorResponse):
        raise AirflowRuntimeError(answer)
    return answer


def require_undefined(conn_id: str) -> None:
    """After a "not found": ask each secrets backend again, and fail unless each confirms it."""
    for backend in ensure_secrets_backend_loaded():
        is_api_server = isinstance(backend, ExecutionAPISecretsBackend)
        try:
            if not (_from_api_server(conn_id) if is_api_server else backend.get_connection(conn_id=conn_id)):
                continue
            cause = "it answered only when asked again"
        except AirflowRuntimeError as error:
            if error.error.error == ErrorType.CONNECTION_NOT_FOUND:
                continue
            cause = error.error.error.value
        except Exception as error:
            cause = type(error).__name__  # its text can quote the connection, or the backend's own token
        place = "Airflow's API server" if is_api_server else f"the secrets backend {type(backend).__name__}"
        raise ConnectionLookupError(f"the connection {conn_id} could not be looked up: {place} failed ({cause})")
