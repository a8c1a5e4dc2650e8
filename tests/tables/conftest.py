import uuid

import pytest

from contractforge.settings import SPARK_CATALOG
from tests.projects import Lab

_LISTING_TASKS = "spark.sql.sources.parallelPartitionDiscovery.parallelism"


class CatalogLab(Lab):
    """Loads a table of Spark's catalog, in a schema of its own."""

    def __init__(self, folder, spark):
        super().__init__(folder, spark)
        self.schema = f"s{uuid.uuid4().hex}"
        spark.sql(f"CREATE DATABASE {self.schema} LOCATION '{self.warehouse}/main/s'")

    def load(self, rows, **contract):
        return super().load(rows, target_schema=self.schema, warehouse=SPARK_CATALOG, **contract)


@pytest.fixture
def in_catalog(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab = CatalogLab(tmp_path, spark)
    spark.conf.set(_LISTING_TASKS, "1")  # VACUUM would start ten thousand
    yield lab
    spark.conf.unset(_LISTING_TASKS)
    for schema in (lab.schema, "ops"):
        spark.sql(f"DROP DATABASE IF EXISTS {schema} CASCADE")
