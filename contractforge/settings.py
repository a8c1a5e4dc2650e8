"""The choice of engine and warehouse, from arguments, an Airflow connection or the environment."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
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
    memory_limit: str | None = None
    spark_master: str | None = None
    spark_remote: str | None = None
    spark_jars: str | None = None
    spark_repository: str | None = None
    spark_conf: Mapping[str, Any] | str | None = None

    def with_environment(self) -> Settings:
        unset = [field.name for field in fields(self) if not getattr(self, field.name)]
        return replace(self, **{name: os.environ.get(f"CONTRACTFORGE_{name.upper()}") or None for name in unset})

    @property
    def spark_options(self) -> dict[str, str]:
        try:
            given = json.loads(self.spark_conf) if isinstance(self.spark_conf, str) else self.spark_conf or {}
            return {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
        except (ValueError, AttributeError):
            raise UsageError('spark_conf must be a JSON object, such as {"spark.executor.memory": "4g"}') from None
