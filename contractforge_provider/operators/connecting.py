"""The workspace of a running task."""

from __future__ import annotations

from pathlib import Path

from airflow.sdk import Context
from airflow.sdk.bases.xcom import BaseXCom

from contractforge.errors import ConnectionLookupError
from contractforge.workspace import Workspace
from contractforge_provider.hooks.contractforge import ContractForgeHook

_HAD_CONNECTION = "contractforge_connection"


def workspace_of(context: Context, hook: ContractForgeHook, project_root: Path) -> Workspace:
    """The API server and some backends hide their own failures, so a connection that has vanished is not believed."""
    workspace, instance = hook.workspace(project_root), context["ti"]
    dag_id, run_id, key = instance.dag_id, instance.run_id, f"{_HAD_CONNECTION}:{hook.conn_id}"
    index = -1 if instance.map_index is None else instance.map_index
    if hook.is_defined:
        BaseXCom.set(key, True, dag_id=dag_id, task_id=instance.task_id, run_id=run_id, map_index=index)
        return workspace
    # A new try loses its own XComs, and the first run has no earlier one: then the tasks before this one tell.
    for task_id in (instance.task_id, *context["task"].upstream_task_ids):
        if BaseXCom.get_one(
            key=key, dag_id=dag_id, task_id=task_id, run_id=run_id, map_index=index, include_prior_dates=True
        ):
            raise ConnectionLookupError(
                f"Airflow does not find the connection {hook.conn_id}, which this DAG has used before; a secrets "
                f"backend may be down. If {workspace.describe()} is meant, define the connection with no extras"
            )
    return workspace
