"""The lifecycle's DAG on the Spark engine, and its pages."""

import json

import pytest

from tests.servers.spark import SHORT_LIVED


@pytest.mark.spark
@pytest.mark.page_fault(15)
def test_the_pages_of_a_load_on_spark(project, airflow, run_dag, pages_of, java):
    project.bundle("a", extra="on_quality_fail: quarantine\nquality_rules: {accepted_values: {region: [eu]}}")
    settings = {"engine": "spark", "warehouse": str(project.warehouse), "spark_master": "local[1]"}
    settings["spark_conf"] = SHORT_LIVED | {
        "spark.sql.shuffle.partitions": "1",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    airflow.environment["AIRFLOW_CONN_CONTRACTFORGE_DEFAULT"] = json.dumps(
        {"conn_type": "contractforge", "extra": settings}
    )
    [run] = run_dag()
    assert set(run["tasks"].values()) == {"success"}, run["log"][-3000:]
    pages = pages_of("a")
    assert "2 read = 1 inserted + 1 quarantined Load append spark engine" in pages["evidence"]
    assert "region_accepted_values: 1 of 1" in pages["contract"]
    assert "Quarantined 1 of 2 rows" in pages["list"]
    assert "b@example.org" not in str(pages)
