"""Databricks, as seen from a worker outside it and from one of its own clusters."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from contractforge.backends.base import Backend
from contractforge.backends.spark_catalog import SparkCatalog
from contractforge.errors import UsageError
from contractforge.storage.capabilities import Capabilities

if TYPE_CHECKING:
    from contractforge.backends.databricks.jobs import Jobs
    from contractforge.backends.databricks.sql_warehouse import SqlWarehouse
    from contractforge.backends.databricks.store import UnityStore
    from contractforge.engines.base import Engine, QueryEngine
    from contractforge.engines.spark.session import Spark
    from contractforge.governance.catalog import Catalog
    from contractforge.storage.base import Store

NO_DATABRICKS = "the databricks engine needs the databricks extra: install this package with [databricks]"

# Unity Catalog allows no write by path, and no history or time travel under a filter or mask. Serverless compute
# can't attach a transaction to a MERGE, or checkpoint.
_UNITY_CATALOG = Capabilities(
    runs_spark=True,
    has_commit_markers=False,
    tables_by_path=False,
    clusters_tables=True,
    replaces_schemas=False,
    has_newest_delta=True,
    checkpoints_rows=False,
    has_information_schema=True,
    keeps_dropped_tables_for=timedelta(days=30),
)


class DatabricksCluster(SparkCatalog):
    """On Databricks's own compute, as in a notebook whose warehouse is `catalog:`."""

    capabilities = _UNITY_CATALOG

    @cached_property
    def store(self) -> Store:
        spark = self.spark
        from contractforge.engines.spark.catalog_store import CatalogStore

        return CatalogStore(spark, self.capabilities)


class DatabricksJob(DatabricksCluster):
    """Inside the job that a worker submitted."""

    place = "Unity Catalog"

    @cached_property
    def spark(self) -> Spark:
        """Uses table names as given: the worker governs them by name, so no other catalog may replace `main`."""
        spark = super().spark
        spark.takes_names_as_given = True
        return spark


class DatabricksWorker(Backend):
    """Loads run as jobs. Everything else goes through the REST API and a SQL warehouse."""

    capabilities = replace(_UNITY_CATALOG, submits_jobs=True, enforces_access=True)
    place = "Unity Catalog"

    @cached_property
    def sql_warehouse(self) -> SqlWarehouse:
        if find_spec("databricks") is None or find_spec("databricks.sdk") is None:
            raise UsageError(NO_DATABRICKS)
        from contractforge.backends.databricks.api import Api, connect
        from contractforge.backends.databricks.sql_warehouse import SqlWarehouse

        return SqlWarehouse(Api(self.connect or connect), self.settings.databricks_warehouse_id)

    @cached_property
    def jobs(self) -> Jobs:
        api = self.sql_warehouse.api
        from contractforge.backends.databricks.jobs import Jobs

        return Jobs(api, self.settings)

    @cached_property
    def store(self) -> UnityStore:
        warehouse = self.sql_warehouse
        from contractforge.backends.databricks.store import UnityStore

        return UnityStore(warehouse, self.capabilities)

    @property
    def load_engine(self) -> Engine:
        raise UsageError("a SQL warehouse loads no rows; on Databricks a load runs as a job")

    @cached_property
    def engine(self) -> QueryEngine:
        warehouse = self.sql_warehouse
        from contractforge.backends.databricks.engine import WarehouseEngine

        return WarehouseEngine(warehouse)

    @cached_property
    def catalog(self) -> Catalog:
        warehouse = self.sql_warehouse
        from contractforge.backends.databricks.catalog import UnityCatalog

        return UnityCatalog(warehouse, self.store)
