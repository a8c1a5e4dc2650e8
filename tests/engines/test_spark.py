"""What only the Spark engine does, and how the two engines carry on each other's work."""

import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from importlib.util import find_spec

import pyarrow as pa
import pytest

from contractforge import ingest
from contractforge.errors import UsageError
from tests.prerequisites import require
from tests.projects import Lab, Warehouse, outcomes
from tests.servers.spark import SHORT_LIVED, SHORT_LIVED_JVM

EXAMPLE_TABLES = [
    "crm_bronze.b_customers",
    "crm_bronze.b_orders",
    "crm.s_customers",
    "crm.s_orders",
    "crm_gold.g_revenue_by_region",
]


def every_type(first_amount):
    moments = [datetime(2024, 1, 31, 23, 30, 0, 123456, UTC), datetime(9999, 12, 31, tzinfo=UTC), None]
    return pa.table(
        {
            "id": [1, 2, 3],
            "amount": pa.array([Decimal(first_amount), Decimal("-0.01"), None], pa.decimal128(20, 2)),
            "ratio": [2e23, float("nan"), 1.25e7],
            "day": [date(2024, 2, 29), date(1500, 1, 1), None],
            "at": pa.array(moments, pa.timestamp("us", "UTC")),
            "local": [datetime(2024, 3, 10, 2, 30), None, None],  # noqa: DTZ001
            "address": [{"street": "Endereço", "floor": None}, {"street": None, "floor": 2.5}, None],
            "tags": [["a", None], [], None],
            "counts": pa.array([[("b", 1), ("a", None)], [], None], pa.map_(pa.string(), pa.int32())),
            "blob": [b"\x00\xff", b"", None],
        }
    )


@pytest.mark.spark
@pytest.mark.parametrize("spark_first", [True, False])
def test_each_engine_carries_on_the_others_table_and_evidence(spark, tmp_path, spark_first):
    first, second = [Lab(tmp_path, spark), Lab(tmp_path)][:: 1 if spark_first else -1]
    contract = {"mode": "hash_diff_upsert", "hash_keys": "id", "on_quality_fail": "quarantine", "run_key": "k"}
    contract["quality_rules"] = {"not_null": "day"}
    first.load(every_type("1.50"), **contract)
    files, rows = first.delta().file_uris(), repr(first.rows())
    assert outcomes(second.load(every_type("1.50"), **contract)) == {"unchanged": 2, "quarantined": 1}
    assert (second.delta().file_uris(), repr(second.rows())) == (files, rows)
    assert outcomes(second.load(every_type("2.50"), **contract))["updated"] == 1
    assert outcomes(first.load(every_type("2.50"), **contract))["unchanged"] == 2
    assert sorted(first.evidence("runs", "engine")) == [("embedded",)] * 2 + [("spark",)] * 2
    assert first.evidence("quarantine", "rule_name") == [("day_not_null",)]


@pytest.mark.spark
def test_the_example_gives_equal_tables_on_both_engines(spark, project, tmp_path):
    project.copy_example().cli("run")
    project.cli("run", "--engine", "spark", "--warehouse", tmp_path / "by-spark")
    by_spark = Warehouse(tmp_path / "by-spark")
    for name in EXAMPLE_TABLES:
        assert by_spark.rows(table=f"main.{name}") == project.rows(table=f"main.{name}")
        assert by_spark.types(f"main.{name}") == project.types(f"main.{name}")
    assert by_spark.evidence("quarantine", "record_payload") == project.evidence("quarantine", "record_payload")
    assert set(by_spark.evidence("runs", "engine")) == {("spark",)}
    assert not list(by_spark.warehouse.glob("_contractforge/scratch/*"))


@pytest.mark.spark
def test_a_notebooks_session_and_catalog_are_used_and_handed_back_as_they_were(spark, project):
    description = 'Bob\'s "C:\\new\\" ${env:HOME}'
    contract = {"target_schema": "notebook", "target_table": "t", "mode": "upsert", "merge_keys": "id"}
    contract["transform"] = {"derive": {"hour": "hour(timestamp_seconds(0))"}}
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    try:
        ingest(spark.sql("SELECT 1 AS id, 'a' AS v"), **contract)
        result = ingest(
            {"type": "sql", "query": "SELECT id, 'b' AS v, 5 AS added FROM notebook.t UNION ALL SELECT NULL, 'c', 6"},
            on_quality_fail="quarantine",
            annotations={
                "policy": "fail",
                "table": {"tags": {"a": description}},
                "columns": {"v": {"description": description}},
            },
            **contract,
        )
        assert spark.conf.get("spark.sql.session.timeZone") == "America/Los_Angeles"
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    assert (result.engine, outcomes(result)) == ("spark", {"updated": 1, "quarantined": 1})
    assert [tuple(row) for row in spark.table("notebook.t").collect()] == [(1, "b", 0, 5)]
    assert spark.table("notebook.t").schema["v"].metadata["comment"] == description
    assert spark.table("ops.ctrl_ingestion_quarantine").count() == 1
    assert not project.warehouse.exists()
    assert not [table for table in spark.catalog.listTables() if table.name.startswith("cf_")]


@pytest.mark.spark
def test_a_merge_that_cannot_carry_its_commit_marker_is_refused(spark, tmp_path, monkeypatch):
    from pyspark.errors import AnalysisException
    from pyspark.sql.conf import RuntimeConfig

    allowed, set_option = ("spark.sql.session.timeZone", "spark.sql.ansi.enabled"), RuntimeConfig.set

    def as_serverless(self, key, value):
        if key not in allowed:
            raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] {key}")
        set_option(self, key, value)

    monkeypatch.setattr(RuntimeConfig, "set", as_serverless)
    lab = Lab(tmp_path, spark)
    lab.load([{"id": 1, "v": "a"}], mode="upsert", merge_keys="id")
    with pytest.raises(UsageError, match="refuses the settings that make a MERGE happen exactly once"):
        lab.load([{"id": 1, "v": "b"}], mode="upsert", merge_keys="id")
    assert (lab.rows("v"), lab.delta().transaction_version("contractforge")) == ([("a",)], 1)
    monkeypatch.undo()
    assert lab.load([{"id": 1, "v": "b"}], mode="upsert", merge_keys="id").write_committed
    assert (lab.rows("v"), lab.delta().transaction_version("contractforge")) == ([("b",)], 2)


def command(*arguments, **environment):
    arguments = [sys.executable, "-m", "contractforge", *map(str, arguments)]
    return subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.spark
def test_without_java_only_the_load_fails_and_in_one_line(java, project):
    project.copy_example().cli("run", "bronze/b_customers")
    project.cli("run", "silver/s_customers")
    no_java = {"PATH": "", "JAVA_HOME": "", "CONTRACTFORGE_ENGINE": "spark"}
    done = command("run", "silver/s_customers", "--verbose", **no_java)
    assert (done.returncode, done.stderr.strip()) == (
        2,
        "the spark engine needs Java 17 or later: install it, or set JAVA_HOME",
    )
    assert "validate         SUCCESS" in done.stdout
    assert command("validate-access", "silver/s_customers", **no_java).returncode == 0


def test_without_the_extra_the_message_is_one_line(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    project.bundle("a")
    assert (
        project.cli("run", "--engine", "spark", status=2)
        .stderr.strip()
        .startswith("the spark engine needs the spark extra")
    )


@pytest.mark.slow
@pytest.mark.spark
def test_a_load_runs_on_two_executor_processes(java, project, tmp_path):
    import pyspark

    (tmp_path / "events").mkdir()
    home = tmp_path / "spark"  # workers keep their files under it
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(f"{pyspark.__path__[0]}/{name}")
    (home / "RELEASE").touch()
    options = SHORT_LIVED | {
        "spark.sql.adaptive.enabled": "false",
        "spark.executor.extraJavaOptions": SHORT_LIVED_JVM,
        "spark.scheduler.minRegisteredResourcesRatio": "1.0",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.eventLog.dir": str(tmp_path / "events"),
    }
    environment = {
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": "2.13",
        "CONTRACTFORGE_SPARK_CONF": json.dumps(options),
    }
    project.bundle("a", extra="mode: upsert\nmerge_keys: id")
    project.cli("run")
    project.edit("rows.csv", "b@example.org,us", "new@example.org,us\n3,c@example.org,eu")
    done = command("run", "--engine", "spark", CONTRACTFORGE_SPARK_MASTER="local-cluster[2,1,1024]", **environment)
    assert "1 inserted, 1 updated, 1 unchanged" in done.stdout, done.stderr[-3000:]
    assert project.rows("email", table="main.s.a") == [("a@example.org",), ("c@example.org",), ("new@example.org",)]
    [log] = (tmp_path / "events").glob("app-*")
    ends = [
        json.loads(line)
        for line in log.read_text().splitlines(keepends=True)
        if "SparkListenerTaskEnd" in line and line.endswith("\n")
    ]
    assert {end["Task Info"]["Executor ID"] for end in ends} == {"0", "1"}


@pytest.mark.spark
def test_a_load_runs_through_spark_connect_with_no_java_on_the_client(spark, project):
    address = f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}"
    project.bundle("good")
    project.bundle("bad", extra="transform: {cast: {email: int}}")
    done = command("run", "--engine", "spark", CONTRACTFORGE_SPARK_REMOTE=address, PATH="", JAVA_HOME="")
    assert project.rows("id", table="main.s.good") == [("1",), ("2",)]
    assert "transform.cast.email: a value is not a valid int" in done.stderr
    assert "a@example.org" not in done.stdout + done.stderr


def test_local_jars_replace_the_download(tmp_path):
    require(find_spec("pyspark"), "needs the spark extra")
    from contractforge.engines.spark.launch import session_options
    from contractforge.settings import Settings

    (tmp_path / "delta.jar").touch()
    assert session_options(Settings())["spark.jars.packages"].startswith("io.delta:delta-spark_4.")
    options = session_options(Settings(spark_jars=str(tmp_path), spark_conf={"spark.jars": "mine.jar"}))
    assert (options["spark.jars"], "spark.jars.packages" in options) == (f"{tmp_path}/delta.jar,mine.jar", False)
