"""The choice of engine and warehouse, from arguments, an Airflow connection or the environment."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from contractforge.errors import UsageError

SPARK_CATALOG = "catalog:"
"""As the warehouse: tables go by name in the Spark session's catalogs."""


@dataclass(frozen=True)
class Settings:
    """What is left unset comes from the variable `CONTRACTFORGE_<NAME>`."""

    engine: str | None = None
    warehouse: str | Path | None = None
    storage_options: Mapping[str, Any] | str | None = field(default=None, repr=False)
    memory_limit: str | None = None
    spark_master: str | None = None
    spark_remote: str | None = None
    spark_jars: str | None = None
    spark_repository: str | None = None
    spark_conf: Mapping[str, Any] | str | None = field(default=None, repr=False)
    spark_staging: str | None = None
    databricks_conn_id: str | None = None
    databricks_warehouse_id: str | None = None
    databricks_volume: str | None = None
    databricks_cluster_id: str | None = None
    databricks_job_cluster: Mapping[str, Any] | str | None = field(default=None, repr=False)
    databricks_environment_version: str | None = None

    def with_environment(self) -> Settings:
        unset = [each.name for each in fields(self) if not getattr(self, each.name)]
        return replace(self, **{name: os.environ.get(f"CONTRACTFORGE_{name.upper()}") or None for name in unset})

    def or_warehouse(self, default: str | None) -> Settings:
        """An environment file's `warehouse` counts only where no argument, connection or variable names one."""
        settings = self.with_environment()
        return replace(settings, warehouse=settings.warehouse or default)

    @property
    def spark_options(self) -> dict[str, str]:
        return _texts(_object("spark_conf", self.spark_conf, '{"spark.executor.memory": "4g"}'))

    @property
    def store_options(self) -> dict[str, str]:
        return _texts(_object("storage_options", self.storage_options, '{"region": "eu-west-1"}'))

    @property
    def job_cluster(self) -> dict[str, Any]:
        return _object("databricks_job_cluster", self.databricks_job_cluster, '{"num_workers": 2, ...}')


def _object(name: str, value: Mapping[str, Any] | str | None, example: str) -> dict[str, Any]:
    try:
        return dict((json.loads(value) if isinstance(value, str) else value or {}).items())
    except (ValueError, AttributeError):
        raise UsageError(f"{name} must be a JSON object, such as {example}") from None


def _texts(given: Mapping[str, Any]) -> dict[str, str]:
    return {key: item if isinstance(item, str) else json.dumps(item) for key, item in given.items()}
