"""What Airflow shows and registers for this provider."""

from __future__ import annotations

from typing import Any

from contractforge.version import __version__

_FIELDS = {
    "engine": ("Engine", "embedded (the default), spark or databricks."),
    "warehouse": ("Warehouse", "A folder, an object store's URL, or 'catalog:'. By default a folder in the project."),
    "storage_options": ("Storage options", 'For a warehouse in an object store, such as {"region": "eu-west-1"}.'),
    "memory_limit": ("Memory limit", "For the embedded engine's queries, such as 4GB. Work beyond it spills to disk."),
    "spark_master": ("Spark master", "Such as spark://host:7077. By default a local session."),
    "spark_remote": ("Spark Connect URL", "Such as sc://host:15002, in place of a master."),
    "spark_repository": ("Maven mirror", "Where the Delta jars come from on a closed network."),
    "spark_jars": ("Delta jars", "Local jars, or folders of them, separated by commas. Nothing is downloaded then."),
    "spark_conf": ("Spark settings", 'A JSON object, such as {"spark.executor.memory": "4g"}.'),
    "spark_staging": ("Staging folder", "Where downloads are put for Spark's executors. By default in the warehouse."),
    "databricks_conn_id": ("Databricks connection", "The id of a connection of type Databricks, which signs in."),
    "databricks_warehouse_id": ("SQL warehouse id", "For governance and evidence on Databricks."),
    "databricks_volume": ("Staging Volume", "Where loads are staged, such as /Volumes/main/ops/contractforge."),
    "databricks_cluster_id": ("Cluster id", "An existing cluster to load on. By default loads are serverless."),
    "databricks_job_cluster": ("Job cluster", "A new_cluster object of the Jobs API, as JSON."),
    "databricks_environment_version": ("Serverless environment", "Its version. By default 4."),
    "test_project": (
        "Project to test",
        "A project's folder. The test then checks its privileges, secrets and sources.",
    ),
    "test_env": ("Environment to test", "An environment of that project."),
    "test_role": ("Role to test", "loader (the default), or access for the connection that applies access."),
}
_SAMPLE_ROWS = {
    "description": "How many of a load's quarantined rows its task keeps for the pages, with PII hidden. 0 keeps none.",
    "version_added": "0.1.0",
    "type": "integer",
    "example": None,
    "default": "5",
}
_PRELOAD = {
    "description": (
        "What is imported once, before tasks are forked: auto, all or none. auto leaves out the embedded engine if it "
        "would load NumPy for every DAG's tasks; all imports it even so, and gives NumPy one thread."
    ),
    "version_added": "0.2.0",
    "type": "string",
    "example": None,
    "default": "auto",
}
_OPTIONS = {"quarantine_sample_rows": _SAMPLE_ROWS, "preload": _PRELOAD}


def get_provider_info() -> dict[str, Any]:
    fields = {
        name: {"label": label, "description": description, "schema": {"type": ["string", "null"]}}
        for name, (label, description) in _FIELDS.items()
    }
    return {
        "package-name": "airflow-provider-contractforge",
        "name": "ContractForge",
        "description": "YAML data contracts as DAGs that load governed Delta tables and leave evidence.",
        "versions": [__version__],
        "extra-links": [
            f"contractforge_provider.links.{name}Link" for name in ("Evidence", "Runbook", "DatabricksRun")
        ],
        "plugins": [{"name": "contractforge", "plugin-class": "contractforge_provider.ui.plugin.ContractForgePlugin"}],
        "config": {"contractforge": {"description": None, "options": _OPTIONS}},
        "connection-types": [
            {
                "connection-type": "contractforge",
                "hook-class-name": "contractforge_provider.hooks.contractforge.ContractForgeHook",
                "hook-name": "ContractForge",
                "conn-fields": fields,
                "ui-field-behaviour": {
                    "hidden-fields": ["host", "schema", "login", "password", "port"],
                    "relabeling": {},
                },
            }
        ],
    }
