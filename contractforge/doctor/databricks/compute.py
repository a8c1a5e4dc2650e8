"""The SQL warehouse, and the compute that loads run on."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from contractforge.backends.databricks.api import Api
from contractforge.backends.databricks.sql_warehouse import SqlWarehouse
from contractforge.doctor.databricks.grants import UnknownError
from contractforge.doctor.deadline import NoAnswerError, within
from contractforge.doctor.findings import Check, Finding
from contractforge.errors import UsageError
from contractforge.settings import Settings

SQL_WAREHOUSE, COMPUTE = Check("databricks", "the SQL warehouse"), Check("databricks", "compute")
_MIN_RUNTIME, _MIN_ENVIRONMENT = (17, 3), 4
_WITH_UNITY_CATALOG = ("SINGLE_USER", "USER_ISOLATION", "DATA_SECURITY_MODE_")


def check_sql_warehouse(warehouse: SqlWarehouse, settings: Settings, seconds: float) -> Finding:
    """Run a query, which starts a stopped warehouse. No cheaper call shows that the principal may use it."""
    api = warehouse.api

    def look() -> Finding | str:
        if not (warehouse_id := settings.databricks_warehouse_id or api.client.config.warehouse_id):
            return SQL_WAREHOUSE.failed("none is named", "set databricks_warehouse_id, or DATABRICKS_WAREHOUSE_ID")
        found = api.find(lambda client: client.warehouses.get(warehouse_id))
        if found is None or (found.state and found.state.value.startswith("DELET")):
            remedy = "give the id that ends the warehouse's HTTP path, under Connection details"
            return SQL_WAREHOUSE.failed(f"there is no SQL warehouse {warehouse_id}", remedy)
        try:
            within(seconds, partial(warehouse.run, "SELECT 1 AS one"))
        except NoAnswerError as error:
            return SQL_WAREHOUSE.not_checked(f"{found.name} may still be starting: {error}", "run this again")
        return f"{found.name} ran a query"

    return SQL_WAREHOUSE.run(look, f"give {api.principal} CAN USE on the SQL warehouse")


def check_compute(api: Api, settings: Settings, is_member: Callable[[str], bool]) -> Finding:
    def look() -> Finding | str:
        try:
            job_cluster = settings.job_cluster
        except UsageError as error:
            return COMPUTE.failed(str(error), "correct databricks_job_cluster")
        if (cluster_id := settings.databricks_cluster_id) and job_cluster:
            return COMPUTE.failed("databricks_cluster_id and databricks_job_cluster are both set", "keep one of them")
        if not cluster_id:
            return _cluster("the job cluster", job_cluster, is_member) if job_cluster else _serverless(settings)
        if (found := api.find(lambda client: client.clusters.get(cluster_id))) is None:
            return COMPUTE.failed(f"there is no cluster {cluster_id}", "correct databricks_cluster_id")
        return _cluster(f"the cluster {cluster_id}", found.as_dict(), is_member)

    return COMPUTE.run(look, f"check databricks_cluster_id, and give {api.principal} permission to use the cluster")


def _serverless(settings: Settings) -> Finding | str:
    if not (version := str(settings.databricks_environment_version or "")):
        return "serverless, in the default environment"
    if version.isdecimal() and int(version) >= _MIN_ENVIRONMENT:
        return f"serverless, in environment {version}"
    remedy = f"set databricks_environment_version to {_MIN_ENVIRONMENT} or higher, or leave it out"
    return COMPUTE.failed(f"serverless environment {version} is not one with Spark 4", remedy)


def _cluster(name: str, cluster: Mapping[str, Any], is_member: Callable[[str], bool]) -> Finding | str:
    runtime, mode = str(cluster.get("spark_version") or ""), cluster.get("data_security_mode")
    choose = "choose Databricks Runtime {}.{} or later".format(*_MIN_RUNTIME)
    if not runtime and not cluster.get("policy_id"):
        return COMPUTE.failed(f"{name} has no spark_version", choose)
    number = re.match(r"(\d+)\.(\d+|x)", runtime)  # as in 18.x, the latest of its line
    if number and (int(number[1]), int(number[2].replace("x", "99"))) < _MIN_RUNTIME:
        return COMPUTE.failed(f"{name} has the runtime {runtime}, which is too old", choose)
    if mode and not str(mode).startswith(_WITH_UNITY_CATALOG):
        remedy = "choose the standard or the dedicated access mode (data_security_mode)"
        return COMPUTE.failed(f"{name} has the access mode {mode}, which can't use Unity Catalog", remedy)
    user = cluster.get("single_user_name")
    try:
        if user and not is_member(str(user)):
            remedy = "dedicate it to the loader, or to a group of the loader"
            return COMPUTE.failed(f"{name} is dedicated to {user}", remedy)
    except UnknownError as error:
        return COMPUTE.not_checked(f"{name} is dedicated to {user}, and {error}", "run this again once it answers")
    if not number:
        return COMPUTE.not_checked(f"the runtime of {name} is chosen by a policy or an alias", choose)
    if not mode and not cluster.get("policy_id"):
        return COMPUTE.warning(f"{name} names no access mode, so it may lack Unity Catalog", "set data_security_mode")
    return f"{name} has the runtime {runtime}"
